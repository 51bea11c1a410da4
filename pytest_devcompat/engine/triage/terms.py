"""Finds the simplest statement that separates failing cases from passing ones, such as `stride_h != stride_w`."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

Values = Mapping[str, Any]
"""The choices and facts of one case."""

MOST_TERMS = 3
CHANCE = 0.002
"""A term is used only if luck would split the cases so well less often than this."""
NOT_A_MULTIPLE = "%"
_OPERATORS = {"==": operator.eq, "!=": operator.ne, ">=": operator.ge, "<=": operator.le, ">": operator.gt}
_VECTOR_WIDTHS = (2, 4, 8, 16)
_NEVER_A_CAUSE = ("seed", "dtype", "mode", "form", "variant", "no_elements")
_THRESHOLD_FROM = 100


@dataclass(frozen=True)
class Term:
    name: str
    relation: str
    value: Any = None
    other_name: str = ""
    """If it is set, the term compares two choices, and `value` is not used."""

    def holds(self, values: Values) -> bool:
        left = values.get(self.name)
        right = values.get(self.other_name) if self.other_name else self.value
        if left is None or right is None:
            return False
        # A choice may be a number in one case and a word in another.
        has_word = isinstance(left, str) or isinstance(right, str)
        if has_word and self.relation not in ("==", "!="):
            return False
        if self.relation == NOT_A_MULTIPLE:
            return left % right != 0
        return _OPERATORS[self.relation](left, right)

    def __str__(self) -> str:
        if isinstance(self.value, bool):
            return f"{self.name} is {str(self.value).lower()}"
        if self.relation == NOT_A_MULTIPLE:
            return f"{self.name} is not a multiple of {self.value}"
        if self.relation == ">=" and type(self.value) is int and self.value > _THRESHOLD_FROM:
            return f"{self.name} is over {self.value - 1:,}"
        if not self.other_name:
            value = f"{self.value:g}" if isinstance(self.value, float) else self.value
            return f"{self.name} {self.relation} {value}"
        comparison = f"{self.name} {self.relation} {self.other_name}"
        if self.relation == "!=" and _family(self.name) == _family(self.other_name):
            return f"the {_family(self.name)}s differ ({comparison})"
        return comparison


def all_hold(terms: Sequence[Term], values: Values) -> bool:
    return all(term.holds(values) for term in terms)


def separate(failing: Sequence[Values], passing: Sequence[Values]) -> list[Term]:
    """Returns terms that hold in every failing case, and together in as few passing cases as possible."""
    candidates = [term for term in _candidates(failing, passing) if all(map(term.holds, failing))]
    terms: list[Term] = []
    while passing and candidates and len(terms) < MOST_TERMS:
        best = min(candidates, key=lambda term: sum(map(term.holds, passing)))
        unexplained = [values for values in passing if best.holds(values)]
        if _may_be_luck(len(failing), len(passing), len(unexplained)):
            break
        terms.append(best)
        passing = unexplained
    return terms


def _may_be_luck(failing: int, passing: int, unexplained: int) -> bool:
    """Suppose that the failing cases were picked at random. How often would they all lie where the term holds?"""
    ways_inside_term = math.comb(failing + unexplained, failing)
    all_ways = math.comb(failing + passing, failing)
    return ways_inside_term > CHANCE * all_ways


def _candidates(failing: Sequence[Values], passing: Sequence[Values]) -> Iterator[Term]:
    """The plainest come first, because the first of several equally good terms is taken."""
    example = failing[0]
    names = [name for name in example if name not in _NEVER_A_CAUSE and all(name in values for values in failing)]
    numbers = [name for name in names if all(type(values[name]) in (int, float) for values in failing)]

    for name in names:
        if name not in numbers:
            yield Term(name, "==", example[name])
    for name in numbers:
        lowest = min(values[name] for values in failing)
        highest = max(values[name] for values in failing)
        yield Term(name, ">=", lowest)
        yield Term(name, "<=", highest)
        yield Term(name, "==", lowest)
    for name, other in itertools.permutations(numbers, 2):
        if _are_comparable(name, other):
            for relation in ("!=", ">", "=="):
                yield Term(name, relation, other_name=other)
    for name in names:
        if isinstance(example[name], str):
            for word in dict.fromkeys(values[name] for values in passing if name in values):
                yield Term(name, "!=", word)
    for name in numbers:
        if type(example[name]) is int:
            for width in _VECTOR_WIDTHS:
                yield Term(name, NOT_A_MULTIPLE, width)


def _are_comparable(name: str, other: str) -> bool:
    """`stride_h` can be compared with `stride_w`, which is of its family, and with `kernel_h`, which has its axis."""
    if not _family(name) or not _family(other):
        return False
    return _family(name) == _family(other) or _axis(name) == _axis(other)


def _family(name: str) -> str:
    return name.rpartition("_")[0]


def _axis(name: str) -> str:
    return name.rpartition("_")[2]
