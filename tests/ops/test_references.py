"""The references against PyTorch and finite differences, and the judge against right and wrong results."""

import dataclasses

import numpy as np
import pytest

from pytest_devcompat.ops import case_files
from pytest_devcompat.ops.catalogue import OPS
from pytest_devcompat.ops.choices import Choices
from pytest_devcompat.ops.dtypes import FORMATS
from pytest_devcompat.ops.expectation import expect
from pytest_devcompat.probing.accuracy import judge_values

every_op = pytest.mark.parametrize("op", OPS.values(), ids=OPS)
DIFFERENTIABLE = {name: op for name, op in OPS.items() if not op.procedure_phase}


def valid_cases(op, dtype, count=None):
    for variant in op.variants:
        for case in case_files.read(case_files.STORED, op.name)[variant.name][:count]:
            call, fill = op.call(Choices(case, [variant.pins]), case["seed"], dtype)
            if not call.invalid:
                yield case, call, fill


def beside_pytorch(op, dtype, count=None):
    import torch_ops

    for case, call, fill in valid_cases(op, dtype, count):
        a = call.attributes
        if op.name == "avg_pool3d" and np.less(a.sizes, a.kernel).any():
            continue  # in 3d alone, PyTorch refuses this whatever the padding
        expected = expect(op, call, fill)
        outputs, gradients = torch_ops.run(op, call, expected.upstream, dtype)
        for observed, reference in zip(outputs + gradients, expected.outputs + expected.gradients, strict=True):
            assert observed.shape == reference.shape, case
            yield case, observed, reference


@every_op
def test_agrees_with_pytorch_in_float64(op, torch):
    compared = 0
    for case, observed, reference in beside_pytorch(op, "float64"):
        decided = (reference.error < 1e50) & (not reference.may_be_nan) | ~np.isfinite(reference.value)
        np.testing.assert_allclose(observed[decided], reference.value[decided], 1e-11, 1e-11, err_msg=str(case))
        assert judge_values("x", observed, reference, FORMATS["float64"]).verdict == "pass", case
        compared += decided.sum()
    assert compared > 50


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize("op", DIFFERENTIABLE.values(), ids=DIFFERENTIABLE)
def test_pytorch_raises_no_alarm_at_lower_precision(op, dtype, torch):
    if op.name == "avg_pool3d" and dtype != "float32":
        pytest.skip("PyTorch has no such CPU kernel")
    for case, observed, reference in beside_pytorch(op, dtype, count=8):
        outcome = judge_values("x", observed, reference, FORMATS[dtype])
        assert outcome.verdict == "pass", (case, outcome)


@pytest.mark.parametrize("op", DIFFERENTIABLE.values(), ids=DIFFERENTIABLE)
def test_gradients_agree_with_finite_differences(op):
    random, step, compared = np.random.RandomState(0), 1e-6, 0
    for case, call, fill in valid_cases(op, "float64", count=4):
        expected = expect(op, call, fill)
        x, (gradient,) = call.inputs["x"], expected.gradients
        if not np.isfinite(x).all() or (gradient.error > 1e50).any():
            continue  # an infinity or a tie has no derivative
        direction = random.standard_normal(x.shape)
        above, below = (
            expect(op, dataclasses.replace(call, inputs={**call.inputs, "x": x + sign * step * direction}), fill)
            for sign in (1, -1)
        )
        slope = ((above.outputs[0].value - below.outputs[0].value) * expected.upstream[0]).sum() / (2 * step)
        assert (gradient.value * direction).sum() == pytest.approx(slope, rel=1e-5, abs=1e-5), case
        compared += 1
    assert compared > 10


@every_op
def test_an_error_of_one_part_in_a_thousand_never_passes_in_float32(op):
    case = case_files.fullest_first(case_files.read(case_files.STORED, op.name)[op.variants[0].name])[0]
    call, fill = op.call(Choices(case), case["seed"], "float32")
    expected = expect(op, call, fill)
    for reference in [expected.outputs[0], *expected.gradients]:
        assert judge_values("x", np.asarray(reference.value * 1.001), reference, FORMATS["float32"]).verdict != "pass"
