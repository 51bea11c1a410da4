"""A lane is a list of probes that run one after another: all those of a card, or one op's on the CPU."""

from __future__ import annotations

import math
import statistics
import traceback
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from pytest_devcompat.device import CPU
from pytest_devcompat.matrix.privacy import scrub
from pytest_devcompat.matrix.records import INHERITED, OUT_OF_TIME, Cell, CellKey, Finding, Timing, key_of
from pytest_devcompat.matrix.verdicts import VERDICTS, worst
from pytest_devcompat.ops import case_files
from pytest_devcompat.probing import mixed_precision
from pytest_devcompat.probing.bench import Bench
from pytest_devcompat.probing.budget import Budget, OutOfTime
from pytest_devcompat.probing.findings.finding import work_out
from pytest_devcompat.probing.findings.suspect import Suspect
from pytest_devcompat.probing.outcome import outcome_in
from pytest_devcompat.probing.plan import depth
from pytest_devcompat.probing.probe import Probe
from pytest_devcompat.probing.search import Search, Tally
from pytest_devcompat.probing.settings import Settings
from pytest_devcompat.probing.station import DeviceDown, Station
from pytest_devcompat.probing.target import Target
from pytest_devcompat.probing.trial import Trial
from pytest_devcompat.probing.workers.launcher import Launcher

Publish = Callable[[str, Any], None]
"""Takes a kind of news (cell, timing, problem, note or known_but_passed) and its plain value."""


class Lane:
    def __init__(
        self,
        settings: Settings,
        cases: Path,
        launcher_of: Callable[[Target], Launcher],
        budget: Budget,
        publish: Publish,
    ) -> None:
        self._settings, self._cases, self._launcher_of = settings, cases, launcher_of
        self._budget, self._publish = budget, publish
        self._benches: dict[Target, Bench] = {}
        self._cells: dict[CellKey, Cell] = {}
        self._down: dict[Target, str] = {}
        self._seconds: dict[tuple[str, str, str], dict[Any, float]] = defaultdict(dict)

    def run(self, probes: Sequence[Probe]) -> None:
        first_round = sum(depth(probe) == 0 for probe in probes)
        waiting = list(probes)
        while waiting:
            probe = waiting.pop(0)
            seconds = self._budget.for_probe(len(waiting) + 1, first_round)
            first_round -= depth(probe) == 0
            cells = self._cells_or_excuse(probe, seconds)
            if any(cell["verdict"] == "timeout" for cell in cells):
                # Each further hang of this op would take a whole timeout from the others.
                waiting.sort(key=lambda other: other.op is probe.op)
            if not waiting:
                for target in self._benches:
                    self._leave(target)
            elif waiting[0].target is not probe.target and probe.target.device.is_accelerator:
                self._leave(probe.target)
            for cell in cells:
                self._record(cell)

    def _leave(self, target: Target) -> None:
        """Frees the card for the next framework."""
        if bench := self._benches.get(target):
            bench.stop()
            self._publish("known_but_passed", [target.id, dict(bench.known_but_passed)])
            bench.known_but_passed.clear()
            if bench.station.stall:
                self._publish("note", f"{target}: {bench.station.stall}")

    def _cells_or_excuse(self, probe: Probe, seconds: float) -> list[Cell]:
        reason = probe.impossible or self._down.get(probe.target)
        try:
            if not reason:
                self._budget.limit(0)
                bench = self._bench(probe.target)
                if not (reason := mixed_precision.why_pointless(bench, probe)):
                    return self._probe(bench, probe, seconds)
        except OutOfTime:
            reason = f"{OUT_OF_TIME} was spent; raise --devcompat-budget, or select fewer cells"
        except DeviceDown as down:
            self._publish("problem", scrub(str(down)))
            reason = self._down[probe.target] = f"{probe.target.device} is not usable"
        except Exception as fault:  # a framework's exceptions stay in its worker, so this one is ours
            place = traceback.extract_tb(fault.__traceback__)[-1]
            cause = f"{type(fault).__name__}: {fault} ({Path(place.filename).name}:{place.lineno})"
            self._publish(
                "problem", scrub(f"a fault of pytest-devcompat in {probe.op.name}, not the framework's: {cause}")
            )
            self._leave(probe.target)
            reason = "a fault of pytest-devcompat"
        return [probe.not_run(phase, reason) for phase in probe.phases]

    def _probe(self, bench: Bench, probe: Probe, seconds: float) -> list[Cell]:
        cases = case_files.read(self._cases, probe.op.name)[probe.variant.name]
        if probe.case_count < len(cases) or math.isfinite(seconds):
            cases = case_files.fullest_first(cases)
        tally = Search(bench, probe).run(cases, seconds)
        if note := mixed_precision.note_on(probe, tally.seen):
            tally.notes[note] = None
        exposed = _may_be_damaged(bench, tally)
        if exposed and any(not suspect.trial.call.invalid for suspect in tally.suspects):
            bench.station.stop()
        cells = {phase: _cell(probe, phase, tally) for phase in probe.phases}
        for suspect in tally.suspects:
            finding = work_out(bench, suspect, tally.seen)
            guilty = suspect.guilty_trial.probe
            if guilty is probe:
                _add(cells, suspect, finding)
            else:
                amended = {phase: dict(self._cells[guilty.key(phase)]) for phase in guilty.phases}
                _add(amended, suspect, finding)  # type: ignore[arg-type]
                for cell in amended.values():
                    self._record(cell)  # type: ignore[arg-type]
        if exposed:
            bench.station.stop()  # it may be damaged, though nothing has shown yet
        self._publish_timing(probe)
        return list(cells.values())

    def _record(self, cell: Cell) -> None:
        self._cells[key_of(cell)] = cell
        self._publish("cell", cell)

    def _bench(self, target: Target) -> Bench:
        if target not in self._benches:
            settings, launcher = self._settings, self._launcher_of(target)
            station = Station(launcher, target, target.device, settings.timeout_on(target.device), self._budget)
            station.on_timed = self._note_time
            cpu_timeout = max(settings.timeout_on(CPU), 1)
            cpu = Station(launcher, target, CPU, cpu_timeout, Budget()) if target.device.is_accelerator else None
            listed = target.backend.known_defects if settings.known_defects else ()
            defects = [defect for defect in listed if defect.affects(target.record["version"])]
            self._benches[target] = Bench(settings, station, cpu, self._budget, defects, self._cases)
        return self._benches[target]

    def _note_time(self, trial: Trial, seconds: float) -> None:
        probe = trial.probe
        by_shape = self._seconds[probe.target.id, probe.op.name, probe.mode]
        if len(by_shape) <= probe.case_count:
            by_shape.setdefault((probe.dtype, *(array.shape for array in trial.arrays.values())), seconds)

    def _publish_timing(self, probe: Probe) -> None:
        if times := list(self._seconds[probe.target.id, probe.op.name, probe.mode].values()):
            new_shape = round(statistics.median(times[1:]), 5) if times[1:] else None
            first_call = round(times[0], 5)
            timing = Timing(
                target=probe.target.id, op=probe.op.name, mode=probe.mode, first_call=first_call, new_shape=new_shape
            )
            self._publish("timing", timing)


def _may_be_damaged(bench: Bench, tally: Tally) -> bool:
    """A card has other kernels than the CPU, so the CPU's known hazards are no reason for a slow restart."""
    taken = (trial for trial, outcomes in tally.seen if not outcome_in(outcomes, "forward").raised)
    return any(trial.call.invalid if bench.station.on_card else bench.is_hazardous(trial) for trial in taken)


def _cell(probe: Probe, phase: str, tally: Tally) -> Cell:
    cell = probe.not_run(phase, None)
    cell["verdict"], cell["cases"] = "pass", tally.cases[phase]
    if not any(
        outcome_in(outcomes, phase).is_right and (phase in outcomes or t.call.invalid) for t, outcomes in tally.seen
    ):
        cell["verdict"], cell["reason"] = "not-run", "no case came through to this phase"
    cell["computed_on_device"] = tally.computed_on_device[phase]
    cell["notes"] = [scrub(note) for note in tally.notes]
    if phase in tally.error_over_bound:
        cell["error_over_bound"] = float(f"{min(tally.error_over_bound[phase], 1e30):.2g}")
    return cell


def _add(cells: dict[str, Cell], suspect: Suspect, finding: Finding) -> None:
    """A forward failure that leaves no result is also the backward cell's."""
    blocked = suspect.blocks_backward and suspect.phase == "forward"
    for phase, cell in cells.items():
        if phase == suspect.phase or blocked or suspect.phase not in cells:
            own = finding.copy()
            if phase != suspect.phase and blocked:
                own["message"] = INHERITED + finding["message"]
            cell["findings"] = sorted([*cell["findings"], own], key=lambda f: VERDICTS.index(f["verdict"]))
            cell["reason"] = None
            cell["verdict"] = worst(f["verdict"] for f in cell["findings"])
