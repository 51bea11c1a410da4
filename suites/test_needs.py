"""What a needs file asks for."""

import pytest


@pytest.mark.devcompat_cells("needs", "*")
def test_needs(devcompat_cell):
    """The script's own attributes are right on small inputs, and its own calls agree with the CPU at full size."""
    devcompat_cell.assert_supported()
