"""One case of a probe: the code and arrays that a worker is sent, and what should come back."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pytest_devcompat.backends.record import Code
from pytest_devcompat.engine.planning.probe import AFTER_CONV, SECOND_ORDER, Probe
from pytest_devcompat.engine.planning.source_text import source_text
from pytest_devcompat.lazy import lazy
from pytest_devcompat.ops.bounded import Bounded
from pytest_devcompat.ops.choices import Case, Inapplicable, Pins
from pytest_devcompat.ops.dtypes import DTYPES, FORMATS, Array, NumberFormat
from pytest_devcompat.ops.expectation import Expectation, output_dtype
from pytest_devcompat.ops.instance import instance_of
from pytest_devcompat.ops.record import ANY_INTEGER, Attributes

UNPINNED: Pins = {}
SHAPE_CHANGES = "shape_changes"
"""The choice that graph mode adds to a case: whether the graph was called with other shapes before."""


class Expected(NamedTuple):
    name: str
    value: Bounded
    format: NumberFormat
    """The one whose rounding is allowed."""
    dtypes: tuple[str, ...]
    """Those that it may have."""


class Sample:
    def __init__(self, probe: Probe, given: Mapping[str, Any], pins: Pins | None = None) -> None:
        """Raises Inapplicable if the API cannot express the case. `pins` replace the variant's."""
        self.probe, self.pins = probe, probe.pins if pins is None else pins
        binding = probe.binding
        self._instance = instance_of(
            probe.op, probe.dtype, given, (self.pins, binding.limits), binding.conventions, probe.variant.beyond
        )
        self.call, self.domains = self._instance.call, self._instance.domains
        self.case: Case = self._instance.case
        self.earlier_call: Sample | None = None
        if probe.form in (AFTER_CONV, SECOND_ORDER) and not self._suits_its_form():
            raise Inapplicable(probe.form)
        if probe.mode == "deploy" and self.call.trains:
            raise Inapplicable("training")
        if self.compiles:
            self.earlier_call = self._with_other_shapes() if given.get(SHAPE_CHANGES) else None
            self.case = {**self.case, SHAPE_CHANGES: bool(self.earlier_call)}
            self.domains = {**self.domains, SHAPE_CHANGES: (False, True)}

    def edited(self, changes: Mapping[str, Any], pins: Pins | None = None) -> Sample:
        return Sample(self.probe, {**self.case, **changes}, self.pins if pins is None else pins)

    def moved(self, **probe_fields: Any) -> Sample:
        """The same case in another dtype, mode or API."""
        return Sample(replace(self.probe, planned=False, **probe_fields), self.case, self.pins)

    def repaired(self) -> Sample:
        """The valid twin of an invalid case."""
        return self.edited({}, {**self.pins, **self.call.repair})

    @lazy
    def values(self) -> dict[str, Any]:
        """All that a condition can speak of."""
        setting = {"dtype": self.probe.dtype, "mode": self.probe.mode, "form": self.probe.form}
        # An op such as diff makes an empty result from an input that is not.
        return {**self.case, **self.call.facts, **setting, "no_elements": self.is_empty or "empty_axis" in self.case}

    @lazy
    def expectation(self) -> Expectation:
        return self._instance.expectation(2 if self.probe.form == SECOND_ORDER else len(self.probe.phases) - 1)

    @lazy
    def arrays(self) -> dict[str, Array]:
        """A strided input travels with its last axes swapped, and the op's code swaps them back."""
        arrays = {name: a.swapaxes(-1, -2) if name in self.call.strided else a for name, a in self.call.inputs.items()}
        if self.probe.form == AFTER_CONV:
            arrays["x"] = arrays["x"][:, ::-1] / 2  # the convolution undoes this exactly
        elif self.probe.form == SECOND_ORDER:
            arrays |= {f"upstream_{i}": array for i, array in enumerate(self.expectation.upstream)}
            arrays |= {f"direction_{i}": array for i, array in enumerate(self.expectation.directions)}
        return arrays

    @lazy
    def dtypes(self) -> tuple[str, ...]:
        return tuple(self._dtype_of(name) if a.dtype.kind == "f" else str(a.dtype) for name, a in self.arrays.items())

    @lazy
    def code(self) -> Code:
        probe = self.probe
        setting = {"mode": probe.mode, "form": probe.form, "dtype": probe.dtype}
        code = probe.binding.source(Attributes(**{**vars(self.call.attributes), **setting}))
        return Code(f"return {code}") if isinstance(code, str) else code

    @property
    def trainable(self) -> list[int]:
        return [list(self.call.inputs).index(name) for name in self.call.trainable]

    @property
    def is_empty(self) -> bool:
        return any(array.size == 0 for array in self.call.inputs.values())

    @property
    def compiles(self) -> bool:
        return self.probe.mode == "graph" and not self.probe.procedure_phase

    @property
    def needs_modes(self) -> bool:
        """Whether its code calls on the backend's `modes.py`."""
        return self.probe.mode in ("amp", "deploy") or self.probe.form == SECOND_ORDER

    def is_gradient_phase(self, phase: str) -> bool:
        return phase == "backward" and len(self.probe.phases) > 1

    def expected(self, phase: str) -> list[Expected]:
        trainable, expectation = self.call.trainable, self.expectation
        if self.probe.form == SECOND_ORDER:
            names = [*trainable, *(f"upstream_{i}" for i in range(len(expectation.upstream)))]
            pairs = zip(names, expectation.second_gradients, strict=True)
            return [self._expected(f"second gradient of {name}", value, self._dtype_of(name)) for name, value in pairs]
        if self.is_gradient_phase(phase):
            return [
                self._expected(
                    f"gradient of {name}",
                    value.move_axis(-1, -2) if name in self.call.strided else value,
                    self._dtype_of(name),
                )
                for name, value in zip(trainable, expectation.gradients, strict=True)
            ]
        return [
            self._expected(
                "output" if len(expectation.outputs) == 1 else f"output {i}",
                value,
                output_dtype(self.probe.op, self.call, i, self.probe.dtype),
            )
            for i, value in enumerate(expectation.outputs)
        ]

    def source(self, name: str = "make_op") -> str:
        """A function of the inputs that does the set-up and returns the op, itself a function of the inputs."""
        return source_text(self.probe, self.call, self.code, list(self.arrays), name)

    def request(self, backward: bool) -> tuple[dict[str, Any], list[Array]]:
        differentiates = backward and len(self.probe.phases) > 1
        header = {
            "source": self.source(),
            "dtypes": self.dtypes,
            "trainable": self.trainable if differentiates else [],
            "mode": self.probe.mode,
            "compile": self.compiles,
            "with_modes": self.needs_modes,
            "earlier_call": bool(self.earlier_call),
            "shapes": [output.shape for output in self.expectation.outputs],
        }
        earlier = self.earlier_call.arrays.values() if self.earlier_call else ()
        return header, [*self.arrays.values(), *earlier, *(self.expectation.upstream if differentiates else ())]

    def _dtype_of(self, name: str) -> str:
        """Under mixed precision the inputs are float32, with values that the cell's dtype holds."""
        return self.call.input_dtypes.get(name, "float32" if self.probe.mode == "amp" else self.probe.dtype)

    def _expected(self, name: str, value: Bounded, dtype: str) -> Expected:
        own = DTYPES[self.probe.dtype]
        if dtype == ANY_INTEGER:
            return Expected(name, value, own if own.name in ("int32", "uint8") else DTYPES["int64"], (dtype,))
        if dtype not in FORMATS or own.name not in FORMATS:
            return Expected(name, value, DTYPES[dtype], (dtype,))
        coarser = max(FORMATS[dtype], FORMATS[own.name], key=lambda entry: entry.roundoff)
        # Which ops mixed precision lowers is the framework's policy.
        allowed = dict.fromkeys((dtype, own.name, "float32") if self.probe.mode == "amp" else (dtype,))
        return Expected(name, value, coarser, tuple(allowed))

    def _suits_its_form(self) -> bool:
        if self.call.strided or self.call.invalid or self.is_empty:
            return False
        if self.probe.form == SECOND_ORDER:
            casts = set(self.call.output_dtypes.values()) & FORMATS.keys() - {self.probe.dtype}
            return not casts and bool(self.expectation.second_gradients)
        x = self.call.inputs.get("x")
        return x is not None and x.ndim == 4 and self._dtype_of("x") in FORMATS and bool(np.isfinite(x).all())

    def _with_other_shapes(self) -> Sample | None:
        """A case that the same graph can take."""
        if self.code.changes_layer:
            return None
        shapes = {name: array.shape for name, array in self.arrays.items()}
        sizes = [name for name, domain in self.domains.items() if isinstance(domain, range)]
        for changes in ({name: self.case[name] + step} for name in sizes for step in (1, -1)):
            with contextlib.suppress(Inapplicable):
                other = self.edited(changes)
                if other.source() == self.source() and other.dtypes == self.dtypes and not other.call.invalid:
                    changed = {name for name, array in other.arrays.items() if array.shape != shapes[name]}
                    if changed and not changed & set(self.code.parameters):
                        return other
        return None
