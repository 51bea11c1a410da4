"""`-v` prints the engine's log to stderr."""

from __future__ import annotations

import argparse
import sys
from typing import TextIO


def add_verbose(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-v", "--verbose", action="store_true", help="print the log, with what the frameworks print")


def echo_of(arguments: argparse.Namespace) -> TextIO | None:
    return sys.stderr if arguments.verbose else None
