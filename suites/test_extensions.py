"""The ops that extensions add."""

import pytest


@pytest.mark.devcompat_cells("extensions", "*")
def test_extension(devcompat_cell):
    """The result and its gradients are those of the op's own reference."""
    devcompat_cell.assert_supported()
