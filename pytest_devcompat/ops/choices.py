"""A case is a flat mapping of named choices.

An op asks for its choices one by one, each from a domain that may depend on the earlier ones. Hypothesis answers
when cases are drawn; a stored case answers when it is run. An answer outside the domain is moved into it, so any
edit of a case gives a valid case. Shrinking and the search for a failure's condition rest on that.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

Case = dict[str, Any]
Pins = Mapping[str, Any]
"""Narrows choices by name: to one value, to a tuple of values, or by a test `(value, earlier choices) -> bool`."""

T = TypeVar("T")

VECTOR_EDGES = (15, 16, 17, 31, 32, 33, 63, 64, 65)
"""Sizes around the block widths of vectorised kernels."""


class Inapplicable(Exception):
    """The pins leave no value for a choice: the API lacks what the variant is about."""


def any_value(value: Any, chosen: Case) -> bool:
    return True


def same_as(name: str) -> Callable[[Any, Case], bool]:
    return lambda value, chosen: value == chosen[name]


def other_than(name: str) -> Callable[[Any, Case], bool]:
    return lambda value, chosen: value != chosen[name]


def at_least(lowest: int) -> Callable[[Any, Case], bool]:
    return lambda value, chosen: value >= lowest


class Choices:
    """Answers an op's questions from `given`, or from `draw` if there is one, and records the answers."""

    def __init__(
        self,
        given: Mapping[str, Any],
        pins: Sequence[Pins] = (),
        conventions: Mapping[str, Any] | None = None,
        draw: Callable[[Sequence[Any]], Any] | None = None,
        beyond: Mapping[str, Any] | None = None,
    ) -> None:
        """`beyond` has values that some choices may take beside the op's own."""
        self._given, self._pins, self._draw, self._beyond = given, pins, draw, beyond or {}
        self._conventions = conventions or {}
        self.chosen: Case = {}
        self.domains: dict[str, Sequence[Any]] = {}

    def pick(self, name: str, options: Sequence[T]) -> T:
        """One of `options`, which are listed simplest first."""
        return self._choose(name, options, options)

    def flag(self, name: str) -> bool:
        return self.pick(name, (False, True))

    def size(self, name: str, low: int, high: int, edges: Sequence[int] = ()) -> int:
        """An integer that is drawn from low..high, or one time in three from the larger `edges`."""
        if not self._draw:
            return self._choose(name, range(low, max(low, high, *edges) + 1), ())
        usual = list(range(low, max(low, high) + 1))
        edges = [edge for edge in edges if edge > usual[-1]]
        repeats = max(1, round(2 * len(edges) / len(usual)))
        return self._choose(name, range(low, max(usual + edges) + 1), usual * repeats + edges)

    def convention(self, name: str, default: T) -> T:
        """What the framework documents where frameworks differ. The default is PyTorch's."""
        return self._conventions.get(name, default)

    def _choose(self, name: str, options: Sequence[Any], likely: Sequence[Any]) -> Any:
        value, extra = self._given.get(name), self._beyond.get(name)
        if extra is not None and not isinstance(options, range):
            options = tuple(dict.fromkeys((*options, extra))) if isinstance(options[0], int | float) else options
        elif isinstance(options, range) and isinstance(extra, int):
            options = range(options.start, max(options.stop, extra + 1))
        if value is None or value not in options or not self._admits(name, value):
            allowed = [option for option in options if self._admits(name, option)]
            if not allowed:
                raise Inapplicable(name)
            if self._draw and len(allowed) > 1:
                value = self._draw([option for option in likely if option in allowed] or allowed)
            elif isinstance(options, range) and isinstance(value, int):
                wanted = value
                value = min(allowed, key=lambda option: abs(option - wanted))
            else:
                value = allowed[0]
        self.chosen[name], self.domains[name] = value, options
        return value

    def _admits(self, name: str, value: Any) -> bool:
        for pins in self._pins:
            if name in pins:
                pin = pins[name]
                if not (
                    pin(value, self.chosen)
                    if callable(pin)
                    else value in pin
                    if isinstance(pin, tuple)
                    else value == pin
                ):
                    return False
        return True
