"""Joins matrices, with their scripts. Exits with 1 if they disagree about a cell; both results are then kept."""

from __future__ import annotations

import argparse
from dataclasses import asdict
from pathlib import Path
from typing import Any

import msgspec

from pytest_devcompat.cli import FINDINGS, FINE
from pytest_devcompat.cli.arguments import MATRIX_HELP, add_json
from pytest_devcompat.cli.output import show, show_json, show_notes
from pytest_devcompat.matrix.decoding import without_garbage_collection
from pytest_devcompat.matrix.gathering import open_all, save_merged
from pytest_devcompat.matrix.merge import merge
from pytest_devcompat.reports.knowledge import report_of
from pytest_devcompat.reports.report import Report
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
    report = report_of(save_merged(matrix, sources, arguments.output, "--output"))
    if arguments.json:
        show_json(_as_json(report))
    else:
        _show_as_text(report)
    return FINDINGS if matrix.conflicts else FINE


def _as_json(report: Report) -> dict[str, Any]:
    return {
        "matrix": str(report.stored.path),
        "targets": report.names,
        "cells": len(report.matrix.cells),
        "conflicts": msgspec.to_builtins(report.matrix.conflicts),
        "outliers": [asdict(outlier) for outlier in report.outliers],
        "problems": report.warnings,
        "notes": report.matrix.notes,
    }


def _show_as_text(report: Report) -> None:
    conflicts = report.matrix.conflicts or []
    lines = [(f"PROBLEM: {warning}", "red") for warning in report.warnings]
    for conflict in conflicts[:MOST_CONFLICTS]:
        lines.append((f"CONFLICT {' '.join(conflict.cell)}: {'; '.join(conflict.results)}", "red"))
    if len(conflicts) > MOST_CONFLICTS:
        lines.append((f'and {len(conflicts) - MOST_CONFLICTS} more, listed under "conflicts" in the matrix', "red"))
    lines += outlier_lines(report.outliers)
    show(lines)
    show_notes(report.matrix.notes)
    size = f"{counted(len(report.matrix.cells), 'cell')} on {counted(len(report.names), 'target')}"
    show([(f"{size}: {report.stored.path}", "bold")])
