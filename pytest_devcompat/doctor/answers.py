"""The last links: a process's very first op, and a convolution with its gradients."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pytest_devcompat.backends.record import Backend
from pytest_devcompat.device import Device
from pytest_devcompat.doctor.installation import Patient
from pytest_devcompat.doctor.links import Broken, Chain, Link
from pytest_devcompat.engine.checking.judge import fallback_kernels

TOLERANCE = 2**-8
"""Of the largest value. Small integers are exact even in float16, and this leaves room for Winograd's method."""


def check_answers(patient: Patient, backend: Backend, device: Device, chain: Chain) -> None:
    patient.ask("open", "open", kind=device.kind, index=device.index, cold=True)
    _compare("first op", "[1, 2] + 1", patient.perform("first op", "first_op")["values"], np.array([2, 3]), device)
    chain.add("first op", f"right on {device}")
    random = np.random.RandomState(0)
    x, weight, upstream = (random.randint(-2, 3, shape) for shape in ((2, 3, 6, 6), (4, 3, 3, 3), (2, 4, 4, 4)))
    windows = sliding_window_view(x, (3, 3), axis=(2, 3))
    spread = sliding_window_view(np.pad(upstream, [(0, 0), (0, 0), (2, 2), (2, 2)]), (3, 3), axis=(2, 3))
    forward = {"its result": np.einsum("nchwij,ocij->nohw", windows, weight)}
    backward = {
        "the gradient of its input": np.einsum("nohwij,ocij->nchw", spread, weight[..., ::-1, ::-1]),
        "the gradient of its weight": np.einsum("nchwij,nohw->ocij", windows, upstream),
    }
    for expected, seed in ((forward, None), (backward, upstream.tolist())):
        link = f"convolution {'backward' if seed else 'forward'}"
        reply = patient.perform(link, "convolve", x=x.tolist(), weight=weight.tolist(), upstream=seed)
        for (what, values), observed in zip(expected.items(), reply["values"], strict=True):
            _compare(link, what, observed, values, device)
        if device.is_accelerator and (kernels := fallback_kernels(backend, patient.log)):
            fix = "Install the device's kernels, and unset CUSTOM_DEVICE_BLACK_LIST."
            raise Broken(link, f"{', '.join(kernels)} ran on the CPU, and not on {device}", fix, "unsupported-op")
        chain.links.append(Link(link, "ok", f"right on {device}"))


def _compare(link: str, what: str, observed: Any, expected: Any, device: Device) -> None:
    observed = np.asarray(observed, float)
    fix = f"Trust no result from this install. For the extent, run: devcompat run --device={device} --level=smoke"
    if observed.shape != expected.shape:
        raise Broken(link, f"{what} has shape {observed.shape}, expected {expected.shape}", fix, "wrong-result")
    off = ~(np.abs(observed - expected) <= TOLERANCE * np.abs(expected).max())
    if off.any():
        example = f"{observed[off][0]:g} where {expected[off][0]} is right"
        raise Broken(link, f"{what} is wrong in {off.sum()} of {off.size} values: {example}", fix, "wrong-result")
