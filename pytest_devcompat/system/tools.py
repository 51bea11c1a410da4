"""Runs a program of the system or of a vendor, which may hang."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence


def run_tool(command: Sequence[str], seconds: float) -> tuple[int, str]:
    """Its status and all that it printed. Raises OSError or subprocess.TimeoutExpired."""
    with tempfile.TemporaryFile() as output:
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        process = subprocess.Popen(command, env={**os.environ, "LC_ALL": "C"}, start_new_session=True, **streams)  # type: ignore[call-overload]
        try:
            status = process.wait(seconds)
        finally:
            if process.poll() is None:
                _end(process)
        output.seek(0)
        return status, output.read(1 << 20).decode(errors="replace")


def _end(process: subprocess.Popen[bytes]) -> None:
    """One that is stuck inside a driver outlasts even SIGKILL, so it is not waited for long."""
    with contextlib.suppress(OSError, subprocess.TimeoutExpired):
        if sys.platform == "win32":
            process.kill()
        else:
            os.killpg(process.pid, signal.SIGKILL)
        process.wait(0.5)
