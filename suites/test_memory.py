"""Memory, always under a cap. These run only with `-m memory`."""

import pytest

from pytest_devcompat.machine_checks import memory

pytestmark = pytest.mark.memory


def test_capacity(devcompat_machine):
    """Most of what is free can be allocated, and each block keeps what was written to it."""
    devcompat_machine.assert_passes(memory.capacity)


def test_running_out(devcompat_machine):
    """It is an error that can be caught, and afterwards the process computes rightly."""
    devcompat_machine.assert_passes(memory.running_out)
