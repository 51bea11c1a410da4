"""Suggests why the names in a checkpoint do not match those of a model."""

from __future__ import annotations

import difflib
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from pytest_devcompat.words import SHOWN_NAMES, listed

_LONGEST_PREFIX = 2
"""A prefix has at most this many parts. "module.backbone." has two."""
_LEAST_SIMILARITY = 0.7
_MOST_NAMES_MATCHED = 4 * SHOWN_NAMES
"""Looking for a similar name is slow, so it is done only for this many names."""


class _PrefixChange(NamedTuple):
    old: str
    new: str

    def __str__(self) -> str:
        if self.old and self.new:
            return f"Replace the prefix {self.old!r} with {self.new!r} in the checkpoint's names"
        if self.old:
            return f"Strip the prefix {self.old!r} from the checkpoint's names"
        return f"Add the prefix {self.new!r} to the checkpoint's names"


def advice_on_names(missing: list[str], unused: list[str]) -> Iterator[str]:
    """`missing` has the names that only the model has, and `unused` those that only the checkpoint has."""
    changes = _prefix_changes(missing, unused)
    if changes:
        change, count = changes.most_common(1)[0]
        if count >= len(missing) / 2:
            yield f"{change}, and {count} of them match."
            return
    near_misses = _near_misses(missing, unused)
    if near_misses:
        yield f"Near misses, the model's name first: {listed(near_misses)}. Rename them before loading."
    elif unused:
        yield f"It has these instead: {listed(unused)}. Is it of another model?"
    yield "Name those that are meant to be new in `ignore`."


def _near_misses(missing: list[str], unused: list[str]) -> list[str]:
    pairs = []
    for name in missing[:_MOST_NAMES_MATCHED]:
        similar = difflib.get_close_matches(name, unused, n=1, cutoff=_LEAST_SIMILARITY)
        if similar:
            pairs.append(f"{name} ~ {similar[0]}")
    return pairs


def _prefix_changes(missing: list[str], unused: list[str]) -> Counter[_PrefixChange]:
    """Counts, for each change of a prefix, how many unused names it would turn into missing ones."""
    prefixes_by_rest: dict[str, list[str]] = {}
    for name in unused:
        for prefix, rest in _splits(name):
            prefixes_by_rest.setdefault(rest, []).append(prefix)

    changes: Counter[_PrefixChange] = Counter()
    for name in missing:
        for new, rest in _splits(name):
            for old in prefixes_by_rest.get(rest, ()):
                # A last part such as "weight" is in every layer's name, so "conv.weight" is no match for "fc.weight".
                replaces_the_layer = old and new and "." not in rest
                if not replaces_the_layer:
                    changes[_PrefixChange(old, new)] += 1
    return changes


def _splits(name: str) -> Iterator[tuple[str, str]]:
    """For "a.b.c", yields ("", "a.b.c"), ("a.", "b.c") and ("a.b.", "c")."""
    parts = name.split(".")
    for length in range(min(_LONGEST_PREFIX + 1, len(parts))):
        prefix = "".join(f"{part}." for part in parts[:length])
        yield prefix, ".".join(parts[length:])
