"""The other ways to call an op: as a method, as an operator, in place, and with `out=`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from pytest_devcompat.ops.choices import Case, Choices
from pytest_devcompat.ops.dtypes import FORMATS
from pytest_devcompat.ops.expectation import expect, output_dtype
from pytest_devcompat.ops.fill import Fill
from pytest_devcompat.ops.generic.layouts import FILLER, choose_view, view_choice, with_wide_axes
from pytest_devcompat.ops.generic.profile import profile_of
from pytest_devcompat.ops.generic.transformation import Theme, Transformation, require, require_ordinary
from pytest_devcompat.ops.record import ANY_INTEGER, Call, Op
from pytest_devcompat.ops.usage import OUT

BOTH_KINDS_OF_DATA: Sequence[Theme] = ({"data": "reals"}, {"data": "integers"})
WRITABLE_VIEWS = ("plain", "offset", "cropped", "step", "permuted")
IN_PLACE_REFUSAL = r"(?i)in-?place"


class OtherApi(Transformation):
    """It reaches the kernels of the plain call, so only the handling of its arguments is new."""

    forward_only = True

    def __init__(self, call_form: str) -> None:
        self.name = call_form
        self.call_form = call_form

    def themes(self, op: Op, dtype: str) -> Sequence[Theme]:
        return BOTH_KINDS_OF_DATA


class InPlace(Transformation):
    """The op overwrites a copy of its input, so its gradient must do without that input or have saved it."""

    name = "in_place"
    refusal = IN_PLACE_REFUSAL
    call_form = "in_place"

    def dtypes(self, op: Op) -> Sequence[str]:
        return [op.dtypes[0], *(dtype for dtype in op.dtypes[1:] if dtype in ("float16", "int64"))]

    def themes(self, op: Op, dtype: str) -> Sequence[Theme]:
        if profile_of(op).outputs > 1:
            return ()
        return BOTH_KINDS_OF_DATA if dtype == op.dtypes[0] else BOTH_KINDS_OF_DATA[:1]

    def change(self, op: Op, choices: Choices, fill: Fill, call: Call) -> None:
        require_ordinary(call)
        # An op such as squeeze changes the shape in place. No other op can make its input larger.
        if op.suite != "views":
            _require_shape_of_x(op, call, fill)
        call.usage = replace(call.usage, written="x")


class InPlaceOnView(Transformation):
    """The op must write through to the base of the view, and leave the rest of that alone."""

    name = "in_place_view"
    refusal = IN_PLACE_REFUSAL
    own_choices = (view_choice("x"),)
    call_form = "in_place"
    forward_only = True

    def themes(self, op: Op, dtype: str) -> Sequence[Theme]:
        profile = profile_of(op)
        # The other ops among the views give the tensor itself a new shape or new strides, and write no element.
        writes_elements = op.suite != "views" or op.name in ("tril", "triu")
        changes_dtype = op.dtypes[0] in FORMATS and not profile.float_outputs
        if profile.outputs > 1 or changes_dtype or not writes_elements:
            return ()
        return [{view_choice("x"): kind, "rank": 2} for kind in ("offset", "cropped", "step", "permuted")]

    def candidates(self, op: Op, case: Case, theme: Theme) -> Iterator[Case]:
        yield {"size_0": 3, "size_1": 17, **with_wide_axes(case), **theme}

    def change(self, op: Op, choices: Choices, fill: Fill, call: Call) -> None:
        require_ordinary(call)
        _require_shape_of_x(op, call, fill)
        require(output_dtype(op, call, 0, fill.dtype.name) == fill.dtype.name, "dtype")
        choose_view(choices, fill, call, "x", WRITABLE_VIEWS)
        call.usage = replace(call.usage, written="x")
        call.updated = ("x",)


def _require_shape_of_x(op: Op, call: Call, fill: Fill) -> None:
    (output,) = expect(op, call, fill, order=0).outputs
    require(output.shape == call.inputs["x"].shape, "shape")


class Out(Transformation):
    """The op writes into a tensor that the caller gives, which may be a view with gaps."""

    name = "out"
    own_choices = (view_choice(OUT),)
    call_form = "out"
    forward_only = True

    def themes(self, op: Op, dtype: str) -> Sequence[Theme]:
        if profile_of(op).outputs > 1 or profile_of(op).is_complex:
            return ()
        return [{view_choice(OUT): kind, "rank": 3} for kind in ("plain", "cropped", "step", "permuted")]

    def candidates(self, op: Op, case: Case, theme: Theme) -> Iterator[Case]:
        yield {"size_0": 3, "size_1": 2, "size_2": 4, **with_wide_axes(case), **theme, "layout": "channels_first"}

    def change(self, op: Op, choices: Choices, fill: Fill, call: Call) -> None:
        require_ordinary(call)
        outputs = expect(op, call, fill, order=0).outputs
        require(len(outputs) == 1 and outputs[0].value.size > 0, "outputs")
        dtype = output_dtype(op, call, 0, fill.dtype.name, outputs[0])
        dtype = "int64" if dtype == ANY_INTEGER else dtype
        call.inputs[OUT] = np.full(outputs[0].shape, 1.0 if dtype == "bool" else float(FILLER))
        call.input_dtypes = {**call.input_dtypes, OUT: dtype}
        choose_view(choices, fill, call, OUT, WRITABLE_VIEWS)
        call.usage = replace(call.usage, written=OUT)
        call.updated = (*call.updated, OUT)
