import numpy as np
import pytest

from pytest_devcompat.engine.checking.accuracy import bias, judge_values
from pytest_devcompat.engine.checking.outcome import OwnFault
from pytest_devcompat.ops.bounded import Bounded, gradients
from pytest_devcompat.ops.definitions.softmax import softmax
from pytest_devcompat.ops.dtypes import FORMATS
from pytest_devcompat.ops.record import Attributes

REALS = np.random.RandomState(0).standard_normal((40, 8))
SUMS = Bounded.of_input(REALS).sum(-1)


def judged(observed, expected=SUMS, dtype="float32"):
    return judge_values("output", np.asarray(observed, float), expected, FORMATS[dtype])


@pytest.mark.parametrize(
    ("computed_in", "dtype", "verdict", "right_to"),
    [
        ("float32", "float32", "pass", ""),
        ("float16", "float16", "pass", ""),
        ("float16", "float32", "imprecise", "float16"),
        ("float32", "float64", "imprecise", "float32"),
        ("float16", "float64", "imprecise", "float16"),
    ],
)
def test_precision_is_told_apart(computed_in, dtype, verdict, right_to):
    outcome = judged(REALS.astype(computed_in).cumsum(-1)[:, -1], dtype=dtype)
    assert (outcome.verdict, outcome.detail) == (verdict, right_to)


@pytest.mark.parametrize("dtype", FORMATS)
def test_a_dropped_term_of_small_integers_is_wrong_in_every_dtype(dtype):
    total = Bounded.of_input(np.tile([1.0, -1.0], 8)).sum()
    assert judged(0, total, dtype).verdict == "pass"
    assert judged(1, total, dtype).verdict == "wrong"


def test_a_wrong_number_that_bfloat16_can_hold_is_still_wrong():
    loss = Bounded(np.array(25.5), np.array(480.0))
    assert judged(20.5, loss, "float16").verdict == "wrong"


@pytest.mark.parametrize(
    ("observed", "expected", "verdict"),
    [
        (np.nan, np.nan, "pass"),
        (np.inf, np.inf, "pass"),
        (np.inf, 70000, "pass"),
        (-np.inf, 70000, "wrong"),
        (65504, np.inf, "wrong"),
        (0, np.nan, "wrong"),
        (np.nan, 1, "wrong"),
    ],
)
def test_infinities_and_nan_in_float16(observed, expected, verdict):
    assert judged(observed, Bounded.of_input(np.array(float(expected))), "float16").verdict == verdict


def test_a_wrong_factor_is_a_bias_and_rounding_is_not():
    assert bias(judged(SUMS.value * 1.001).relative_errors) == pytest.approx(0.001)
    assert bias(judged(SUMS.value.astype("float16")).relative_errors) is None


def test_a_clipped_probability_may_meet_a_cancelled_gradient():
    x = Bounded.of_input(np.array([48.0, -48.0]))
    (gradient,) = gradients([(softmax(Attributes(axis=0), x), Bounded.of_input(np.array([3.0, 3.0])))], [x])
    assert judged([0, np.exp(-64) * 4e-16], gradient, "float64").verdict == "pass"
    assert judged([0, 1e-20], gradient, "float64").verdict != "pass"


def test_a_reference_without_a_bound_is_our_fault():
    with pytest.raises(OwnFault):
        judged(1, Bounded(np.array(1.0), np.array(np.nan)))
