"""One worker process, as pytest sees it."""

from __future__ import annotations

import contextlib
import io
import os
import shutil
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

from pytest_devcompat.engine.execution.reaper import kill_group
from pytest_devcompat.engine.execution.supervisor import Supervisor
from pytest_devcompat.logs.error_kinds import essence, telling_line
from pytest_devcompat.variables import current_variables
from pytest_devcompat.worker import wire

LAUNCHER = Path(wire.__file__).with_name("launch.py")
START_SECONDS = 300
"""For an import from a slow disk with no bytecode, or for opening a card."""
EXIT_SECONDS = 10
LOG_TAIL_BYTES = 1 << 16
LONGEST_LOG_BYTES = 1 << 23

Message = tuple[dict[str, Any], list[Any]]


class WorkerLost(Exception):
    """The process died, or was killed at its deadline."""

    def __init__(self, message: str, timed_out: bool = False, waited: float = 0) -> None:
        super().__init__(message)
        self.timed_out, self.waited = timed_out, waited


class RequestFailed(Exception):
    """The worker raised an exception outside a case."""


class Worker:
    def __init__(
        self,
        supervisor: Supervisor,
        pid: int,
        channel: tuple[IO[bytes], IO[bytes]],
        folder: Path,
        wait: Callable[[], int | None],
        seconds: float = START_SECONDS,
    ) -> None:
        self.pid, self.folder = pid, folder
        self._supervisor, self._wait = supervisor, wait
        self._requests, self._replies = channel
        self._journal = folder / "journal"
        self._log_seen = self._journal_read = 0
        self.alive = True
        supervisor.adopt(pid)
        with supervisor.deadline(pid, seconds):
            greeted = any(line.endswith(wire.GREETING) for line in self._replies)
        if not greeted:
            raise self._lost(seconds)

    @classmethod
    def spawn(
        cls,
        supervisor: Supervisor,
        python: str,
        variables: Mapping[str, str],
        keep: Sequence[int] = (),
        seconds: float = START_SECONDS,
    ) -> Worker:
        """`variables` are added to this process's own; `keep` are descriptors for the worker to inherit."""
        folder = supervisor.new_folder()
        with open(folder / "log", "ab") as log:
            try:
                process = subprocess.Popen(
                    [python, str(LAUNCHER), str(folder)],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=log,
                    env={**current_variables(), **variables},
                    pass_fds=keep,
                    start_new_session=True,
                )
            except OSError as error:
                raise WorkerLost(f"it cannot be started: {error.strerror}") from None
        assert process.stdin
        assert process.stdout
        return cls(supervisor, process.pid, (process.stdin, process.stdout), folder, process.wait, seconds)

    def ask(self, action: str, seconds: float = START_SECONDS, **arguments: Any) -> dict[str, Any]:
        reply, _ = self.exchange({"do": action, **arguments}, (), seconds)
        if "error" in reply:
            raise RequestFailed(essence(reply["error"]))
        return reply

    def run(
        self, cases: Sequence[Message], span: float, allowance: Callable[[], float], with_logs: bool
    ) -> tuple[list[Message], WorkerLost | None]:
        """The reply for each phase that ended, and what became of the process if it is gone.

        No case starts later than `span` seconds after the first, and each phase may take `allowance()` seconds.
        """
        headers = [{**header, "arrays": len(arrays)} for header, arrays in cases]
        request = {"do": "run", "cases": headers, "journal": str(self._journal), "seconds": span}
        seconds, written = allowance(), self._journal_read

        def renewal() -> float | None:
            nonlocal seconds, written
            with contextlib.suppress(OSError):
                if (size := self._journal.stat().st_size) > written:
                    seconds, written = allowance(), size
                    return seconds
            return None

        with self._supervisor.deadline(self.pid, seconds, renewal):
            answered = self._talk(request, [array for _, arrays in cases for array in arrays])
        replies = self._take_journal()
        for header, _ in replies:
            self._log_seen = header["log_end"]
            if with_logs and "log_start" in header:
                header["log"] = self.log(header["log_start"], header["log_end"])
        return replies, None if answered else self._lost(seconds)

    def exchange(self, request: dict[str, Any], arrays: Sequence[Any], seconds: float) -> Message:
        with self._supervisor.deadline(self.pid, seconds):
            reply = self._talk(request, arrays)
        if reply is None:
            raise self._lost(seconds)
        return reply

    def log(self, start: int, end: int) -> str:
        """What the worker wrote to stdout and stderr between two offsets."""
        if start >= end:
            return ""
        with open(self.folder / "log", "rb") as log:
            log.seek(start)
            return log.read(end - start).decode(errors="replace")

    def stop(self) -> None:
        """Returns once the process is gone, and with it its hold on a card."""
        if self.alive:
            kill_group(self.pid)
            self._wait()
            self._clear_away()

    def _talk(self, request: dict[str, Any], arrays: Sequence[Any]) -> Message | None:
        with contextlib.suppress(EOFError, OSError, ValueError):
            self._mark_log()
            wire.send(self._requests, request, arrays)
            return wire.receive(self._replies)
        return None

    def _take_journal(self) -> list[Message]:
        """A reply that a death has cut short is left out."""
        replies = []
        with contextlib.suppress(EOFError, OSError, ValueError):
            with open(self._journal, "rb") as journal:
                journal.seek(self._journal_read)
                stream = io.BytesIO(journal.read())
                self._journal_read = journal.tell()
            if self._journal_read > LONGEST_LOG_BYTES:
                os.truncate(self._journal, 0)
                self._journal_read = 0
            while True:
                replies.append(wire.receive(stream))
        return replies

    def _mark_log(self) -> None:
        self._log_seen = os.path.getsize(self.folder / "log")
        if self._log_seen > LONGEST_LOG_BYTES:
            os.truncate(self.folder / "log", 0)
            self._log_seen = 0

    def _lost(self, seconds: float) -> WorkerLost:
        self._supervisor.raise_if_ended()
        timed_out = self._supervisor.was_overdue(self.pid)
        with self._supervisor.deadline(self.pid, EXIT_SECONDS):
            status = self._wait()
        kill_group(self.pid)
        size = os.path.getsize(self.folder / "log")
        cause = telling_line(self.log(max(self._log_seen, size - LOG_TAIL_BYTES), size))
        self._clear_away()
        if timed_out:
            return WorkerLost(f"no answer within {seconds:g} s", timed_out=True, waited=seconds)
        return WorkerLost(f"the process {ending(status)}" + (f": {cause}" if cause else ""))

    def _clear_away(self) -> None:
        self.alive = False
        self._supervisor.forget(self.pid)
        for stream in (self._requests, self._replies):
            with contextlib.suppress(OSError):
                stream.close()
        shutil.rmtree(self.folder, ignore_errors=True)


def ending(status: int | None) -> str:
    if status is None:
        return "died"
    if -status in list(signal.Signals):
        return f"was killed by {signal.Signals(-status).name}"
    return f"exited with status {status}"
