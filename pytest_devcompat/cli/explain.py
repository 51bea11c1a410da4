"""Finds the first real error in a training log, and tells its cause, the next step and the command that probes it."""

from __future__ import annotations

import argparse
import contextlib
import io
import os
import sys
from typing import cast

from pytest_devcompat.cli import FINDINGS, FINE
from pytest_devcompat.cli.arguments import add_json
from pytest_devcompat.cli.output import say, show, show_json
from pytest_devcompat.errors import SetupError
from pytest_devcompat.logs.explanation import Explanation, described
from pytest_devcompat.logs.reading import CutShort, blocks_of
from pytest_devcompat.reports.wording import counted

MOST_SHOWN = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("log", nargs="?", metavar="LOG", help="a text file, plain or gzipped. Default: standard input")
    add_json(parser)


def main(arguments: argparse.Namespace) -> int:
    name, explanation, damage = arguments.log or "-", Explanation(), None
    if not arguments.log and sys.stdin.isatty():
        raise SetupError("name a log, or pipe one in: python train.py 2>&1 | devcompat explain")
    if os.path.isdir(name):
        raise SetupError(f"{name} is a folder. Name one log in it, or pipe several in, one after the other.")
    with contextlib.nullcontext(sys.stdin.buffer) if name == "-" else open(name, "rb") as stream:
        name = "the standard input" if name == "-" else name
        try:
            for block in blocks_of(cast(io.BufferedReader, stream), name):
                explanation.feed(block)
        except CutShort as error:
            damage = error
    findings, lines = explanation.findings(), counted(explanation.lines_read, "line")
    if damage and not findings:
        raise SetupError(f"{name} is cut short or damaged ({damage}). Its first {lines} show no error.")
    if damage:
        say(f"{name} is cut short or damaged ({damage}), so only its first {lines} were read")
    if arguments.json:
        show_json({"findings": findings, "lines": explanation.lines_read})
    elif findings:
        show(line for finding in findings[:MOST_SHOWN] for line in described(finding))
        show([(f"and {len(findings) - MOST_SHOWN} more, which --json lists", "plain")] * (len(findings) > MOST_SHOWN))
    else:
        show([(f"No error found in {lines}.", "green")])
    return FINDINGS if findings else FINE
