"""Run by test_assertions.py. With no card here, a fault is a cell that acts otherwise in pytest's own process."""

import os

import mindspore as ms
import numpy as np
import pytest
from mindspore import nn

from pytest_devcompat import assertions

pytestmark = pytest.mark.usefixtures("backend")


class OffHere(nn.Cell):
    def __init__(self):
        super().__init__()
        self.process = os.getpid()

    def construct(self, x):
        return x * (1.1 if os.getpid() == self.process else 1.0)


def net(channels=3, *more):
    return nn.SequentialCell(nn.Conv2d(channels, 4, 3), nn.BatchNorm2d(4), *more, nn.ReLU(), nn.Flatten())


def test_the_first_cell_that_diverges_is_named(rng):
    with pytest.raises(AssertionError, match=r"layer 2 \(OffHere\), in forward"):
        assertions.assert_matches_cpu(net(3, OffHere()), rng.standard_normal((2, 3, 8, 8), np.float32))


def test_a_weight_that_has_to_be_widened():
    with pytest.raises(AssertionError, match=r"0.weight is \(4, 3, 3, 3\) there and \(4, 15, 3, 3\) in the model"):
        assertions.assert_checkpoint_loaded(net(15), net(3).parameters_dict())


def test_bare_weights_are_no_run_to_resume(tmp_path):
    model = net()
    optimizer = nn.Adam(model.trainable_params())
    weights, state = (str(tmp_path / f"{name}.ckpt") for name in ("weights", "state"))
    ms.save_checkpoint(model, weights)
    ms.save_checkpoint(optimizer, state)
    with pytest.raises(AssertionError, match=r"lacks the optimizer's state: .*moment1"):
        assertions.assert_checkpoint_loaded(model, weights, optimizer)
    assertions.assert_checkpoint_loaded(model, [weights, state], optimizer)


def test_a_stale_export(tmp_path):
    model, x = nn.Dense(3, 2), np.ones((2, 3), "float32")
    ms.export(model, ms.Tensor(x), file_name=str(tmp_path / "old"), file_format="MINDIR")
    assertions.assert_export_matches(model, x, path=tmp_path / "old.mindir")
    with pytest.raises(AssertionError, match="again if the model has changed"):
        assertions.assert_export_matches(nn.Dense(3, 2), x, path=tmp_path / "old.mindir")
