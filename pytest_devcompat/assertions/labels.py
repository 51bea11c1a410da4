"""Checks that labels fit a model's number of classes."""

from __future__ import annotations

import numbers
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from pytest_devcompat.assertions.framework import frameworks_in_use
from pytest_devcompat.ops.dtypes import Array
from pytest_devcompat.words import listed

_USUAL_IGNORED_LABEL = 255
_MANY_CLASSES = 200
"""With this many classes or more, the label 255 is more likely a class than a mark for what to ignore."""


def assert_labels_fit(labels: Any, classes: int, ignore_index: int | Iterable[int] | None = None) -> None:
    """`labels` is an array, a tensor, or any iterable of those or of numbers, such as a data set's batches."""
    __tracebackhide__ = True
    if not isinstance(classes, numbers.Integral) or classes < 1:
        raise ValueError(f"classes must be a whole number from 1 up, and is {classes!r}")
    ignored = set(ignore_index) if isinstance(ignore_index, Iterable) else {ignore_index}
    counts = _count(labels)
    if not counts:
        raise AssertionError("there are no labels. Has the iterator been used up?")
    used = sorted(label for label in counts if label not in ignored)
    if not used:
        raise AssertionError("every label is ignored")
    fractions = [label for label in used if not float(label).is_integer()]
    if fractions:
        raise AssertionError(
            f"labels must be whole numbers, and these are not: {listed(fractions)}. Was a mask resized smoothly?"
        )

    used = [int(label) for label in used]
    outside = [label for label in used if not 0 <= label < classes]
    if outside:
        wrong = sum(counts[label] for label in outside)
        shown = listed(f"{label} ({_times(counts[label])})" for label in outside)
        headline = f"{wrong:,} of {counts.total():,} labels lie outside 0 to {classes - 1}: {shown}."
        raise AssertionError("\n".join([headline, *_advice(used, classes)]))


def _times(count: int) -> str:
    return "1 time" if count == 1 else f"{count:,} times"


def _advice(used: list[int], classes: int) -> Iterator[str]:
    """`used` has each label that occurs, in rising order."""
    marks = [label for label in used if _seems_to_mean_ignore(label, classes)]
    if marks:
        yield f"If {listed(marks)} marks what to leave out, pass it as ignore_index, here and to the loss."
    others = [label for label in used if label not in marks]
    if others and others[-1] >= classes:
        yield f"{others[-1] + 1} classes would fit, and the model has {classes}. Widen it, or mend the labels."
    if others and others[0] == 1 and others[-1] == classes:
        yield "The labels seem to count from 1. If so, subtract 1."
    if used[-1] in marks:
        yield f"As a class, it would need a count of {used[-1] + 1}."


def _seems_to_mean_ignore(label: int, classes: int) -> bool:
    return label < 0 or (label == _USUAL_IGNORED_LABEL and classes < _MANY_CLASSES)


def _count(labels: Any) -> Counter[Any]:
    counts: Counter[Any] = Counter()
    for array in _arrays(labels):
        values, occurrences = np.unique(array, return_counts=True)
        counts.update(dict(zip(values.tolist(), occurrences.tolist(), strict=True)))
    return counts


def _arrays(labels: Any) -> Iterator[Array]:
    for framework in frameworks_in_use():
        if framework.layers.is_tensor(labels):
            yield framework.array(labels)
            return
    if isinstance(labels, numbers.Real | np.generic | np.ndarray) and np.asarray(labels).dtype.kind in "biuf":
        yield np.asarray(labels)
    elif isinstance(labels, list | tuple) and all(type(label) is int for label in labels):
        yield np.array(labels, np.int64)  # This is much quicker than taking them one by one.
    elif isinstance(labels, Iterable) and not isinstance(labels, str | bytes | dict):
        for part in labels:
            yield from _arrays(part)
    else:
        raise TypeError(f"labels must be numbers, and {labels!r:.40} is a {type(labels).__name__}")
