"""A process that outlives its parent, however that ends, to kill the parent's workers and remove their folder.

It reads lines of the form `+PID` and `-PID` until the pipe closes. The workers cannot watch that pipe themselves,
because one that is stuck in a kernel would never notice.
"""

import contextlib
import os
import shutil
import signal
import sys
import time

REMOVAL_ATTEMPTS = 20


def kill_group(pid: int) -> None:
    """A worker leads its own process group, so this also ends the compilers that it has started."""
    with contextlib.suppress(OSError):
        if sys.platform == "win32":
            os.kill(pid, signal.SIGTERM)
        else:
            os.killpg(pid, signal.SIGKILL)


def main(folder: str) -> None:
    alive: set[int] = set()
    for line in sys.stdin:
        pid = int(line[1:])
        if line.startswith("+"):
            alive.add(pid)
        else:
            alive.discard(pid)
    for pid in alive:
        kill_group(pid)
    # A dying worker can still be writing to the folder.
    for _ in range(REMOVAL_ATTEMPTS):
        shutil.rmtree(folder, ignore_errors=True)
        if not os.path.exists(folder):
            break
        time.sleep(0.1)


if __name__ == "__main__":
    main(sys.argv[1])
