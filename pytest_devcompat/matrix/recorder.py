"""Gathers a run's results into its matrix."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from pytest_devcompat.matrix.records import Cell, CellKey, Matrix, Timing, key_of

STALE_AFTER_CASES = 10
"""A known defect that shows in none of this many cases inside its condition is reported as gone."""


class Recorder:
    def __init__(self, matrix: Matrix) -> None:
        """`matrix` has everything but the results."""
        self._matrix = matrix
        self.cells: dict[CellKey, Cell] = {}
        self._timings: dict[tuple[str, str, str], Timing] = {}
        self._known_but_passed: dict[str, Counter[str]] = {}

    def take(self, news: Iterable[tuple[str, Any]]) -> None:
        """A later cell or timing replaces an earlier one with its key."""
        for kind, value in news:
            if kind == "cell":
                self.cells[key_of(value)] = value
            elif kind == "target":
                self._matrix.targets[value[0]] = value[1]
            elif kind == "timing":
                self._timings[value.target, value.op, value.mode] = value
            elif kind == "known_but_passed":
                self._known_but_passed.setdefault(value[0], Counter()).update(value[1])
            elif value not in (said := self._matrix.problems if kind == "problem" else self._matrix.notes):
                said.append(value)

    def matrix(self, complete: bool) -> Matrix:
        """Sorted, so that it does not depend on which cell ended first."""
        cells = [self.cells[key] for key in sorted(self.cells)]
        shown = {(cell.target, finding.known) for cell in cells for finding in cell.findings}
        named = {known for _, known in shown}
        matrix = replace(self._matrix)
        matrix.complete, matrix.cells = complete, cells
        matrix.targets = dict(sorted(matrix.targets.items(), key=lambda entry: entry[1].machine or ""))
        matrix.timings = [self._timings[key] for key in sorted(self._timings)]
        matrix.known_defects = {name: text for name, text in matrix.known_defects.items() if name in named}
        matrix.problems = list(matrix.problems)
        matrix.stale_known_defects = {
            target: stale
            for target, counts in sorted(self._known_but_passed.items())
            if complete and matrix.targets[target].device == "cpu"
            if (stale := sorted(d for d, n in counts.items() if n >= STALE_AFTER_CASES and (target, d) not in shown))
        }
        return matrix
