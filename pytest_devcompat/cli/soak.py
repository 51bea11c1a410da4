"""Runs any job and watches it. Fails on a leak, or on a fatal error in its output even if it exits with 0."""

from __future__ import annotations

import argparse
import contextlib
import sys
from pathlib import Path

from pytest_devcompat.cli import COULD_NOT_RUN, FINDINGS, FINE
from pytest_devcompat.cli.arguments import USUAL_REPORT, add_json, positive
from pytest_devcompat.cli.jobs import add_job_arguments, job_command, memory_cap
from pytest_devcompat.cli.live_view import LiveView
from pytest_devcompat.cli.output import show, show_json
from pytest_devcompat.monitor.page import render_page
from pytest_devcompat.monitor.soak import SoakOptions, soak
from pytest_devcompat.monitor.soak_files import SoakFiles
from pytest_devcompat.privacy import scrub
from pytest_devcompat.reports.wording import one_line
from pytest_devcompat.system.memory import parse_size

EXAMPLE = "devcompat soak -- python train.py"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    def add_seconds(option: str, help_text: str, default: float | None = None) -> None:
        parser.add_argument(option, type=positive(float), default=default, metavar="SECONDS", help=help_text)

    parser.add_argument("--report", type=Path, default=USUAL_REPORT, metavar="DIR", help=f"default: {USUAL_REPORT}")
    add_seconds("--duration", "end the job after so long. Default: never")
    add_seconds("--warm-up", "memory may grow for so long. Default: the first quarter of the run")
    add_seconds("--interval", "between two samples. Default: 0.2", default=0.2)
    parser.add_argument("--leak", default="8MB", metavar="SIZE", help="the least growth that is a leak. Default: 8MB")
    add_json(parser)
    add_job_arguments(parser, "end the job if it takes more host memory. Default: no cap")


def main(arguments: argparse.Namespace) -> int:
    command = job_command(arguments, EXAMPLE)
    options = SoakOptions(
        interval=arguments.interval,
        duration=arguments.duration,
        warm_up=arguments.warm_up,
        least_leak=parse_size(arguments.leak, "--leak"),
        memory_cap=memory_cap(arguments),
    )
    # With --json, stdout holds nothing but the JSON.
    job_output = sys.stderr if arguments.json else sys.stdout
    with contextlib.closing(SoakFiles(arguments.report)) as files, contextlib.closing(LiveView(job_output)) as view:

        def on_output(block: bytes) -> None:
            files.add_output(block)
            view.show_output(block)

        result = soak(command, options, on_output, view.show_usage)

    if arguments.json:
        show_json(result.as_json())
    else:
        show([("", "plain"), *result.lines(), (f"report: {files.page_path}", "bold")])
    files.write_results(result, render_page(result, clean=lambda text: scrub(one_line(text))))
    if result.has_failed:
        return FINDINGS
    if result.lacks_evidence:
        return COULD_NOT_RUN
    return FINE
