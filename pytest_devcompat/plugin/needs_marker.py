"""Probes what a `devcompat_needs` marker names, once in a run, and skips the test if that does not work."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pytest

from pytest_devcompat.backends import registry
from pytest_devcompat.backends.record import Binding
from pytest_devcompat.device import Device
from pytest_devcompat.engine.discovery.card_choice import take_inventory
from pytest_devcompat.engine.discovery.targets import choose_targets
from pytest_devcompat.engine.execution.launcher import Launchers
from pytest_devcompat.engine.job import Job
from pytest_devcompat.engine.planning.budget import Budget
from pytest_devcompat.engine.planning.probe import FORMS, Probe
from pytest_devcompat.engine.target import Target
from pytest_devcompat.errors import SetupError, unknown_name
from pytest_devcompat.matrix.records import Cell
from pytest_devcompat.model_check.variants import fit
from pytest_devcompat.ops import case_files, catalogue
from pytest_devcompat.ops.common import AXES
from pytest_devcompat.ops.record import Op
from pytest_devcompat.plugin import NEEDS
from pytest_devcompat.plugin.reading import settings_of
from pytest_devcompat.plugin.run_plan import shown
from pytest_devcompat.privacy import hide_secrets
from pytest_devcompat.reports.summary import describe
from pytest_devcompat.words import words_in

_PROBER = pytest.StashKey["_Prober"]()
_STILL_RIGHT = ("fallback", "imprecise")


def skip_unless_met(item: pytest.Item, framework: str, device: Device) -> None:
    if _PROBER not in item.config.stash:
        item.config.stash[_PROBER] = _Prober(item.config)
    for mark in item.iter_markers(NEEDS):
        try:
            reason = item.config.stash[_PROBER].obstacle(framework, device, mark)
        except SetupError as error:
            raise pytest.fail.Exception(hide_secrets(f"{NEEDS}: {error}"), pytrace=False) from None
        if reason:
            raise pytest.skip.Exception(reason, _use_item_location=True)


class _Prober:
    def __init__(self, config: pytest.Config) -> None:
        self._settings = replace(settings_of(config), pythons=(), every_device=False, level="default")
        self._launchers = Launchers()
        config.add_cleanup(self._launchers.close)
        self._targets: dict[tuple[str, Device], Target] = {}
        self._obstacles: dict[str, str] = {}

    def obstacle(self, framework: str, device: Device, mark: pytest.Mark) -> str:
        if (key := repr((framework, device, mark.args, mark.kwargs))) not in self._obstacles:
            if not 0 < len(mark.args) + ("op" in mark.kwargs) < 3:
                raise SetupError(f'name an op, as in {NEEDS}("conv2d", dtype="float16").')
            self._obstacles[key] = self._probe(framework, device, *mark.args, **mark.kwargs)
        return self._obstacles[key]

    def _probe(
        self,
        framework: str,
        device: Device,
        /,
        op: str,
        dtype: Any = None,
        mode: str = "eager",
        backward: bool = True,
        **given: Any,
    ) -> str:
        if op not in catalogue.OPS:
            raise unknown_name("op", op, catalogue.OPS)
        record = catalogue.OPS[op]
        dtype = words_in([str(dtype or ("float16" if mode == "amp" else record.dtypes[0])).rpartition(".")[2]])[0]
        for what, value, valid in (("dtype", dtype, record.dtypes), ("mode", mode, record.modes)):
            if value not in valid:
                raise unknown_name(f"{what} of {op},", value, valid)
        wanted = _choices(record, given)
        if lost := wanted.keys() - fit(record, Binding.absent(op), wanted).choices.keys():
            raise SetupError(f"{op} cannot be probed with {', '.join(f'{name}={wanted[name]!r}' for name in lost)}.")
        fits = ((binding, fit(record, binding, wanted)) for binding in registry.load(framework).bindings_of(op))
        binding, found = next(((b, f) for b, f in fits if len(f.choices) == len(wanted)), (None, None))
        if not (binding and found):
            return f"{framework} has no API for {op}" + " with these attributes" * bool(wanted)
        variant = replace(found.variant, forward_only=found.variant.forward_only or not backward)
        target = self._target(framework, device)
        cells = self._cells(Probe(target, record, binding, variant, dtype, mode, form=FORMS[mode][0]))
        return next(filter(None, map(self._why_not, cells)), "")

    def _target(self, framework: str, device: Device) -> Target:
        if (framework, device) not in self._targets:
            settings = replace(self._settings, frameworks=[framework], devices=[device])
            found = choose_targets(self._launchers, settings, take_inventory(self._launchers, settings))
            self._targets[framework, device] = found[0]
        return self._targets[framework, device]

    def _cells(self, probe: Probe) -> list[Cell]:
        news: list[tuple[str, Any]] = []
        (self._settings.report / "repro").mkdir(parents=True, exist_ok=True)
        lane = Job(
            self._settings, case_files.STORED, self._launchers.of_target, Budget(math.inf), lambda *n: news.append(n)
        )
        lane.run([probe])
        if problem := next((value for kind, value in news if kind == "problem"), None):
            raise SetupError(problem)
        return [value for kind, value in news if kind == "cell"]

    def _why_not(self, cell: Cell) -> str:
        for finding in cell.findings:
            if finding.verdict not in _STILL_RIGHT and not finding.inherited:
                lines = describe(cell, finding, shown(self._settings.report), {})
                return f"needs {cell.op} in {cell.dtype}. " + ". ".join(line.rstrip(".: ") for line in lines if line)
        return f"needs {cell.op}, which could not be probed: {cell.reason}" * (cell.verdict == "not-run")


def _choices(op: Op, given: Mapping[str, Any]) -> dict[str, Any]:
    """`stride=(2, 1)` stands for `stride_h` and `stride_w`."""
    names = catalogue.choices_of(op)
    wanted: dict[str, Any] = {}
    for name, value in given.items():
        stem = {"kernel_size": "kernel", "output_size": "output"}.get(name, name)
        axes = [axis for axis in AXES[3] if f"{stem}_{axis}" in names]
        if axes and not isinstance(value, str):
            sizes = value if isinstance(value, list | tuple) else [value] * len(axes)
            with contextlib.suppress(ValueError):
                wanted |= {f"{stem}_{axis}": size for axis, size in zip(axes, sizes, strict=True)}
                continue
            raise SetupError(f"{name} of {op.name} takes a number, or {len(axes)} of them.")
        if name not in names:
            raise unknown_name(f"attribute of {op.name},", name, sorted(names))
        wanted[name] = value
    return wanted
