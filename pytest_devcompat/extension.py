"""Ops, bindings and backends from outside this package. `docs/extending.md` shows how to write them."""

from __future__ import annotations

import importlib
import importlib.metadata
import importlib.util
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import ModuleType

from pytest_devcompat.backends import registry
from pytest_devcompat.backends.record import Backend, Binding
from pytest_devcompat.errors import SetupError, unknown_name
from pytest_devcompat.ops import case_files, catalogue
from pytest_devcompat.ops.record import Op

ENTRY_POINTS = "pytest_devcompat.extensions"
SUITE = "extensions"

LOADED: list[str] = []


@dataclass(frozen=True)
class Extension:
    """What a module offers under the name `EXTENSION`."""

    ops: Sequence[Op] = ()
    bindings: Mapping[str, Sequence[Binding]] = field(default_factory=dict)
    """The bindings to add, for each backend's name."""
    backends: Sequence[Backend] = ()
    known_defects: Mapping[str, Path] = field(default_factory=dict)
    """A TOML file of known defects, for each backend's name."""
    cases: Path | None = None
    """The folder of its ops' stored cases. Without one they are drawn in each run."""


def installed() -> list[str]:
    return [entry.module for entry in importlib.metadata.entry_points(group=ENTRY_POINTS)]


def load(source: str) -> None:
    """`source` is a module's name, or the path of a Python file."""
    if source in LOADED:
        return
    try:
        extension = getattr(_imported(source), "EXTENSION", None)
    except Exception as error:
        raise SetupError(f"cannot load the extension {source}: {type(error).__name__}: {error}") from None
    if not isinstance(extension, Extension):
        raise SetupError(f"{source} is no extension. Give it `EXTENSION = pytest_devcompat.extension.Extension(...)`.")
    _add_ops(source, extension)
    _add_backends(source, extension)
    _extend_backends(source, extension)
    _check_bindings(source)
    LOADED.append(source)


def _imported(source: str) -> ModuleType:
    if not source.endswith(".py"):
        return importlib.import_module(source)
    spec = importlib.util.spec_from_file_location(f"devcompat_extension_{len(LOADED)}", source)
    assert spec
    assert spec.loader
    module = importlib.util.module_from_spec(spec)
    sys.modules[spec.name] = module
    spec.loader.exec_module(module)
    return module


def _check_name(source: str, name: str) -> None:
    """The names of ops and variants become parts of test ids and of file names."""
    letters_and_digits = name.replace("_", "")
    if not (name.isascii() and letters_and_digits.isalnum() and name == name.lower()):
        raise SetupError(f"{source}: the name {name!r} may have only small letters, digits and underscores.")


def _add_ops(source: str, extension: Extension) -> None:
    for op in extension.ops:
        _check_name(source, op.name)
        for variant in op.variants:
            _check_name(source, variant.name)
        if op.name in catalogue.OPS:
            if catalogue.OPS[op.name].suite == SUITE:
                raise SetupError(f"{source} adds the op {op.name}, which is there already. Give it another name.")
            _remove_bindings(op.name)
        catalogue.OPS[op.name] = replace(op, suite=SUITE)
        case_files.STORED_ELSEWHERE[op.name] = extension.cases or case_files.NOWHERE


def _remove_bindings(op: str) -> None:
    """An extension's op replaces ours of the same name. Otherwise each op that we add could break an extension."""
    for name in registry.NAMES:
        backend = registry.load(name)
        registry.register(replace(backend, bindings=[binding for binding in backend.bindings if binding.op != op]))


def _add_backends(source: str, extension: Extension) -> None:
    for backend in extension.backends:
        if backend.name in registry.NAMES or not (backend.folder / "calls.py").exists():
            raise SetupError(f"{source}: the backend {backend.name} needs a new name, and a `home` with a calls.py.")
        registry.register(backend)


def _extend_backends(source: str, extension: Extension) -> None:
    for name, bindings in extension.bindings.items():
        backend = _backend_named(source, name)
        registry.register(replace(backend, bindings=[*backend.bindings, *bindings]))
    for name, file in extension.known_defects.items():
        backend = _backend_named(source, name)
        registry.register(replace(backend, more_defects=[*backend.more_defects, file]))


def _backend_named(source: str, name: str) -> Backend:
    if name not in registry.NAMES:
        raise unknown_name(f"backend in {source}", name, registry.NAMES)
    return registry.load(name)


def _check_bindings(source: str) -> None:
    for name in registry.NAMES:
        backend = registry.load(name)
        for binding in backend.bindings:
            if binding.op not in catalogue.OPS:
                raise unknown_name(f"op in {source}", binding.op, catalogue.OPS)
            # Two vendors' own APIs never meet on one device, so they may share a suffix.
            suffixes = [other.suffix for other in backend.bindings_of(binding.op) if other.devices == binding.devices]
            if suffixes.count(binding.suffix) > 1:
                raise SetupError(f"{source} binds {binding.op} for {backend.name} again. Give the binding a `suffix`.")
