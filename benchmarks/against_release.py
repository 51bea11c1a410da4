"""Runs the default level with an earlier commit and with this checkout, and compares their times and their cells.

It exits with 1 if a known defect is no longer found, or if a cell passes on one side only and no known defect explains
that. Some known defects read memory that was never written, so their cells differ even between two runs of one commit.
A defect that is marked as intermittent shows only in some runs of either commit, so its absence is only reported.

A shared machine can change its speed between the two runs. So a fixed loop is timed during each, and the ratio is also
given in units of that loop.
"""

import argparse
import io
import os
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from pytest_devcompat.matrix.records import Matrix, key_of
from pytest_devcompat.matrix.stored import open_matrix
from pytest_devcompat.reports.knowledge import known_defects

CHECKOUT = Path(__file__).parents[1]
FIRST_RELEASE = "fe17ede"
DEFAULT_RUN = ["--devcompat", "--device=cpu", "--devcompat-framework=paddle,mindspore"]


@dataclass
class Measured:
    seconds: float
    loop_seconds: float
    status: int
    matrix: Matrix

    @property
    def cases(self):
        """A case that runs forward and backward counts once."""
        most_by_probe = {}
        for cell in self.matrix.cells:
            probe = key_of(cell)[:-1]
            most_by_probe[probe] = max(cell.cases, most_by_probe.get(probe, 0))
        return sum(most_by_probe.values())

    @property
    def known_defects(self):
        return {finding.known for cell in self.matrix.cells for finding in cell.findings if finding.known}


def export(commit, folder):
    archive = subprocess.check_output(["git", "archive", commit], cwd=CHECKOUT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    return folder


def time_fixed_loop():
    """Gives CPU time, so that waiting for a core does not count."""
    started = time.thread_time()
    sum(number * number for number in range(100_000))
    return time.thread_time() - started


def measure(source, folder, options):
    """Both sides use this interpreter and its frameworks. PYTHONPATH decides whose package runs."""
    folder.mkdir(parents=True)
    subprocess.run([sys.executable, "-m", "compileall", "-q", source / "pytest_devcompat"], check=True)
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *DEFAULT_RUN, *options]
    started = time.perf_counter()
    environment = os.environ | {"PYTHONPATH": str(source)}
    loops = []
    with subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.DEVNULL) as run:
        while run.poll() is None:
            loops.append(time_fixed_loop())
            time.sleep(1)
    seconds = time.perf_counter() - started
    return Measured(seconds, statistics.mean(loops), run.returncode, open_matrix(folder / "devcompat-report").matrix)


def changed_cells(before, after):
    """Yields the key, both verdicts and both cells wherever the verdicts differ."""
    old = {key_of(cell): cell for cell in before.cells}
    new = {key_of(cell): cell for cell in after.cells}
    for key in sorted(old.keys() | new.keys()):
        verdicts = [cells[key].verdict if key in cells else "absent" for cells in (old, new)]
        if verdicts[0] != verdicts[1]:
            yield key, verdicts, [cells[key] for cells in (old, new) if key in cells]


def compare(commit, before, after):
    """Prints the comparison, and returns whether this checkout finds what the commit found."""
    for name, run in ((commit, before), ("this checkout", after)):
        counts = f"{len(run.matrix.cells)} cells, {run.cases} cases, {len(run.known_defects)} known defects"
        print(f"{name}: {run.seconds:.0f} s, exit status {run.status}; {counts}")
    ratio = before.seconds / after.seconds
    drift = after.loop_seconds / before.loop_seconds
    print(f"this checkout is {ratio:.2f} times as fast, and {ratio * drift:.2f} times in units of the fixed loop")

    is_sound = after.status == 0
    for key, (old, new), cells in changed_cells(before.matrix, after.matrix):
        defects = sorted({finding.known for cell in cells for finding in cell.findings if finding.known})
        why = ", ".join(defects) or cells[-1].reason or ""
        print(f"{key[0].split('-')[1]} {' '.join(key[1:])}: {old} -> {new} ({why})")
        if "pass" in (old, new) and not defects:
            is_sound = False
    for defect in sorted(before.known_defects - after.known_defects):
        if known_defects()[defect].intermittent:
            print(f"intermittent, and not seen in this run: {defect}")
        else:
            print(f"no longer found: {defect}")
            is_sound = False
    return is_sound


def main():
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to both runs of pytest.")
    parser.add_argument("--commit", default=FIRST_RELEASE, help=f"default: {FIRST_RELEASE}")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="a new folder for both reports")
    arguments, options = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:
        runs = arguments.keep or Path(scratch)
        before = measure(export(arguments.commit, Path(scratch) / "source"), runs / "before", options)
        after = measure(CHECKOUT, runs / "after", options)
    return 0 if compare(arguments.commit, before, after) else 1


if __name__ == "__main__":
    sys.exit(main())
