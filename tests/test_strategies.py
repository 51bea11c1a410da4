import numpy as np
import pytest
from hypothesis import given

from pytest_devcompat import strategies
from pytest_devcompat.errors import SetupError


@given(strategies.cases("avg_pool2d", stride_h=2, stride_w=(1, 3)))
def test_choices_are_held(case):
    assert (case["stride_h"], case["stride_w"]) in ((2, 1), (2, 3))


@given(strategies.examples("exp", dtype="float64"))
def test_an_example_tells_right_from_wrong(example):
    right = np.exp(example.inputs["x"])
    example.assert_outputs(right)
    with pytest.raises(AssertionError, match="wrong"):
        example.assert_outputs(right * 1.01 + 0.01)


@pytest.mark.parametrize(
    ("arguments", "told"),
    [({"op": "sofmax"}, "softmax"), ({"op": "exp", "colour": 1}, "colour"), ({"op": "randn"}, "no single right")],
)
def test_a_mistake_is_named(arguments, told):
    with pytest.raises(SetupError, match=told):
        strategies.examples(**arguments)
