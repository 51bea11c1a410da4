"""Pooling in one to three dimensions: kernels, strides, padding, ceil mode, layouts and edge values."""

import pytest


@pytest.mark.devcompat_cells("pooling", "avg_pool?d")
def test_average(devcompat_cell):
    """Each output is the mean of its window, and the gradient is spread evenly over it."""
    devcompat_cell.assert_supported()


@pytest.mark.devcompat_cells("pooling", "max_pool?d")
def test_max(devcompat_cell):
    """Each output is its window's largest value. Where maxima tie, any of them may take the gradient."""
    devcompat_cell.assert_supported()


@pytest.mark.devcompat_cells("pooling", "adaptive_*")
def test_adaptive(devcompat_cell):
    """The windows follow from the output size, also where that does not divide the input's."""
    devcompat_cell.assert_supported()


@pytest.mark.devcompat_cells("pooling", "lp_pool?d")
def test_power_average(devcompat_cell):
    """Each output is the norm of its window."""
    devcompat_cell.assert_supported()


@pytest.mark.devcompat_cells("pooling", "max_unpool?d")
def test_unpooling(devcompat_cell):
    """Each value goes to the place that its index names, and every other place is zero."""
    devcompat_cell.assert_supported()
