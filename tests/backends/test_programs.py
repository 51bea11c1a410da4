"""The programs that are copied into a case's source text, and must then run without this package."""

import ast
import builtins
import dis
import textwrap
import types

import pytest

from pytest_devcompat.backends import registry
from pytest_devcompat.backends.program_text import Programs

every_backend = pytest.mark.parametrize("backend", [registry.load(name) for name in registry.NAMES], ids=registry.NAMES)
SOURCE = """
    from typing import Any

    def unused(x: Any) -> Any:
        return x

    def double(value: Any, table: dict[str, Any]) -> tuple[Any, Any]:
        # This comment stays.
        return {"note: Any": 2 * value}

    class Model:
        def forward(
            self,
            x: Any,
            size: int | None,
        ) -> Any:
            return double(x, {})
"""


def test_a_program_is_copied_with_what_it_calls_and_without_its_types(tmp_path):
    (tmp_path / "programs").mkdir()
    (tmp_path / "programs" / "mine.py").write_text(textwrap.dedent(SOURCE))
    text = Programs(tmp_path).code(["return Model().forward(x, None)"]).definitions
    assert "unused" not in text
    assert "def double(value, table):\n    # This comment stays.\n" in text
    names = {}
    exec(text, names)
    assert names["Model"]().forward(3, None) == {"note: Any": 6}
    assert names["Model"].forward.__annotations__ == {}


def statements(file):
    return ast.parse(file.read_text()).body if file.exists() else []


def defined_names(file):
    return [node.name for node in statements(file) if isinstance(node, ast.FunctionDef | ast.ClassDef)]


def offered_names(file):
    names = set(defined_names(file))
    for node in statements(file):
        if isinstance(node, ast.Import | ast.ImportFrom):
            names.update(alias.asname or alias.name for alias in node.names)
    return names


@every_backend
def test_programs_use_only_what_a_worker_and_a_script_have(backend):
    programs = Programs(backend.folder)
    offered = offered_names(backend.folder / "calls.py") | offered_names(backend.folder / "modes.py")
    for name, definition in programs.definitions.items():
        code = compile(definition.text, name, "exec")
        assert global_names(code) <= {*offered, *programs.definitions, *dir(builtins)}, name


def global_names(code):
    loads = (step for step in dis.get_instructions(code) if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"))
    names = {step.argval for step in loads}
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            names |= global_names(constant)
    return names


@every_backend
def test_no_program_hides_another_or_a_name_of_the_backend(backend):
    files = [*Programs(backend.folder).files, backend.folder / "calls.py", backend.folder / "modes.py"]
    defined = [name for file in files for name in defined_names(file)]
    assert len(defined) == len(set(defined))
