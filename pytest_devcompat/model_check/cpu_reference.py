"""The CPU's results for a traced call with made-up values, and how far a card's results may be from them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import msgspec
import numpy as np

from pytest_devcompat.engine.checking.outcome import Outcome
from pytest_devcompat.matrix.reasons import Note, NoteKind
from pytest_devcompat.model_check import ties
from pytest_devcompat.model_check.call_source import CallSource
from pytest_devcompat.model_check.needs import Need
from pytest_devcompat.ops import catalogue
from pytest_devcompat.ops.dtypes import FORMATS, HALVES, Array
from pytest_devcompat.worker.stand_ins import distance, made_up

LIMITS = {
    "float64": (1e-3, 2e-2),
    "float32": (1e-3, 2e-2),
    "complex128": (1e-3, 2e-2),
    "complex64": (1e-3, 2e-2),
    "float16": (2e-2, 0.1),
    "bfloat16": (0.1, 0.15),
}
"""The distance from the CPU's result up to which a result is right, and up to which it is imprecise.

Half the right result has a distance of 0.25, so no limit may come near that.
"""
NUDGES = 3
SMALLEST_NUDGE = 2.0**-20
TIE_BREAKING_NUDGE = 2.0**-14
"""This moves an input by less than half precision can tell."""
FORWARD = 0
BACKWARD = 1

_RANDOM = Note(NoteKind.NOT_COMPARED, "its values are random, so only its shape and where it ran were checked")
_TIED = Note(
    NoteKind.NOT_COMPARED, "in half precision equal maxima leave this result open, so its values were not compared"
)
_UNSTEADY = Note(
    NoteKind.NOT_COMPARED, "a rounding of its inputs changes this result too much for its values to be compared"
)
_NO_BACKWARD = Note(NoteKind.OTHER, "the shape of its result depends on the values, so backward cannot be run")

Results = Sequence[Sequence[Array]]
"""The results of forward, and then those of backward if it ran."""


class CpuReference:
    def __init__(
        self, need: Need, source: CallSource, dtype: str, compute: Callable[[Sequence[Array]], Results]
    ) -> None:
        """`compute` runs the call on the CPU at full precision. It takes the inputs and then the upstream gradients."""
        self._need = need
        self._source = source
        self._dtype = dtype
        self._compute = compute
        self.specs = _tensor_specs(need, source)
        self.arrays = [made_up(spec, seed) for seed, spec in enumerate(self.specs)]
        self._expected = compute(self.arrays)

    def limits(self, widened: bool) -> tuple[float, float]:
        if widened:
            return LIMITS["float32"]
        half_results = [tensor.dtype for tensor in self._need.results if tensor.dtype in HALVES]
        dtype = half_results[0] if half_results else self._dtype
        return LIMITS.get(dtype, LIMITS["float32"])

    def compare(self, phase: int, observed: Sequence[Array], widened: bool) -> Outcome:
        """`widened` says that the card ran the call in float32, in the place of half precision."""
        notes: list[Note] = []
        if self._need.backward and len(self._expected) == 1:
            notes.append(_NO_BACKWARD)
        if phase >= len(self._expected):
            return Outcome()

        right, imprecise = self.limits(widened)
        imprecision = ""
        for number, (array, expected) in enumerate(zip(observed, self._expected[phase], strict=True)):
            name, dtype = self._name_and_dtype(phase, number, widened)
            if distance(array, expected, dtype) <= right:
                continue
            if array.shape != expected.shape:
                return Outcome("wrong", "shape", f"{name} has shape {array.shape}, and {expected.shape} on the CPU")
            if self._is_random:
                notes.append(_RANDOM)
                continue
            if self._depends_on_ties(phase, dtype):
                apart = self._distance_but_for_ties(phase, number, array, dtype, notes)
            else:
                apart = self._distance_beyond_rounding(phase, number, array, dtype, imprecise, notes)
            if apart > imprecise:
                return Outcome("wrong", "value", _difference_in_words(name, apart))
            if apart > right:
                imprecision = _difference_in_words(name, apart)
        if imprecision:
            is_half = self._dtype in HALVES
            return Outcome("imprecise", "precision", imprecision, like_half_precision=not is_half, notes=tuple(notes))
        return Outcome(notes=tuple(notes))

    def _name_and_dtype(self, phase: int, number: int, widened: bool) -> tuple[str, str]:
        if phase == FORWARD:
            name = f"result {number}"
            tensor = self._source.results[number]
        else:
            position = self._source.trainable[number]
            name = f"the gradient of input {position}"
            tensor = self._need.tensors[position]
        # Under mixed precision, a float32 result may have been computed in half precision.
        if self._dtype in HALVES and "float" in tensor.dtype and not widened:
            return name, self._dtype
        return name, tensor.dtype

    def _depends_on_ties(self, phase: int, dtype: str) -> bool:
        """The value of a maximum is the same whichever element is picked. Its index and its gradient are not."""
        is_index_or_gradient = phase == BACKWARD or "float" not in dtype
        return is_index_or_gradient and self._dtype in HALVES and ties.picks_elements(self._need)

    def _distance_beyond_rounding(
        self, phase: int, number: int, array: Array, dtype: str, limit: float, notes: list[Note]
    ) -> float:
        expected = self._expected[phase][number]
        slack = self._slack[phase][number]
        apart = distance(array, expected, dtype, slack)
        # If the slack would admit nonsense too, a pass proves nothing.
        nonsense = expected / 2 if expected.dtype.kind == "f" else np.zeros_like(expected)
        if apart <= limit and distance(nonsense, expected, dtype, slack) <= limit:
            notes.append(_UNSTEADY)
        return apart

    def _distance_but_for_ties(self, phase: int, number: int, array: Array, dtype: str, notes: list[Note]) -> float:
        expected = self._expected[phase][number]
        untied = self._without_ties[phase][number]
        if phase == FORWARD:
            agrees = ties.pick_equal_values(array, expected, untied, self.arrays[0])
            if agrees is None:
                notes.append(_TIED)
            return np.inf if agrees is False else 0.0

        x = self.arrays[self._source.trainable[number]]
        found = ties.by_value(array, x)
        apart = min(distance(found, ties.by_value(right, x), dtype) for right in (expected, untied))
        # Some kernels give the whole gradient to each of the equal values.
        has_more_gradient = np.abs(array).sum(dtype="float64") > np.abs(expected).sum(dtype="float64")
        if apart > LIMITS[dtype][0] and has_more_gradient:
            notes.append(_TIED)
            return 0.0
        return apart

    @cached_property
    def _is_random(self) -> bool:
        op = catalogue.OPS.get(self._need.op or "")
        # Dropout draws nothing in inference, so for it a second call has to tell.
        if op and op.suite == "random" and op.name != "dropout":
            return True
        again = self._compute(self.arrays)[FORWARD]
        pairs = zip(again, self._expected[FORWARD], strict=True)
        return not all(np.array_equal(first, second, equal_nan=True) for first, second in pairs)

    @cached_property
    def _slack(self) -> list[list[Array]]:
        """How far the CPU's own results move when its inputs are off by a rounding. No device can be held closer."""
        slack = [[np.zeros(array.shape, "float32") for array in arrays] for arrays in self._expected]
        roundoff = FORMATS.get(self._dtype, FORMATS["float32"]).roundoff
        for seed in range(NUDGES):
            nudged = self._nudged(max(roundoff, SMALLEST_NUDGE), seed)
            for phase, (moved_arrays, expected_arrays) in enumerate(zip(nudged, self._expected, strict=False)):
                for number, (moved, expected) in enumerate(zip(moved_arrays, expected_arrays, strict=True)):
                    if moved.shape == expected.shape:
                        with np.errstate(all="ignore"):
                            movement = np.abs(moved.astype("float64") - expected)
                        slack[phase][number] = np.fmax(slack[phase][number], 4 * movement)
        return slack

    @cached_property
    def _without_ties(self) -> Results:
        return self._nudged(TIE_BREAKING_NUDGE, seed=0)

    def _nudged(self, share: float, seed: int) -> Results:
        random = np.random.default_rng(seed)
        arrays = []
        for array in self.arrays:
            if array.dtype.kind == "f":
                factors = 1 + share * random.uniform(-1, 1, array.shape)
                array = (array * factors).astype(array.dtype)
            arrays.append(array)
        return self._compute(arrays)


def _tensor_specs(need: Need, source: CallSource) -> list[dict[str, Any]]:
    """What `made_up` needs for each input, and then for each upstream gradient."""
    tensors = list(need.tensors)
    if need.op == "ctc_loss" and len(tensors) > 1:
        # The traced labels were padded with blanks, which no made-up label may hold.
        low, high = tensors[1].range
        blank = need.attributes.get("blank", 0)
        if low == blank < high:
            low += 1
        elif low < blank == high:
            high -= 1
        tensors[1] = msgspec.structs.replace(tensors[1], range=(low, high), apart=[])
    tensors += [msgspec.structs.replace(result, values="any", parameter=False) for result in source.differentiated]
    return [msgspec.to_builtins(tensor) for tensor in tensors]


def _difference_in_words(name: str, apart: float) -> str:
    if apart < 10:
        return f"{name} differs from the CPU's by {100 * apart:.3g}%"
    return f"{name} differs from the CPU's"
