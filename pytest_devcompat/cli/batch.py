"""Finds the largest batch that fits, by running a job with a size in the place of {batch}."""

from __future__ import annotations

import argparse
import contextlib
from collections.abc import Sequence
from dataclasses import asdict

from pytest_devcompat.cli import FINDINGS, FINE
from pytest_devcompat.cli.arguments import add_allow_writes, add_json, positive
from pytest_devcompat.cli.jobs import add_job_arguments, job_command, memory_cap
from pytest_devcompat.cli.output import say, show, show_json
from pytest_devcompat.engine.execution.supervisor import Supervisor
from pytest_devcompat.errors import SetupError
from pytest_devcompat.guarding.view import file_view
from pytest_devcompat.logs.error_kinds import OUT_OF_MEMORY
from pytest_devcompat.monitor.batch import PLACEHOLDER, Attempt, largest_that_fits, try_batch
from pytest_devcompat.system import memory

EXAMPLE = f"devcompat batch -- python train.py --steps=3 --batch-size={PLACEHOLDER}"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--start", type=size, default=8, metavar="N", help="the first size to try. Default: 8")
    parser.add_argument("--most", type=size, default=4096, metavar="N", help="the largest. Default: 4096")
    parser.add_argument(
        "--duration", type=positive(float), metavar="SECONDS", help="a job that lasts so long fits, and is ended"
    )
    add_allow_writes(parser)
    add_json(parser)
    add_job_arguments(parser, "end a try that takes more host memory. Default: half of what is free")


def size(text: str) -> int:
    """argparse puts this function's name into its message: "invalid size value"."""
    number = int(text)
    if number < 1:
        raise ValueError
    return number


def main(arguments: argparse.Namespace) -> int:
    command = job_command(arguments, EXAMPLE)
    cap = memory.cap(memory_cap(arguments))
    if not any(PLACEHOLDER in word for word in command):
        raise SetupError(f"the job must have {PLACEHOLDER} where the size goes, as in: {EXAMPLE}")
    attempts: list[Attempt] = []

    def fits(batch: int) -> bool:
        # Each attempt gets a new view. Otherwise it would resume from the checkpoint of the one before.
        with file_view(supervisor.new_folder(), arguments.allow_writes, command[1:]) as view:
            if view.limit and not attempts:
                say(f"warning: {view.limit}")
            has_fit = any(earlier.fits for earlier in attempts)
            attempt = try_batch(command, batch, view, cap=cap, seconds=arguments.duration, smaller_has_fit=has_fit)
        attempts.append(attempt)
        verdict = "fits" if attempt.fits else "does not fit"
        say(f"{batch} {verdict}: {attempt.why}")
        return attempt.fits

    with contextlib.closing(Supervisor()) as supervisor:
        largest = largest_that_fits(fits, arguments.start, arguments.most)
    if arguments.json:
        _show_as_json(largest, attempts)
    else:
        _show_as_text(largest, arguments.most)
    return FINE if largest else FINDINGS


def _show_as_json(largest: int, attempts: Sequence[Attempt]) -> None:
    findings = [] if largest else [{"kind": OUT_OF_MEMORY, "message": attempts[-1].why}]
    show_json({"findings": findings, "batch": largest, "trials": [asdict(attempt) for attempt in attempts]})


def _show_as_text(largest: int, most: int) -> None:
    if not largest:
        show([("Not even a batch of 1 fits.", "red")])
        return
    text = f"The largest batch that fits is {largest}."
    if largest == most:
        text += " Larger ones may too: raise --most."
    show([(text, "green")])
