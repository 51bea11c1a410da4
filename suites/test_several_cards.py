"""Cards and ranks together. These run only with `-m several_cards`."""

import pytest

from pytest_devcompat.machine_checks.collectives import collectives
from pytest_devcompat.machine_checks.copies import copies

pytestmark = pytest.mark.several_cards


def test_copies(devcompat_machine):
    """A tensor arrives unchanged, from each card on each other."""
    devcompat_machine.assert_passes(copies)


def test_collectives(devcompat_machine):
    """All-reduce, broadcast and all-gather give each rank the right values, within the time limit."""
    devcompat_machine.assert_passes(collectives)
