"""One case of a probe: the code and arrays that a worker is sent, and what should come back."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from pytest_devcompat.backends.record import Code
from pytest_devcompat.ops.bounded import Bounded
from pytest_devcompat.ops.choices import Case, Choices, Pins
from pytest_devcompat.ops.dtypes import Array
from pytest_devcompat.ops.expectation import Expectation, expect
from pytest_devcompat.ops.record import Attributes
from pytest_devcompat.probing.plan import Probe

UNPINNED: Pins = {}


class Trial:
    def __init__(self, probe: Probe, given: Mapping[str, Any], pins: Pins | None = None) -> None:
        """Raises Inapplicable if the API cannot express the case. `pins` replace the variant's."""
        self.probe, self.pins = probe, probe.variant.pins if pins is None else pins
        choices = Choices(given, [self.pins, probe.binding.limits], probe.binding.conventions)
        self.call, self._fill = probe.op.call(choices, given["seed"], probe.dtype)
        self.case: Case = {**choices.chosen, "seed": given["seed"]}
        self.domains = choices.domains

    def edited(self, changes: Mapping[str, Any], pins: Pins | None = None) -> Trial:
        return Trial(self.probe, {**self.case, **changes}, self.pins if pins is None else pins)

    def moved(self, **probe_fields: Any) -> Trial:
        """The same case in another dtype, mode or API."""
        return Trial(replace(self.probe, planned=False, **probe_fields), self.case, self.pins)

    def repaired(self) -> Trial:
        """The valid twin of an invalid case."""
        return self.edited({}, {**self.pins, **self.call.repair})

    @cached_property
    def values(self) -> dict[str, Any]:
        """All that a condition can speak of."""
        return {**self.case, **self.call.facts, "dtype": self.probe.dtype, "mode": self.probe.mode}

    @cached_property
    def expectation(self) -> Expectation:
        return expect(self.probe.op, self.call, self._fill)

    @cached_property
    def arrays(self) -> dict[str, Array]:
        """A strided input travels with its last axes swapped, and the op's code swaps them back."""
        return {
            name: np.swapaxes(a, -1, -2) if name in self.call.strided else a for name, a in self.call.inputs.items()
        }

    @cached_property
    def dtypes(self) -> tuple[str, ...]:
        return tuple(self.probe.dtype if a.dtype.kind == "f" else a.dtype.name for a in self.call.inputs.values())

    @property
    def trainable(self) -> list[int]:
        return [list(self.call.inputs).index(name) for name in self.call.trainable]

    @property
    def is_empty(self) -> bool:
        return any(array.size == 0 for array in self.call.inputs.values())

    @property
    def compiles(self) -> bool:
        return self.probe.mode == "graph" and not self.probe.op.procedure_phase

    def is_gradient_phase(self, phase: str) -> bool:
        return phase == "backward" and not self.probe.op.procedure_phase

    def expected(self, phase: str) -> list[tuple[str, Bounded, str | None]]:
        """The name, value and dtype of each result. The dtype is None where any integer dtype will do."""
        if self.is_gradient_phase(phase):
            return [
                (
                    f"gradient of {name}",
                    value.move_axis(-1, -2) if name in self.call.strided else value,
                    self.probe.dtype,
                )
                for name, value in zip(self.call.trainable, self.expectation.gradients, strict=True)
            ]
        outputs, indices = self.expectation.outputs, self.probe.op.index_outputs
        return [
            ("output" if len(outputs) == 1 else f"output {i}", value, None if i in indices else self.probe.dtype)
            for i, value in enumerate(outputs)
        ]

    def source(self, name: str = "make_op") -> str:
        """A function of the inputs that does the set-up and returns the op, itself a function of the inputs."""
        code = self.probe.binding.source(Attributes(**vars(self.call.attributes), mode=self.probe.mode))
        code = Code(f"return {code}") if isinstance(code, str) else code
        parameters = ", ".join(self.call.inputs)
        op = f"def op({parameters}):\n" + textwrap.indent("\n".join([*self._preparations(), code.body]), "    ")
        body = "\n\n".join(filter(None, (code.setup.strip(), op, "return op")))
        return f"def {name}({parameters}):\n{textwrap.indent(body, '    ')}\n"

    def request(self, backward: bool) -> tuple[dict[str, Any], list[Array]]:
        header = {
            "do": "run",
            "source": self.source(),
            "dtypes": self.dtypes,
            "trainable": self.trainable if backward else [],
            "mode": self.probe.mode,
            "compile": self.compiles,
            "shapes": [output.shape for output in self.expectation.outputs],
        }
        return header, [*self.arrays.values(), *self.expectation.upstream]

    def _preparations(self) -> list[str]:
        lines, detach = [], self.probe.target.backend.detach
        for name, array in self.call.inputs.items():
            if name in self.call.strided:
                lines.append(f"{name} = {name}.transpose({(*range(array.ndim - 2), array.ndim - 1, array.ndim - 2)})")
            if detach and self.call.trainable and name not in self.call.trainable and array.dtype.kind == "f":
                lines.append(f"{name} = {detach.format(name)}")
        return lines
