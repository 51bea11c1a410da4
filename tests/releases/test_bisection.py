import math

from hypothesis import given
from hypothesis import strategies as st

from pytest_devcompat.releases.bisection import Bisection, Turn

RELEASES = [f"1.{minor}" for minor in range(16)]
places = st.integers(0, len(RELEASES))


def bisect(start, end, broken=(), seen_in=()):
    asked = []

    def shows(release):
        asked.append(release)
        return None if release in broken else release in RELEASES[start:end]

    turns = Bisection(RELEASES, shows).turns(seen_in)
    assert len(asked) == len(set(asked))
    return turns, asked


@given(places, places)
def test_it_finds_where_a_finding_came_and_went(one, other):
    start, end = sorted((one, other))
    turns, asked = bisect(start, end, seen_in=RELEASES[start:end][-1:])
    edges = [(True, start), (False, end)] if start < end else []
    assert turns == [Turn(appears, RELEASES[at], RELEASES[at - 1]) for appears, at in edges if 0 < at < len(RELEASES)]
    assert len(asked) <= 3 + len(turns) * math.log2(len(RELEASES))


@given(st.integers(1, len(RELEASES) - 1), st.sets(st.sampled_from(RELEASES[1:-1])))
def test_a_release_that_cannot_be_tested_widens_the_answer(start, broken):
    (turn,), _ = bisect(start, len(RELEASES), broken)
    assert RELEASES[start] in [*turn.untested, turn.release]
    assert set(turn.untested) <= broken
    assert not {turn.release, turn.previous} & broken
