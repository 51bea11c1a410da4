"""Writes a compact archive of matrices, its summary, and a page of the confirmed defects with their scripts."""

from __future__ import annotations

import argparse
import re
from pathlib import Path

from pytest_devcompat.cli import FINE, nightly
from pytest_devcompat.cli.arguments import MATRIX_HELP
from pytest_devcompat.cli.output import show
from pytest_devcompat.errors import SetupError
from pytest_devcompat.matrix.gathering import open_all
from pytest_devcompat.releases.publishing import check_output, publish
from pytest_devcompat.reports.wording import counted


def add_arguments(parser: argparse.ArgumentParser) -> None:
    text = f"{MATRIX_HELP}. With none, the nightly run is made first"
    parser.add_argument("matrices", nargs="*", type=Path, metavar="MATRIX", help=text)
    parser.add_argument("-o", "--output", type=Path, default=Path("reports"), metavar="DIR", help="default: reports")
    parser.add_argument("--name", default="cpu", help="of the archive and its summary. Default: cpu")


def main(arguments: argparse.Namespace) -> int:
    if not re.fullmatch(r"\w[\w.-]*", arguments.name) or arguments.name == "defects":
        raise SetupError(f"cannot use the name {arguments.name!r}. Give a plain word, as in cpu.")
    matrices = arguments.matrices
    if not matrices:
        # The nightly run takes hours, so a folder that cannot be used is refused before it.
        check_output(arguments.output, arguments.name)
        matrices = [_run_nightly()]
    written = publish(open_all(matrices), arguments.output, arguments.name)

    scripts = [path for path in written if path.suffix == ".py"]
    lines = [f"{path} ({path.stat().st_size / 1000:,.0f} kB)" for path in written if path not in scripts]
    lines.append(f"{arguments.output / 'defects'}: {counted(len(scripts), 'script')}")
    show((line, "plain") for line in lines)
    return FINE


def _run_nightly() -> Path:
    """Runs `devcompat nightly` with its defaults, and returns its folder."""
    parser = argparse.ArgumentParser()
    nightly.add_arguments(parser)
    _, report = nightly.run_nightly(parser.parse_args([]))
    if not report:
        raise SetupError("no release could be probed, so there is nothing to publish.")
    return nightly.USUAL_FOLDER
