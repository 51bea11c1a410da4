"""Finds the releases in which a finding appears or goes away."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field


@dataclass
class Turn:
    appears: bool
    release: str
    previous: str
    """The last one before it that could be tested."""
    untested: list[str] = field(default_factory=list)
    """Those between the two, in any of which the turn may have come."""


class Bisection:
    def __init__(self, releases: Sequence[str], shows: Callable[[str], bool | None]) -> None:
        """`releases` are oldest first. `shows` gives None for one that cannot tell, and is asked once for each."""
        self._releases, self._shows = releases, shows
        self.results: dict[str, bool | None] = {}

    def turns(self, seen_in: Sequence[str]) -> list[Turn]:
        """Tests both ends, and a release that it was `seen_in`, for a finding that came and went between them."""
        places = range(len(self._releases))
        first, last = self._first_tested(places), self._first_tested(places[::-1])
        if first is None or last is None:
            return []
        anchors = [first, last]
        if not (self._at(first) or self._at(last)):
            seen = (place for place in places if self._releases[place] in seen_in and self._at(place))
            anchors[1:1] = itertools.islice(seen, 1)
        return [self._turn(low, high) for low, high in itertools.pairwise(anchors) if self._at(low) != self._at(high)]

    @property
    def tested(self) -> list[str]:
        """Those that gave an answer, oldest first."""
        return [release for release in self._releases if self.results.get(release) is not None]

    def _turn(self, low: int, high: int) -> Turn:
        while True:
            between = sorted(range(low + 1, high), key=lambda place: abs(2 * place - low - high))
            if (middle := self._first_tested(between)) is None:
                untested = list(self._releases[low + 1 : high])
                return Turn(bool(self._at(high)), self._releases[high], self._releases[low], untested)
            low, high = (middle, high) if self._at(middle) == self._at(low) else (low, middle)

    def _first_tested(self, places: Sequence[int]) -> int | None:
        return next((place for place in places if self._at(place) is not None), None)

    def _at(self, place: int) -> bool | None:
        release = self._releases[place]
        if release not in self.results:
            self.results[release] = self._shows(release)
        return self.results[release]
