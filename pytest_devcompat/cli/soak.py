"""Runs any job and watches it. Fails on a leak, or on a fatal error in its output even if it exits with 0."""

from __future__ import annotations

import argparse
import contextlib
import sys
from pathlib import Path

from pytest_devcompat.cli import COULD_NOT_RUN, FINDINGS, FINE
from pytest_devcompat.cli.arguments import USUAL_REPORT, add_json, positive
from pytest_devcompat.cli.jobs import add_job, cap_of, job_of
from pytest_devcompat.cli.live_view import LiveView
from pytest_devcompat.cli.output import show, show_json
from pytest_devcompat.monitor.page import as_json, page
from pytest_devcompat.monitor.soak import Limits, soak
from pytest_devcompat.monitor.soak_files import SoakFiles
from pytest_devcompat.privacy import scrub
from pytest_devcompat.reports.wording import one_line
from pytest_devcompat.system.memory import parse_size


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--report", type=Path, default=USUAL_REPORT, metavar="DIR", help=f"default: {USUAL_REPORT}")
    for name, default, text in (
        ("duration", None, "end the job after so long. Default: never"),
        ("warm-up", None, "memory may grow for so long. Default: the first quarter of the run"),
        ("interval", 0.2, "between two samples. Default: 0.2"),
    ):
        parser.add_argument(f"--{name}", type=positive(float), default=default, metavar="SECONDS", help=text)
    parser.add_argument("--leak", default="8MB", metavar="SIZE", help="the least growth that is a leak. Default: 8MB")
    add_json(parser)
    add_job(parser, "end the job if it takes more host memory. Default: no cap")


def main(arguments: argparse.Namespace) -> int:
    command, folder = job_of(arguments, "devcompat soak -- python train.py"), arguments.report
    leak = parse_size(arguments.leak, "--leak")
    limits = Limits(arguments.interval, arguments.duration, arguments.warm_up, leak, cap_of(arguments))
    with contextlib.ExitStack() as stack:
        files = stack.enter_context(contextlib.closing(SoakFiles(folder)))
        view = stack.enter_context(contextlib.closing(LiveView(sys.stderr if arguments.json else sys.stdout)))

        def on_output(block: bytes) -> None:
            files.add_output(block)
            view.show_output(block)

        result = soak(command, limits, on_output, view.show_usage)
    if arguments.json:
        show_json(as_json(result))
    else:
        show([("", "plain"), *result.lines(), (f"report: {folder / 'soak.html'}", "bold")])
    files.write_results(result, page(result, lambda text: scrub(one_line(text))))
    if result.has_failed:
        return FINDINGS
    return COULD_NOT_RUN if result.lacks_evidence else FINE
