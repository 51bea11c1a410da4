"""Convolution and its transpose, 1d to 3d: strides, padding, dilation, groups and layouts."""

import pytest


@pytest.mark.devcompat_cells("convolution", "*")
def test_convolution(devcompat_cell):
    """The output and the gradients of image, weight and bias are right."""
    devcompat_cell.assert_supported()
