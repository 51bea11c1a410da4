"""What every format says about a matrix, worked out once."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from functools import cached_property

from pytest_devcompat.comparison.chance import Defects
from pytest_devcompat.comparison.history import history
from pytest_devcompat.comparison.peers import Outlier, outliers
from pytest_devcompat.matrix.naming import names_of
from pytest_devcompat.matrix.records import VERDICTS, Cell, Comparison, Row, rows_by_target
from pytest_devcompat.matrix.stored import Stored

BEST_FIRST = (*reversed(VERDICTS[:-1]), "not-run")
SIGNS = {
    "pass": ("\u2713", "Right, on the device, in every case tried"),
    "fallback": ("\u2193", "Right, but computed on the CPU"),
    "imprecise": ("\u2248", "Right only to a lower precision than the dtype promises"),
    "unchecked": ("?", "Invalid input was accepted in silence"),
    "unsupported": ("\u2205", "Refused, with an error that says so"),
    "error": ("!", "Another exception on valid input"),
    "wrong": ("\u2260", "A wrong value, shape or dtype"),
    "timeout": ("\u221e", "The process hung"),
    "crash": ("\u2715", "The process died"),
    "not-run": ("\u2013", "Not run, which never counts as support"),
}
"""Each verdict's sign, so that no reader depends on colour, and its meaning."""


class Report:
    def __init__(self, stored: Stored, defects: Defects, titles: Mapping[str, str]) -> None:
        """`titles` are the ops' names in plain words."""
        self.stored, self.matrix, self.defects, self.titles = stored, stored.matrix, defects, titles
        self.names = names_of(self.matrix.targets)

    @cached_property
    def rows(self) -> dict[str, dict[Row, Cell]]:
        return rows_by_target(self.matrix)

    @cached_property
    def counts(self) -> dict[str, Counter[str]]:
        """Of verdicts, by target."""
        return {target: Counter(cell.verdict for cell in self.rows[target].values()) for target in self.names}

    @cached_property
    def verdicts(self) -> list[str]:
        """Those that occur."""
        return [verdict for verdict in BEST_FIRST if any(counts[verdict] for counts in self.counts.values())]

    @cached_property
    def history(self) -> list[Comparison]:
        return history(self.matrix, self.rows, self.defects)

    @cached_property
    def outliers(self) -> list[Outlier]:
        return outliers(self.matrix, self.rows, self.defects)

    @property
    def warnings(self) -> list[str]:
        """What keeps the matrix from being taken at face value."""
        stopped = ["The run was stopped, and cells are missing."] * (not self.matrix.complete)
        conflicts = len(self.matrix.conflicts or [])
        merged = [f"The merged runs disagree in {conflicts} of the cells, which show both results."] * bool(conflicts)
        return [*stopped, *self.matrix.problems, *merged]
