"""RNN, GRU and LSTM layers."""

import pytest


@pytest.mark.devcompat_cells("recurrent", "*")
def test_recurrent(devcompat_cell):
    """Outputs, last states and every weight's gradient are right, in both directions."""
    devcompat_cell.assert_supported()
