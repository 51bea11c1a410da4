"""Saving, reshaping and reloading parameters."""

import pytest


@pytest.mark.devcompat_cells("parameters", "load_state_dict")
def test_reload(devcompat_cell):
    """A round trip is exact. A wrong shape, a wrong name or a cut file is reported."""
    devcompat_cell.assert_supported()


@pytest.mark.devcompat_cells("parameters", "widen_conv_weight")
def test_widened_convolution(devcompat_cell):
    """A weight widened from 3 to 15 input channels reloads, and trains for two epochs as the reference does."""
    devcompat_cell.assert_supported()


@pytest.mark.devcompat_cells("parameters", "resume_optimizer")
def test_resumed_optimizer(devcompat_cell):
    """Training that is saved and resumed ends exactly where an uninterrupted run does."""
    devcompat_cell.assert_supported()
