"""Repeats a run against its own baseline, with and without xdist, and counts the changes that it reports.

It takes cells whose known defects come and go. Further arguments go to `devcompat run`.
"""

import json
import subprocess
import sys
import tempfile
from collections import Counter

RUNS = 10
ERRATIC_CELLS = (
    *("--device=cpu", "--op=getitem,nll_loss,cross_entropy,softmax", "--dtype=float32", "--mode=eager", "-k"),
    "paddle and (getitem or nll_loss and ignored) or mindspore and (empty_batch and not mint or softmax-any_axis)",
)


def run(folder, *arguments):
    command = [sys.executable, "-m", "pytest_devcompat", "run", "--json", *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode > 1:
        sys.exit(done.stderr)
    return json.loads(done.stdout)


def main():
    selection = [*ERRATIC_CELLS, *sys.argv[1:]]
    failed = False
    with tempfile.TemporaryDirectory() as folder:
        findings = run(folder, *selection, "--report=baseline")["findings"]
        print("the baseline's findings, by blame:", dict(Counter(finding["blame"] for finding in findings)))
        print("its known defects:", ", ".join(sorted({finding["known"] or "none" for finding in findings})))
        for xdist in ([], ["-n2"]):
            for number in range(1, RUNS + 1):
                result = run(folder, *selection, *xdist, "--baseline=baseline")
                groups = [group for target in result["baseline"] for group in target["groups"]]
                changes = [group for group in groups if group["kind"] != "unconfirmed"]
                chance = sum(group["cells"] for group in groups if group["kind"] == "unconfirmed")
                failed |= bool(changes or result["status"])
                print(*xdist, f"run {number}: status {result['status']}, {len(changes)} changes, {chance} by chance")
                print(*changes, sep="\n", end="\n" * bool(changes), flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
