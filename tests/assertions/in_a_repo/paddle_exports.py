"""Run by test_assertions.py, on the CPU."""

import numpy as np
import paddle
import pytest
from paddle import nn

from pytest_devcompat.assertions import assert_export_matches


class TwoWays(nn.Layer):
    def forward(self, x):
        return x * (2.0 if paddle.in_dynamic_mode() else 3.0)


def test_code_that_an_export_changes(backend):
    with pytest.raises(AssertionError, match="differs"):
        assert_export_matches(TwoWays(), np.ones((2, 3), "float32"))


@pytest.mark.skipif(paddle.__version__ != "3.3.1", reason="it needs the defect paddle-inference-conv-leaky-relu")
def test_a_predictor_that_crashes(backend):
    with pytest.raises(AssertionError, match=r"SIGSEGV.*\nTried, and right"):
        assert_export_matches(nn.Sequential(nn.Conv2D(1, 1, 1), nn.LeakyReLU()), np.ones((1, 1, 2, 2), "float32"))


def test_a_stale_export(backend, tmp_path):
    model, x = nn.Linear(3, 2), np.ones((2, 3), "float32")
    paddle.jit.save(model, str(tmp_path / "old"), [paddle.static.InputSpec([2, 3])])
    assert_export_matches(model, x, path=tmp_path / "old")
    with pytest.raises(AssertionError, match="again if the model has changed"):
        assert_export_matches(nn.Linear(3, 2), x, path=tmp_path / "old")
    with pytest.raises(AssertionError, match="cannot be run"):
        assert_export_matches(model, x, path=tmp_path / "absent")
