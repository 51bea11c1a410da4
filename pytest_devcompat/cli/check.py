"""Traces a training script on the CPU, probes what it needs on a device, and lists every blocker and fallback.

The script's own arguments go after --. Exits with 1 if there is a blocker.
"""

from __future__ import annotations

import argparse
from pathlib import Path

from pytest_devcompat.cli.arguments import USUAL_REPORT
from pytest_devcompat.cli.needs import tell
from pytest_devcompat.cli.output import say
from pytest_devcompat.cli.trace import add_script, traced
from pytest_devcompat.cli.verbosity import add_verbose, echo_of
from pytest_devcompat.matrix.folder import ReportFolder
from pytest_devcompat.matrix.query import Selection
from pytest_devcompat.matrix.stored import open_matrix
from pytest_devcompat.model_check.wording import overview
from pytest_devcompat.own_files import NEEDS
from pytest_devcompat.plugin.options import OPTIONS
from pytest_devcompat.runs.options import Options, read_settings
from pytest_devcompat.runs.run import run_all

_RUN_OPTIONS = ("device", "level", "budget")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_script(parser)
    for name in _RUN_OPTIONS:
        metavar, text = OPTIONS[name]
        parser.add_argument(f"--{name}", action="append", default=[], metavar=metavar, help=text)
    parser.add_argument("--report", type=Path, default=USUAL_REPORT, metavar="DIR", help=OPTIONS["report"][1])
    add_verbose(parser)


def main(arguments: argparse.Namespace) -> int:
    given = {name: getattr(arguments, name) for name in _RUN_OPTIONS}
    needs_file = arguments.report / "needs.json"
    # A mistake in these should show before the script has run.
    read_settings(Options(given))
    ReportFolder(arguments.report, "--report").check()
    NEEDS.check(needs_file, "--report")

    trace = traced(arguments)
    arguments.report.mkdir(parents=True, exist_ok=True)
    NEEDS.write(needs_file, trace.needs.as_text(), "--report")

    say(f"{overview(trace.needs)}; probing them")
    given["needs"] = [str(needs_file.absolute())]
    given["python"] = [str(trace.python)]
    given["report"] = [str(arguments.report.absolute())]
    run_all(Options(given), say, echo_of(arguments))
    return tell(trace.needs, open_matrix(arguments.report), Selection(), arguments.json, trace.warnings)
