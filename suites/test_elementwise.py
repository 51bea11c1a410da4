"""Arithmetic, comparison, logic and casts, one element at a time and with broadcasting."""

import pytest


@pytest.mark.devcompat_cells("elementwise", "*")
def test_elementwise(devcompat_cell):
    """Each element is right to its dtype, and a broadcast operand gets the sum of its gradients."""
    devcompat_cell.assert_supported()
