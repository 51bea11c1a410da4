"""All that is settled before the first cell runs."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from pytest_devcompat.engine.planning.earlier_cases import case_set
from pytest_devcompat.engine.runner import News
from pytest_devcompat.engine.settings import Settings
from pytest_devcompat.engine.target import Target
from pytest_devcompat.matrix.environment import environment_changes
from pytest_devcompat.matrix.records import Cell, CellKey, Matrix, key_of
from pytest_devcompat.ops import case_files, catalogue


@dataclass
class Plan:
    settings: Settings
    shown_folder: Path
    """The report folder, as the user would name it."""
    started: float = field(default_factory=time.monotonic)
    targets: Sequence[Target] = ()
    """Empty on the controller of a fleet: each host finds its own."""
    cases: Path = case_files.STORED
    baseline: Matrix | None = None
    baseline_path: Path | None = None
    baseline_cases: Path = case_files.STORED
    interrupted: Matrix | None = None
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def obstacles_to_resuming(self, target: Target) -> list[str]:
        earlier = self.interrupted.targets.get(target.id) if self.interrupted else None
        if not earlier:
            return ["it was no target of that run"]
        level = [f"level: {earlier.level} -> {target.record.level}"] * (earlier.level != target.record.level)
        return environment_changes(earlier, target.record) + level

    @cached_property
    def done(self) -> dict[CellKey, Cell]:
        """The cells of the interrupted run that this one would only repeat."""
        same = {target.id for target in self.targets if not self.obstacles_to_resuming(target)}
        return {
            key_of(cell): cell
            for cell in (self.interrupted.cells if self.interrupted else ())
            if cell.target in same and cell.op in catalogue.OPS and (cell.cases or cell.findings)
            if case_set(self.cases, cell.op, cell.variant) in cell.case_sets
        }

    def opening_news(self) -> News:
        """What is known of the targets before any cell has run."""
        kept = {key[:2] for key in self.done}
        timings = self.interrupted.timings if self.interrupted else ()
        return [
            *(("target", [target.id, target.record]) for target in self.targets),
            *(("problem", problem) for problem in self.problems),
            *(("note", note) for note in self.notes),
            *(("cell", cell) for cell in self.done.values()),
            *(("timing", timing) for timing in timings if (timing.target, timing.op) in kept),
        ]


def shown(folder: Path) -> Path:
    """From the current folder, if it is inside that."""
    return folder.relative_to(Path.cwd()) if folder.is_relative_to(Path.cwd()) else folder
