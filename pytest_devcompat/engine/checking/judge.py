"""Turns a worker's reply into an outcome."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from pytest_devcompat.backends.record import Backend
from pytest_devcompat.device import Device
from pytest_devcompat.engine.checking.accuracy import HALF_PRECISION_EXCESS, judge_values
from pytest_devcompat.engine.checking.outcome import Outcome, OwnFault
from pytest_devcompat.engine.planning.sample import Expected, Sample
from pytest_devcompat.logs.error_kinds import essence, kind_of
from pytest_devcompat.matrix.records import VERDICTS
from pytest_devcompat.ops.dtypes import FORMATS, HALVES, Array
from pytest_devcompat.ops.record import ANY_INTEGER
from pytest_devcompat.ops.sampled import Sampled
from pytest_devcompat.worker.compare import has_dtype

_GRADIENT_KERNEL = re.compile(r"_grad$|Grad")


def judge(sample: Sample, phase: str, reply: dict[str, Any], arrays: Sequence[Array]) -> Outcome:
    """An exception is judged as on valid input: only a control can tell whether it refuses the invalid part."""
    if "error" in reply:
        if reply["ours"]:
            raise OwnFault(f"the binding of {sample.probe.binding.api} is broken: {essence(reply['error'])}")
        return judge_error(sample.probe.target.backend, reply["error"])
    if sample.call.invalid:
        return Outcome("unchecked", "accepted", f"{sample.call.invalid} was accepted in silence")
    expected = sample.expected(phase)
    if len(arrays) != len(expected):
        return Outcome("wrong", "shape", f"{len(arrays)} results came back, expected {len(expected)}")
    outcomes = []
    for (name, value, number_format, dtypes), array, dtype in zip(expected, arrays, reply["dtypes"], strict=True):
        shape = value.sample_shape if isinstance(value, Sampled) else value.shape
        if array.shape != shape:
            return Outcome("wrong", "shape", f"{name} has shape {array.shape}, expected {shape}")
        outcome = judge_values(name, array, value, number_format)
        if outcome.verdict != "wrong" and not has_dtype(dtype, dtypes):
            wanted = " or ".join(dtypes).replace(ANY_INTEGER, "an integer")
            outcome = Outcome("wrong", "dtype", f"{name} has dtype {dtype}, expected {wanted}")
        outcomes.append(outcome)
    worst = min(outcomes, key=lambda outcome: (VERDICTS.index(outcome.verdict), -outcome.error_over_bound))
    if sample.probe.mode == "amp" and any(map(_shows_half_precision, expected, arrays, reply["dtypes"])):
        return replace(worst, lowered=True)
    return worst


def _shows_half_precision(expected: Expected, array: Array, dtype: str) -> bool:
    """A model may cast its results back to float32, and then only their error tells."""
    if dtype != "float32":
        return dtype in HALVES
    return judge_values("", array, expected.value, FORMATS[dtype]).error_over_bound >= HALF_PRECISION_EXCESS


@lru_cache(maxsize=1024)
def judge_error(backend: Backend, error: str) -> Outcome:
    message = essence(backend.error_noise.sub("", error))
    kind = next((kind for kind, words in backend.refusals.items() if re.search(words, message)), "") or kind_of(message)
    verdict = "unsupported" if kind.startswith("unsupported") else "error"
    # Sizes and values differ from case to case of one failure.
    detail = re.sub(r"[\[(][-\d\s,]*[\])]|(?<![A-Za-z\d])-?\d+", "#", message)[:120]
    return Outcome(verdict, kind, message, detail, raised=True)


def fallback_kernels(backend: Backend, log: str) -> list[str]:
    """The kernels that ran on the CPU, helpers apart."""
    kernels = {match[match.lastindex or 0] for match in backend.fallbacks.log.finditer(log)}
    return sorted(
        kernel for kernel in kernels if _GRADIENT_KERNEL.sub("", kernel) not in backend.fallbacks.helper_kernels
    )


def kernels_by_phase(forward: Sequence[str], backward: Sequence[str]) -> dict[str, list[str]]:
    """A graph compiler picks the gradient kernels during forward, and a backward pass may run forward again."""
    own = [kernel for kernel in forward if not _GRADIENT_KERNEL.search(kernel)]
    return {"forward": own, "backward": sorted({*forward, *backward} - set(own))}


def with_placement(outcome: Outcome, device: Device, kernels: Sequence[str], places: Sequence[str | None]) -> Outcome:
    """A right result is a pass only if it was computed on the device, and is there."""
    if outcome.verdict != "pass":
        return outcome
    elsewhere = next((place for place in places if place not in (None, str(device))), None)
    if elsewhere and elsewhere != "cpu" and "pinned" not in elsewhere:
        return Outcome("wrong", "placement", f"the result is on {elsewhere}, expected {device}")
    if kernels:
        names = ", ".join(kernels)
        return replace(outcome, verdict="fallback", symptom="kernel", message=f"{names} ran on the CPU", detail=names)
    if elsewhere:
        return replace(outcome, verdict="fallback", symptom="placement", message="the result is in host memory")
    return outcome
