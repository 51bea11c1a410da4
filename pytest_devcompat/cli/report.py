"""Writes a matrix as a page, as Markdown, as CSV or as JUnit XML. By default the first two, beside the matrix."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from pytest_devcompat.cli import FINE
from pytest_devcompat.cli.arguments import MATRIX_HELP, USUAL_REPORT, add_json
from pytest_devcompat.cli.output import show, show_json
from pytest_devcompat.comparison.diff import diff
from pytest_devcompat.engine.planning.earlier_cases import open_for_comparing
from pytest_devcompat.errors import SetupError, unknown_name
from pytest_devcompat.matrix.decoding import without_garbage_collection
from pytest_devcompat.matrix.stored import open_matrix
from pytest_devcompat.reports.formats import FORMATS, USUAL, write_report
from pytest_devcompat.reports.knowledge import report_of
from pytest_devcompat.reports.text import outlier_lines
from pytest_devcompat.words import words_in

_BY_SUFFIX = {".htm": "html", ".markdown": "markdown", **{form.suffix: name for name, form in FORMATS.items()}}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("matrix", nargs="?", type=Path, default=USUAL_REPORT / "matrix.json", help=MATRIX_HELP)
    parser.add_argument("--format", action="append", default=[], metavar="A,B", help=", ".join(FORMATS))
    parser.add_argument("-o", "--output", metavar="PATH", help="a folder; a file, for one format; or - for stdout")
    parser.add_argument("--baseline", type=Path, metavar="MATRIX", help="add what has changed since this one")
    add_json(parser)


@without_garbage_collection()
def main(arguments: argparse.Namespace) -> int:
    names = [_BY_SUFFIX.get(f".{word}", word) for word in words_in(arguments.format)]
    for name in set(names) - FORMATS.keys():
        raise unknown_name("format", name, FORMATS)
    output = Path(arguments.output or "")
    is_one = arguments.output == "-" or (bool(output.suffix) and not output.is_dir())
    if is_one:
        names = names or ([_BY_SUFFIX[output.suffix.lower()]] if output.suffix.lower() in _BY_SUFFIX else [])
        if len(names) != 1:
            raise SetupError(f"{output} takes one format. Name one with --format: {', '.join(FORMATS)}.")
    report = report_of((open_for_comparing if arguments.baseline else open_matrix)(arguments.matrix))
    if arguments.baseline:
        diffs = diff(open_for_comparing(arguments.baseline).matrix, report.matrix, report.defects)
        report.matrix.baseline = [target.summary() for target in diffs]
    if arguments.output == "-":
        sys.stdout.buffer.write(FORMATS[names[0]].render(report).encode(errors="replace"))
        sys.stdout.flush()
        return FINE
    source = report.stored.path
    folder = output.parent if is_one else output if arguments.output else source.parent
    stem = source.name.partition(".tar")[0].removesuffix(".json")
    paths = {name: output if is_one else folder / f"{stem}{FORMATS[name].suffix}" for name in names or USUAL}
    if is_one and output.resolve() == source.resolve():
        raise SetupError(f"{output} is the matrix itself. Name another file.")
    for name, path in paths.items():
        FORMATS[name].kind.check(path, "--output")
    folder.mkdir(parents=True, exist_ok=True)
    for name, path in paths.items():
        write_report(report, name, path, "--output")
    written = {name: str(path) for name, path in paths.items()}
    if arguments.json:
        odd = [vars(outlier) for outlier in report.outliers]
        show_json({"written": written, "problems": report.warnings, "counts": report.counts, "outliers": odd})
    else:
        show([*((f"PROBLEM: {warning}", "red") for warning in report.warnings), *outlier_lines(report.outliers)])
        show((f"{name}: {path}", "plain") for name, path in written.items())
    return FINE
