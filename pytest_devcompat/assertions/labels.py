"""Whether labels fit a class count."""

from __future__ import annotations

import numbers
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from pytest_devcompat.assertions.framework import frameworks_in_use
from pytest_devcompat.ops.dtypes import Array
from pytest_devcompat.words import listed


def assert_labels_fit(labels: Any, classes: int, ignore_index: int | Iterable[int] | None = None) -> None:
    """`labels` is an array, a tensor, or any iterable of those or of numbers, such as a data set's batches."""
    __tracebackhide__ = True
    if not isinstance(classes, numbers.Integral) or classes < 1:
        raise ValueError(f"classes must be a whole number from 1 up, and is {classes!r}")
    ignored = set(ignore_index) if isinstance(ignore_index, Iterable) else {ignore_index}
    counts: Counter[Any] = Counter()
    for array in _arrays(labels):
        values, numbers_of = np.unique(array, return_counts=True)
        counts.update(dict(zip(values.tolist(), numbers_of.tolist(), strict=True)))
    total, used = counts.total(), sorted(value for value in counts if value not in ignored)
    if not used:
        raise AssertionError(
            "every label is ignored" if total else "there are no labels. Has the iterator been used up?"
        )
    if broken := [value for value in used if not float(value).is_integer()]:
        raise AssertionError(
            f"labels must be whole numbers, and these are not: {listed(broken)}. Was a mask resized smoothly?"
        )
    outside = [int(value) for value in used if not 0 <= value < classes]
    if outside:
        shown = listed(f"{value} ({counts[value]:,} time{'s' * (counts[value] > 1)})" for value in outside)
        head = (
            f"{sum(counts[value] for value in outside):,} of {total:,} labels lie outside 0 to {classes - 1}: {shown}."
        )
        raise AssertionError("\n".join([head, *_advice(list(map(int, used)), outside, classes)]))


def _advice(used: list[int], outside: list[int], classes: int) -> Iterator[str]:
    markers = [value for value in outside if value < 0 or (value == 255 and classes < 200)]
    if markers:
        yield f"If {listed(markers)} marks what to leave out, pass it as ignore_index, here and to the loss."
    rest = [value for value in used if value not in markers]
    if rest and rest[-1] >= classes:
        yield f"{rest[-1] + 1} classes would fit, and the model has {classes}. Widen it, or mend the labels."
    if rest and (rest[0], rest[-1]) == (1, classes):
        yield "The labels seem to count from 1. If so, subtract 1."
    if used[-1] in markers:
        yield f"As a class, it would need a count of {used[-1] + 1}."


def _arrays(labels: Any) -> Iterator[Array]:
    if framework := next((f for f in frameworks_in_use() if f.layers.is_tensor(labels)), None):
        yield framework.array(labels)
    elif isinstance(labels, numbers.Real | np.generic | np.ndarray) and np.asarray(labels).dtype.kind in "biuf":
        yield np.asarray(labels)
    elif isinstance(labels, list | tuple) and all(type(label) is int for label in labels):
        yield np.array(labels, np.int64)
    elif isinstance(labels, Iterable) and not isinstance(labels, str | bytes | dict):
        for part in labels:
            yield from _arrays(part)
    else:
        raise TypeError(f"labels must be numbers, and {labels!r:.40} is a {type(labels).__name__}")
