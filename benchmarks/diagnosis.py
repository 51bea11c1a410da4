"""Times the doctor in each broken environment, `explain` on large logs, and the search for a planted leak.

python benchmarks/diagnosis.py [doctor] [explain] [leak]
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from broken_machines import BROKEN
from runs import with_paddle_patched

DEVCOMPAT = [sys.executable, "-m", "pytest_devcompat"]
BARE_LOOP = "log = open('log', 'rb')\nwhile line := log.readline(4096): b'Error' in line"
LOG_BYTES = 1 << 30
ERROR = b"RuntimeError: Out of memory error on GPU 0. Cannot allocate 70.3MB\n"


def measured(command, folder, environment=None):
    """Its output, wall and CPU seconds, and its largest process in MB."""
    started = time.monotonic()
    process = subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    output = process.stdout.read()
    usage = os.wait4(process.pid, 0)[2]
    return output, time.monotonic() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def doctor(folder):
    check = [sys.executable, "-c", "import paddle; paddle.utils.run_check()"]
    base = measured(check, folder)[1]
    print(f"run_check on a healthy machine: {base:.1f} s")
    for name, breakage in {"healthy": None, **BROKEN}.items():
        (folder / name).mkdir()
        environment, device = (breakage.build(folder / name), breakage.device) if breakage else (None, "cpu")
        command = [*DEVCOMPAT, "doctor", "--json", "--framework=paddle", f"--device={device}"]
        output, wall, cpu, _ = measured(command, folder, environment)
        links = [finding["link"] for finding in json.loads(output)["findings"]]
        is_right = links == ([breakage.link] if breakage else [])
        print(f"{name}: {'right' if is_right else 'WRONG'}, {wall:.1f} s ({wall / base:.1f}x), {cpu:.1f} s of CPU")


def _logs():
    """Functions from a generator to about 12 MB of text."""

    def steps(random, words=False):
        names = random.randint(97, 123, (120_000, 12), "uint8").view("S12").ravel() if words else [b"img"] * 120_000
        line = b"[2024/03/04 10:11:12] ppocr INFO: step: %d, loss: %.6f, top-1 error: %.4f, file: %s.jpg\n"
        line = line.replace(b"error", b"score") if words else line
        return b"".join(
            line % (step, loss, loss / 2, name)
            for step, (loss, name) in enumerate(zip(random.rand(120_000), names, strict=True))
        )

    return {
        "a training log, with the word error in each line": steps,
        "no two lines alike in their letters": lambda random: steps(random, words=True),
        "one line": lambda random: steps(random, words=True).replace(b"\n", b" "),
    }


def explain(folder):
    log = folder / "log"
    for name, text in _logs().items():
        block = text(np.random.RandomState(0))  # larger than what explain remembers
        with open(log, "wb") as file:
            file.writelines([*[block] * -(-LOG_BYTES // len(block)), ERROR])
        base = measured([sys.executable, "-c", BARE_LOOP], folder)[2]
        output, wall, cpu, megabytes = measured([*DEVCOMPAT, "explain", "--json", "log"], folder)
        kinds = [finding["kind"] for finding in json.loads(output)["findings"]]
        print(f"{name}: {kinds}, {wall:.1f} s, {cpu:.1f} s of CPU ({cpu / base:.1f}x a bare loop), {megabytes:.0f} MB")


def leak(folder):
    patch = "kept, real = [], F.linear\nF.linear = lambda *a, **k: kept.append(bytearray(b'x') * 4096) or real(*a, **k)"
    command = [*DEVCOMPAT, "run", "--json", "--device=cpu", "--framework=paddle", "-m", "long_runs"]
    for name, environment in (("healthy", None), ("4 KB a step", with_paddle_patched(folder / "patch", patch))):
        output, wall, cpu, _ = measured(command, folder, environment)
        found = [
            (check["verdict"], check["measured"]["host_bytes_per_step"]) for check in json.loads(output)["machine"]
        ]
        print(f"{name}: {found}, {wall:.1f} s, {cpu:.1f} s of CPU")


if __name__ == "__main__":
    for part in sys.argv[1:] or ("doctor", "explain", "leak"):
        with tempfile.TemporaryDirectory() as scratch:
            {"doctor": doctor, "explain": explain, "leak": leak}[part](Path(scratch))
