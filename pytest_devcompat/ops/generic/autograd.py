"""The situations in which a model asks for an op's gradient."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from pytest_devcompat.ops.bounded import depends_on
from pytest_devcompat.ops.choices import Case, Choices
from pytest_devcompat.ops.dtypes import FORMATS
from pytest_devcompat.ops.expectation import run_forward
from pytest_devcompat.ops.fill import Fill
from pytest_devcompat.ops.generic.layouts import with_wide_axes
from pytest_devcompat.ops.generic.profile import profile_of
from pytest_devcompat.ops.generic.transformation import Theme, Transformation, freeze_all_but, require, require_ordinary
from pytest_devcompat.ops.record import Call, Op
from pytest_devcompat.ops.usage import Usage

MOST_FROZEN = 4
"""A recurrent layer has many inputs that are alike. Only this many of them are frozen in turn."""
MOST_OUTPUTS = 3


def _has_gradient(op: Op, dtype: str) -> bool:
    return op.differentiable and dtype in FORMATS and bool(profile_of(op).operands)


class FrozenInput(Transformation):
    """A gradient kernel gets a null pointer for each gradient that nobody needs, as for a frozen backbone's weights."""

    name = "frozen_input"
    own_choices = ("frozen",)

    def themes(self, op: Op, dtype: str) -> Sequence[Theme]:
        operands = profile_of(op).operands[:MOST_FROZEN]
        if not _has_gradient(op, dtype) or len(operands) < 2:
            return ()
        themes: list[Theme] = [{"frozen": name} for name in operands]
        if len(operands) > 2:
            themes += [{"frozen": f"all but {name}"} for name in operands]
        return themes

    def candidates(self, op: Op, case: Case, theme: Theme) -> Iterator[Case]:
        """Along a shorter axis, a normalisation has a gradient of nearly 0, which would hide a wrong factor."""
        yield {**with_wide_axes(case, least=3), **theme}
        yield {**case, **theme}

    def change(self, op: Op, choices: Choices, fill: Fill, call: Call) -> None:
        require_ordinary(call)
        trainable_if = {"none": list(call.trainable)}
        if len(call.trainable) > 1:
            for name in call.trainable:
                trainable_if[name] = [other for other in call.trainable if other != name]
            for name in call.trainable:
                trainable_if[f"all but {name}"] = [name]
        freeze_all_but(call, trainable_if[choices.pick("frozen", tuple(trainable_if))])


class BackwardSetups(Transformation):
    """The upstream gradient is a view, as after `sum` or `cat`; an output is unused; or gradients add up."""

    name = "backward_setups"
    own_choices = ("upstream", "used_output")

    def needs_views(self, op: Op) -> bool:
        return profile_of(op).float_outputs < 2

    def themes(self, op: Op, dtype: str) -> Sequence[Theme]:
        if not _has_gradient(op, dtype):
            return ()
        with_axes = {"reduction": "none", "rank": 3, "axes": "one", "size_0": 3, "size_1": 2, "size_2": 4}
        themes: list[Theme] = [{**with_axes, "upstream": kind} for kind in ("expanded", "cropped", "permuted")]
        themes.append({"accumulates": True})
        outputs = min(profile_of(op).float_outputs, MOST_OUTPUTS)
        if outputs > 1:
            themes += [{"used_output": position} for position in range(outputs)]
        return themes

    def change(self, op: Op, choices: Choices, fill: Fill, call: Call) -> None:
        require_ordinary(call)
        require(call.trainable, "gradient")
        upstream = choices.pick("upstream", ("plain", "expanded", "cropped", "permuted"))
        used_output = choices.pick("used_output", ("all", *range(self._float_outputs(op, call))))
        call.usage = Usage(
            upstream_view="" if upstream == "plain" else upstream,
            accumulates=choices.flag("accumulates"),
            used_output=used_output if isinstance(used_output, int) else None,
        )
        if call.usage.used_output is not None:
            # Frameworks refuse to give the gradient of an input that takes no part in the loss.
            forward = run_forward(op, call)
            call.trainable = [name for name in call.trainable if depends_on(forward.outputs, forward.leaves[name])]
            require(call.trainable, "gradient")

    def _float_outputs(self, op: Op, call: Call) -> int:
        """How many of the outputs can be the only one that is used."""
        most = profile_of(op).float_outputs
        if most < 2:
            return 0
        count = min(most, len(run_forward(op, call).outputs))
        return count if count > 1 else 0
