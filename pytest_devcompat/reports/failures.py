"""Groups the cells that fail in the same way, so that a summary can tell each failure once."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from pytest_devcompat.grouping import unique
from pytest_devcompat.matrix.naming import installation_of, kind_of
from pytest_devcompat.matrix.query import Sighting, failing_phase, inherited_last
from pytest_devcompat.matrix.records import Cell, Finding, Matrix
from pytest_devcompat.matrix.verdicts import rank


@dataclass
class Failure:
    """The cells of one op that share a finding. `cell` and `finding` are the first example.

    They are of one target, unless a second card has shown the finding too. A fault of the kernel is then told once for
    all such cards.
    """

    cell: Cell
    finding: Finding
    cells: list[Cell] = field(default_factory=list)

    @property
    def dtypes(self) -> list[str]:
        return unique(cell.dtype for cell in self.cells)


def group_failures(matrix: Matrix, sightings: Iterable[Sighting], by_phase: bool) -> list[Failure]:
    """The worst comes first. Even `by_phase`, a backward cell that only inherits a forward failure joins that one."""
    failures: dict[tuple[object, ...], Failure] = {}
    for cell, finding in inherited_last(sightings):
        phase = failing_phase(cell, finding) if by_phase else None
        on_other_card = finding.other_card.result if finding.other_card else None
        target = matrix.targets[cell.target]
        all_such_cards = (installation_of(cell.target, target), kind_of(target), target.device_name)
        place = all_such_cards if on_other_card == "same" else cell.target
        key = (place, cell.op, phase, finding.verdict, finding.symptom, finding.on_cpu, on_other_card)
        if key not in failures:
            failures[key] = Failure(cell, finding)
        failures[key].cells.append(cell)
    return sorted(failures.values(), key=lambda failure: rank(failure.finding.verdict))
