"""The references against PyTorch and finite differences, and the judge against right and wrong results."""

import dataclasses

import numpy as np
import pytest

from pytest_devcompat.backends.mindspore.bindings import mint as bind_mint
from pytest_devcompat.engine.checking.accuracy import judge_values
from pytest_devcompat.ops import case_files
from pytest_devcompat.ops.catalogue import OPS
from pytest_devcompat.ops.choices import Choices, Inapplicable
from pytest_devcompat.ops.dtypes import DTYPES, FORMATS
from pytest_devcompat.ops.expectation import expect, output_dtype
from pytest_devcompat.ops.sampled import Sampled

every_op = pytest.mark.parametrize("op", OPS.values(), ids=OPS)
DIFFERENTIABLE = {name: op for name, op in OPS.items() if len(op.phases) > 1}
every_differentiable_op = pytest.mark.parametrize("op", DIFFERENTIABLE.values(), ids=DIFFERENTIABLE)
NO_SECOND_GRADIENT_IN_PYTORCH = ("ctc_loss", "hardsigmoid", "scaled_dot_product_attention")


def valid_cases(op, dtype, count=None, variants=None, limits=None):
    for variant in variants or op.variants:
        if dtype not in op.dtypes_of(variant) and (dtype != "float64" or "float32" not in op.dtypes_of(variant)):
            continue
        for case in case_files.read(case_files.STORED, op.name)[variant.name][:count]:
            try:
                call, fill = op.call(Choices(case, [variant.pins, limits or {}]), case["seed"], dtype)
            except Inapplicable:
                continue
            # In 3d alone, PyTorch refuses this whatever the padding.
            refused = op.name == "avg_pool3d" and np.less(call.attributes.sizes, call.attributes.kernel).any()
            if not (call.invalid or refused):
                yield variant, case, call, fill


def beside_pytorch(op, dtype, count=None, order=1, variants=None, limits=None, **form):
    """Each of PyTorch's results, with its reference and the format that it is judged in."""
    import torch_ops

    for variant, case, call, fill in valid_cases(op, dtype, count, variants, limits):
        expected = expect(op, call, fill, order * (not variant.forward_only))
        references = [*expected.outputs, *expected.gradients, *expected.second_gradients]
        results = torch_ops.run(op, call, expected, dtype, **form)
        for place, (observed, reference) in enumerate(zip(results, references, strict=True)):
            assert observed.shape == getattr(reference, "sample_shape", reference.shape), case
            own = output_dtype(op, call, place, dtype) if place < len(expected.outputs) else dtype
            floats = [FORMATS[name] for name in (own, dtype) if name in FORMATS and own in FORMATS]
            judged_in = max(floats, key=lambda entry: entry.roundoff, default=DTYPES.get(own, DTYPES["int64"]))
            yield case, observed, reference, judged_in, place >= len(expected.outputs)


def assert_agreement(results):
    compared = 0
    for case, observed, reference, judged_in, _ in results:
        outcome = judge_values("x", observed, reference, judged_in)
        assert outcome.verdict == "pass", (case, outcome.message)
        decided = (reference.error < 1e50) & (not reference.may_be_nan) | ~np.isfinite(reference.value)
        if judged_in.name == "float64" and not isinstance(reference, Sampled):
            np.testing.assert_allclose(observed[decided], reference.value[decided], 1e-9, 1e-9, err_msg=str(case))
        compared += decided.sum()
    assert compared > 3


def widest(op):
    """PyTorch's gradient of hardsigmoid holds its 1/6 as float32."""
    return "float64" if "float32" in op.dtypes and op.name != "hardsigmoid" else op.dtypes[0]


@every_op
def test_agrees_with_pytorch_in_float64(op, torch):
    assert_agreement(beside_pytorch(op, widest(op)))


@pytest.mark.slow
@every_op
def test_pytorch_raises_no_alarm_in_the_other_dtypes(op, torch):
    for dtype in (dtype for dtype in op.dtypes if dtype != "float64"):
        try:
            assert_agreement(beside_pytorch(op, dtype, count=6))
        except NotImplementedError:
            assert dtype != op.dtypes[0], "PyTorch lacks only some half-precision and bool kernels on the CPU"


@every_differentiable_op
def test_second_gradients_agree_with_pytorch(op, torch):
    if op.name in NO_SECOND_GRADIENT_IN_PYTORCH or op.variants[0].forward_only:
        pytest.skip("there is nothing to compare")
    # There PyTorch adds 1e-12 to each probability, and takes a power's slope for constant where the exponent is 0.
    dtype = "float32" if op.name in ("binary_cross_entropy", "to") else "float64"
    limits = {"data": "reals"} if op.name == "pow" else None
    assert_agreement(beside_pytorch(op, dtype, count=6, order=2, variants=op.variants[:1], limits=limits))


@pytest.mark.parametrize("binding", [b for b in bind_mint.BINDINGS if b.limits], ids=lambda binding: binding.op)
def test_a_mint_binding_with_limits_is_right_in_pytorch(binding, torch):
    import torch_ops

    op = OPS[binding.op]
    assert_agreement(beside_pytorch(op, widest(op), 4, limits=binding.limits, form=torch_ops.as_mint))


@every_differentiable_op
def test_gradients_agree_with_finite_differences(op):
    random, step, compared = np.random.RandomState(0), 1e-6, 0
    for variant, case, call, fill in valid_cases(op, "float64", count=5):
        expected = expect(op, call, fill, not variant.forward_only)
        for name, gradient in zip(call.trainable[:4], expected.gradients, strict=False):
            x = call.inputs[name]
            # An infinity, a tie or a corner has no derivative.
            if (
                not np.isfinite(x).all()
                or (gradient.error > 1e50).any()
                or call.output_dtypes.get(0, "float64") != "float64"
            ):
                continue
            direction = random.standard_normal(x.shape)
            moved = (dataclasses.replace(call, inputs={**call.inputs, name: x + s * step * direction}) for s in (1, -1))
            above, below = (expect(op, other, fill, 0).outputs for other in moved)
            slope = sum(
                ((a.value - b.value) * seed).sum() for a, b, seed in zip(above, below, expected.upstream, strict=False)
            )
            assert (gradient.value * direction).sum() == pytest.approx(slope / (2 * step), rel=1e-4, abs=1e-4), case
            compared += 1
    assert compared


@every_op
def test_a_small_error_in_forward_and_one_in_the_gradient_are_each_caught(op, torch):
    """One part in a thousand in a float, 1 in an integer, and a tenth of the range in a random sample."""
    caught = {False: False, True: "backward" not in op.phases[1:]}
    for _, observed, reference, judged_in, is_gradient in beside_pytorch(op, op.dtypes[0], count=10):
        if isinstance(reference, Sampled):
            planted = np.where(np.arange(observed.shape[1]) % 10, observed, observed.max())
        else:
            planted = observed * 1.001 if judged_in.name in FORMATS else observed + 1
        caught[is_gradient] |= judge_values("x", np.asarray(planted), reference, judged_in).verdict != "pass"
        if all(caught.values()):
            break
    assert caught == {False: True, True: True}
