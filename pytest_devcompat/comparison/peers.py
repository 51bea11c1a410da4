"""Finds the host or card whose verdicts differ from those of its peers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from pytest_devcompat.comparison.chance import Defects, defect_of, is_erratic
from pytest_devcompat.comparison.pairing import family_of
from pytest_devcompat.matrix.environment import environment_changes
from pytest_devcompat.matrix.naming import machine_of, names_of
from pytest_devcompat.matrix.records import VERDICTS, Cell, Finding, Matrix, Row


@dataclass
class Outlier:
    target: str
    name: str
    peers: int
    cells: int
    ops: list[str]
    """Each as "softmax backward: wrong, peers pass"."""
    environment: list[str]
    """What it has that none of its peers has."""


def outliers(matrix: Matrix, rows: Mapping[str, Mapping[Row, Cell]], defects: Defects) -> list[Outlier]:
    """The one that differs most comes first."""
    names, found = names_of(matrix.targets), []
    for group in _peer_groups(matrix):
        odd: dict[str, list[str]] = {}
        for row in dict.fromkeys(row for target in group for row in rows[target]):
            cells = [cell for target in group if (cell := rows[target].get(row)) and cell.verdict != "not-run"]
            for cell, own, usual in _odd_ones(cells, defects):
                odd.setdefault(cell.target, []).append(f"{cell.op} {cell.phase}: {own}, peers {usual}")
        for target, differences in odd.items():
            peers = [matrix.targets[other] for other in group if other != target]
            changes = [environment_changes(peer, matrix.targets[target]) for peer in peers]
            facts = [{change.partition(":")[0] for change in against_one} for against_one in changes]
            own_facts = [change for change in changes[0] if all(change.partition(":")[0] in f for f in facts)]
            ops = list(dict.fromkeys(differences))
            found.append(Outlier(target, names[target], len(peers), len(differences), ops, own_facts))
    return sorted(found, key=lambda outlier: -outlier.cells)


def _peer_groups(matrix: Matrix) -> Iterator[list[str]]:
    """Peers share framework, kind of device and version. In a fleet, a host that lags a version is a peer too."""
    families: dict[tuple[str, str], list[str]] = {}
    for target_id, target in matrix.targets.items():
        families.setdefault(family_of(target), []).append(target_id)
    for family in families.values():
        version = {target: matrix.targets[target].version for target in family}
        installs = {(machine_of(target, matrix.targets[target]), version[target]) for target in family}
        is_fleet = len(installs) == len(dict(installs)) > len(set(version.values()))
        groups = [family] if is_fleet else [[t for t in family if version[t] == v] for v in set(version.values())]
        yield from sorted(group for group in groups if len(group) > 1)


def _odd_ones(cells: Sequence[Cell], defects: Defects) -> Iterator[tuple[Cell, str, str]]:
    """Where no verdict has a majority, the best is taken for the usual one."""
    if not any(cell.findings for cell in cells):
        return
    findings = [_worst_telling(cell, defects) for cell in cells]
    verdicts = [finding.verdict if finding else "pass" for finding in findings]
    if len(counts := Counter(verdicts)) == 1:
        return
    usual = max(counts, key=lambda verdict: (counts[verdict], VERDICTS.index(verdict)))
    results = list(zip(cells, findings, verdicts, strict=True))
    for cell, finding, verdict in results:
        if verdict != usual and any(
            _is_fair(cell, finding, peer)
            if VERDICTS.index(verdict) < VERDICTS.index(usual)
            else _is_fair(peer, peers_finding, cell)
            for peer, peers_finding, peers_verdict in results
            if peers_verdict == usual
        ):
            yield cell, verdict, usual


def _worst_telling(cell: Cell, defects: Defects) -> Finding | None:
    """A known defect that shows by chance says nothing of the machine. An unknown one may be a failing card."""
    return next((finding for finding in cell.findings if not is_erratic(defect_of(finding, defects))), None)


def _is_fair(worse: Cell, finding: Finding | None, better: Cell) -> bool:
    """The better cell must have met a case that shows the finding: a card at the smoke level runs only a few."""
    if finding and finding.cases >= worse.cases:
        return True
    return any(better.case_sets.get(name, -1) >= n for name, n in worse.case_sets.items())
