"""Finds the largest batch that fits, by running a job with a size in the place of {batch}."""

from __future__ import annotations

import argparse
import contextlib
from dataclasses import asdict

from pytest_devcompat.cli import FINDINGS, FINE
from pytest_devcompat.cli.arguments import add_allow_writes, add_json, positive
from pytest_devcompat.cli.jobs import add_job, cap_of, job_of
from pytest_devcompat.cli.output import say, show, show_json
from pytest_devcompat.engine.execution.supervisor import Supervisor
from pytest_devcompat.errors import SetupError
from pytest_devcompat.guarding.view import file_view
from pytest_devcompat.monitor.batch import PLACEHOLDER, Trial, largest_that_fits, try_batch
from pytest_devcompat.system import memory

EXAMPLE = f"devcompat batch -- python train.py --steps=3 --batch-size={PLACEHOLDER}"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    def size(text: str) -> int:
        if int(text) < 1:
            raise ValueError
        return int(text)

    parser.add_argument("--start", type=size, default=8, metavar="N", help="the first size to try. Default: 8")
    parser.add_argument("--most", type=size, default=4096, metavar="N", help="the largest. Default: 4096")
    parser.add_argument(
        "--duration", type=positive(float), metavar="SECONDS", help="a job that lasts so long fits, and is ended"
    )
    add_allow_writes(parser)
    add_json(parser)
    add_job(parser, "end a try that takes more host memory. Default: half of what is free")


def main(arguments: argparse.Namespace) -> int:
    command, cap = job_of(arguments, EXAMPLE), memory.cap(cap_of(arguments))
    if not any(PLACEHOLDER in word for word in command):
        raise SetupError(f"the job must have {PLACEHOLDER} where the size goes, as in: {EXAMPLE}")
    trials: list[Trial] = []

    def fits(batch: int) -> bool:
        # Each try gets a new view, or it would resume from the checkpoint of the one before.
        with file_view(supervisor.new_folder(), arguments.allow_writes, command[1:]) as view:
            if view.limit and not trials:
                say(f"warning: {view.limit}")
            trial = try_batch(command, batch, cap, arguments.duration, any(tried.fits for tried in trials), view)
        trials.append(trial)
        say(f"{batch} {'fits' if trial.fits else 'does not fit'}: {trial.why}")
        return trial.fits

    with contextlib.closing(Supervisor()) as supervisor:
        largest = largest_that_fits(fits, arguments.start, arguments.most)
    if arguments.json:
        findings = [] if largest else [{"kind": "out-of-memory", "message": trials[-1].why}]
        show_json({"findings": findings, "batch": largest, "trials": list(map(asdict, trials))})
    elif largest:
        more = " Larger ones may too: raise --most." * (largest == arguments.most)
        show([(f"The largest batch that fits is {largest}.{more}", "green")])
    else:
        show([("Not even a batch of 1 fits.", "red")])
    return FINE if largest else FINDINGS
