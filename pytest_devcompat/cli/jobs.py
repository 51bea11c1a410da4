"""The arguments that `soak` and `batch` share: the user's command, and a cap on its memory."""

from __future__ import annotations

import argparse

from pytest_devcompat.errors import SetupError
from pytest_devcompat.system.memory import parse_size


def add_job_arguments(parser: argparse.ArgumentParser, cap_help: str) -> None:
    parser.add_argument("--memory-cap", metavar="SIZE", help=cap_help)
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="-- COMMAND", help="the job, with its arguments")
    # With this default, unknown options arrive in `rest`, so that the error can say where they belong.
    parser.set_defaults(rest=[])


def job_command(arguments: argparse.Namespace, example: str) -> list[str]:
    """`example` is a whole command line, for the error messages."""
    unknown = [word for word in arguments.rest if word != "--"]
    if unknown:
        raise SetupError(f"unknown option {unknown[0]}. The job's own options go after it: {example}")
    command: list[str] = arguments.command
    if command and command[0] == "--":
        command = command[1:]
    if not command:
        raise SetupError(f"name the job, as in: {example}")
    return command


def memory_cap(arguments: argparse.Namespace) -> int | None:
    if arguments.memory_cap is None:
        return None
    return parse_size(arguments.memory_cap, "--memory-cap")
