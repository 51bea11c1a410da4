"""Makes a pytest test of each cell, and shows its verdict as that test's outcome."""

from __future__ import annotations

import fnmatch
from collections.abc import Generator, Iterable
from dataclasses import dataclass

import msgspec
import pytest

from pytest_devcompat.backends import registry
from pytest_devcompat.comparison.gate import Gate
from pytest_devcompat.engine.planning.plan import probes_of
from pytest_devcompat.engine.planning.probe import Probe
from pytest_devcompat.engine.runner import News, Runner, in_lanes
from pytest_devcompat.engine.target import Target
from pytest_devcompat.matrix.records import Cell, CellKey, key_of
from pytest_devcompat.model_check.needs import needs_in
from pytest_devcompat.model_check.plan import needed_probes
from pytest_devcompat.model_check.variants import SUITE
from pytest_devcompat.ops import catalogue
from pytest_devcompat.ops.record import MODES, PHASES
from pytest_devcompat.plugin.fleet_host import Outbox
from pytest_devcompat.plugin.run_plan import Plan
from pytest_devcompat.reports.junit import properties
from pytest_devcompat.reports.summary import describe

FIXTURE = "devcompat_cell"
MARKER = "devcompat_cells"


@dataclass(frozen=True)
class CellUnderTest:
    """What a test in the suites is given."""

    probe: Probe
    phase: str
    tests: CellTests

    def assert_supported(self) -> None:
        """Passes, fails, xfails or skips the test, as the cell's verdict calls for."""
        __tracebackhide__ = True
        self.tests.show(self.tests.result_of(self))


class CellTests:
    def __init__(self, config: pytest.Config, plan: Plan, runner: Runner, gate: Gate, outbox: Outbox | None) -> None:
        self._config, self._settings, self._targets, self._runner = config, plan.settings, plan.targets, runner
        self._gate, self._outbox, self._done, self._folder = gate, outbox, plan.done, plan.shown_folder
        self._probes: list[Probe] | None = None
        self._unstarted: dict[str, list[Probe]] = {}
        self._lane_of: dict[Probe, str] = {}
        self._deselected: set[CellKey] = set()
        self._last_shown: Cell | None = None
        self._known = {d.id: d.summary for name in registry.NAMES for d in registry.load(name).known_defects}
        config.addinivalue_line("markers", f"{MARKER}(suite, ops): the built-in cells that a test stands for")
        suites = {variant.suite or op.suite for op in catalogue.OPS.values() for variant in op.variants}
        kinds = {target.device.kind for target in self._targets} - {"cpu", "gpu", "npu"}
        for name in (*sorted(suites), SUITE, *registry.NAMES, *MODES, *PHASES, *kinds):
            config.addinivalue_line("markers", f"{name}: built-in cells, for selecting with -m")

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        marker = metafunc.definition.get_closest_marker(MARKER)
        if not marker:
            return
        if self._probes is None:
            self._probes = [probe for target in self._targets for probe in self._probes_of(target)]
        suite, ops = marker.args
        chosen = [probe for probe in self._probes if probe.suite == suite and fnmatch.fnmatchcase(probe.op.name, ops)]
        cells = [self._parameter(probe, phase) for probe in chosen for phase in probe.phases]
        # An empty list would make a skipped test; this one is dropped after collection.
        metafunc.parametrize(FIXTURE, cells or [None])

    def _probes_of(self, target: Target) -> Iterable[Probe]:
        if self._settings.needs:
            return needed_probes(target, needs_in(self._settings.needs), self._settings)
        return probes_of(target, self._settings)

    def _parameter(self, probe: Probe, phase: str) -> object:
        target = probe.target
        marks = (target.device.kind, target.backend.name, probe.suite, probe.mode, phase)
        return pytest.param(
            CellUnderTest(probe, phase, self),
            id="-".join((target.label, str(target.device), *probe.key(phase)[1:])),
            marks=[getattr(pytest.mark, name) for name in marks],
        )

    @pytest.hookimpl(wrapper=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None, None, None]:
        """Once `-k` and `-m` have chosen, puts the cells in the order in which their results will come."""
        items[:] = [item for item in items if _cell_of(item) or not item.get_closest_marker(MARKER)]
        yield
        cells = {item: cell for item in items if (cell := _cell_of(item))}
        selected = {cell.probe.key(cell.phase) for cell in cells.values()}
        probes = {cell.probe for cell in cells.values()}
        self._deselected = {probe.key(phase) for probe in probes for phase in probe.phases} - selected
        undone = {cell.probe for cell in cells.values() if cell.probe.key(cell.phase) not in self._done}
        self._unstarted = in_lanes(self._settings, [probe for probe in self._probes or () if probe in undone])
        self._lane_of = {probe: name for name, lane in self._unstarted.items() for probe in lane}
        places = {probe: place for place, probe in enumerate(self._lane_of)}
        items.sort(key=lambda item: places.get(cells[item].probe, -1) if item in cells else len(places))

    def result_of(self, cell: CellUnderTest) -> Cell:
        if cell.probe not in self._lane_of:
            return self._done[cell.probe.key(cell.phase)]
        # One of xdist's workers is given whole lanes, and does not know which will come next.
        names = [self._lane_of[cell.probe]] if hasattr(self._config, "workerinput") else list(self._unstarted)
        if lanes := [self._unstarted.pop(name) for name in names if name in self._unstarted]:
            self._runner.start(lanes)
        return self._runner.wait_for(cell.probe.key(cell.phase))

    def show(self, cell: Cell) -> None:
        __tracebackhide__ = True
        self._last_shown, outcome = cell, self._gate.status(cell)
        if outcome == "skipped":
            pytest.skip(str(cell.reason))
        elif outcome == "failed":
            changes = self._gate.failing_changes(cell)
            lines = [f"against the baseline, {change.kind}: {change.before} -> {change.after}" for change in changes]
            red = [finding for finding in cell.findings if self._gate.is_red(cell, finding)]
            lines += [line for finding in red for line in describe(cell, finding, self._folder, self._known)]
            pytest.fail("\n  ".join([*lines, *[f"not run: {cell.reason}"] * (not red)]), pytrace=False)
        elif outcome == "xfailed":
            finding = cell.findings[0]
            known = f" (known: {finding.known})" if finding.known else ""
            raise pytest.xfail.Exception(f"{finding.verdict}{known}: {finding.message}", pytrace=False)

    def take_news(self) -> News:
        """What the lanes have found since the last call, without the phases that the user deselected."""
        news = self._runner.take_news()
        news = [(kind, v) for kind, v in news if kind != "cell" or key_of(v) not in self._deselected]
        news = self._outbox.parcel(news) if self._outbox else news
        # Only plain values can go from xdist's workers to the controller.
        return [(kind, msgspec.to_builtins(value)) for kind, value in news]

    def pytest_sessionfinish(self) -> None:
        if self._outbox:
            self._config.workeroutput["devcompat_news"] = self.take_news()  # type: ignore[attr-defined]

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if report.when == "call" and (cell := _cell_of(item)):
            has_run = bool(self._last_shown and self._last_shown.cases)
            report.devcompat_probed = has_run and cell.probe in self._lane_of  # type: ignore[attr-defined]
            if self._config.getoption("xmlpath", None) and self._last_shown:
                item.user_properties += properties(self._last_shown)
            self._last_shown = None
            report.devcompat_news = self.take_news()  # type: ignore[attr-defined]
        return report


def _cell_of(item: pytest.Item) -> CellUnderTest | None:
    callspec = getattr(item, "callspec", None)
    return callspec.params.get(FIXTURE) if callspec else None
