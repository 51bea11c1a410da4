"""Finds the host or card whose verdicts differ from those of its peers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

from pytest_devcompat.comparison.chance import Defects, defect_of, is_erratic
from pytest_devcompat.comparison.pairing import Targets, family_of
from pytest_devcompat.grouping import group_by, unique
from pytest_devcompat.matrix.environment import differences
from pytest_devcompat.matrix.naming import computed_by, machine_of, names_of
from pytest_devcompat.matrix.records import Cell, Finding, Matrix, Row, Target
from pytest_devcompat.matrix.verdicts import is_worse, rank

Rows = Mapping[str, Mapping[Row, Cell]]
"""A matrix's cells by target."""


@dataclass
class Outlier:
    target: str
    name: str
    peers: int
    cells: int
    """In how many cells it differs."""
    ops: list[str]
    """Each reads like "softmax backward: wrong, peers pass"."""
    environment: list[str]
    """What it has that none of its peers has."""


@dataclass
class _Result:
    """A cell, and its worst finding that says something about the machine."""

    cell: Cell
    finding: Finding | None

    @property
    def verdict(self) -> str:
        return self.finding.verdict if self.finding else "pass"


def outliers(matrix: Matrix, rows: Rows, defects: Defects) -> list[Outlier]:
    """The target that differs most comes first."""
    names = names_of(matrix.targets)
    found = []
    for group_ids in _peer_groups(matrix.targets):
        group = {target_id: matrix.targets[target_id] for target_id in group_ids}
        for target_id, odd_cells in _odd_cells_by_target(group, rows, defects).items():
            peers = [peer for peer_id, peer in group.items() if peer_id != target_id]
            outlier = Outlier(
                target=target_id,
                name=names[target_id],
                peers=len(peers),
                cells=len(odd_cells),
                ops=unique(odd_cells),
                environment=_unlike_every_peer(group[target_id], peers),
            )
            found.append(outlier)
    return sorted(found, key=lambda outlier: outlier.cells, reverse=True)


def _peer_groups(targets: Targets) -> Iterator[list[str]]:
    """Peers share framework, kind of device and version. In a fleet, a host that lags a version is a peer too."""
    for family in group_by(targets, lambda target_id: family_of(targets[target_id])).values():
        if _is_fleet({target_id: targets[target_id] for target_id in family}):
            groups = [family]
        else:
            groups = sorted(group_by(family, lambda target_id: targets[target_id].version).values())
        yield from (group for group in groups if len(group) > 1)


def _is_fleet(family: Targets) -> bool:
    """True if each machine has one version, and some machines share theirs. Otherwise it is a study of releases."""
    installations = {(machine_of(target_id, target), target.version) for target_id, target in family.items()}
    machines = {machine for machine, _ in installations}
    versions = {version for _, version in installations}
    return len(installations) == len(machines) and len(machines) > len(versions)


def _odd_cells_by_target(group: Targets, rows: Rows, defects: Defects) -> dict[str, list[str]]:
    """A phrase for each cell in which a target differs from the others."""
    odd: dict[str, list[str]] = {}
    group_rows = [rows[target_id] for target_id in group]
    for row in unique(chain.from_iterable(group_rows)):
        cells = [own_rows[row] for own_rows in group_rows if row in own_rows]
        if not any(cell.findings for cell in cells):
            continue
        results = [_result_of(cell, defects) for cell in cells if cell.was_run]
        usual = _usual_verdict(results)
        for result in _odd_results(results, usual):
            cell = result.cell
            phrase = f"{cell.op} {cell.phase}: {result.verdict}, peers {usual}"
            odd.setdefault(computed_by(cell, group), []).append(phrase)
    return odd


def _result_of(cell: Cell, defects: Defects) -> _Result:
    """A known defect that shows by chance says nothing about the machine. An unknown one may be a failing card."""
    for finding in cell.findings:
        if not is_erratic(defect_of(finding, defects)):
            return _Result(cell, finding)
    return _Result(cell, None)


def _usual_verdict(results: Sequence[_Result]) -> str:
    """The most common verdict. Of several that are equally common, the best."""
    counts = Counter(result.verdict for result in results)
    return max(counts, key=lambda verdict: (counts[verdict], rank(verdict)))


def _odd_results(results: Sequence[_Result], usual: str) -> Iterator[_Result]:
    peers = [result for result in results if result.verdict == usual]
    for result in results:
        if result.verdict != usual and any(_is_fair_to_compare(result, peer) for peer in peers):
            yield result


def _is_fair_to_compare(one: _Result, other: _Result) -> bool:
    """The better cell must have met a case that shows the finding. A card at the smoke level runs only a few cases."""
    worse, better = (one, other) if is_worse(one.verdict, other.verdict) else (other, one)
    fails_in_every_case = worse.finding is not None and worse.finding.cases >= worse.cell.cases
    if fails_in_every_case:
        return True
    return any(better.cell.has_run_cases_of(worse.cell, case_set) for case_set in worse.cell.case_sets)


def _unlike_every_peer(target: Target, peers: Sequence[Target]) -> list[str]:
    """The facts of its environment in which it differs from all its peers, worded against the first of them."""
    shared = differences(peers[0], target)
    for peer in peers[1:]:
        names = {difference.name for difference in differences(peer, target)}
        shared = [difference for difference in shared if difference.name in names]
    return [str(difference) for difference in shared]
