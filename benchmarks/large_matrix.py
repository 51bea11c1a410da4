"""Times merge, diff, report and the page on 200,000 cells: ten hosts with 20,000 each.

The cells, findings and scripts are those of a real run, repeated under other op names. Each host has messages of its
own, and a fault in one passing cell of 500. Hosts that meet the same finding write the same script, as real ones do.
"""

import argparse
import itertools
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import browser
import msgspec
from matrices import FIRST_RELEASE, finding

from pytest_devcompat.matrix.folder import write_script
from pytest_devcompat.matrix.stored import open_matrix

HOSTS, CELLS_PER_HOST, CELLS_PER_OP = 10, 20_000, 80
FAULT_RATE = 0.002
FILTER = """
const [name, value, done] = arguments, field = document.querySelector(`[name=${name}]`), start = performance.now();
field[field.type === "checkbox" ? "checked" : "value"] = value;
field.dispatchEvent(new Event(field.type === "search" ? "input" : "change", { bubbles: true }));
requestAnimationFrame(() => setTimeout(() => done(performance.now() - start)));
"""
OPEN_DETAILS = """
const done = arguments[0], start = performance.now();
document.querySelector("td.wrong button").click();
const wait = () => (document.querySelector("dialog").open ? done(performance.now() - start) : setTimeout(wait));
wait();
"""


def write_hosts(folder, own_scripts):
    real, chance = open_matrix(FIRST_RELEASE), random.Random(0)
    plain = msgspec.to_builtins(real.matrix)
    record = next(iter(plain["targets"].values()))
    for host in range(HOSTS):
        own, target, scripts = folder / f"host{host}", f"{host:08}-paddle-3.3.1-cpu", {}
        (own / "repro").mkdir(parents=True)
        cells = []
        for number, cell in zip(range(CELLS_PER_HOST), itertools.cycle(plain["cells"])):
            findings, lap = [], number // len(plain["cells"])
            for old in cell["findings"]:
                if (key := (old["repro"], lap)) not in scripts:
                    text = (
                        real.read(old["repro"])
                        .decode()
                        .replace("def case():", f"def case():  # {host * own_scripts} {lap}")
                    )
                    scripts[key] = write_script(own, "paddle", text)
                findings.append({**old, "message": f"{old['message']} {chance.random():.6}", "repro": scripts[key]})
            names = {"op": f"op_{number // CELLS_PER_OP}", "variant": f"{cell['variant']}_{number % CELLS_PER_OP}"}
            cells.append({**cell, **names, "target": target, "findings": findings, "case_sets": {"a": cell["cases"]}})
        matrix = {**plain, "targets": {target: record}, "timings": []}
        for name in ("before.json", "matrix.json"):
            faulty = {"verdict": "wrong", "findings": [finding(repro="")]}
            planted = [c | faulty if c["verdict"] == "pass" and chance.random() < FAULT_RATE else c for c in cells]
            (own / name).write_bytes(msgspec.json.encode({**matrix, "cells": planted}))


def measure(folder, title, *arguments):
    started = time.monotonic()
    command = [sys.executable, "-m", "pytest_devcompat", *arguments]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as process:
        _, status, used = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) not in (0, 1):
        sys.exit(f"{title} failed")
    cpu, wall = used.ru_utime + used.ru_stime, time.monotonic() - started
    print(f"{title}: {wall:.1f} s, {cpu:.1f} s of CPU, {used.ru_maxrss / 1024:.0f} MB", flush=True)


def measure_page(path):
    """The CPU time is that of the page's main thread, which the machine's load does not stretch as it does the wait."""
    with browser.start() as driver:
        driver.execute_cdp_cmd("Performance.enable", {"timeDomain": "threadTicks"})

        def cpu():
            metrics = driver.execute_cdp_cmd("Performance.getMetrics", {})["metrics"]
            return 1000 * next(metric["value"] for metric in metrics if metric["name"] == "TaskDuration")

        def timed(script, *arguments):
            before, waited = cpu(), driver.execute_async_script(script, *arguments)
            return f"{waited:.0f} ms, {cpu() - before:.0f} ms of CPU"

        opened, searchable = browser.visit(driver, path)
        print(f"the page has {path.stat().st_size / 1e6:.0f} MB")
        print(f"painted after {opened} ms, searchable after {searchable} ms, {cpu():.0f} ms of CPU")
        print("a cell's details:", timed(OPEN_DETAILS))
        driver.execute_script("document.querySelector('dialog').close()")
        filters = [("search", "gradient of x", ""), ("dtype", "float16", ""), ("verdict", "wrong", "")]
        for name, on, off in [*filters, ("differences", True, False)]:
            print(f"{name}: {timed(FILTER, name, on)}; undone in {timed(FILTER, name, off)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="make the input here, or take it from here")
    parser.add_argument("--own-scripts", action="store_true", help="the worst case: no two hosts share a script")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (arguments.keep or Path(scratch)).absolute()
        hosts = [f"host{host}" for host in range(HOSTS)]
        if not (folder / "before").exists():
            write_hosts(folder, arguments.own_scripts)
            measure(folder, "set-up", "merge", *(f"{host}/before.json" for host in hosts), "-o", "before")
        merged = Path(scratch) / "merged"
        measure(folder, "merge", "merge", *hosts, "-o", merged)
        size, scripts = (merged / "matrix.json").stat().st_size, len(os.listdir(merged / "repro"))
        print(f"the matrix has {size / 1e6:.0f} MB, and {scripts} scripts")
        measure(folder, "diff", "diff", "before", merged)
        measure(folder, "report", "report", merged)
        for name in ("csv", "junit"):
            measure(folder, f"report as {name}", "report", merged, f"--format={name}")
        measure_page(merged / "matrix.html")


if __name__ == "__main__":
    main()
