"""The two files through which a worker speaks besides its pipe: its output, and its journal of replies."""

from __future__ import annotations

import contextlib
import io
import os
from pathlib import Path

from pytest_devcompat.engine.execution.messages import PhaseReply
from pytest_devcompat.worker import wire

LARGEST_BYTES = 1 << 23
"""A file that is larger is emptied between two requests."""
LOGGED_BYTES = 1 << 12
"""Of a long stretch of output, the run's log gets this much of the start and as much of the end."""


class Output:
    """What a worker writes to stdout and stderr."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._logged = 0

    @property
    def size(self) -> int:
        return os.path.getsize(self.path)

    def between(self, start: int, end: int) -> str:
        if start >= end:
            return ""
        with open(self.path, "rb") as file:
            file.seek(start)
            return file.read(end - start).decode(errors="replace")

    def take_new(self) -> str:
        """What has been written since the last call. It is cut only between lines, so that no secret is cut in two."""
        start = self._logged
        end = self.size
        self._logged = end
        if end - start <= 2 * LOGGED_BYTES:
            return self.between(start, end)
        head = self.between(start, start + LOGGED_BYTES).rpartition("\n")[0]
        tail = self.between(end - LOGGED_BYTES, end).partition("\n")[2]
        return f"{head}\n[about {end - start - 2 * LOGGED_BYTES} bytes are left out here]\n{tail}"

    def empty(self) -> None:
        os.truncate(self.path, 0)
        self._logged = 0


class Journal:
    """The replies to a batch of cases. A file outlives a crash, and writing to it does not wake the reader."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._read = 0
        self._seen = 0

    def has_grown(self) -> bool:
        """Whether a reply has been written since the last call."""
        try:
            size = self.path.stat().st_size
        except OSError:
            return False
        has_grown = size > self._seen
        self._seen = size
        return has_grown

    def take_replies(self) -> list[PhaseReply]:
        """A reply that the worker's death has cut short is left out."""
        replies = []
        with contextlib.suppress(EOFError, OSError, ValueError):
            stream = io.BytesIO(self._take_new())
            while True:
                header, arrays = wire.receive(stream)
                replies.append(PhaseReply(**header, arrays=arrays))
        return replies

    def _take_new(self) -> bytes:
        with open(self.path, "rb") as file:
            file.seek(self._read)
            content = file.read()
        self._read += len(content)
        if self._read > LARGEST_BYTES:
            os.truncate(self.path, 0)
            self._read = 0
        self._seen = self._read
        return content
