"""Plants each fault in the emulated npu, and counts those that the probes and Paddle's own check catch."""

import argparse
import fnmatch
import functools
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import emulated_npu
from runs import run_pytest

from pytest_devcompat.toml_data import read_toml

FAULTS = read_toml(Path(__file__).with_name("faults.toml"))
NEEDED_SHARE = {"default": 0.95, "deep": 1}


@functools.cache
def reported(planted, op, card, level):
    """The findings of a run over one op, without the known defects."""
    arguments = ["--devcompat-framework=paddle", f"--devcompat-op={op}", f"--devcompat-level={level}"]
    arguments += ["--device=npu" if card else "--device=npu:0", "--devcompat-timeout=20"]
    with tempfile.TemporaryDirectory() as folder:
        run = run_pytest(Path(folder), *arguments, environment=emulated_npu.environment(planted))
        fields = ("phase", "verdict", "variant", "dtype", "mode")
        return {(int(f["target"][-1]), *(f[name] for name in fields)) for f in run.findings(known=None)}


def news(fault, level):
    """The card, phase and verdict of each finding that the fault brings about."""
    run = fault["expected"]["op"], fault.get("card", 0), level
    found = reported(fault["planted"], *run)
    # A healthy card has no findings but refusals of a dtype, so only those need a healthy run beside them.
    compares = fault["expected"]["verdict"] == "unsupported" or "card" in fault
    return {finding[:3] for finding in found - (reported("", *run) if compares else set())}


def run_check_fails(folder, planted, card):
    """With one card in sight, since with several it opens a network port."""
    environment = emulated_npu.environment(planted.replace(f"card={card}", "card=0"), EMULATED_CARDS=1)
    command = [sys.executable, "-c", "import paddle; paddle.utils.run_check()"]
    checked = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=120)
    return "installed successfully" not in checked.stdout


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["*"], help="globs; default: every fault")
    parser.add_argument("--level", choices=NEEDED_SHARE, default="default")
    options = parser.parse_args()
    chosen = {name: fault for name, fault in FAULTS.items() if any(fnmatch.fnmatch(name, g) for g in options.names)}
    ours = theirs = 0
    print("| Fault | Op | Phase | Verdict | Caught | By `run_check()` |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        if run_check_fails(scratch, "", 0):
            sys.exit("run_check() fails on the healthy device, so its failures would mean nothing")
        for name, fault in chosen.items():
            op, phase, verdict = fault["expected"].values()
            card, seen = fault.get("card", 0), news(fault, options.level)
            caught = verdict in {found for *_, found in seen} and all(where == card for where, *_ in seen)
            checked = run_check_fails(scratch, fault["planted"], card)
            ours, theirs = ours + caught, theirs + checked
            result = "yes" if caught else f"no: {sorted(seen)}"
            result += ", in the other phase" * (caught and (card, phase, verdict) not in seen)
            print(f"| {name} | {op} | {phase} | {verdict} | {result} | {'yes' if checked else 'no'} |", flush=True)
    print(f"\nOf {len(chosen)} faults, the {options.level} level caught {ours} and run_check() {theirs}.")
    sys.exit(ours < NEEDED_SHARE[options.level] * len(chosen))


if __name__ == "__main__":
    main()
