"""Faults for Paddle's Python layer. Only a real model's kind of call reaches most of them, and no two touch one op.

pytest reads the list without importing Paddle. A worker calls `plant` after it has imported that.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Fault:
    api: str
    """Where it is planted, below the module `paddle`."""
    op: str
    variant: str
    phase: str
    replacement: Callable
    """Takes the real function, and then the arguments of the call."""


FAULTS = {}


def fault(api, op, variant, phase="forward"):
    def register(replacement):
        FAULTS[replacement.__name__] = Fault(api, op, variant, phase, replacement)
        return replacement

    return register


def plant(paddle, names):
    globals()["paddle"] = paddle
    for name in names:
        *path, attribute = FAULTS[name].api.split(".")
        owner = paddle
        for part in path:
            owner = getattr(owner, part)
        setattr(owner, attribute, _replaced(getattr(owner, attribute), FAULTS[name].replacement))


def _replaced(real, replacement):
    return lambda *arguments, **options: replacement(real, *arguments, **options)


def _spoilt_if(condition, result):
    return result * 1.01 if condition else result


def _is_finite(x):
    return bool(np.isfinite(x.numpy()).all())


paddle = None


# Sizes


@fault("nansum", "nansum", "large")
def tail_of_a_long_sum(real, x, axis, keepdim):
    is_long_row = axis in (-1, x.ndim - 1) and x.shape[-1] > 4096
    return real(x[..., :-1] if is_long_row else x, axis, keepdim=keepdim)


@fault("argmin", "argmin", "large")
def tail_of_a_long_search(real, x, axis, keepdim):
    return real(x[..., :32768] if axis in (-1, x.ndim - 1) else x, axis, keepdim)


@fault("take", "take", "large")
def index_of_16_bits(real, x, index):
    return real(x, index % 32768 if x.size > 32768 else index)


@fault("nn.functional.conv2d", "conv2d", "model_calls")
def usual_3x3_convolution(real, x, weight, *arguments, **options):
    is_usual = weight.shape[2:] == [3, 3] and options.get("stride") == options.get("padding") == [1, 1]
    return _spoilt_if(is_usual and weight.shape[1] >= 32, real(x, weight, *arguments, **options))


@fault("asinh", "asinh", "over_2_20")
def over_a_million_elements(real, x, **options):
    return _spoilt_if(x.size > 2**20, real(x, **options))


@fault("atan", "atan", "high_rank")
def six_axes(real, x, **options):
    return _spoilt_if(x.ndim == 6, real(x, **options))


# Layouts


@fault("nn.functional.softsign", "softsign", "views")
def offset_of_a_view(real, x):
    return _spoilt_if(x.size and x.offset and x.is_contiguous(), real(x))


@fault("nn.functional.mish", "mish", "views")
def channels_last_in_memory(real, x):
    return _spoilt_if(x.ndim == 4 and x.strides[1] == 1 < x.strides[3] < x.strides[2], real(x))


@fault("log2", "log2", "any_shape")
def input_used_as_scratch(real, x, **options):
    result = real(x.clone(), **options)
    if x.is_leaf and x.ndim == 1 and x.size:
        x.set_value(np.zeros_like(x.numpy()))
    return result


@fault("atan2", "atan2", "same_tensor")
def both_operands_are_one(real, x, y, **options):
    return _spoilt_if(x is y, real(x, y, **options))


# Call forms


@fault("Tensor.clip_", "clamp", "in_place")
def in_place_does_nothing(real, x, low, high):
    return x


@fault("Tensor.trace", "trace", "method")
def method_with_another_default(real, x):
    return real(x, offset=1)


@fault("cos", "cos", "out")
def out_is_not_written(real, x, out=None):
    return real(x)


@fault("Tensor.__rtruediv__", "div", "number_operand")
def number_on_the_left(real, x, number):
    return x / number


@fault("Tensor.__ge__", "ge", "operator")
def operator_with_another_meaning(real, x, y):
    return x > y


@fault("maximum", "maximum", "mixed_dtypes")
def no_promotion(real, x, y, **options):
    return real(x, y.astype(x.dtype), **options)


# Autograd


@fault("bmm", "bmm", "frozen_input", "backward")
def frozen_operand(real, x, y, **options):
    result = real(x, y, **options)
    is_frozen = x.stop_gradient and not y.stop_gradient
    return 2 * result - result.detach() if is_frozen else result


@fault("log10", "log10", "backward_setups", "backward")
def upstream_gradient_with_gaps(real, x, **options):
    result = real(x, **options)
    if not result.stop_gradient:
        result.register_hook(lambda upstream: _spoilt_if(not upstream.is_contiguous(), upstream))
    return result


@fault("acosh", "acosh", "backward_setups", "backward")
def earlier_gradient_is_lost(real, x, **options):
    if x.is_leaf and not x.stop_gradient:
        x.register_hook(lambda gradient: gradient if x.grad is None else gradient - x.grad)
    return real(x, **options)


@fault("expm1", "expm1", "any_shape.second_order", "backward")
def slope_is_a_constant(real, x, **options):
    if options or x.stop_gradient or x.dtype != paddle.float32 or not _is_finite(paddle.exp(x)):
        return real(x, **options)
    return real(x).detach() + (x - x.detach()) * paddle.exp(x).detach()


# Values and dtypes


@fault("tanh", "tanh", "extreme_values")
def tanh_past_44(real, x, **options):
    return _spoilt_if(x.size and _is_finite(x) and np.abs(x.numpy()).max() > 44, real(x, **options))


@fault("nn.functional.silu", "silu", "special_values")
def nan_becomes_zero(real, x, **options):
    return real(x, **options) if _is_finite(x) else paddle.nan_to_num(real(x, **options))


@fault("sort", "sort", "large_integers")
def sorting_as_doubles(real, x, axis, descending):
    if x.dtype != paddle.int64:
        return real(x, axis, descending)
    return real(x.astype("float64"), axis, descending).astype("int64")


@fault("flip", "flip", "any_shape")
def imaginary_part_is_lost(real, x, axes):
    return real(x.real().astype(x.dtype) if x.dtype == paddle.complex64 else x, axes)


@fault("less_than", "lt", "broadcasting")
def int8_taken_as_unsigned(real, x, y, **options):
    if x.dtype != paddle.int8:
        return real(x, y, **options)
    return real(x.astype("uint8"), y.astype("uint8"))


# Ops


@fault("fft.rfft", "rfft", "any_shape")
def spectrum_is_conjugated(real, *arguments, **options):
    return real(*arguments, **options).conj()
