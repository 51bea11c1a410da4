"""A case is a flat mapping of named choices, such as `{"rank": 2, "size_0": 3, "size_1": 17, "axis": -1}`.

An op asks for its choices one by one. It offers a domain for each, which may depend on the earlier answers:

    rank = choices.pick("rank", (2, 1, 3))
    axis = choices.pick("axis", tuple(range(rank)))

Hypothesis gives the answers when cases are drawn, and a stored case gives them when it is run. An answer that is
missing or outside its domain is replaced: a size by the nearest allowed size, and any other choice by its first allowed
option. For example, `{"rank": 1, "axis": 2}` becomes `{"rank": 1, "axis": 0}`.

So every edit of a case gives a valid case. Shrinking, and the search for the condition of a failure, rely on this: they
change one choice at a time, and need to know nothing about the op.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

Case = dict[str, Any]
Pins = Mapping[str, Any]
"""Narrows choices by their names. Each pin is one value, a tuple of values, or a `PinTest`."""
PinTest = Callable[[Any, Case], bool]
"""Takes a value and the earlier choices, and says whether the value is allowed."""

T = TypeVar("T")

VECTOR_EDGES = (15, 16, 17, 31, 32, 33, 63, 64, 65)
"""Sizes around the block widths of vectorised kernels."""
HIGHEST_RANK = 8
"""MindSpore and Ascend's kernels allow no more axes than this."""
LONGEST_AXIS = 2**18
_LENGTH_WORDS = (
    *("size", "batch", "channels", "classes", "filters", "rows", "columns", "width"),
    *("indices", "queries", "keys", "heads", "bins", "searched", "hidden", "tokens"),
)
"""A choice whose name starts with one of these is the length of an axis."""
_LARGEST = dict.fromkeys(_LENGTH_WORDS, LONGEST_AXIS) | {
    "kernel": 32,
    "stride": 32,
    "steps": 64,
    "head": 256,
    "groups": 2048,
    "copies": 2**31,
}
"""How far a choice may be stretched beyond the op's own domain, by the first word of its name."""
USUAL_SIZES_PER_EDGE = 2
"""A usual size is drawn about this many times as often as an edge size."""


class Inapplicable(Exception):
    """The pins leave no value for a choice. For example, a variant asks for a dilation and the API has none."""


def is_length(name: str) -> bool:
    return name.partition("_")[0] in _LENGTH_WORDS


def any_value(value: Any, chosen: Case) -> bool:
    return True


def same_as(name: str) -> PinTest:
    return lambda value, chosen: value == chosen[name]


def other_than(name: str) -> PinTest:
    return lambda value, chosen: value != chosen[name]


def at_least(lowest: int) -> PinTest:
    return lambda value, chosen: value >= lowest


class Choices:
    """Answers an op's questions, and records each answer in `chosen` and its options in `domains`."""

    def __init__(
        self,
        given: Mapping[str, Any],
        pins: Sequence[Pins] = (),
        conventions: Mapping[str, Any] | None = None,
        draw: Callable[[Sequence[Any]], Any] | None = None,
        beyond: Mapping[str, Any] | None = None,
        stretches: bool = False,
    ) -> None:
        """Answers come from `given`. Where that has no allowed answer, `draw` picks one from a list of options.

        `beyond` has values that some choices may take beside the op's own, such as the kernel size 11 of a real model.
        With `stretches`, a size or a rank in `given` may lie far beyond the op's own domain.
        """
        self._given = given
        self._pins = pins
        self._conventions = conventions or {}
        self._draw = draw
        self._beyond = beyond or {}
        self._stretches = stretches
        self.chosen: Case = {}
        self.conventions_used: dict[str, Any] = {}
        self.domains: dict[str, Sequence[Any]] = {}

    def pick(self, name: str, options: Sequence[T]) -> T:
        """One of `options`, which are listed with the simplest first."""
        if self._stretches and type(options[0]) is int:
            options = self._stretched(name, options)
        return self._choose(name, options, likely=options)

    def pick_each(self, options: Mapping[str, Sequence[Any]]) -> dict[str, Any]:
        """One option for each name."""
        return {name: self.pick(name, values) for name, values in options.items()}

    def flag(self, name: str) -> bool:
        return self.pick(name, (False, True))

    def size(self, name: str, low: int, high: int, edges: Sequence[int] = (), limit: int | None = None) -> int:
        """An integer from `low` to `high`. About one time in three, it is one of the larger `edges` instead.

        The domain has every integer up to the largest edge, so that shrinking can find the size where a fault starts.
        The variants for large inputs go beyond the domain, but never beyond `limit`.
        """
        high = max(low, high)
        domain: Sequence[int] = range(low, max((high, *edges)) + 1)
        if self._stretches:
            domain = self._stretched(name, domain, limit)
        likely = _likely_sizes(low, high, edges) if self._draw else ()
        return self._choose(name, domain, likely)

    def convention(self, name: str, default: T) -> T:
        """What the framework documents, on a point where frameworks differ. The default is what PyTorch does."""
        self.conventions_used[name] = self._conventions.get(name, default)
        return self.conventions_used[name]

    def again(self, changes: Mapping[str, Any]) -> Choices:
        """New choices that give the answers of these once more, with some changes."""
        given = {**self.chosen, **changes}
        return Choices(given, self._pins, self._conventions, beyond=self._beyond, stretches=self._stretches)

    def _stretched(self, name: str, domain: Sequence[Any], limit: int | None = None) -> Sequence[Any]:
        given = self._given.get(name)
        if type(given) is not int:
            return domain
        # An op that takes no input with three axes has one fixed rank, or means something else by it.
        if name == "rank" and 3 in domain and 3 < given <= HIGHEST_RANK:
            return (*domain, *range(max(domain) + 1, given + 1))
        largest = _LARGEST.get(name.partition("_")[0], 0)
        if limit is not None:
            largest = min(largest, limit)
        if not largest or (isinstance(domain, range) and given in domain):
            return domain
        return _widened(domain, min(given, largest))

    def _choose(self, name: str, domain: Sequence[Any], likely: Sequence[Any]) -> Any:
        if name in self._beyond:
            domain = _widened(domain, self._beyond[name])
        value = self._given.get(name)
        if value is None or value not in domain or not self._is_allowed(name, value):
            value = self._replacement(name, value, domain, likely)
        self.chosen[name] = value
        self.domains[name] = domain
        return value

    def _replacement(self, name: str, given: Any, domain: Sequence[Any], likely: Sequence[Any]) -> Any:
        """The answer to use where the given one is missing or not allowed."""
        if isinstance(domain, range) and isinstance(given, int) and not self._draw:
            nearest = min(max(given, domain.start), domain.stop - 1)
            if self._is_allowed(name, nearest):  # This spares a search through a stretched domain.
                return nearest
        allowed = [option for option in domain if self._is_allowed(name, option)]
        if not allowed:
            raise Inapplicable(name)
        if self._draw and len(allowed) > 1:
            candidates = [option for option in likely if option in allowed]
            return self._draw(candidates or allowed)
        if isinstance(domain, range) and isinstance(given, int):
            return min(allowed, key=lambda size: abs(size - given))
        return allowed[0]

    def _is_allowed(self, name: str, value: Any) -> bool:
        for pins in self._pins:  # noqa: SIM110 (this runs for every choice, and a loop is quicker than a generator)
            if name in pins and not self._pin_allows(pins[name], value):
                return False
        return True

    def _pin_allows(self, pin: Any, value: Any) -> bool:
        if callable(pin):
            return pin(value, self.chosen)
        if isinstance(pin, tuple):
            return value in pin
        return value == pin


def _likely_sizes(low: int, high: int, edges: Sequence[int]) -> list[int]:
    """The sizes to draw from. The usual ones are repeated, so that many edges do not crowd them out."""
    usual = list(range(low, high + 1))
    larger = [edge for edge in edges if edge > high]
    repeats = max(1, round(USUAL_SIZES_PER_EDGE * len(larger) / len(usual)))
    return usual * repeats + larger


def _widened(domain: Sequence[Any], extra: Any) -> Sequence[Any]:
    """The domain with one more value. Only a domain of numbers can grow, since an op must know each word it offers."""
    if isinstance(domain, range):
        if isinstance(extra, int):
            return range(domain.start, max(domain.stop, extra + 1))
        return domain
    if extra is None or extra in domain or not isinstance(domain[0], int | float):
        return domain
    return (*domain, extra)
