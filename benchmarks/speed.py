"""Measures time and memory. Each figure stands beside a plain counterpart from the same run."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import emulated_npu
from runs import read_matrix, run_pytest, start_pytest

from pytest_devcompat.toml_data import read_toml

BUDGET_SECONDS = 120


def seconds_of(action):
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def level(folder, name):
    """The counterpart is importing the two frameworks, which no run can avoid."""
    imports = sum(
        seconds_of(
            lambda framework=framework: subprocess.run(
                [sys.executable, "-c", f"import {framework}"], capture_output=True
            )
        )
        for framework in ("paddle", "mindspore")
    )
    started, peak = time.perf_counter(), 0
    with start_pytest(folder, "--device=cpu", f"--devcompat-level={name}") as process:
        while process.poll() is None:
            peak = max(peak, psutil.Process(process.pid).memory_info().rss)
            time.sleep(0.1)
    took = time.perf_counter() - started
    cells = read_matrix(folder / "devcompat-report" / "matrix.json")["cells"]
    print(f"{name}: {took:.0f} s, {took / imports:.1f} times the imports; {len(cells)} cells; pytest {peak >> 20} MB")


def idle(folder):
    """In the same process, since the start of pytest varies by more than the plugin costs."""
    (folder / "test_nothing.py").write_text("def test_nothing(): pass")
    program = """if True:
        import time, pytest
        started = time.perf_counter()
        config = pytest.Config.fromdictargs({}, [])
        plain = time.perf_counter()
        config.pluginmanager.import_plugin("pytest_devcompat.plugin.entry")
        print(time.perf_counter() - plain, plain - started)
    """
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    outputs = [subprocess.check_output([sys.executable, "-c", program], cwd=folder, env=environment) for _ in range(9)]
    ours, plain = (statistics.median(map(float, column)) for column in zip(*map(bytes.split, outputs), strict=True))
    print(f"idle: {ours * 1000:.1f} ms to load the plugin, {ours / plain:.2f} times pytest's own configuration")


def budget(folder):
    refusal = read_toml(Path(__file__).with_name("faults.toml"))["refused attribute"]["planted"]
    environment = emulated_npu.environment(f"* compile=1;{refusal}")
    started = time.perf_counter()
    run = run_pytest(folder, "--device=npu", f"--devcompat-budget={BUDGET_SECONDS}", environment=environment)
    took = time.perf_counter() - started
    reached = {cell["op"] for cell in run.cells() if cell["cases"] and cell["target"].endswith(":0")}
    ops = {cell["op"] for cell in run.cells()}
    print(
        f"budget: {took:.0f} s, {took / BUDGET_SECONDS:.2f} times the budget; {len(reached)} of {len(ops)} ops reached"
    )
    print(run.summary.splitlines()[1])


MEASURES = {
    "idle": idle,
    "smoke": lambda folder: level(folder, "smoke"),
    "default": lambda folder: level(folder, "default"),
    "budget": budget,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measures", nargs="*", default=list(MEASURES), help=", ".join(MEASURES))
    for measure in parser.parse_args().measures:
        with tempfile.TemporaryDirectory() as scratch:
            MEASURES[measure](Path(scratch))
