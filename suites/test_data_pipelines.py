"""The framework's own data loader. These run only with `-m data_pipelines`."""

import pytest

from pytest_devcompat.machine_checks import pipelines

pytestmark = pytest.mark.data_pipelines


def test_worker_processes(devcompat_machine):
    """Each sample arrives once, in order and unchanged."""
    devcompat_machine.assert_passes(pipelines.worker_processes)


def test_shared_memory(devcompat_machine):
    """So do batches of a real size, through shared memory."""
    devcompat_machine.assert_passes(pipelines.shared_memory)


def test_second_epoch(devcompat_machine):
    """The same loader gives the whole data set again."""
    devcompat_machine.assert_passes(pipelines.second_epoch)


def test_late_consumer(devcompat_machine):
    """Batches wait for a consumer that is still compiling."""
    devcompat_machine.assert_passes(pipelines.late_consumer)
