"""The cases that an earlier matrix was made with."""

from __future__ import annotations

import contextlib
import hashlib
import json
import posixpath
import tempfile
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from pytest_devcompat.engine.planning.stored_case import is_plain_case
from pytest_devcompat.errors import SetupError
from pytest_devcompat.matrix.records import Cell
from pytest_devcompat.matrix.stored import Stored, open_matrix
from pytest_devcompat.ops import case_files, catalogue
from pytest_devcompat.ops.fill import DATA_KINDS


def has_cases(folder: Path, op: str) -> bool:
    """An extension's op may have no stored ones."""
    return (folder / f"{op}.json").exists() or case_files.stored_path(op).exists()


@lru_cache(maxsize=4096)
def case_set(folder: Path, op: str, variant: str) -> str:
    """Names the cases that a cell chooses from. A cell's variant may have suffixes, which share its cases."""
    cases = case_files.read(folder, op).get(variant.partition(".")[0]) if has_cases(folder, op) else None
    return hashlib.sha256(json.dumps(cases, sort_keys=True).encode()).hexdigest()[:8]


def open_for_comparing(path: Path) -> Stored:
    """With its cells' cases named as they are today, if it is from before cells had such names."""
    stored = open_matrix(path)
    if any(stored.matrix.cases_digest in cell.case_sets for cell in stored.matrix.cells[:1]):
        with tempfile.TemporaryDirectory() as scratch:
            carried_cases(stored, Path(scratch))
    return stored


def carried_cases(stored: Stored, scratch: Path) -> Path:
    """A folder with the drawn cases that lie beside the matrix and that its cells name."""
    by_op: dict[str, list[Cell]] = {}
    for cell in stored.matrix.cells:
        if cell.op in catalogue.OPS:
            by_op.setdefault(cell.op, []).append(cell)
    chosen = scratch / "chosen"
    chosen.mkdir()
    files = [(name, op) for name in stored.case_files() if (op := posixpath.basename(name)[:-5]) in by_op]
    for name, _ in files:
        (scratch / name).parent.mkdir(parents=True, exist_ok=True)
        (scratch / name).write_bytes(stored.read(name) or b"")
    _name_case_sets(stored, by_op, scratch)
    for name, op in files:
        # Of a cell's sets, the last is that of the run's own seed.
        wanted = {(cell.variant, [*cell.case_sets][-1]) for cell in by_op[op]}
        folder = (scratch / name).parent
        if _is_sound(folder, op) and any(case_set(folder, op, variant) == named for variant, named in wanted):
            (chosen / f"{op}.json").write_bytes((scratch / name).read_bytes())
    return chosen


def _name_case_sets(stored: Stored, by_op: dict[str, list[Cell]], scratch: Path) -> None:
    """The first matrices had one digest for all their cases, which changes with the selection of ops."""
    matrix = stored.matrix
    unnamed = [cell for cells in by_op.values() for cell in cells if matrix.cases_digest in cell.case_sets]
    if not (unnamed and matrix.cases_digest.isalnum()):
        return
    folder = scratch / "cases" / matrix.cases_digest
    selections: list[Sequence[str]] = [list(by_op)]
    with contextlib.suppress(SetupError, TypeError):
        selections.append([op.name for op in catalogue.matching(matrix.selection.get("ops", ()))])
    sound = (ops for ops in selections if all(_is_sound(folder, op) for op in ops))
    if any(case_files.digest(folder, sorted(ops)) == matrix.cases_digest for ops in sound):
        for cell in unnamed:
            cell.case_sets = {case_set(folder, cell.op, cell.variant): cell.cases}


def _is_sound(folder: Path, op: str) -> bool:
    """Whether it has cases for each of the op's variants, as they are today."""
    try:
        by_variant = case_files.read(folder, op)
        tables = [by_variant[variant.name] for variant in catalogue.OPS[op].variants]
        return all(all(map(is_plain_case, t)) and {case["data"] for case in t} == set(DATA_KINDS) for t in tables)
    except (OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError):
        return False
