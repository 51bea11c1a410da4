"""Finds the simplest statement that separates failing cases from passing ones."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

Values = Mapping[str, Any]

MOST_TERMS = 3
CHANCE = 0.002
"""A term is taken only if luck would split the cases so well less often than this."""

_OPERATORS = {"==": operator.eq, "!=": operator.ne, ">=": operator.ge, "<=": operator.le, ">": operator.gt}
_NO_CAUSE = ("seed", "dtype", "mode", "form", "no_elements")


@dataclass(frozen=True)
class Term:
    name: str
    relation: str
    value: Any = None
    other_name: str = ""
    """Compared with in place of the value."""

    def holds(self, values: Values) -> bool:
        left, right = values.get(self.name), values.get(self.other_name) if self.other_name else self.value
        if left is None or right is None:
            return False
        if self.relation not in ("==", "!=") and (isinstance(left, str) or isinstance(right, str)):
            return False  # a choice may be a number in one case and a word in another
        return left % right != 0 if self.relation == "%" else _OPERATORS[self.relation](left, right)

    def __str__(self) -> str:
        if isinstance(self.value, bool):
            return f"{self.name} is {str(self.value).lower()}"
        if self.relation == "%":
            return f"{self.name} is not a multiple of {self.value}"
        value = f"{self.value:g}" if isinstance(self.value, float) else self.value
        plain = f"{self.name} {self.relation} {self.other_name or value}"
        family = self.name.rpartition("_")[0]
        if self.relation == "!=" and family and family == self.other_name.rpartition("_")[0]:
            return f"the {family}s differ ({plain})"
        return plain


def all_hold(terms: Sequence[Term], values: Values) -> bool:
    return all(term.holds(values) for term in terms)


def separate(failing: Sequence[Values], passing: Sequence[Values]) -> list[Term]:
    """Terms that hold in every failing case, and together in as few passing ones as can be."""
    candidates = [term for term in _candidates(failing, passing) if all(term.holds(values) for values in failing)]
    terms: list[Term] = []
    while passing and candidates and len(terms) < MOST_TERMS:
        best = min(candidates, key=lambda term: sum(map(term.holds, passing)))
        unexplained = [values for values in passing if best.holds(values)]
        size = len(failing)
        if math.comb(size + len(unexplained), size) > CHANCE * math.comb(size + len(passing), size):
            break
        terms.append(best)
        passing = unexplained
    return terms


def _candidates(failing: Sequence[Values], passing: Sequence[Values]) -> Iterator[Term]:
    """Plainest first, since the first of several equally good ones is taken."""
    names = [name for name in failing[0] if name not in _NO_CAUSE and all(name in values for values in failing)]
    numbers = [name for name in names if all(type(values[name]) in (int, float) for values in failing)]
    for name in names:
        if name not in numbers:
            yield Term(name, "==", failing[0][name])
    for name in numbers:
        low, high = min(values[name] for values in failing), max(values[name] for values in failing)
        yield from (Term(name, ">=", low), Term(name, "<=", high), Term(name, "==", low))
    for name, other in itertools.permutations(numbers, 2):
        (family, _, axis), (other_family, _, other_axis) = name.rpartition("_"), other.rpartition("_")
        if family and other_family and (family == other_family or axis == other_axis):
            yield from (Term(name, relation, other_name=other) for relation in ("!=", ">", "=="))
    for name in names:
        if isinstance(failing[0][name], str):
            yield from (Term(name, "!=", value) for value in dict.fromkeys(v[name] for v in passing if name in v))
    for name in (name for name in numbers if type(failing[0][name]) is int):
        yield from (Term(name, "%", width) for width in (2, 4, 8, 16))
