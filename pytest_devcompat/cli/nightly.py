"""Installs releases into cached environments, probes each, and merges the results into one report.

Exits with 1 if something became worse, else with 2 if a release could not be probed, else with 0.
"""

from __future__ import annotations

import argparse
import secrets
from pathlib import Path

import msgspec

from pytest_devcompat.cli.arguments import add_environments, add_json
from pytest_devcompat.cli.output import say, show, show_json
from pytest_devcompat.device import Device
from pytest_devcompat.matrix.stored import open_matrix
from pytest_devcompat.plugin.options import ANY, OPTIONS, flag
from pytest_devcompat.releases.environments import Environments
from pytest_devcompat.releases.nightly import FINE, WORSE, Nightly, check_options
from pytest_devcompat.releases.release import NIGHTLY, releases_named
from pytest_devcompat.reports.report import Report
from pytest_devcompat.reports.text import comparison_lines
from pytest_devcompat.reports.wording import tally
from pytest_devcompat.words import words_in

USUAL_FOLDER = Path("devcompat-nightly")
_PASSED_ON = {"device": "cpu", "op": ANY, "dtype": ANY, "mode": ANY, "level": "default", "seed": "0", "timeout": ""}
"""With their defaults, which are always given: an option that is left out would be as in the baseline."""
_STATUS_WORDS = {
    FINE: ("Nothing became worse.", "green"),
    WORSE: ("FAILED: see the releases marked so. They fail until they are mended, or a night has --accept.", "red"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    releases = "; ".join(f"{name}=={','.join(versions)}" for name, versions in NIGHTLY.items())
    parser.add_argument("releases", nargs="*", metavar="FRAMEWORK[==VERSIONS]", help=f"default: {releases}")
    parser.add_argument("--report", type=Path, default=USUAL_FOLDER, metavar="DIR", help=f"default: {USUAL_FOLDER}")
    parser.add_argument("--baseline", type=Path, metavar="MATRIX", help="default: each release's last accepted run")
    parser.add_argument("--accept", action="store_true", help="from tomorrow on, forgive what tonight's run shows")
    for name, default in _PASSED_ON.items():
        text = f"as for `run`. Default: {default or 'as there'}"
        parser.add_argument(f"--{name}", action="append", metavar=OPTIONS[name][0], help=text)
    add_environments(parser)
    parser.add_argument("--discard", action="store_true", help="remove each environment after its run, to save disk")
    add_json(parser)


def main(arguments: argparse.Namespace) -> int:
    nightly, report = run_nightly(arguments)
    if arguments.json:
        results = [{"release": str(r.release), "status": r.status, "result": r.words} for r in nightly.results]
        about = report and msgspec.to_builtins({"baseline": report.matrix.baseline, "history": report.history})
        matrix = report and str(report.stored.path)
        show_json({"status": nightly.status, "releases": results, "matrix": matrix, **(about or {})})
        return nightly.status
    for step in report.history if report else ():
        show([(f"{step.before} -> {step.after}: {tally([step])}", "plain")])
    for result in nightly.results:
        mark, style = {FINE: ("ok", "green"), WORSE: ("FAILED", "red")}.get(result.status, ("NOT PROBED", "red"))
        show([(f"{mark} {result.release}: {result.words}", style)])
        show(comparison_lines(result.comparisons if result.status == WORSE else (), arguments.report))
    show([_STATUS_WORDS.get(nightly.status, ("Not every release was probed.", "red"))])
    show([(f"page: {arguments.report / 'matrix.html'}", "bold")] if report else ())
    return nightly.status


def run_nightly(arguments: argparse.Namespace) -> tuple[Nightly, Report | None]:
    releases = [release for text in arguments.releases or NIGHTLY for release in releases_named(text)]
    values = {name: getattr(arguments, name) or [default] * bool(default) for name, default in _PASSED_ON.items()}
    if values["seed"][-1].lower() == "random":  # the same for all, or no two releases could be compared
        values["seed"] = [str(1 + secrets.randbelow(2**31))]
    options = [f"{flag(name)}={value}" for name, given in values.items() for value in given]
    # Only a release's own framework can tell whether a device is there.
    check_options([option for option in options if not option.startswith(flag("device"))])
    for word in set(words_in(values["device"])) - {"all"}:
        Device.parse(word)
    if arguments.baseline:
        open_matrix(arguments.baseline)
    environments = Environments(arguments.cache, arguments.python, say)
    nightly = Nightly(arguments.report, environments, options, arguments.baseline, arguments.accept, say)
    return nightly, nightly.run(releases, arguments.discard)
