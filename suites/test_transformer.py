"""What a transformer runs: rotary embeddings, gated units, routing to experts and quantized products."""

import pytest


@pytest.mark.devcompat_cells("transformer", "*")
def test_transformer(devcompat_cell):
    """A fused form gives what the composed form gives."""
    devcompat_cell.assert_supported()
