"""Joins matrices, with their scripts. Exits with 1 if they disagree about a cell; both results are then kept."""

from __future__ import annotations

import argparse
from pathlib import Path

import msgspec

from pytest_devcompat.cli import FINDINGS, FINE
from pytest_devcompat.cli.arguments import MATRIX_HELP, add_json
from pytest_devcompat.cli.output import show, show_json
from pytest_devcompat.matrix.decoding import without_garbage_collection
from pytest_devcompat.matrix.gathering import open_all, save_merged
from pytest_devcompat.matrix.merge import merge
from pytest_devcompat.reports.knowledge import report_of
from pytest_devcompat.reports.text import outlier_lines
from pytest_devcompat.reports.wording import counted

MOST_CONFLICTS = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("matrices", nargs="+", type=Path, metavar="MATRIX", help=MATRIX_HELP)
    text = "a report folder, or a .json file. Default: devcompat-merged"
    parser.add_argument("-o", "--output", type=Path, default=Path("devcompat-merged"), metavar="PATH", help=text)
    add_json(parser)


@without_garbage_collection()
def main(arguments: argparse.Namespace) -> int:
    sources = open_all(arguments.matrices)
    matrix = merge({name: stored.matrix for name, stored in sources.items()})
    report, conflicts = report_of(save_merged(matrix, sources, arguments.output, "--output")), matrix.conflicts or []
    if arguments.json:
        about = {"matrix": str(report.stored.path), "targets": report.names, "cells": len(matrix.cells)}
        odd = [vars(outlier) for outlier in report.outliers]
        show_json(
            {
                **about,
                "conflicts": msgspec.to_builtins(conflicts),
                "outliers": odd,
                "problems": report.warnings,
                "notes": matrix.notes,
            }
        )
    else:
        show((f"PROBLEM: {warning}", "red") for warning in report.warnings)
        show((f"CONFLICT {' '.join(c.cell)}: {'; '.join(c.results)}", "red") for c in conflicts[:MOST_CONFLICTS])
        if more := conflicts[MOST_CONFLICTS:]:
            show([(f'and {len(more)} more, listed under "conflicts" in the matrix', "red")])
        size = f"{counted(len(matrix.cells), 'cell')} on {counted(len(report.names), 'target')}"
        show([*outlier_lines(report.outliers), *((f"note: {note}", "plain") for note in matrix.notes)])
        show([(f"{size}: {report.stored.path}", "bold")])
    return FINDINGS if conflicts else FINE
