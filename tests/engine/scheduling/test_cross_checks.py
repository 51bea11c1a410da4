"""Whose result it is, when one card has run the job of another."""

import pytest
from plans import cards, cells_of, finding, plan

from pytest_devcompat.engine.events import FindingReplayed
from pytest_devcompat.engine.host.protocol import ProbeResult
from pytest_devcompat.engine.scheduling.cross_checks import CrossChecks
from pytest_devcompat.engine.scheduling.jobs import ReplayJob
from pytest_devcompat.engine.scheduling.scheduler import Scheduler
from pytest_devcompat.matrix.reasons import NotRun, Reason
from pytest_devcompat.matrix.records import OtherCard, Timing


class Cards:
    def __init__(self, count):
        self.targets = cards(count)
        a_plan = plan(*self.targets)
        probes = a_plan.probes()
        self.probe = probes[0]
        """It belongs to the first card."""
        self.scheduler = Scheduler(a_plan, probes)
        self.checks = CrossChecks(self.scheduler)

    def finish_on(self, card, cells):
        self.checks.submit(self.scheduler.slots[card], self.probe, ProbeResult(cells))

    def answer_on(self, card, result):
        job = self.scheduler.next_job(self.scheduler.slots[card])
        assert isinstance(job, ReplayJob)
        self.checks.answer(job, FindingReplayed("", job.task.cell, job.task.finding, result, "", ""))

    def answer_all_on(self, card, result):
        while self.scheduler.slots[card].cross_checks:
            self.answer_on(card, result)

    def settled(self):
        return [result for _, _, result in self.checks.take_settled()]

    def next_probes_of_first_card(self):
        return self.scheduler.next_job(self.scheduler.slots[0]).probes


@pytest.fixture
def two():
    return Cards(2)


def test_a_pass_on_an_identical_card_stands_and_names_that_card(two):
    two.finish_on(1, cells_of(two.probe))
    (result,) = two.settled()
    assert {(cell.target, cell.ran_on) for cell in result.cells} == {(two.targets[0].id, "npu:1")}


@pytest.mark.parametrize(("card", "is_kept"), [(0, True), (1, False)])
def test_only_a_cards_own_timing_is_kept(two, card, is_kept):
    timing = Timing(target=two.targets[0].id, op=two.probe.op.name, mode="eager", first_call=2, new_shape=1)
    two.checks.submit(two.scheduler.slots[card], two.probe, ProbeResult(cells_of(two.probe), timing=timing))
    (result,) = two.settled()
    assert result.timing == (timing if is_kept else None)


def test_a_finding_waits_for_the_other_card(two):
    two.finish_on(0, cells_of(two.probe, finding()))
    assert two.settled() == []
    two.answer_all_on(1, "shows")
    (result,) = two.settled()
    assert result.cells[0].findings[0].other_card == OtherCard(device="npu:1", result="same")


def test_a_fault_of_the_kernel_stands_whichever_card_has_met_it(two):
    two.finish_on(1, cells_of(two.probe, finding()))
    two.answer_all_on(0, "shows")
    (result,) = two.settled()
    assert {(cell.target, cell.verdict) for cell in result.cells} == {(two.targets[0].id, "wrong")}


@pytest.mark.parametrize("answer", ["passes", "not-run"])
def test_a_fault_that_only_the_helping_card_has_shown_stays_with_that_card(two, answer):
    two.finish_on(1, cells_of(two.probe, finding()))
    two.answer_all_on(0, answer)
    (result,) = two.settled()
    assert result.cells == []
    assert {(cell.target, cell.verdict) for cell in result.extra_cells} == {(two.targets[1].id, "wrong")}
    assert two.next_probes_of_first_card() == [two.probe]


def test_a_helping_card_that_is_down_gives_the_job_back(two):
    two.finish_on(1, two.probe.not_run(Reason(NotRun.DEVICE_DOWN, "npu:1 is not usable")))
    (result,) = two.settled()
    assert (result.cells, result.extra_cells) == ([], [])
    assert two.next_probes_of_first_card() == [two.probe]


@pytest.mark.parametrize("fields", [{"known": "a-known-defect"}, {"on_cpu": "same"}])
def test_a_fault_that_the_cpu_has_too_needs_no_other_card(two, fields):
    two.finish_on(1, cells_of(two.probe, finding(**fields)))
    (result,) = two.settled()
    assert result.cells[0].target == two.targets[0].id


def test_one_try_serves_all_crashes_of_an_api(two):
    two.finish_on(0, cells_of(two.probe, finding("crash")))
    two.finish_on(0, cells_of(two.probe, finding("crash")))
    two.answer_on(1, "shows")
    assert [result.cells[0].findings[0].other_card.result for result in two.settled()] == ["same", "same"]


def test_a_lone_card_waits_for_nobody():
    one = Cards(1)
    one.finish_on(0, cells_of(one.probe, finding()))
    (result,) = one.settled()
    assert result.cells[0].findings[0].other_card is None
