"""The log of a run. It is meant to be sent to others, so it holds no secret and no path of the user's home."""

from __future__ import annotations

import contextlib
import datetime
import sys
import textwrap
import threading
from pathlib import Path
from typing import TextIO

from pytest_devcompat import __version__
from pytest_devcompat.own_files import RUN_LOG
from pytest_devcompat.privacy import scrub

FILE_NAME = "devcompat.log"
DETAILED_CHARACTERS = 20_000_000
"""After this many, only the first line of each entry is kept. A framework that prints without end fills no disk."""


class RunLog:
    """Threads may share it. Each entry is flushed at once, so that the log of a killed run is whole."""

    def __init__(self, echo: TextIO | None = None) -> None:
        """Each entry is also written to `echo`."""
        self.path: Path | None = None
        """It stays None while there is no file."""
        self._echo = echo
        self._file: TextIO | None = None
        self._written = 0
        self._lock = threading.Lock()

    def open(self, path: Path, append: bool) -> None:
        """Does nothing if a file of the user's is in that place."""
        if not RUN_LOG.may_replace(path):
            return
        with contextlib.suppress(OSError):
            self._file = open(path, "a" if append else "w", encoding="utf-8", errors="replace")  # noqa: SIM115
            self.path = path
            started = datetime.datetime.now().astimezone().isoformat(timespec="seconds")
            self._file.write(f"devcompat: log of version {__version__} on {sys.platform}, started {started}\n")
            self._file.flush()

    def write(self, entry: str) -> None:
        if not (self._file or self._echo):
            return
        first_line, _, details = scrub(entry).partition("\n")
        text = f"{datetime.datetime.now().time().isoformat('milliseconds')} {first_line}\n"
        if details and self._written < DETAILED_CHARACTERS:
            text += textwrap.indent(details.rstrip(), "    ") + "\n"
        with self._lock:
            self._written += len(text)
            for stream in filter(None, (self._file, self._echo)):
                # A full disk or a closed pipe must not cost the run its results.
                with contextlib.suppress(OSError):
                    stream.write(text)
                    stream.flush()

    def close(self) -> None:
        with self._lock, contextlib.suppress(OSError):
            file = self._file
            self._file = None
            self._echo = None
            if file:
                file.close()
