"""Traces a training script on the CPU, probes what it needs on a device, and lists every blocker and fallback.

The script's own arguments go after --. Exits with 1 if there is a blocker.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from pytest_devcompat.cli.arguments import USUAL_REPORT
from pytest_devcompat.cli.needs import tell
from pytest_devcompat.cli.output import say
from pytest_devcompat.cli.trace import add_script, traced
from pytest_devcompat.device import Device
from pytest_devcompat.errors import SetupError
from pytest_devcompat.matrix.folder import ReportFolder
from pytest_devcompat.matrix.query import Selection
from pytest_devcompat.matrix.stored import open_matrix
from pytest_devcompat.model_check.wording import overview
from pytest_devcompat.own_files import NEEDS
from pytest_devcompat.plugin.options import OPTIONS, flag
from pytest_devcompat.words import words_in

_PASSED_ON = ("device", "level", "budget")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_script(parser)
    for name in _PASSED_ON:
        parser.add_argument(f"--{name}", action="append", default=[], metavar=OPTIONS[name][0], help=OPTIONS[name][1])
    parser.add_argument("--report", type=Path, default=USUAL_REPORT, metavar="DIR", help=OPTIONS["report"][1])


def main(arguments: argparse.Namespace) -> int:
    for word in set(words_in(arguments.device)) - {"all"}:
        Device.parse(word)
    needs_file, matrix_file = (arguments.report.absolute() / name for name in ("needs.json", "matrix.json"))
    ReportFolder(arguments.report, "--report").check()
    NEEDS.check(arguments.report / needs_file.name, "--report")
    found = traced(arguments)
    arguments.report.mkdir(parents=True, exist_ok=True)
    NEEDS.write(needs_file, found.needs.as_text(), "--report")
    say(f"{overview(found.needs)}; probing them")
    options = [f"{flag(name)}={value}" for name in _PASSED_ON for value in getattr(arguments, name)]
    options += [
        f"{flag('needs')}={needs_file}",
        f"{flag('python')}={found.python}",
        f"{flag('report')}={needs_file.parent}",
    ]
    _probe(options)
    stored = open_matrix(matrix_file if arguments.report.is_absolute() else arguments.report)
    return tell(found.needs, stored, Selection(), arguments.json, found.warnings)


def _probe(options: list[str]) -> None:
    """From an empty folder, so that the repo's own conftest and pytest settings play no part."""
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "pytest.ini").touch()
        command = [sys.executable, "-m", "pytest", "--devcompat", *options, "-q", "--tb=no", "-p", "no:cacheprovider"]
        command += ["-c", f"{folder}/pytest.ini", "--noconftest"]
        environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
        run = subprocess.run(command, env=environment, capture_output=True, text=True, errors="replace")
    if run.returncode not in (0, 1) or "device compatibility" not in run.stdout:
        cause = run.stderr.strip() or run.stdout.strip()[-2000:]
        raise SetupError(cause.removeprefix("ERROR: ").removeprefix("devcompat: "))
