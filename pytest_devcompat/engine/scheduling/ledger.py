"""Decides when a cell is final. Once it is published, nothing changes it.

A case can damage its process in a way that shows only in a later probe, and the finding then belongs to the earlier
cell. So a cell is held back while its worker lives, but for no longer than `HOLD_SECONDS`. A finding that comes later
still gets a cell of its own, whose variant ends in `.late`.
"""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass

from msgspec.structs import replace

from pytest_devcompat.engine.host.cells import append_finding, new_findings
from pytest_devcompat.matrix.records import Cell, CellKey, key_of

HOLD_SECONDS = 10
LATE = "late"


@dataclass
class _Held:
    cell: Cell
    holder: Hashable
    since: float


class Ledger:
    def __init__(
        self, planned: Iterable[CellKey], published: Iterable[Cell], clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._awaited = set(planned)
        self._published = {key_of(cell): cell for cell in published}
        self._clock = clock
        self._held: dict[CellKey, _Held] = {}
        self._early: dict[CellKey, Cell] = {}
        """Extra cells whose own probe has not given its result yet."""

    def add(self, cell: Cell, holder: Hashable) -> None:
        """Takes the cell of a planned probe. `holder` stands for the worker that may still add to it."""
        key = key_of(cell)
        self._awaited.discard(key)
        self._published.pop(key, None)  # A resumed run repeats a probe of which only one phase was done.
        self._held[key] = _Held(_joined(cell, self._early.pop(key, None)), holder, self._clock())

    def add_extra(self, cell: Cell, holder: Hashable) -> None:
        """Takes a cell that the work on another probe has brought about."""
        key = key_of(cell)
        if key in self._awaited:
            self._early[key] = _joined(cell, self._early.get(key))
        elif key in self._held:
            self._held[key].cell = _joined(self._held[key].cell, cell)
        elif key not in self._published:
            self._held[key] = _Held(cell, holder, self._clock())
        elif new_findings(self._published[key], cell):
            self.add_extra(replace(cell, variant=f"{cell.variant}.{LATE}"), holder)

    def publish_due(self) -> list[Cell]:
        oldest_kept = self._clock() - HOLD_SECONDS
        # Cells are held in the order in which they came.
        due = itertools.takewhile(lambda key: self._held[key].since <= oldest_kept, self._held)
        return self._publish(list(due))

    def publish_held_by(self, holder: Hashable) -> list[Cell]:
        """For when the holder's worker has ended."""
        return self._publish([key for key, held in self._held.items() if held.holder is holder])

    def publish_all(self) -> list[Cell]:
        """For the end of the run, also an early one."""
        early = list(self._early.values())
        self._early.clear()
        return [*self._publish(list(self._held)), *early]

    def _publish(self, keys: list[CellKey]) -> list[Cell]:
        for key in keys:
            self._published[key] = self._held.pop(key).cell
        return [self._published[key] for key in keys]


def _joined(cell: Cell, other: Cell | None) -> Cell:
    """One cell with the findings of both. Its counts are those of the one that ran more cases."""
    if other is None:
        return cell
    if other.cases > cell.cases:
        cell, other = other, cell
    for finding in new_findings(cell, other):
        append_finding(cell, finding)
    return cell
