"""Which job runs where."""

import pytest
from plans import cards, plan, target

from pytest_devcompat.engine.planning.order import FIRST_ROUND, round_of
from pytest_devcompat.engine.scheduling import capacity
from pytest_devcompat.engine.scheduling.scheduler import Scheduler, in_running_order


def scheduled(a_plan):
    probes = a_plan.probes()
    return Scheduler(a_plan, probes), probes


def drain(scheduler, slot):
    """The probes that the slot is given if no other slot asks for any."""
    probes = []
    while job := scheduler.next_job(slot):
        probes += job.probes
    return probes


def jobs_in_turns(scheduler):
    jobs = []
    while taken := [job for job in map(scheduler.next_job, scheduler.slots) if job]:
        jobs += taken
    return [[probe.id for probe in job.probes] for job in jobs]


@pytest.mark.parametrize("targets", [[target(), target(framework="mindspore")], cards(3), [*cards(2), target()]])
@pytest.mark.parametrize("settings", [{}, {"level": "smoke"}, {"budget": 60}, {"jobs": 5}])
def test_each_probe_is_given_out_once(targets, settings):
    scheduler, probes = scheduled(plan(*targets, **settings))
    given = [probe_id for job in jobs_in_turns(scheduler) for probe_id in job]
    assert sorted(given) == sorted(probe.id for probe in probes)


def test_the_jobs_of_the_cpu_do_not_depend_on_the_number_of_processes():
    with_one, _ = scheduled(plan(target(), ops=["*pool*"], jobs=1))
    with_seven, _ = scheduled(plan(target(), ops=["*pool*"], jobs=7))
    assert (len(with_one.slots), len(with_seven.slots)) == (1, 7)
    assert jobs_in_turns(with_one) == jobs_in_turns(with_seven)


def test_the_frameworks_of_an_op_share_a_job_and_so_its_references():
    scheduler, _ = scheduled(plan(target(), target(framework="mindspore")))
    for job in jobs_in_turns(scheduler):
        assert len({probe_id.op for probe_id in job}) == 1
        assert len({probe_id.target for probe_id in job}) == 2


def test_a_card_runs_its_own_smoke_before_it_helps():
    first, second = cards(2)
    scheduler, probes = scheduled(plan(first, second))
    given = drain(scheduler, scheduler.slots[1])
    own = [probe for probe in probes if probe.target is second]
    assert set(given[: len(own)]) == set(own)
    assert {probe.target for probe in given[len(own) :]} == {first}


def test_the_first_card_keeps_one_probe_of_each_op():
    scheduler, _ = scheduled(plan(*cards(2)))
    drain(scheduler, scheduler.slots[1])
    kept = drain(scheduler, scheduler.slots[0])
    assert sorted(probe.op.name for probe in kept) == ["relu", "softmax"]
    assert {round_of(probe) for probe in kept} == {FIRST_ROUND}


@pytest.mark.parametrize(
    "other",
    [
        target("npu:1", "smoke", model="another model"),
        target("npu:1", "smoke", framework="mindspore"),
        target("gpu:1", "smoke"),
        target("npu:1", "default"),
    ],
    ids=["another model", "another framework", "another kind", "named by its index"],
)
def test_a_card_that_cannot_stand_for_another_runs_only_its_own_probes(other):
    scheduler, _ = scheduled(plan(target("npu:0"), other))
    assert {probe.target for probe in drain(scheduler, scheduler.slots[1])} == {other}


@pytest.mark.parametrize("suspect", [0, 1])
def test_a_suspect_card_neither_helps_nor_is_helped(suspect):
    both = cards(2)
    scheduler, _ = scheduled(plan(*both))
    scheduler.mark_suspect(both[suspect])
    assert {probe.target for probe in drain(scheduler, scheduler.slots[1])} == {both[1]}


def test_an_op_that_has_hung_goes_to_the_end():
    scheduler, _ = scheduled(plan(*cards(1)))
    (slot,) = scheduler.slots
    (hung,) = scheduler.next_job(slot).probes
    scheduler.postpone_op(slot, hung)
    is_of_hung_op = [probe.op is hung.op for probe in drain(scheduler, slot)]
    assert is_of_hung_op == sorted(is_of_hung_op)
    assert set(is_of_hung_op) == {False, True}


@pytest.mark.parametrize(("share_card", "slots"), [(False, 1), (True, 2)])
def test_two_frameworks_take_turns_on_a_card_unless_they_may_share_it(share_card, slots):
    scheduler, _ = scheduled(plan(target("npu:0"), target("npu:0", framework="mindspore"), share_card=share_card))
    assert len(scheduler.slots) == slots


def test_tests_are_ordered_as_their_results_will_come():
    a_plan = plan(target(), jobs=1)
    scheduler, probes = scheduled(a_plan)
    assert in_running_order(a_plan.settings, probes) == drain(scheduler, scheduler.slots[0])


@pytest.mark.parametrize(
    ("cores", "gigabytes", "cards_in_use", "hosts"), [(16, 64, 0, 16), (16, 4, 0, 4), (16, 64, 8, 8), (2, 0, 8, 1)]
)
def test_the_cores_and_the_memory_limit_the_processes(monkeypatch, cores, gigabytes, cards_in_use, hosts):
    monkeypatch.setattr(capacity, "usable_cores", lambda: cores)
    monkeypatch.setattr(capacity.memory, "available", lambda: gigabytes << 30)
    assert capacity.cpu_hosts(cards_in_use) == hosts


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, 64),
        ({"cpu.max": "max 100000\n"}, 64),
        ({"cpu.max": "250000 100000\n"}, 3),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 64),
        ({"cpu/cpu.cfs_quota_us": "400000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 4),
    ],
)
def test_a_containers_quota_limits_the_cores(tmp_path, monkeypatch, files, cores):
    monkeypatch.setattr(capacity.os, "sched_getaffinity", lambda pid: range(64), raising=False)
    (tmp_path / "cpu").mkdir()
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    assert capacity.usable_cores(tmp_path) == cores
