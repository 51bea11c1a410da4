"""Shows a job's output, and below it what the job uses."""

from __future__ import annotations

import sys
from typing import TextIO

from rich.console import Console
from rich.live import Live
from rich.table import Table
from rich.text import Text

from pytest_devcompat.cli.output import say
from pytest_devcompat.machine.jobs.page import value_in_words
from pytest_devcompat.machine.jobs.samples import Sampler, Series
from pytest_devcompat.machine.jobs.soak import duration_in_words
from pytest_devcompat.machine.logs.reading import decoded

PLAIN_SECONDS = 30
"""Between two lines of figures, where there is no terminal."""
SPARKS, PLAIN_SPARKS, SPARK_COUNT = "▁▂▃▄▅▆▇█", "_.-=*#", 30
LONGEST_UNENDED = 1 << 16


class LiveView:
    def __init__(self, stream: TextIO) -> None:
        self._stream, self._console = stream, Console(stderr=True)
        self._live = None
        if self._console.is_terminal:
            self._live = Live(console=self._console, auto_refresh=False, transient=True, redirect_stdout=False)
            self._live.start()
        self._unended, self._next_line = b"", float(PLAIN_SECONDS)

    def show_output(self, block: bytes) -> None:
        if not (self._live and self._stream.isatty()):
            self._stream.buffer.write(block)
            self._stream.flush()
            return
        lines, _, unended = (self._unended + block).rpartition(b"\n")
        self._unended = unended[-LONGEST_UNENDED:]
        if _:
            self._console.print(Text.from_ansi(decoded(lines).replace("\r\n", "\n").rstrip("\r")), soft_wrap=True)

    def show_usage(self, sampler: Sampler) -> None:
        series = dict(sampler.series)
        if self._live:
            table = Table("", "now", "peak", f"over {duration_in_words(sampler.seconds)}", box=None)
            for name, one in series.items():
                table.add_row(name, value_in_words(name, one.latest), value_in_words(name, one.peak), self._sparks(one))
            # A progress bar, or a question, has not ended its line.
            table.caption = Text.from_ansi(decoded(self._unended).rstrip("\r").rpartition("\r")[2][-200:])
            table.caption_justify = "left"
            self._live.update(table, refresh=True)
        elif sampler.seconds >= self._next_line:
            self._next_line += PLAIN_SECONDS
            figures = ", ".join(f"{name} {value_in_words(name, one.latest)}" for name, one in series.items())
            say(f"devcompat soak, {duration_in_words(sampler.seconds)}: {figures}")

    def close(self) -> None:
        if self._live:
            self.show_output(b"\n" if self._unended else b"")
            self._live.stop()

    def _sparks(self, series: Series) -> str:
        signs = SPARKS if (sys.stderr.encoding or "").lower().startswith("utf") else PLAIN_SPARKS
        values = [value for _, value in series.points[:: len(series.points) // SPARK_COUNT + 1]]
        low, high = min(values, default=0), max(values, default=0)
        return "".join(signs[round((len(signs) - 1) * (value - low) / (high - low or 1))] for value in values)
