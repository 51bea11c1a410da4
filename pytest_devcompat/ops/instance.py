"""A case filled with values. Frameworks, APIs and modes that meet the same case share it, and its reference."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from pytest_devcompat.ops.choices import Case, Choices, Pins
from pytest_devcompat.ops.expectation import Expectation, expect
from pytest_devcompat.ops.record import Op

KEPT = 512
"""More than the cases of two cells at the deep level."""

Items = tuple[tuple[str, Any], ...]


class Instance:
    """Nothing in it may be changed."""

    def __init__(
        self, op: Op, dtype: str, given: Items, pins: tuple[Items, ...], conventions: Items, beyond: Items
    ) -> None:
        answers = dict(given)
        choices = Choices(answers, [dict(items) for items in pins], dict(conventions), beyond=dict(beyond))
        self.call, self._fill = op.call(choices, answers["seed"], dtype)
        self.case: Case = {**choices.chosen, "seed": answers["seed"]}
        self.domains, self._op = choices.domains, op
        self._by_order: dict[int, Expectation] = {}

    def expectation(self, order: int) -> Expectation:
        if order not in self._by_order:
            self._by_order[order] = expect(self._op, self.call, self._fill, order)
        return self._by_order[order]


_kept = lru_cache(maxsize=KEPT)(Instance)


def instance_of(
    op: Op,
    dtype: str,
    given: Mapping[str, Any],
    pins: Sequence[Pins],
    conventions: Mapping[str, Any],
    beyond: Mapping[str, Any],
) -> Instance:
    return _kept(
        op,
        dtype,
        tuple(given.items()),
        tuple(tuple(p.items()) for p in pins),
        tuple(conventions.items()),
        tuple(beyond.items()),
    )
