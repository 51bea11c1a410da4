"""Thousands of training steps. These run only with `-m long_runs`."""

import pytest

from pytest_devcompat.machine_checks.long_run import long_run

pytestmark = pytest.mark.long_runs


def test_fixed_shapes(devcompat_machine):
    """Neither host memory, device memory nor the time of a step keeps growing."""
    devcompat_machine.assert_passes(long_run, changing=False)


def test_changing_shapes(devcompat_machine):
    """The same, with another batch size at each step."""
    devcompat_machine.assert_passes(long_run, changing=True)
