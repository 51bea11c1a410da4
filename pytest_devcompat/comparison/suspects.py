"""Finds the cards that fail cases which an identical card computes rightly."""

from __future__ import annotations

from dataclasses import dataclass

from pytest_devcompat.grouping import group_by, unique
from pytest_devcompat.matrix.naming import computed_by, names_of
from pytest_devcompat.matrix.query import sightings_in
from pytest_devcompat.matrix.records import Cell, Matrix, row_of


@dataclass
class SuspectCard:
    """A card that is the likely cause of some findings, since the same kernels are right on another card."""

    name: str
    """Such as "paddle 3.3.1 on npu:5"."""
    cells: int
    """How many cells have such a finding."""
    ops: list[str]
    good_cards: list[str]
    """The cards on which the failing cases are right."""


def suspect_cards(matrix: Matrix) -> list[SuspectCard]:
    """The card with the most failing cells comes first."""
    names = names_of(matrix.targets)
    sightings = [(cell, finding) for cell, finding in sightings_in(matrix.cells) if finding.passes_on_other_card]
    suspects = []
    for name, own in group_by(sightings, lambda sighting: _card_name(matrix, names, sighting[0])).items():
        suspect = SuspectCard(
            name=name,
            cells=len({row_of(cell) for cell, _ in own}),
            ops=unique(cell.op for cell, _ in own),
            good_cards=unique(finding.other_card.device for _, finding in own if finding.other_card),
        )
        suspects.append(suspect)
    return sorted(suspects, key=lambda suspect: suspect.cells, reverse=True)


def _card_name(matrix: Matrix, names: dict[str, str], cell: Cell) -> str:
    target_id = computed_by(cell, matrix.targets)
    if cell.ran_on and cell.ran_on != matrix.targets[target_id].device:
        return f"{names[target_id]} (computed on {cell.ran_on})"
    return names[target_id]
