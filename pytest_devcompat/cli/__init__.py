"""The `devcompat` command."""

from __future__ import annotations

import argparse
import contextlib
import importlib
import os
import signal
import sys
from collections.abc import Sequence

from pytest_devcompat import __version__
from pytest_devcompat.errors import SetupError, unknown_name
from pytest_devcompat.privacy import FilteredStream

FINE, FINDINGS, COULD_NOT_RUN = 0, 1, 2
COMMANDS = {
    "run": "probe this machine, or a fleet",
    "report": "write a matrix as HTML, Markdown, CSV or JUnit",
    "query": "tell whether an op works on a target, in a dtype",
    "diff": "show what changed between two matrices",
    "merge": "join matrices into one",
    "replay": "run a stored finding again, on any target",
    "bisect": "name the release in which a finding appears or goes away",
    "trace": "write what a training script needs",
    "check": "tell whether a training script will run on a device",
    "nightly": "probe many releases, each in its own environment",
    "publish": "write a compact matrix and a page of the confirmed defects",
    "doctor": "find the first broken link between the hardware and a right answer",
    "explain": "find the first real error in a log, and its cause",
    "soak": "watch a job for leaks, and for errors that its exit status hides",
    "batch": "find the largest batch with which a job fits in memory",
}
"""Each is a module here with `add_arguments(parser)` and `main(arguments)`. Only the one named is imported."""


def main(words: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if words is None else words)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.redirect_stderr(FilteredStream(sys.stderr)):
        return _status_of(words)


def _status_of(words: list[str]) -> int:
    try:
        return _dispatch(words)
    except SetupError as error:
        from pytest_devcompat.cli.output import say

        say(f"devcompat: {error}")
    except BrokenPipeError:  # as under `head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        print(f"devcompat: {f'{error.filename}: ' if error.filename else ''}{error.strerror or error}", file=sys.stderr)
    except KeyboardInterrupt:
        print("devcompat: stopped", file=sys.stderr)
    except Exception:
        import traceback

        # Python's own status, 1, would mean findings.
        print(traceback.format_exc(), "devcompat: this is a fault of pytest-devcompat", sep="", file=sys.stderr)
    return COULD_NOT_RUN


def _dispatch(words: list[str]) -> int:
    if not words or words[0].startswith("-"):
        _overview().parse_args(words or ["--help"])
    if words[0] not in COMMANDS:
        raise unknown_name("command", words[0], COMMANDS)
    command = importlib.import_module(f"{__name__}.{words[0]}")
    parser = argparse.ArgumentParser(f"devcompat {words[0]}", description=command.__doc__, allow_abbrev=False)
    command.add_arguments(parser)
    if parser.get_default("passed_on") is not None:
        end = words.index("--") if "--" in words else len(words)
        known, unknown = parser.parse_known_args(words[1:end])
        known.passed_on = [*unknown, *words[end + 1 :]]
        return command.main(known)
    if parser.get_default("rest") is None:
        return command.main(parser.parse_intermixed_args(words[1:]))
    known, rest = parser.parse_known_args(words[1:])
    known.rest = rest
    return command.main(known)


def _overview() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("devcompat", epilog="Exit status: 0 nothing wrong, 1 findings, 2 could not run.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, purpose in COMMANDS.items():
        commands.add_parser(name, help=purpose)
    return parser
