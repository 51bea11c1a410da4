"""A lane is a list of probes that run one after another: all those of a card, or one op's on the CPU."""

from __future__ import annotations

import contextlib
import math
import statistics
import traceback
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from pytest_devcompat.device import CPU
from pytest_devcompat.engine.cell_records import add_finding, add_further_cases, cell_of, leave_unjudged
from pytest_devcompat.engine.checking import mixed_precision
from pytest_devcompat.engine.checking.outcome import outcome_in
from pytest_devcompat.engine.checking.search import Search, Tally
from pytest_devcompat.engine.context import ProbeContext
from pytest_devcompat.engine.execution.launcher import Launcher
from pytest_devcompat.engine.execution.session import DeviceDown, DeviceSession
from pytest_devcompat.engine.planning.budget import Budget, OutOfTime
from pytest_devcompat.engine.planning.earlier_cases import case_set
from pytest_devcompat.engine.planning.plan import depth
from pytest_devcompat.engine.planning.probe import Probe
from pytest_devcompat.engine.planning.sample import Sample
from pytest_devcompat.engine.settings import Settings
from pytest_devcompat.engine.target import Target
from pytest_devcompat.engine.triage.failure import Failure
from pytest_devcompat.engine.triage.finding import work_out
from pytest_devcompat.engine.triage.helpers import failing_helper
from pytest_devcompat.engine.triage.recheck import Baseline, recheck
from pytest_devcompat.matrix.reasons import NotRun, Reason
from pytest_devcompat.matrix.records import Cell, CellKey, Timing, key_of
from pytest_devcompat.ops import case_files
from pytest_devcompat.privacy import scrub

Publish = Callable[[str, Any], None]
"""Takes a kind of news (cell, timing, problem, note or known_but_passed) and its plain value."""


class Job:
    def __init__(
        self,
        settings: Settings,
        cases: Path,
        launcher_of: Callable[[Target], Launcher],
        budget: Budget,
        publish: Publish,
        baseline: Baseline | None = None,
    ) -> None:
        self._settings, self._cases, self._launcher_of = settings, cases, launcher_of
        self._budget, self._publish, self._baseline = budget, publish, baseline
        self._benches: dict[Target, ProbeContext] = {}
        self._cells: dict[CellKey, Cell] = {}
        self._down: dict[Target, Reason] = {}
        self._is_probing_a_helper = False
        self._seconds: dict[tuple[str, str, str], dict[Any, float]] = defaultdict(dict)

    def run(self, probes: Sequence[Probe]) -> None:
        first_round = sum(depth(probe) == 0 for probe in probes)
        waiting = list(probes)
        while waiting:
            probe = waiting.pop(0)
            seconds = self._budget.for_probe(len(waiting) + 1, first_round)
            first_round -= depth(probe) == 0
            cells = self._cells_or_excuse(probe, seconds)
            if any(cell.verdict == "timeout" for cell in cells):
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
        if context := self._benches.get(target):
            context.stop()
            self._publish("known_but_passed", [target.id, dict(context.known_but_passed)])
            context.known_but_passed.clear()
            if context.session.stall:
                self._publish("note", f"{target}: {context.session.stall}")

    def _cells_or_excuse(self, probe: Probe, seconds: float) -> list[Cell]:
        reason = probe.impossible or self._down.get(probe.target)
        try:
            if not reason:
                self._budget.limit(0)
                context = self._context(probe.target)
                if not (reason := mixed_precision.why_pointless(context, probe)):
                    return self._probe(context, probe, seconds)
        except OutOfTime:
            reason = Reason(
                NotRun.OUT_OF_TIME, "the time budget was spent; raise --devcompat-budget, or select fewer cells"
            )
        except DeviceDown as down:
            self._publish("problem", scrub(str(down)))
            reason = self._down[probe.target] = Reason(NotRun.DEVICE_DOWN, f"{probe.target.device} is not usable")
        except Exception as fault:  # a framework's exceptions stay in its worker, so this one is ours
            place = traceback.extract_tb(fault.__traceback__)[-1]
            cause = f"{type(fault).__name__}: {fault} ({Path(place.filename).name}:{place.lineno})"
            self._publish(
                "problem", scrub(f"a fault of pytest-devcompat in {probe.op.name}, not the framework's: {cause}")
            )
            self._leave(probe.target)
            reason = Reason(NotRun.OWN_FAULT, "a fault of pytest-devcompat")
        return [probe.not_run(phase, reason) for phase in probe.phases]

    def _probe(self, context: ProbeContext, probe: Probe, seconds: float) -> list[Cell]:
        if probe.own_search:
            return probe.own_search(context, probe)
        first, *further = self._case_folders(probe)
        cells = self._search(context, probe, first, seconds)
        for folder in further:
            with contextlib.suppress(OutOfTime):
                for cell, more in zip(cells, self._search(context, probe, folder, seconds), strict=True):
                    add_further_cases(cell, more)
        if pair := self._baseline and self._baseline.pair(probe.target.id):
            for cell in cells:
                recheck(context, probe, pair, cell)
        self._publish_timing(probe)
        return cells

    def _case_folders(self, probe: Probe) -> list[Path]:
        """With another seed the baseline's cases run too, or a regression would pass for a new find."""
        pair = self._baseline and self._baseline.pair(probe.target.id)
        old = pair.old_cells.get(probe.key(probe.phases[0])[1:]) if pair else None
        if self._baseline and old:
            folders = [self._baseline.cases, self._cases]
            theirs, own = (case_set(folder, probe.op.name, probe.variant.name) for folder in folders)
            if theirs in old.case_sets and own not in old.case_sets:
                return folders
        return [self._cases]

    def _search(self, context: ProbeContext, probe: Probe, folder: Path, seconds: float) -> list[Cell]:
        cases = case_files.read(folder, probe.op.name)[probe.variant.name.partition(".")[0]]
        if probe.case_count < len(cases) or math.isfinite(seconds):
            cases = case_files.fullest_first(cases)
        tally = Search(context, probe).run(cases, seconds)
        if note := mixed_precision.note_on(probe, tally.seen):
            tally.notes[note] = None
        exposed = _may_be_damaged(context, tally)
        if exposed and any(not failure.sample.call.invalid for failure in tally.failures):
            context.session.stop()
        named = case_set(folder, probe.op.name, probe.variant.name)
        cells = {phase: cell_of(probe, phase, tally, named) for phase in probe.phases}
        helpers = {failure: self._failing_helper(context, failure) for failure in tally.failures}
        for failure in (failure for failure, helper in helpers.items() if not helper):
            finding = work_out(context, failure, tally.seen)
            guilty = failure.guilty_sample.probe
            if guilty is probe:
                add_finding(cells, failure, finding)
            else:
                amended = {phase: replace(self._cells[guilty.key(phase)]) for phase in guilty.phases}
                add_finding(amended, failure, finding)
                for cell in amended.values():
                    self._record(cell)
        if exposed:
            context.session.stop()  # it may be damaged, though nothing has shown yet
        for failure, helper in helpers.items():
            if helper:
                leave_unjudged(cells, failure, helper)
                self._record_helper(context, helper, seconds)
        return list(cells.values())

    def _failing_helper(self, context: ProbeContext, failure: Failure) -> Probe | None:
        """A helper's own cell is not cleared in its turn, or two ops could excuse each other."""
        return None if self._is_probing_a_helper else failing_helper(context, failure)

    def _record_helper(self, context: ProbeContext, helper: Probe, seconds: float) -> None:
        """The fault must show somewhere, though the helper's op may not have been selected."""
        if helper.key(helper.phases[0]) not in self._cells:
            self._is_probing_a_helper = True
            try:
                for cell in self._probe(context, helper, seconds):
                    self._record(cell)
            finally:
                self._is_probing_a_helper = False

    def _record(self, cell: Cell) -> None:
        self._cells[key_of(cell)] = cell
        self._publish("cell", cell)

    def _context(self, target: Target) -> ProbeContext:
        if target not in self._benches:
            settings, launcher = self._settings, self._launcher_of(target)
            session = DeviceSession(launcher, target, target.device, settings, self._budget)
            session.on_timed = self._note_time
            cpu = DeviceSession(launcher, target, CPU, settings, Budget()) if target.device.is_accelerator else None
            listed = target.backend.known_defects if settings.known_defects else ()
            defects = [defect for defect in listed if defect.affects(target.record.version)]
            self._benches[target] = ProbeContext(settings, session, cpu, self._budget, defects, self._cases)
        return self._benches[target]

    def _note_time(self, sample: Sample, seconds: float) -> None:
        probe = sample.probe
        by_shape = self._seconds[probe.target.id, probe.op.name, probe.mode]
        if len(by_shape) <= probe.case_count:
            by_shape.setdefault((probe.dtype, *(array.shape for array in sample.arrays.values())), seconds)

    def _publish_timing(self, probe: Probe) -> None:
        if times := list(self._seconds[probe.target.id, probe.op.name, probe.mode].values()):
            new_shape = round(statistics.median(times[1:]), 5) if times[1:] else None
            first_call = round(times[0], 5)
            timing = Timing(
                target=probe.target.id, op=probe.op.name, mode=probe.mode, first_call=first_call, new_shape=new_shape
            )
            self._publish("timing", timing)


def _may_be_damaged(context: ProbeContext, tally: Tally) -> bool:
    """A card has other kernels than the CPU, so the CPU's known hazards are no reason for a slow restart."""
    taken = (sample for sample, outcomes in tally.seen if not outcome_in(outcomes, "forward").raised)
    return any(sample.call.invalid if context.session.on_card else context.is_hazardous(sample) for sample in taken)
