"""A case filled with values. The frameworks, APIs and modes that meet the same case share it, and its reference."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from pytest_devcompat.ops.choices import Case, Choices, Pins
from pytest_devcompat.ops.expectation import Expectation
from pytest_devcompat.ops.generic.transformation import UNCHANGED, Transformation
from pytest_devcompat.ops.record import Op

KEPT = 1024
"""This is enough for two cells at the deep level, although each instance is kept under two keys."""
KEPT_IF_LARGE = 16
"""A large instance holds tens of megabytes. This is enough for one cell at the default level."""


class Instance:
    """Its arrays and its reference are shared, so nothing in it may be changed."""

    def __init__(self, op: Op, dtype: str, seed: int, choices: Choices, transformation: Transformation) -> None:
        self._op = op
        self._transformation = transformation
        self.call, self._fill = transformation.call(op, choices, seed, dtype)
        self.case: Case = {**choices.chosen, "seed": seed}
        self.domains = choices.domains
        self.is_empty = any(array.size == 0 for array in self.call.inputs.values())
        self._by_order: dict[int, Expectation] = {}

    def expectation(self, order: int) -> Expectation:
        """Raises Inapplicable if the results show that the transformation does not suit the case."""
        if order not in self._by_order:
            self._by_order[order] = self._transformation.expect(self._op, self.call, self._fill, order)
        return self._by_order[order]


_kept: OrderedDict[Hashable, Instance] = OrderedDict()
_kept_large: OrderedDict[Hashable, Instance] = OrderedDict()


def instance_of(
    op: Op,
    dtype: str,
    given: Mapping[str, Any],
    pins: Sequence[Pins],
    conventions: Mapping[str, Any],
    beyond: Mapping[str, Any],
    transformation: Transformation = UNCHANGED,
) -> Instance:
    """Raises Inapplicable if the pins leave no value for a choice."""
    kept, most = (_kept_large, KEPT_IF_LARGE) if transformation.is_large else (_kept, KEPT)
    subject = (op, transformation, dtype, _items(beyond))
    question = (subject, _items(given), tuple(map(_items, pins)), _items(conventions))
    if question in kept:
        kept.move_to_end(question)
        return kept[question]
    choices = Choices(given, pins, conventions, beyond=beyond, stretches=transformation.stretches)
    instance = Instance(op, dtype, given["seed"], choices, transformation)
    # Two APIs with different limits or conventions often come to the very same case. One reference then serves both.
    answer = (subject, _items(instance.case), _items(choices.conventions_used))
    instance = kept.pop(answer, instance)
    kept[answer] = instance
    kept[question] = instance
    while len(kept) > most:
        kept.popitem(last=False)
    return instance


def _items(mapping: Mapping[str, Any]) -> tuple[tuple[str, Any], ...]:
    return tuple(mapping.items())
