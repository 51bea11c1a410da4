"""The last links: the very first op of a process, and a convolution with its gradients."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pytest_devcompat.device import Device
from pytest_devcompat.doctor.installation import Installation
from pytest_devcompat.doctor.links import WRONG_RESULT, BrokenLink, Chain, Step
from pytest_devcompat.engine.checking.placement import fallback_kernels
from pytest_devcompat.logs.error_kinds import UNSUPPORTED_OP

TOLERANCE = 2**-8
"""This share of the largest value is allowed as an error.

The inputs are small integers, so even float16 is exact. The tolerance is for algorithms such as Winograd's.
"""
INPUT_SHAPE = (2, 3, 6, 6)
WEIGHT_SHAPE = (4, 3, 3, 3)
OUTPUT_SHAPE = (2, 4, 4, 4)
KERNEL_SIZE = (3, 3)


def check_answers(installation: Installation, device: Device, chain: Chain) -> None:
    """Adds a link to the chain for each step that is right, and raises BrokenLink at the first that is not."""
    installation.open_device(device)
    reply = installation.perform(Step.FIRST_OP, "first_op")
    _compare(Step.FIRST_OP, "[1, 2] + 1", reply["values"], np.array([2, 3]), device)
    chain.add_ok(Step.FIRST_OP, f"right on {device}")

    random = np.random.RandomState(0)
    x = random.randint(-2, 3, INPUT_SHAPE)
    weight = random.randint(-2, 3, WEIGHT_SHAPE)
    upstream = random.randint(-2, 3, OUTPUT_SHAPE)
    inputs = {"x": x.tolist(), "weight": weight.tolist()}

    step = Step.CONVOLUTION_FORWARD
    reply = installation.perform(step, "convolve", **inputs)
    _compare(step, "its result", reply["output"], _convolution(x, weight), device)
    _reject_fallback(step, installation, device)
    chain.add_ok(step, f"right on {device}")

    step = Step.CONVOLUTION_BACKWARD
    reply = installation.perform(step, "convolution_gradients", **inputs, upstream=upstream.tolist())
    _compare(step, "the gradient of its input", reply["x"], _input_gradient(weight, upstream), device)
    _compare(step, "the gradient of its weight", reply["weight"], _weight_gradient(x, upstream), device)
    _reject_fallback(step, installation, device)
    chain.add_ok(step, f"right on {device}")


# In the subscripts below, n is the batch, c and o are the input and output channels, h and w are the position in the
# image, and i and j are the position in the kernel.
def _windows(images: np.ndarray) -> np.ndarray:
    return sliding_window_view(images, KERNEL_SIZE, axis=(2, 3))


def _convolution(x: np.ndarray, weight: np.ndarray) -> np.ndarray:
    return np.einsum("nchwij,ocij->nohw", _windows(x), weight)


def _input_gradient(weight: np.ndarray, upstream: np.ndarray) -> np.ndarray:
    """It is the convolution of the padded upstream gradient with the flipped kernel."""
    padded = np.pad(upstream, [(0, 0), (0, 0), (2, 2), (2, 2)])
    flipped = weight[..., ::-1, ::-1]
    return np.einsum("nohwij,ocij->nchw", _windows(padded), flipped)


def _weight_gradient(x: np.ndarray, upstream: np.ndarray) -> np.ndarray:
    return np.einsum("nchwij,nohw->ocij", _windows(x), upstream)


def _compare(step: Step, what: str, values: list[Any], expected: np.ndarray, device: Device) -> None:
    observed = np.asarray(values, float)
    fix = f"Trust no result from this install. For the extent, run: devcompat run --device={device} --level=smoke"
    if observed.shape != expected.shape:
        raise BrokenLink(step, f"{what} has shape {observed.shape}, expected {expected.shape}", fix, WRONG_RESULT)
    # Written this way round, a NaN counts as wrong.
    is_right = np.abs(observed - expected) <= TOLERANCE * np.abs(expected).max()
    is_wrong = ~is_right
    if is_wrong.any():
        example = f"{observed[is_wrong][0]:g} where {expected[is_wrong][0]} is right"
        text = f"{what} is wrong in {is_wrong.sum()} of {is_wrong.size} values: {example}"
        raise BrokenLink(step, text, fix, WRONG_RESULT)


def _reject_fallback(step: Step, installation: Installation, device: Device) -> None:
    if not device.is_accelerator:
        return
    kernels = fallback_kernels(installation.backend, installation.last_output)
    if kernels:
        fix = "Install the device's kernels, and unset CUSTOM_DEVICE_BLACK_LIST."
        raise BrokenLink(step, f"{', '.join(kernels)} ran on the CPU, and not on {device}", fix, UNSUPPORTED_OP)
