"""Tells whether an op works, for each target and dtype of a matrix. Exits with 0 only if every answer is yes."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from pathlib import Path

from pytest_devcompat.cli import COULD_NOT_RUN, FINDINGS, FINE
from pytest_devcompat.cli.arguments import (
    CELL_FILTERS,
    TARGET_FILTERS,
    add_filters,
    add_json,
    add_subject,
    selection_of,
    subject_of,
)
from pytest_devcompat.cli.needs import tell
from pytest_devcompat.cli.output import flat, show, show_json
from pytest_devcompat.errors import SetupError
from pytest_devcompat.matrix.decoding import without_garbage_collection
from pytest_devcompat.matrix.evidence import gaps_in_answer
from pytest_devcompat.matrix.naming import names_of
from pytest_devcompat.matrix.query import Answer, Selection, answers, cells_of_op
from pytest_devcompat.matrix.records import Matrix
from pytest_devcompat.matrix.stored import Stored
from pytest_devcompat.model_check.needs import read_needs
from pytest_devcompat.reports.summary import Line, describe
from pytest_devcompat.words import words_in

_FILTERS = (*CELL_FILTERS, *TARGET_FILTERS)
_STYLES = {"yes": "green", "no": "red"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_subject(parser, "OP", "PyTorch's name for the op, or the framework's API; globs and lists work")
    add_filters(parser, _FILTERS)
    parser.add_argument("--needs", type=Path, metavar="FILE", help="in the place of OP: all that this file lists")
    add_json(parser)


@without_garbage_collection()
def main(arguments: argparse.Namespace) -> int:
    stored, op = subject_of(arguments)
    if arguments.needs:
        if op or any(getattr(arguments, name) for name in CELL_FILTERS):
            raise SetupError("a needs file names the ops, dtypes and modes itself. Leave those out, or --needs.")
        selection = selection_of(arguments, TARGET_FILTERS, stored.matrix)
        return tell(read_needs(arguments.needs), stored, selection, arguments.json)
    ops = words_in([op])
    if not ops:
        raise SetupError("name an op, as in: devcompat query conv2d --dtype=float16")
    matrix = stored.matrix
    selection = selection_of(arguments, _FILTERS, matrix)
    found = answers(matrix, selection.cells(matrix, cells_of_op(matrix, ops)))
    if not found:
        names = ", ".join(names_of(matrix.targets).values())
        raise SetupError(f"unknown: {stored.path} has no such cell of {op}. Its targets are {names}.")
    gaps = [gap for pattern in ops for gap in _gaps(matrix, pattern, selection)]
    notes = list(gaps)
    if not matrix.complete:
        notes.append("the matrix is from a run that was stopped, so cells may be missing")
    if arguments.json:
        show_json({"answers": list(map(_plain, found)), "notes": notes})
    else:
        show(line for answer in found for line in _lines(answer, stored))
        show((f"note: {note}", "red") for note in notes)
    words = {answer.word for answer in found}
    if words - {"yes", "unknown"}:
        return FINDINGS
    return COULD_NOT_RUN if gaps or "unknown" in words else FINE


def _gaps(matrix: Matrix, op: str, selection: Selection) -> Iterator[str]:
    run = [cell for cell in cells_of_op(matrix, [op]) if cell.verdict != "not-run"]
    for options in gaps_in_answer(selection, lambda part: bool(part.cells(matrix, run))):
        question = f"{op} {options}".strip()
        yield f"unknown: no cell ran for {question}. Probe that with `devcompat run`, or leave it out"


def _plain(answer: Answer) -> dict[str, object]:
    about = {"target": answer.target, "name": answer.name, "op": answer.op, "dtype": answer.dtype}
    findings = [flat(cell, finding) for cell in answer.cells for finding in cell.findings]
    return {**about, "answer": answer.word, "verdicts": answer.counts, "findings": findings}


def _lines(answer: Answer, stored: Stored) -> Iterator[Line]:
    counts = ", ".join(f"{number} {verdict}" for verdict, number in answer.counts.items())
    yield f"{answer.op} in {answer.dtype}, {answer.name}: {answer.word} ({counts})", _STYLES.get(answer.word, "yellow")
    for cell, finding in answer.findings():
        first, *rest = describe(cell, finding, stored.folder, stored.matrix.known_defects)
        yield f"  {first}" + f" ({cell.mode} mode)" * (cell.mode != "eager"), "plain"
        yield from ((f"    {line}", "plain") for line in rest if line)
    for reason in dict.fromkeys(cell.reason for cell in answer.cells if cell.verdict == "not-run"):
        yield f"  not run: {reason or 'no reason is given'}", "plain"
