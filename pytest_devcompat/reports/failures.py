"""Groups the cells that fail in the same way, so that a summary can tell each failure once."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from pytest_devcompat.grouping import unique
from pytest_devcompat.matrix.query import Sighting, failing_phase, inherited_last
from pytest_devcompat.matrix.records import Cell, Finding
from pytest_devcompat.matrix.verdicts import rank


@dataclass
class Failure:
    """The cells of one op on one target that share a finding. `cell` and `finding` are the first example."""

    cell: Cell
    finding: Finding
    cells: list[Cell] = field(default_factory=list)

    @property
    def dtypes(self) -> list[str]:
        return unique(cell.dtype for cell in self.cells)


def group_failures(sightings: Iterable[Sighting], by_phase: bool) -> list[Failure]:
    """The worst comes first. Even `by_phase`, a backward cell that only inherits a forward failure joins that one."""
    failures: dict[tuple[object, ...], Failure] = {}
    for cell, finding in inherited_last(sightings):
        phase = failing_phase(cell, finding) if by_phase else None
        on_other_card = finding.other_card.result if finding.other_card else None
        key = (cell.target, cell.op, phase, finding.verdict, finding.symptom, finding.on_cpu, on_other_card)
        if key not in failures:
            failures[key] = Failure(cell, finding)
        failures[key].cells.append(cell)
    return sorted(failures.values(), key=lambda failure: rank(failure.finding.verdict))
