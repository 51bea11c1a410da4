"""A published cell is final."""

import pytest
from plans import cells_of, finding, plan, target

from pytest_devcompat.engine.scheduling.ledger import HOLD_SECONDS, Ledger
from pytest_devcompat.matrix.records import key_of

PROBE = plan(target()).probes()[0]
KEY = PROBE.key("forward")
CRASH = finding("crash", symptom="death", blame="victim")


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def ledger(clock):
    return Ledger([KEY], [], clock)


def forward(*findings):
    return cells_of(PROBE, *findings)[0]


def verdicts(cells):
    return [(cell.variant, cell.verdict) for cell in cells]


def test_a_cell_is_held_until_its_worker_has_ended(ledger):
    ledger.add(forward(), "host")
    assert ledger.publish_due() == []
    assert ledger.publish_held_by("another host") == []
    assert list(map(key_of, ledger.publish_held_by("host"))) == [KEY]
    assert ledger.publish_all() == []


def test_a_cell_is_not_held_for_ever(ledger, clock):
    ledger.add(forward(), "host")
    clock.now = HOLD_SECONDS
    assert list(map(key_of, ledger.publish_due())) == [KEY]


def test_damage_that_shows_while_the_cell_is_held_goes_to_that_cell(ledger):
    ledger.add(forward(), "host")
    ledger.add_extra(forward(CRASH), "host")
    assert verdicts(ledger.publish_all()) == [(PROBE.id.variant, "crash")]


def test_damage_that_shows_later_gets_a_cell_of_its_own(ledger):
    ledger.add(forward(), "host")
    (published,) = ledger.publish_held_by("host")
    ledger.add_extra(forward(CRASH), "host")
    assert verdicts(ledger.publish_all()) == [(f"{PROBE.id.variant}.late", "crash")]
    assert (published.verdict, published.findings) == ("pass", [])


def test_a_finding_that_was_published_is_not_published_again(ledger):
    ledger.add(forward(CRASH), "host")
    ledger.publish_all()
    ledger.add_extra(forward(CRASH), "host")
    assert ledger.publish_all() == []


def test_a_helpers_cell_waits_for_the_helpers_own_probe(ledger, clock):
    ledger.add_extra(forward(finding()), "host")
    clock.now = HOLD_SECONDS
    assert ledger.publish_due() == []
    ledger.add(forward(), "another host")
    assert verdicts(ledger.publish_all()) == [(PROBE.id.variant, "wrong")]


def test_a_run_that_ends_early_loses_no_finding(ledger):
    ledger.add_extra(forward(finding()), "host")
    assert verdicts(ledger.publish_all()) == [(PROBE.id.variant, "wrong")]
