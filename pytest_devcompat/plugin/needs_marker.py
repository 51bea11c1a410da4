"""Probes what a `devcompat_needs` marker names, once in a run, and skips the test if that does not work."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import pytest

from pytest_devcompat.backends import registry
from pytest_devcompat.device import Device
from pytest_devcompat.engine.entry import Engine
from pytest_devcompat.engine.events import CellFinished, Problem
from pytest_devcompat.engine.planning.plan import Plan
from pytest_devcompat.engine.target import Target
from pytest_devcompat.errors import SetupError
from pytest_devcompat.matrix.records import Cell
from pytest_devcompat.model_check.single_need import SingleNeed, single_need
from pytest_devcompat.plugin import NEEDS
from pytest_devcompat.plugin.reading import settings_of
from pytest_devcompat.privacy import hide_secrets
from pytest_devcompat.reports.summary import describe
from pytest_devcompat.runs.closing_lines import shown

_PROBER = pytest.StashKey["_Prober"]()
_STILL_RIGHT = ("fallback", "imprecise")


def skip_unless_met(item: pytest.Item, framework: str, device: Device) -> None:
    if _PROBER not in item.config.stash:
        item.config.stash[_PROBER] = _Prober(item.config)
    for mark in item.iter_markers(NEEDS):
        try:
            obstacle = item.config.stash[_PROBER].obstacle(framework, device, _need_of(mark))
        except SetupError as error:
            raise pytest.fail.Exception(hide_secrets(f"{NEEDS}: {error}"), pytrace=False) from None
        if obstacle:
            raise pytest.skip.Exception(obstacle, _use_item_location=True)


def _need_of(mark: pytest.Mark) -> SingleNeed:
    has_op = bool(mark.args) != ("op" in mark.kwargs)
    if not has_op or len(mark.args) > 2:
        raise SetupError(f'name an op, as in {NEEDS}("conv2d", dtype="float16").')
    return single_need(*mark.args, **mark.kwargs)


class _Prober:
    def __init__(self, config: pytest.Config) -> None:
        # The test runs in this interpreter, whatever the options name for the suites.
        self._settings = replace(settings_of(config), pythons=(), every_device=False, level="default", budget=math.inf)
        self._engine = Engine()
        config.add_cleanup(self._engine.close)
        self._targets: dict[tuple[str, Device], Sequence[Target]] = {}
        self._obstacles: dict[tuple[str, Device, str], str] = {}

    def obstacle(self, framework: str, device: Device, need: SingleNeed) -> str:
        """Returns why the need is not met, or "" if it is."""
        key = (framework, device, repr(need))
        if key not in self._obstacles:
            self._obstacles[key] = self._find_obstacle(framework, device, need)
        return self._obstacles[key]

    def _find_obstacle(self, framework: str, device: Device, need: SingleNeed) -> str:
        if not need.binding_in(registry.load(framework)):
            detail = " with these attributes" if need.choices else ""
            return f"{framework} has no API for {need.op}{detail}"
        for cell in self._probe(framework, device, need):
            obstacle = self._obstacle_in(cell)
            if obstacle:
                return obstacle
        return ""

    def _probe(self, framework: str, device: Device, need: SingleNeed) -> list[Cell]:
        plan = Plan(replace(self._settings, frameworks=[framework], devices=[device]), source=need)
        if (framework, device) not in self._targets:
            self._engine.find_targets(plan)
            self._targets[framework, device] = plan.targets[:1]
        plan.targets = self._targets[framework, device]
        (plan.settings.report / "repro").mkdir(parents=True, exist_ok=True)
        events = list(self._engine.run(plan, plan.probes()))
        for event in events:
            if isinstance(event, Problem):
                raise SetupError(event.text)
        return [event.cell for event in events if isinstance(event, CellFinished)]

    def _obstacle_in(self, cell: Cell) -> str:
        for finding in cell.findings:
            if finding.verdict not in _STILL_RIGHT and not finding.inherited:
                lines = describe(cell, finding, shown(self._settings.report), {})
                details = ". ".join(line.rstrip(".: ") for line in lines if line)
                return f"needs {cell.op} in {cell.dtype}. {details}"
        if cell.verdict == "not-run":
            return f"needs {cell.op}, which could not be probed: {cell.reason}"
        return ""
