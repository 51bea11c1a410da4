"""A process that outlives pytest, however pytest ends, to kill its workers and remove their folder.

It reads `+PID` and `-PID` lines until the pipe closes. A worker stuck in a kernel would never notice that itself.
"""

import contextlib
import os
import shutil
import signal
import sys
import time


def kill_group(pid: int) -> None:
    """Workers lead their own process group, so this also ends the compilers that they started."""
    with contextlib.suppress(OSError):
        if sys.platform == "win32":
            os.kill(pid, signal.SIGTERM)
        else:
            os.killpg(pid, signal.SIGKILL)


def main(folder: str) -> None:
    alive: set[int] = set()
    for line in sys.stdin:
        (alive.add if line[0] == "+" else alive.discard)(int(line[1:]))
    for pid in alive:
        kill_group(pid)
    for _ in range(20):  # a dying worker can still be writing
        shutil.rmtree(folder, ignore_errors=True)
        if not os.path.exists(folder):
            break
        time.sleep(0.1)


if __name__ == "__main__":
    main(sys.argv[1])
