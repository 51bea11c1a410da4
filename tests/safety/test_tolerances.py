"""A tolerance never admits nonsense: zeros, half the right result, or a result without its last row."""

import json
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from model_check.scripts import on_script
from ops.comparing import beside_pytorch, reference_results

from pytest_devcompat import strategies
from pytest_devcompat.assertions.framework import HostCopy
from pytest_devcompat.assertions.judging import OTHER_SCALE, PassJudge
from pytest_devcompat.assertions.passes import Edge, Pass, Side
from pytest_devcompat.engine.checking.accuracy import judge_values
from pytest_devcompat.engine.checking.outcome import OwnFault
from pytest_devcompat.model_check import ties
from pytest_devcompat.model_check.cpu_reference import LIMITS
from pytest_devcompat.model_check.needs import Need
from pytest_devcompat.ops.bounded import ANY_FINITE, Bounded, gradients
from pytest_devcompat.ops.catalogue import OPS
from pytest_devcompat.ops.definitions import windows
from pytest_devcompat.ops.definitions.convolution import convolved
from pytest_devcompat.ops.dtypes import DTYPES, FORMATS, HALVES
from pytest_devcompat.ops.sampled import Sampled
from pytest_devcompat.worker.stand_ins import distance, made_up

every_float = pytest.mark.parametrize("dtype", FORMATS)


def nonsense(right):
    """What is not finite stays, or it alone would give them away."""
    finite = np.isfinite(right)
    without_row = np.atleast_1d(np.array(right))
    rows = without_row.reshape(-1, without_row.shape[-1] if without_row.ndim > 1 else 1)
    rows[-1] = 0
    planted = {"zeros": np.zeros_like(right), "half": right / 2, "no last row": rows.reshape(np.shape(right))}
    return {name: np.where(finite, values, right) for name, values in planted.items()}


def verdicts(right, expected, dtype):
    return {name: judge_values("", values, expected, DTYPES[dtype]).verdict for name, values in nonsense(right).items()}


def is_decided(result):
    """False where every answer is right, because mathematics leaves a choice or because an integer overflows."""
    right = result.reference.value
    lowest = getattr(result.number_format, "lowest", -np.inf)
    fits = np.isfinite(right) & (right >= lowest) & (right <= result.number_format.largest)
    return fits & (result.reference.error < ANY_FINITE / 1e50)


def count_planted_and_caught(op, dtype, count):
    """Plants each kind of nonsense in each result, and counts by the cell and the kind."""
    planted = Counter()
    caught = Counter()
    for result in reference_results(op, dtype, count):
        reference = result.reference
        if reference.value.size == 0 or isinstance(reference, Sampled):
            continue
        right = np.asarray(reference.value)
        decided = is_decided(result)
        for kind, values in nonsense(right).items():
            if (np.abs(values[decided] - right[decided]) > 1e-3).any():
                key = (result.variant, result.is_gradient, kind)
                planted[key] += 1
                if judge_values("", values, reference, result.number_format).verdict == "wrong":
                    caught[key] += 1
    return planted, caught


def assert_every_cell_fails(op, count):
    """One case alone may have a result that is only rounding noise, as the gradient of a norm of two numbers is."""
    tried = 0
    for dtype in op.dtypes:
        planted, caught = count_planted_and_caught(op, dtype, count)
        assert [key for key in planted if not caught[key]] == [], dtype
        assert caught.total() >= 0.7 * planted.total(), dtype
        tried += planted.total()
    assert tried or op.name in ("zeros", "zeros_like")


NOT_SAMPLED = {name: op for name, op in OPS.items() if op.suite != "random" or name == "dropout"}


@pytest.mark.parametrize("op", NOT_SAMPLED.values(), ids=NOT_SAMPLED)
def test_in_every_cell_of_the_probes(op):
    assert_every_cell_fails(op, count=6)


@pytest.mark.slow
@pytest.mark.parametrize("op", NOT_SAMPLED.values(), ids=NOT_SAMPLED)
def test_in_every_stored_case_of_the_probes(op):
    assert_every_cell_fails(op, count=None)


@pytest.mark.parametrize("name", [name for name, op in OPS.items() if op.suite == "random"])
def test_in_the_random_ops(name, torch):
    op = OPS[name]
    samples = [result for result in beside_pytorch(op, op.dtypes[0], 3) if isinstance(result.reference, Sampled)]
    assert samples
    for sample in samples:
        for dtype in op.dtypes:
            assert set(verdicts(sample.observed, sample.reference, dtype).values()) == {"wrong"}


def reals(dtype, *shape, seed=0):
    return FORMATS[dtype].round(np.random.default_rng(seed).standard_normal(shape)).astype(np.float64)


def pairwise(terms, number_format):
    while terms.shape[-1] > 1:
        terms = number_format.round(terms[..., ::2] + terms[..., 1::2]).astype(np.float64)
    return terms[..., 0]


@every_float
@pytest.mark.parametrize("inner", [2**6, 2**8, 2**9, 2**12, 2**16, pytest.param(2**20, marks=pytest.mark.slow)])
def test_in_a_long_product_that_right_kernels_pass(dtype, inner):
    number_format, x, y = FORMATS[dtype], reals(dtype, 4, inner), reals(dtype, inner, 4, seed=1)
    expected = Bounded.of_input(x) @ Bounded.of_input(y)
    assert set(verdicts(expected.value, expected, dtype).values()) == {"wrong"}
    products = x[:, None, :] * y.T
    one_by_one = products.astype(np.result_type(number_format.storage, "float32")).cumsum(-1)[..., -1]
    for right in (number_format.round(one_by_one), pairwise(number_format.round(products), number_format)):
        assert judge_values("", right, expected, number_format).verdict == "pass"


@pytest.mark.parametrize(
    ("dtype", "inner"), [("bfloat16", 256), ("bfloat16", 1024), ("float16", 4096), ("float32", 4096)]
)
def test_a_long_product_without_its_last_term(dtype, inner):
    x, y = reals(dtype, 32, inner), reals(dtype, inner, 32, seed=1)
    expected = Bounded.of_input(x) @ Bounded.of_input(y)
    assert judge_values("", x[:, :-1] @ y[:-1], expected, FORMATS[dtype]).verdict == "wrong"


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("terms", [17, 65, 256])
def test_a_short_sum_may_be_added_one_by_one_in_half_precision(dtype, terms):
    x, total = reals(dtype, 4000, terms), np.zeros(4000)
    for column in x.T:
        total = FORMATS[dtype].round(total + column)
    outcome = judge_values("", total, Bounded.of_input(x).sum(-1), FORMATS[dtype])
    assert (outcome.verdict, outcome.error_over_bound < 0.7) == ("pass", True)


@every_float
@pytest.mark.parametrize("terms", [2**8, 2**12, 2**17])
@pytest.mark.parametrize("offset", [0, 3])
def test_in_long_sums_means_and_scatters(dtype, terms, offset):
    x = Bounded.of_input(FORMATS[dtype].round((reals(dtype, 2, 4, terms) + offset) / 16))
    places = np.arange(8).repeat(terms).reshape(x.shape)
    for expected in (x.sum(-1), x.mean(-1) * 64, x.scatter_add(places, (2, 4))):
        assert set(verdicts(expected.value, expected, dtype).values()) == {"wrong"}
        assert judge_values("", FORMATS[dtype].round(expected.value), expected, FORMATS[dtype]).verdict == "pass"


@pytest.mark.parametrize("dtype", HALVES)
def test_in_the_weight_gradient_of_a_large_convolution(dtype, torch):
    image, weight, upstream = reals(dtype, 1, 64, 56, 56), reals(dtype, 2, 64, 3, 3), reals(dtype, 1, 2, 56, 56, seed=1)
    found = windows.across_axes([windows.sliding(56, kernel=3, stride=1, padding=(1, 1))] * 2, [56, 56])
    leaf = Bounded.of_input(weight)
    (expected,) = gradients([(convolved(Bounded.of_input(image), leaf, found), Bounded.of_input(upstream))], [leaf])
    assert set(verdicts(expected.value, expected, dtype).values()) == {"wrong"}

    def verdict_of_pytorch(upstream):
        x, seed = (torch.tensor(array).to(getattr(torch, dtype)) for array in (image, upstream))
        gradient = torch.nn.grad.conv2d_weight(x, weight.shape, seed, padding=1)
        return judge_values("", gradient.float().numpy(), expected, FORMATS[dtype]).verdict

    assert verdict_of_pytorch(upstream) == "pass"
    assert verdict_of_pytorch(upstream * (np.arange(56) < 55)[:, None]) == "wrong"


def test_a_large_result_of_subnormal_numbers_may_not_be_flushed_whole():
    tiny = FORMATS["float16"].round(reals("float16", 64, 64) * 1e-5).astype(np.float64)
    assert set(verdicts(tiny, Bounded.of_input(tiny), "float16").values()) == {"wrong"}
    assert all(distance(values, tiny, "float16") > LIMITS["float16"][1] for values in nonsense(tiny).values())
    assert judge_values("", np.zeros(2), Bounded.of_input(tiny[0, :2]), FORMATS["float16"]).verdict == "pass"


@given(strategies.examples("softmax", "large_logits", "bfloat16").filter(lambda one: one.outputs[0].max() > 0.999))
def test_the_rounding_of_large_logits_does_not_excuse_a_softmax(example):
    with pytest.raises(AssertionError, match="wrong"):
        example.assert_outputs(example.outputs[0] / 2)


# `check` and the assertions


def tensor(dtype, *shape, seed=0):
    return made_up({"tensor": shape, "dtype": dtype, "values": "any", "parameter": False}, seed)


SHAPES = [(8,), (4, 4), (100_000,), (4096, 64), (2, 8, 28, 28), (512, 64, 1, 1)]


@every_float
@pytest.mark.parametrize("shape", SHAPES)
def test_in_a_comparison_with_the_cpu(dtype, shape):
    right = tensor(dtype, *shape)
    for name, values in nonsense(right).items():
        assert distance(values, right, dtype) > LIMITS[dtype][1], name
    assert distance(FORMATS[dtype].round(right * (1 + FORMATS[dtype].roundoff)), right, dtype) <= LIMITS[dtype][0]


@every_float
def test_a_last_row_of_small_values_is_missed_too(dtype):
    right = tensor(dtype, 64, 64)
    right[-1] /= 100
    assert distance(nonsense(right)["no last row"], right, dtype) > LIMITS[dtype][1]


@every_float
@pytest.mark.parametrize("inner", [256, 4096, 65536])
def test_a_full_size_product_without_its_last_term(dtype, inner):
    x, y = tensor(dtype, 4, inner), tensor(dtype, inner, 4, seed=1)
    x, y = x - x.mean(), y - y.mean()
    assert distance(x[:, :-1] @ y[:-1], x @ y, dtype) > LIMITS[dtype][1]


def judged_gradient(observed, right, dtype, side=Side.PARAMETER, scaled=None):
    """Beside a gradient that is far larger."""
    own, beside = Edge("layer", side, 0, True), Edge("layer", Side.OUTPUT, 0, True)

    def as_pass(values):
        return Pass({beside: HostCopy(np.full(4, 1e6), "float32"), own: HostCopy(values, dtype)})

    judge = PassJudge(as_pass(right), None, lambda: as_pass(right * OTHER_SCALE if scaled is None else scaled))
    return [edge for edge, _, _ in judge.differences(as_pass(observed))]


@every_float
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("side", [Side.INPUT, Side.PARAMETER])
def test_in_a_layers_gradient(dtype, shape, side):
    right = tensor(dtype, *shape)
    for name, values in nonsense(right).items():
        assert judged_gradient(values, right, dtype, side), name
    assert not judged_gradient(right, right, dtype, side)


def test_a_gradient_that_is_only_noise_may_be_other_noise():
    first, second, third = (reals("float32", 16, seed=seed) for seed in range(3))
    assert not judged_gradient(first, second, "float32", scaled=third)


def test_softmax_has_no_ties():
    picking = [op for op in OPS if ties.picks_elements(Need("paddle.x", op))]
    assert {"max_pool2d", "argmax", "topk"} <= set(picking)
    assert not [op for op in picking if "soft" in op]


def test_ties_excuse_another_choice_and_no_nonsense():
    x = tensor("bfloat16", 8, 4096)[:-1]
    first, last = x.argmax(1), x.shape[1] - 1 - x[:, ::-1].argmax(1)
    assert (first != last).all()
    assert ties.pick_equal_values(last, first, last, x) is True
    assert [ties.pick_equal_values(wrong, first, last, x) for wrong in (first * 0, first // 2)] == [False, False]
    assert ties.pick_equal_values(last, first + 10**6, last, x) is None
    by_first, by_last = (ties.by_value(np.eye(4096)[picked], x) for picked in (first, last))
    assert np.array_equal(by_first, by_last)


HALF_MODEL = """
    import torch
    import torch.nn.functional as F

    layer = torch.nn.Conv2d(4, 8, 3, padding=1).to(torch.bfloat16)
    optimizer = torch.optim.SGD(layer.parameters(), 0.1)
    while True:
        x = F.max_pool2d(layer(torch.randn(2, 4, 48, 48).to(torch.bfloat16)), 2).flatten(1)
        x.argmax(1)
        loss = F.softmax(x, 1).amax(1).sum() + x.topk(5)[0].sum() + torch.maximum(x, -x).mean()
        loss.backward()
        optimizer.step()
"""


@pytest.mark.slow
@pytest.mark.parametrize("factor", [1, 0.5, 0])
def test_in_check_in_half_precision(tmp_path, torch_npu, factor):
    kernels = ("_softmax_backward_data", "max_pool2d_with_indices_backward")
    environment = torch_npu("; ".join(f"{kernel} scale={factor}" for kernel in kernels))
    run = on_script(tmp_path, HALF_MODEL, "check", "--device=npu:0", "--level=smoke", environment=environment)
    cells = json.loads((tmp_path / "devcompat-report" / "matrix.json").read_text())["cells"]
    wrong = {cell["op"] for cell in cells if cell["variant"].startswith("full_size") and cell["findings"]}
    assert (run.returncode, wrong) == ((0, set()) if factor == 1 else (1, {"softmax", "max_pool2d"})), run.stdout


# What float64 cannot hold


@pytest.mark.parametrize("values", [np.array([1 + 2j]), np.array([2**53 + 1]), np.array([2**64 - 1], "uint64")])
def test_a_reference_refuses_what_float64_cannot_hold(values):
    for take in (Bounded.of_input, Bounded.constant, DTYPES["int64"].round):
        with pytest.raises(ValueError, match="cannot judge"):
            take(values)


def test_a_large_integer_result_is_not_judged_by_its_nearest_float():
    product = Bounded.constant(np.array([2**30 + 1])) * (2**30 + 1)
    with pytest.raises(OwnFault, match="past 2"):
        judge_values("", np.array([0]), product, DTYPES["int64"])
    below = Bounded.constant(np.array([2**53 - 1]))
    found = [judge_values("", np.array([2**53 + step]), below, DTYPES["int64"]).verdict for step in (-1, 0, 1)]
    assert found == ["pass", "wrong", "wrong"]


@given(strategies.examples("exp"))
def test_an_imaginary_part_is_not_dropped_from_a_result(example):
    with pytest.raises(AssertionError, match="is complex"):
        example.assert_outputs(example.outputs[0] + 1j)


@pytest.mark.parametrize(("dtype", "value"), [("int32", 2**24), ("int64", 2**53), ("uint64", 2**63)])
def test_integers_are_compared_with_the_cpus_exactly(dtype, value):
    right = np.array([value], dtype)
    assert [distance(right + np.array(step, dtype), right, dtype) for step in (0, 1)] == [0, np.inf]


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_complex_numbers_are_compared_with_the_cpus_whole(dtype):
    right = (reals("float32", 16) + 1j * reals("float32", 16, seed=1)).astype(dtype)
    assert distance(right.conj(), right, dtype) > LIMITS[dtype][1]
    assert distance(right * (1 + 1e-6), right, dtype) <= LIMITS[dtype][0]
    assert judged_gradient(right.conj(), right, dtype)
