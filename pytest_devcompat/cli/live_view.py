"""Shows a job's output, and below it what the job uses."""

from __future__ import annotations

import contextlib
import sys
import threading
import time
from typing import TextIO

from rich.console import Console
from rich.live import Live
from rich.table import Table
from rich.text import Text

from pytest_devcompat.cli.output import say
from pytest_devcompat.logs.reading import decoded
from pytest_devcompat.monitor.page import value_in_words
from pytest_devcompat.monitor.samples import Sampler, Series
from pytest_devcompat.monitor.soak import duration_in_words
from pytest_devcompat.privacy import OutputFilter, scrubber

PLAIN_SECONDS = 30
"""Between two lines of figures, where there is no terminal."""
SPARKS, PLAIN_SPARKS, SPARK_COUNT = "▁▂▃▄▅▆▇█", "_.-=*#", 30
LONGEST_UNENDED = 1 << 16
QUESTION_SECONDS = 1
"""A line that stays unended for so long may be a question to the user, and is shown."""


class LiveView:
    def __init__(self, stream: TextIO) -> None:
        self._stream, self._console = stream, Console(stderr=True)
        self._live = None
        if self._console.is_terminal:
            self._live = Live(console=self._console, auto_refresh=False, transient=True, redirect_stdout=False)
            self._live.start()
        self._unended, self._next_line = b"", float(PLAIN_SECONDS)
        self._filter, self._lock, self._last_output = OutputFilter(scrubber()), threading.Lock(), 0.0

    def show_output(self, block: bytes) -> None:
        with self._lock:
            self._last_output = time.monotonic()
            self._show(self._filter.feed(block))

    def _show_held_output(self) -> None:
        with self._lock:
            self._show(self._filter.flush())

    def _show(self, block: bytes) -> None:
        if not (self._live and self._stream.isatty()):
            self._stream.buffer.write(block)
            self._stream.flush()
            return
        lines, _, unended = (self._unended + block).rpartition(b"\n")
        self._unended = unended[-LONGEST_UNENDED:]
        if _:
            self._console.print(Text.from_ansi(decoded(lines).replace("\r\n", "\n").rstrip("\r")), soft_wrap=True)

    def show_usage(self, sampler: Sampler) -> None:
        if time.monotonic() - self._last_output > QUESTION_SECONDS:
            with contextlib.suppress(OSError, ValueError):  # a closed terminal must not end the watch
                self._show_held_output()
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
        with contextlib.suppress(OSError, ValueError):
            self._show_held_output()
        if self._live:
            self._show(b"\n" if self._unended else b"")
            self._live.stop()

    def _sparks(self, series: Series) -> str:
        signs = SPARKS if (sys.stderr.encoding or "").lower().startswith("utf") else PLAIN_SPARKS
        values = [value for _, value in series.points[:: len(series.points) // SPARK_COUNT + 1]]
        low, high = min(values, default=0), max(values, default=0)
        return "".join(signs[round((len(signs) - 1) * (value - low) / (high - low or 1))] for value in values)
