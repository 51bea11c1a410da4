"""A way to change the cases of any op."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from pytest_devcompat.ops.choices import Case, Choices, Inapplicable
from pytest_devcompat.ops.dtypes import DTYPES, FORMATS
from pytest_devcompat.ops.expectation import Expectation, expect
from pytest_devcompat.ops.fill import Fill
from pytest_devcompat.ops.record import Call, Op

Theme = Mapping[str, Any]
"""What one case of a generic variant is to try, such as `{"x_view": "step"}`. Mostly these are choices."""

HEADROOM = 2**4
"""A result counts as fitting its dtype if it could be this many times as large."""


class Transformation:
    """This base class changes nothing. A subclass is a generic variant, and has one instance.

    A cell runs one case for each of the `themes`. That is one of the op's own cases, with the theme's choices added.
    Those choices are like any other: a finding stores them, and shrinking and conditions vary them. So the first
    option of each must leave the call as it was. Stored findings keep their meaning only while `call` does.
    """

    name = ""
    own_choices: Sequence[str] = ()
    """The choices without which a case would show nothing new."""
    refusal = ""
    """Matches the words with which frameworks decline what the variant adds. That is `unsupported`, and no error."""
    forward_only = False
    call_form = ""
    """Set this if the op is called through another API, such as its in-place method. See `backends/call_forms.py`."""
    for_further_apis = False
    """Whether an op's further APIs get the variant too, and not only its main API."""
    for_procedures = False
    stretches = False
    """True if sizes may lie beyond the op's own domains."""
    is_large = False
    """True if a case is costly, and may not fit into memory."""
    is_telling = False
    """True if it should run early where time is short."""
    lowest_level = "default"

    def dtypes(self, op: Op) -> Sequence[str]:
        """Most of what these variants test does not depend on the dtype, so one is enough."""
        return op.dtypes[:1]

    def needs_views(self, op: Op) -> bool:
        """Whether it has nothing to try in a framework without views."""
        return False

    def themes(self, op: Op, dtype: str) -> Sequence[Theme]:
        """The variant does not apply to an op that has none."""
        return ()

    def candidates(self, op: Op, case: Case, theme: Theme) -> Iterator[Case]:
        """The ways to give one of the op's cases a theme. The first that is applicable is run."""
        yield {**case, **theme}

    def is_shown_by(self, wanted: Case, made: Case) -> bool:
        """Whether a case has kept what the variant is about. `wanted` is the candidate that it was made from."""
        return all(made.get(name) == wanted[name] for name in self.own_choices if name in wanted)

    def call(self, op: Op, choices: Choices, seed: int, dtype: str) -> tuple[Call, Fill]:
        """Raises Inapplicable if the case cannot be changed as its choices ask."""
        call, fill = op.call(choices, seed, dtype)
        self.change(op, choices, fill, call)
        return call, fill

    def change(self, op: Op, choices: Choices, fill: Fill, call: Call) -> None:
        """Asks for the variant's own choices, and changes the call."""

    def expect(self, op: Op, call: Call, fill: Fill, order: int) -> Expectation:
        """May raise Inapplicable too."""
        return expect(op, call, fill, order)


UNCHANGED = Transformation()


def require(condition: object, what: str) -> None:
    if not condition:
        raise Inapplicable(what)


def require_ordinary(call: Call) -> None:
    """Triage varies every choice, and so can come upon a case that is special already."""
    require(not call.invalid and not call.strided, "input")


def freeze_all_but(call: Call, trainable: Sequence[str]) -> None:
    """The facts say which inputs have lost their gradient, in the same words for every variant that does this."""
    frozen = {f"{name}_is_frozen": name not in trainable for name in call.trainable}
    call.facts = {**call.facts, **frozen, "has_frozen_input": any(frozen.values())}
    call.trainable = trainable


def require_finite(expected: Expectation, dtype: str) -> Expectation:
    """For a variant that changes values. They may have left the op's domain, or made its results overflow."""
    largest = DTYPES[dtype].largest / HEADROOM if dtype in FORMATS else np.inf
    for result in (*expected.outputs, *expected.gradients):
        require((np.abs(result.value) < largest).all(), "values")
        require(not np.isnan(result.error).any(), "values")
    return expected
