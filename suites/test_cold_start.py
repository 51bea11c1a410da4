"""A framework's very first op, which can fail where every later one works."""

import pytest


@pytest.mark.devcompat_cells("cold_start", "*")
def test_first_op_of_a_process(devcompat_cell):
    """A tensor plus a Python scalar, in a process that has run nothing else."""
    devcompat_cell.assert_supported()
