"""Runs a training script on the CPU for a few steps, and writes what it needs. Its own arguments go after --."""

from __future__ import annotations

import argparse
from pathlib import Path

from pytest_devcompat.cli import FINE
from pytest_devcompat.cli.arguments import add_allow_writes, add_json, positive
from pytest_devcompat.cli.output import say, show, show_json
from pytest_devcompat.errors import SetupError
from pytest_devcompat.model_check import trace
from pytest_devcompat.model_check.answer import coverage
from pytest_devcompat.model_check.wording import overview
from pytest_devcompat.own_files import NEEDS


def add_script(parser: argparse.ArgumentParser) -> None:
    """Also for `check`."""
    parser.add_argument("script", type=Path, metavar="SCRIPT")
    parser.add_argument("--python", metavar="PATH", help="the interpreter that runs it. Default: this one")
    parser.add_argument("--steps", type=positive(int), default=trace.STEPS, help=f"to trace. Default: {trace.STEPS}")
    text = f"for the script. Default: {trace.SECONDS}"
    parser.add_argument("--timeout", type=positive(float), default=trace.SECONDS, metavar="SECONDS", help=text)
    add_allow_writes(parser)
    add_json(parser)
    parser.set_defaults(passed_on=[])


def traced(arguments: argparse.Namespace) -> trace.Trace:
    say(f"tracing {arguments.script} on the CPU")
    try:
        found = trace.trace(
            arguments.script,
            arguments.passed_on,
            arguments.python,
            arguments.steps,
            arguments.timeout,
            arguments.allow_writes,
        )
    except trace.ScriptFailed as failure:
        for line in failure.output.splitlines():
            say(f"| {line}")
        raise
    for warning in found.warnings:
        say(f"warning: {warning}")
    return found


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_script(parser)
    parser.add_argument(
        "-o", "--output", type=Path, default=Path("needs.json"), metavar="FILE", help="default: needs.json"
    )


def main(arguments: argparse.Namespace) -> int:
    _check_output(arguments.output)
    found = traced(arguments)
    needs = found.needs
    NEEDS.write(arguments.output, needs.as_text(), "--output")
    lacking = sorted({need.api for need in needs.calls if not need.op})
    if arguments.json:
        about = dict(zip(("ops_in_catalogue", "ops"), coverage(needs), strict=True))
        about |= {"calls": len(needs.calls), "steps": needs.steps}
        show_json({"needs": str(arguments.output), **about, "lacking": lacking, "notes": needs.notes + found.warnings})
    else:
        lines = [overview(needs), *[f"not in the catalogue: {', '.join(lacking)}"] * bool(lacking)]
        show((line, "plain") for line in (*lines, *(f"note: {n}" for n in needs.notes), f"needs: {arguments.output}"))
    return FINE


def _check_output(path: Path) -> None:
    if not path.parent.is_dir():
        raise SetupError(f"cannot write {path}: there is no folder {path.parent}.")
    NEEDS.check(path, "--output")
