"""Runs the stored cases of an op through its reference, and through PyTorch beside it."""

from dataclasses import dataclass

import numpy as np

from pytest_devcompat.ops import case_files
from pytest_devcompat.ops.bounded import Bounded
from pytest_devcompat.ops.choices import Choices, Inapplicable
from pytest_devcompat.ops.complex_values import Paired
from pytest_devcompat.ops.dtypes import DTYPES, FORMATS, NumberFormat
from pytest_devcompat.ops.expectation import expect, output_dtype
from pytest_devcompat.ops.record import ANY_INTEGER
from pytest_devcompat.worker.compare import as_pairs


@dataclass
class Result:
    """One output or gradient of one case."""

    variant: str
    case: dict
    is_gradient: bool
    reference: Bounded
    number_format: NumberFormat
    observed: np.ndarray | None = None
    """What PyTorch gave."""


def valid_cases(op, dtype, count=None, variants=None, limits=None):
    """Yields the variant, case, call and fill. In float64 it includes the variants that run only in float32."""
    for variant in variants or op.variants:
        dtypes = op.dtypes_of(variant)
        if dtype not in dtypes and not (dtype == "float64" and "float32" in dtypes):
            continue
        for case in case_files.read(case_files.STORED, op.name)[variant.name][:count]:
            try:
                call, fill = op.call(Choices(case, [variant.pins, limits or {}]), case["seed"], dtype)
            except Inapplicable:
                continue
            if not call.invalid and not _pytorch_refuses(op, call):
                yield variant, case, call, fill


def _pytorch_refuses(op, call):
    """In 3d alone, PyTorch refuses an input that is smaller than the kernel, whatever the padding is."""
    return op.name == "avg_pool3d" and np.less(call.attributes.sizes, call.attributes.kernel).any()


def reference_results(op, dtype, count=None):
    for variant, case, call, fill in valid_cases(op, dtype, count):
        expected = expect(op, call, fill, 0 if variant.forward_only else 1)
        yield from _results(op, dtype, variant, case, call, expected)


def beside_pytorch(op, dtype, count=None, order=1, variants=None, limits=None, as_mint=False):
    import torch_ops

    form = torch_ops.as_mint if as_mint else torch_ops.as_pytorch
    for variant, case, call, fill in valid_cases(op, dtype, count, variants, limits):
        expected = expect(op, call, fill, 0 if variant.forward_only else order)
        results = _results(op, dtype, variant, case, call, expected)
        for result, observed in zip(results, torch_ops.run(op, call, expected, dtype, form), strict=True):
            observed = as_pairs(observed) if np.iscomplexobj(observed) else observed
            assert observed.shape == result.reference.result_shape, case
            result.observed = observed
            yield result


def _results(op, dtype, variant, case, call, expected):
    results = []
    for position, output in enumerate(expected.outputs):
        number_format = _format_to_judge_in(output_dtype(op, call, position, dtype), dtype)
        results.append(Result(variant.name, case, False, _as_reals(output), number_format))
    for gradient in [*expected.gradients, *expected.second_gradients]:
        results.append(Result(variant.name, case, True, _as_reals(gradient), DTYPES[dtype]))
    return results


def _as_reals(reference):
    """The tests treat the two parts of a complex number as two results."""
    return Bounded(reference.value, reference.error) if isinstance(reference, Paired) else reference


def _format_to_judge_in(own_dtype, cell_dtype):
    """A float that was computed from floats of another dtype is only as precise as the coarser of the two."""
    if own_dtype == ANY_INTEGER:
        return DTYPES["int64"]
    if own_dtype in FORMATS and cell_dtype in FORMATS:
        return max(FORMATS[own_dtype], FORMATS[cell_dtype], key=lambda float_format: float_format.roundoff)
    return DTYPES[own_dtype]
