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
from pytest_devcompat.matrix.naming import names_of
from pytest_devcompat.matrix.query import Answer, answers, cells_of_op
from pytest_devcompat.matrix.stored import Stored
from pytest_devcompat.matrix.summary import Line, describe
from pytest_devcompat.models.needs import read_needs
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
        targets = selection_of(arguments, TARGET_FILTERS, stored.matrix).targets(stored.matrix)
        return tell(read_needs(arguments.needs), stored, targets, arguments.json)
    if not words_in([op]):
        raise SetupError("name an op, as in: devcompat query conv2d --dtype=float16")
    matrix = stored.matrix
    found = answers(
        matrix, selection_of(arguments, _FILTERS, matrix).cells(matrix, cells_of_op(matrix, words_in([op])))
    )
    if not found:
        names = ", ".join(names_of(matrix["targets"]).values())
        raise SetupError(f"unknown: {stored.path} has no such cell of {op}. Its targets are {names}.")
    stopped = ["the matrix is from a run that was stopped, so cells may be missing"] * (not matrix["complete"])
    if arguments.json:
        show_json({"answers": list(map(_plain, found)), "notes": stopped})
    else:
        show(
            [*(line for answer in found for line in _lines(answer, stored)), *((f"note: {n}", "red") for n in stopped)]
        )
    words = {answer.word for answer in found}
    return FINDINGS if words - {"yes", "unknown"} else COULD_NOT_RUN if "unknown" in words else FINE


def _plain(answer: Answer) -> dict[str, object]:
    about = {"target": answer.target, "name": answer.name, "op": answer.op, "dtype": answer.dtype}
    findings = [flat(cell, finding) for cell in answer.cells for finding in cell["findings"]]
    return {**about, "answer": answer.word, "verdicts": answer.counts, "findings": findings}


def _lines(answer: Answer, stored: Stored) -> Iterator[Line]:
    counts = ", ".join(f"{number} {verdict}" for verdict, number in answer.counts.items())
    yield f"{answer.op} in {answer.dtype}, {answer.name}: {answer.word} ({counts})", _STYLES.get(answer.word, "yellow")
    for cell, finding in answer.findings():
        first, *rest = describe(cell, finding, stored.folder, stored.matrix["known_defects"])
        yield f"  {first}" + f" ({cell['mode']} mode)" * (cell["mode"] != "eager"), "plain"
        yield from ((f"    {line}", "plain") for line in rest if line)
    for reason in dict.fromkeys(cell["reason"] for cell in answer.cells if cell["verdict"] == "not-run"):
        yield f"  not run: {reason or 'no reason is given'}", "plain"
