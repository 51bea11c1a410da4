"""Finds the releases in which a finding appears or goes away."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field


@dataclass
class Turn:
    appears: bool
    release: str
    previous: str
    """The last release before it that could be tested."""
    untested: list[str] = field(default_factory=list)
    """The releases between the two. The turn may have come in any of them."""


class Bisection:
    def __init__(self, releases: Sequence[str], shows: Callable[[str], bool | None]) -> None:
        """`releases` are oldest first. `shows` is asked once for a release, and gives None if it cannot tell."""
        self._releases = releases
        self._shows = shows
        self.results: dict[str, bool | None] = {}

    def turns(self, seen_in: Sequence[str]) -> list[Turn]:
        """Tests both ends first. If neither has the finding, it may have come and gone, so `seen_in` is tested too."""
        places = range(len(self._releases))
        first = self._first_that_tells(places)
        last = self._first_that_tells(reversed(places))
        if first is None or last is None:
            return []
        known_places = [first, last]
        if not (self._shows_at(first) or self._shows_at(last)):
            for place in places:
                if self._releases[place] in seen_in and self._shows_at(place):
                    known_places = [first, place, last]
                    break
        pairs = itertools.pairwise(known_places)
        return [self._turn_between(low, high) for low, high in pairs if self._shows_at(low) != self._shows_at(high)]

    @property
    def tested(self) -> list[str]:
        """The releases that gave an answer, oldest first."""
        return [release for release in self._releases if self.results.get(release) is not None]

    def _turn_between(self, low: int, high: int) -> Turn:
        middle = self._first_that_tells(_from_the_middle(low, high))
        if middle is None:
            untested = list(self._releases[low + 1 : high])
            return Turn(bool(self._shows_at(high)), self._releases[high], self._releases[low], untested)
        if self._shows_at(middle) == self._shows_at(low):
            return self._turn_between(middle, high)
        return self._turn_between(low, middle)

    def _first_that_tells(self, places: Iterable[int]) -> int | None:
        for place in places:
            if self._shows_at(place) is not None:
                return place
        return None

    def _shows_at(self, place: int) -> bool | None:
        release = self._releases[place]
        if release not in self.results:
            self.results[release] = self._shows(release)
        return self.results[release]


def _from_the_middle(low: int, high: int) -> list[int]:
    """The places between the two, with those nearest to the middle first."""
    middle = (low + high) / 2
    return sorted(range(low + 1, high), key=lambda place: abs(place - middle))
