"""Inputs of millions or billions of elements, which repeat a small case along one axis.

No reference could compute so many. But where that axis is a batch, every copy has the same results. And where the op
sums over it, the result is the small one times a power of the number of copies: 1 for a sum, 0 for a mean, and a half
for a norm. The reference is run on one copy and on three, which shows whether such a rule holds.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pytest_devcompat.ops.bounded import ANY_FINITE, Bounded, stack
from pytest_devcompat.ops.choices import Case, Choices, Inapplicable
from pytest_devcompat.ops.expectation import Expectation, expect, run_forward
from pytest_devcompat.ops.fill import Fill
from pytest_devcompat.ops.generic.profile import profile_of
from pytest_devcompat.ops.generic.sizes import with_short_axes
from pytest_devcompat.ops.generic.transformation import Theme, Transformation, freeze_all_but, require, require_ordinary
from pytest_devcompat.ops.record import Call, Op
from pytest_devcompat.ops.summing import LONGEST_RUN
from pytest_devcompat.ops.usage import Copies, Usage
from pytest_devcompat.worker.copies import copied

PERIOD = 61
"""The length of one copy. It is a prime, so an index that wraps round at a power of two reads another value."""
TRIAL_COPIES = 3
POWERS = (0, 1, 0.5, -0.5, -1)
NARROWEST_DTYPES = ("uint8", "bool", "float16", "bfloat16")


@dataclass(frozen=True)
class Rule:
    """How a result changes with the number of copies."""

    axis: int | None
    """The axis along which it repeats itself, if it does."""
    power: float
    is_summed: bool


class Huge(Transformation):
    stretches = True
    is_large = True

    def __init__(self, name: str, elements: int, lowest_level: str) -> None:
        self.name = name
        self.lowest_level = lowest_level
        self._elements = elements

    def themes(self, op: Op, dtype: str) -> Sequence[Theme]:
        if not profile_of(op).lengths or profile_of(op).is_complex:
            return ()
        themes: list[Theme] = [{"copies_are_summed": False, "reduction": "none", "data": "reals"}]
        if op.suite == "reductions":
            # With reals, the same roundings would come back in every copy and add up, as they do in no real input.
            themes.append({"copies_are_summed": True, "data": "integers"})
        return themes

    def candidates(self, op: Op, case: Case, theme: Theme) -> Iterator[Case]:
        if theme["copies_are_summed"]:
            case = {"seed": case["seed"], "rank": 1, **theme}
        else:
            case = {**with_short_axes(op, case), **theme}
        for name in profile_of(op).lengths:
            one_copy = {**case, "copied_axis": name, name: PERIOD}
            call, _ = op.call(Choices(one_copy, stretches=True), case["seed"], op.dtypes[0])
            sizes = [array.size for array in call.inputs.values()]
            sizes += [output.value.size for output in run_forward(op, call).outputs]
            yield {**one_copy, "copies": self._elements // max(sizes) + 1}

    def change(self, op: Op, choices: Choices, fill: Fill, call: Call) -> None:
        require_ordinary(call)
        name = choices.pick("copied_axis", profile_of(op).lengths)
        require(name in choices.chosen, name)
        longer_choices = choices.again({name: TRIAL_COPIES * choices.chosen[name]})
        longer, _ = op.call(longer_choices, fill.seed, fill.dtype.name)
        require(longer.inputs.keys() == call.inputs.keys(), name)
        axes = {each: _grown_axis(array.shape, longer.inputs[each].shape) for each, array in call.inputs.items()}
        sizes = [call.inputs[each].size for each, axis in axes.items() if axis is not None]
        require(sizes and min(sizes), name)

        count = choices.size("copies", 1, 1)
        are_summed = choices.flag("copies_are_summed")
        require(fill.integers or not are_summed, "data")
        if are_summed:
            # A product of signs is the same for one copy and for three, and so for any odd number, but not for two.
            count |= 1
        call.usage = Usage(copies=Copies(count, axes, longer.attributes, are_summed))
        call.facts = {**call.facts, "elements": count * max(sizes), "longest_axis": count * choices.chosen[name]}
        # The gradient of a weight would be a sum over all the copies.
        trainable = [each for each in call.trainable if axes[each] is not None]
        require(trainable or not call.trainable or not op.differentiable, name)
        freeze_all_but(call, trainable)

    def expect(self, op: Op, call: Call, fill: Fill, order: int) -> Expectation:
        copies = call.usage.copies
        assert copies
        inputs = {name: copied(array, copies.input_axes[name], TRIAL_COPIES) for name, array in call.inputs.items()}
        longer = replace(call, inputs=inputs, attributes=copies.longer_attributes)
        one = expect(op, call, fill, order)
        three = expect(op, longer, fill, order=0)
        require(len(one.outputs) == len(three.outputs), "outputs")
        rules = list(map(_rule, one.outputs, three.outputs))
        require(any(rule.is_summed or rule.axis is None for rule in rules) == copies.are_summed, "copies")
        outputs = [_scaled(output, rule, copies.count) for output, rule in zip(one.outputs, rules, strict=True)]
        expected = Expectation(outputs, one.upstream, output_axes=[rule.axis for rule in rules])
        if not one.gradients:
            return expected

        upstream = [copied(array, rule.axis, TRIAL_COPIES) for array, rule in zip(one.upstream, rules, strict=False)]
        three = expect(op, longer, fill, order, upstream)
        for of_one, of_three in zip(one.gradients, three.gradients, strict=True):
            rule = _rule(of_one, of_three)
            require(copies.are_summed or not rule.is_summed, "copies")
            expected.gradients.append(_scaled(of_one, rule, copies.count))
        return expected


class Giant(Huge):
    """Past 2**31 elements, an index of 32 bits overflows. Only a forward pass in a narrow dtype fits into memory."""

    forward_only = True

    def dtypes(self, op: Op) -> Sequence[str]:
        return [dtype for dtype in NARROWEST_DTYPES if dtype in op.dtypes][:1]

    def themes(self, op: Op, dtype: str) -> Sequence[Theme]:
        return super().themes(op, dtype)[:1]


def _grown_axis(shape: tuple[int, ...], longer_shape: tuple[int, ...]) -> int | None:
    if shape == longer_shape:
        return None
    for axis, size in enumerate(shape):
        if longer_shape == (*shape[:axis], TRIAL_COPIES * size, *shape[axis + 1 :]):
            return axis
    raise Inapplicable("copies")


def _rule(of_one: Bounded, of_three: Bounded) -> Rule:
    require(type(of_one) is Bounded, "copies")
    axis = _grown_axis(of_one.shape, of_three.shape)
    value = copied(np.asarray(of_one.value), axis, TRIAL_COPIES)
    error = copied(np.broadcast_to(of_one.error, of_one.shape), axis, TRIAL_COPIES)
    # Copies of a maximum tie with each other, and then one copy does not tell what is allowed.
    require(np.array_equal(error >= ANY_FINITE, of_three.error >= ANY_FINITE), "copies")
    for power in POWERS:
        if np.allclose(value * TRIAL_COPIES**power, of_three.value, rtol=1e-9, atol=1e-12):
            return Rule(axis, power, is_summed=power != 0 or not np.allclose(error, of_three.error, rtol=1e-6))
    raise Inapplicable("copies")


def _scaled(of_one: Bounded, rule: Rule, count: int) -> Bounded:
    """The result for `count` copies, in the form that `worker.copies.folded` gives it."""
    result = of_one
    if rule.is_summed:
        factor = count**rule.power
        # As in `Terms`, the roundings of a sum grow with the root of its length.
        growth = math.sqrt(min(count, LONGEST_RUN / PERIOD))
        result = Bounded(of_one.value * factor, of_one.error * factor * growth)
    if rule.axis is None:
        return result
    return stack([result, result]).detached()
