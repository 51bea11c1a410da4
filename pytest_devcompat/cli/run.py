"""Runs the built-in suites. Options that are not listed here go to pytest, such as -k, -n and --tx."""

from __future__ import annotations

import argparse
import contextlib
import sys
from pathlib import Path

import msgspec
import pytest

from pytest_devcompat.cli import COULD_NOT_RUN, FINDINGS, FINE
from pytest_devcompat.cli.arguments import add_json
from pytest_devcompat.cli.output import flat, show_json
from pytest_devcompat.matrix.records import Matrix
from pytest_devcompat.plugin.options import OPTIONS, SWITCHES, flag


def add_arguments(parser: argparse.ArgumentParser) -> None:
    for name, (metavar, text) in OPTIONS.items():
        parser.add_argument(f"--{name.replace('_', '-')}", action="append", default=[], metavar=metavar, help=text)
    for name, text in SWITCHES.items():
        parser.add_argument(f"--{name}", action="store_true", help=text)
    add_json(parser)
    parser.set_defaults(rest=[])


def main(arguments: argparse.Namespace) -> int:
    options = [f"{flag(name)}={value}" for name in OPTIONS for value in getattr(arguments, name)]
    options += [flag(name) for name in SWITCHES if getattr(arguments, name)]
    witness = _Witness()
    with contextlib.redirect_stdout(sys.stderr if arguments.json else sys.stdout):
        code = pytest.main(["--devcompat", *options, *arguments.rest], plugins=[witness])
    status = {pytest.ExitCode.OK: FINE, pytest.ExitCode.TESTS_FAILED: FINDINGS}.get(code, COULD_NOT_RUN)  # type: ignore[call-overload]
    machine = {"machine": witness.machine} if witness.machine else {}
    if arguments.json and (matrix := witness.matrix):
        head = msgspec.to_builtins(
            {
                "complete": matrix.complete,
                "problems": matrix.problems,
                "targets": matrix.targets,
                "baseline": matrix.baseline or [],
            }
        )
        findings = [flat(cell, finding) for cell in matrix.cells for finding in cell.findings]
        show_json({"status": status, "matrix": str(witness.path), **head, "findings": findings, **machine})
    elif arguments.json and machine:
        show_json({"status": status, "findings": [], **machine})
    return status


class _Witness:
    matrix: Matrix | None = None
    path: Path | None = None
    machine: object = None

    def pytest_unconfigure(self, config: pytest.Config) -> None:
        from pytest_devcompat.plugin.machine_report import RESULTS
        from pytest_devcompat.plugin.reporting import FINAL

        self.machine = config.stash.get(RESULTS, None)
        if report := config.stash.get(FINAL, None):
            self.matrix, self.path = report.matrix, report.stored.path
