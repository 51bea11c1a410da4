"""The arguments of the commands that run a job of the user's."""

from __future__ import annotations

import argparse

from pytest_devcompat.errors import SetupError
from pytest_devcompat.system.memory import parse_size


def add_job(parser: argparse.ArgumentParser, cap_help: str) -> None:
    parser.add_argument("--memory-cap", metavar="SIZE", help=cap_help)
    parser.add_argument("command", nargs=argparse.REMAINDER, metavar="-- COMMAND", help="the job, with its arguments")
    parser.set_defaults(rest=[])


def job_of(arguments: argparse.Namespace, example: str) -> list[str]:
    if unknown := [word for word in arguments.rest if word != "--"]:
        raise SetupError(f"unknown option {unknown[0]}. The job's own options go after it: {example}")
    command: list[str] = arguments.command[arguments.command[:1] == ["--"] :]
    if not command:
        raise SetupError(f"name the job, as in: {example}")
    return command


def cap_of(arguments: argparse.Namespace) -> int | None:
    return None if arguments.memory_cap is None else parse_size(arguments.memory_cap, "--memory-cap")
