"""Tries a card's findings on an identical card, and decides whose results they are.

If npu:5 gives a wrong sum and npu:2 gives it too, the kernel is at fault, and the finding holds for every such card.
If npu:2 is right, npu:5 is at fault. The finding then belongs to npu:5 alone, even if it was running npu:0's job.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field

from msgspec.structs import replace

from pytest_devcompat.device import Device
from pytest_devcompat.engine.events import FindingReplayed
from pytest_devcompat.engine.host.protocol import ProbeResult
from pytest_devcompat.engine.planning.probe import Probe
from pytest_devcompat.engine.scheduling.jobs import ReplayJob, StoredFinding
from pytest_devcompat.engine.scheduling.scheduler import Scheduler, Slot
from pytest_devcompat.engine.target import Target
from pytest_devcompat.engine.triage.failure import Blame
from pytest_devcompat.matrix.reasons import NotRun
from pytest_devcompat.matrix.records import UNSTEADY_BLAMES, Cell, Finding, OtherCard


@dataclass
class _Check:
    device: Device
    is_answered: bool = False
    answer: OtherCard | None = None
    """It stays None if the case could not be run there."""


@dataclass
class _Waiting:
    slot: Slot
    probe: Probe
    result: ProbeResult
    checks: dict[str, _Check] = field(default_factory=dict)
    """By the finding's script, which a backward cell's inherited finding has too."""

    @property
    def cells(self) -> list[Cell]:
        return [*self.result.cells, *self.result.extra_cells]


class CrossChecks:
    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._waiting: list[_Waiting] = []
        self._by_job: dict[ReplayJob, _Check] = {}
        self._of_fatal_failures: dict[Hashable, _Check | None] = {}

    def submit(self, slot: Slot, probe: Probe, result: ProbeResult) -> None:
        """Takes a result from a card. It comes back from `take_settled` once its findings have been tried."""
        waiting = _Waiting(slot, probe, result)
        card = self._scheduler.target_on(slot, probe.target)
        if any(cell.reason_kind is NotRun.DEVICE_DOWN for cell in result.cells):
            self._scheduler.mark_down(card, probe)
        for cell in waiting.cells:
            for finding in filter(_is_worth_checking, cell.findings):
                task = StoredFinding(probe.target, cell, finding, finding.blame in UNSTEADY_BLAMES)
                check = self._check_for(card, task)
                if check:
                    waiting.checks[finding.repro] = check
        self._waiting.append(waiting)

    def answer(self, job: ReplayJob, replayed: FindingReplayed) -> None:
        check = self._by_job.pop(job)
        check.is_answered = True
        if replayed.result == "shows":
            check.answer = OtherCard(device=str(check.device), result="same")
        elif replayed.result != "not-run":
            check.answer = OtherCard(device=str(check.device), result=replayed.result)

    def take_settled(self, even_unanswered: bool = False) -> Iterator[tuple[Slot, Probe, ProbeResult]]:
        waiting_before = self._waiting
        self._waiting = []
        for waiting in waiting_before:
            if even_unanswered or all(check.is_answered for check in waiting.checks.values()):
                yield waiting.slot, waiting.probe, self._settle(waiting)
            else:
                self._waiting.append(waiting)

    def _check_for(self, card: Target, task: StoredFinding) -> _Check | None:
        finding = task.finding
        if finding.verdict not in ("crash", "timeout"):
            return self._request(card, task)
        # Each try of a crash or a hang costs the other card a restart, so one try serves all the cells of the API.
        key = (card, task.cell.api, finding.verdict)
        if key not in self._of_fatal_failures:
            self._of_fatal_failures[key] = self._request(card, task)
        return self._of_fatal_failures[key]

    def _request(self, card: Target, task: StoredFinding) -> _Check | None:
        request = self._scheduler.request_cross_check(card, task)
        if not request:
            return None
        job, device = request
        self._by_job[job] = _Check(device)
        return self._by_job[job]

    def _settle(self, waiting: _Waiting) -> ProbeResult:
        card = self._scheduler.target_on(waiting.slot, waiting.probe.target)
        for cell in waiting.cells:
            for finding in cell.findings:
                if finding.repro in waiting.checks:
                    finding.other_card = waiting.checks[finding.repro].answer
                if finding.other_card and finding.other_card.result == "passes":
                    self._scheduler.mark_suspect(card)
        if card is waiting.probe.target:
            return waiting.result

        if all(map(_holds_for_every_card, waiting.cells)):
            for cell in waiting.cells:
                if cell.cases:
                    cell.ran_on = str(card.device)
            # The helping card has run the op in its own smoke, so what it has timed is no first call.
            waiting.result.timing = None
            return waiting.result

        self._scheduler.give_back(waiting.probe)
        own_cells = [replace(cell, target=card.id) for cell in waiting.cells if cell.findings]
        return ProbeResult(cells=[], extra_cells=own_cells)


def _is_worth_checking(finding: Finding) -> bool:
    # What was seen only once does not come back on its own card either, so a pass elsewhere would say nothing.
    return not (finding.inherited or _is_the_frameworks(finding) or finding.blame == Blame.SEEN_ONCE.value)


def _is_the_frameworks(finding: Finding) -> bool:
    return finding.known is not None or finding.on_cpu == "same"


def _holds_for_every_card(cell: Cell) -> bool:
    if cell.reason_kind in (NotRun.DEVICE_DOWN, NotRun.HELPER_FAILS):
        return False
    for finding in cell.findings:
        fails_elsewhere = finding.other_card is not None and finding.other_card.result != "passes"
        if not (fails_elsewhere or _is_the_frameworks(finding)):
            return False
    return True
