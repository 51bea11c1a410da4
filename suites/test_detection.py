"""The ops of object detectors."""

import pytest


@pytest.mark.devcompat_cells("detection", "*")
def test_detection(devcompat_cell):
    """Boxes are kept, pooled and compared as the reference does it."""
    devcompat_cell.assert_supported()
