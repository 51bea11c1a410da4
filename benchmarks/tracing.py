"""`devcompat check` on the models of zoo.py: the catalogue's coverage, the cost of tracing, and what is found.

It needs paddleseg and mindcv. Paddle's models are checked on the healthy emulated npu, and MindSpore's on the CPU.
Exits with 1 if a model has a blocker, or the catalogue has less than 95% of the ops.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import zoo

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import emulated_npu

from pytest_devcompat.model_check.answer import coverage
from pytest_devcompat.model_check.needs import read_needs


def first_steps(times):
    """The trace ends inside the last one."""
    return sum(map(float, times.read_text().split()[: zoo.STEPS - 1]))


def measure(name, folder):
    is_paddle = name.startswith("paddle")
    subprocess.run([sys.executable, zoo.__file__, name, "plain"], cwd=folder, capture_output=True, check=True)
    command = [sys.executable, "-m", "pytest_devcompat", "check", zoo.__file__, f"--steps={zoo.STEPS}", "--json"]
    command += ["--allow-writes", "--device=npu:0" if is_paddle else "--device=cpu", "--", name, "traced"]
    start = time.perf_counter()
    run = subprocess.run(command, cwd=folder, env=emulated_npu.environment(), capture_output=True, text=True)
    seconds = time.perf_counter() - start
    if not run.stdout:
        sys.exit(run.stderr)
    covered, ops = coverage(needs := read_needs(folder / "devcompat-report" / "needs.json"))
    cost = first_steps(folder / "traced") / first_steps(folder / "plain")
    found = sorted({f"{finding['kind']} {finding['op']}" for finding in json.loads(run.stdout)["findings"]})
    print(f"{name}: {len(needs.calls)} calls, {covered} of {ops} ops covered, tracing {cost:.2f} times the plain steps")
    print(f"  check: status {run.returncode} in {seconds:.0f} s; {', '.join(found) or 'nothing found'}", flush=True)
    return run.returncode == 0 and covered >= 0.95 * ops


def main():
    emulated_npu.build()
    results = []
    for name in sys.argv[1:] or zoo.NAMES:
        with tempfile.TemporaryDirectory() as folder:
            results.append(measure(name, Path(folder)))
    return not all(results)


if __name__ == "__main__":
    sys.exit(main())
