"""A case filled with values. The frameworks, APIs and modes that meet the same case share it, and its reference."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from pytest_devcompat.ops.choices import Case, Choices, Pins
from pytest_devcompat.ops.expectation import Expectation, expect
from pytest_devcompat.ops.record import Op

KEPT = 1024
"""This is enough for two cells at the deep level, although each instance is kept under two keys."""


class Instance:
    """Its arrays and its reference are shared, so nothing in it may be changed."""

    def __init__(self, op: Op, dtype: str, seed: int, choices: Choices) -> None:
        self._op = op
        self.call, self._fill = op.call(choices, seed, dtype)
        self.case: Case = {**choices.chosen, "seed": seed}
        self.domains = choices.domains
        self.is_empty = any(array.size == 0 for array in self.call.inputs.values())
        self._by_order: dict[int, Expectation] = {}

    def expectation(self, order: int) -> Expectation:
        if order not in self._by_order:
            self._by_order[order] = expect(self._op, self.call, self._fill, order)
        return self._by_order[order]


_kept: OrderedDict[Hashable, Instance] = OrderedDict()


def instance_of(
    op: Op,
    dtype: str,
    given: Mapping[str, Any],
    pins: Sequence[Pins],
    conventions: Mapping[str, Any],
    beyond: Mapping[str, Any],
) -> Instance:
    """Raises Inapplicable if the pins leave no value for a choice."""
    question = (op, dtype, _items(given), tuple(map(_items, pins)), _items(conventions), _items(beyond))
    if question in _kept:
        _kept.move_to_end(question)
        return _kept[question]
    choices = Choices(given, pins, conventions, beyond=beyond)
    instance = Instance(op, dtype, given["seed"], choices)
    # Two APIs with different limits or conventions often come to the very same case. One reference then serves both.
    answer = (op, dtype, _items(instance.case), _items(choices.conventions_used), _items(beyond))
    instance = _kept.pop(answer, instance)
    _kept[answer] = instance
    _kept[question] = instance
    while len(_kept) > KEPT:
        _kept.popitem(last=False)
    return instance


def _items(mapping: Mapping[str, Any]) -> tuple[tuple[str, Any], ...]:
    return tuple(mapping.items())
