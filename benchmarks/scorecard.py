"""Plants each fault in the emulated npu or in Paddle's Python layer, and counts those that are caught.

Paddle's own check is counted beside the probes.
"""

import argparse
import fnmatch
import functools
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import emulated_npu
import python_faults
from runs import run_pytest, with_python_faults

from pytest_devcompat.toml_data import read_toml

RUN_CHECK = "import paddle; paddle.utils.run_check()"


@dataclass(frozen=True)
class Fault:
    name: str
    op: str
    phase: str
    verdict: str
    variant: str | None = None
    """The variant in which it has to show, if that matters."""
    card: int | None = None
    planted: str = ""
    """What the emulated npu is told. A fault without this is in the Python layer."""


def every_fault():
    for name, entry in read_toml(Path(__file__).with_name("faults.toml")).items():
        options = {key: entry.get(key) for key in ("variant", "card", "planted")}
        yield Fault(name, **entry["expected"], **options)
    for name, fault in python_faults.FAULTS.items():
        yield Fault(name, fault.op, fault.phase, "wrong", fault.variant)


def findings_of(environment, device, op, level):
    """The findings of a run over one op, without the known defects."""
    arguments = ["--devcompat-framework=paddle", f"--devcompat-op={op}", f"--devcompat-level={level}"]
    with tempfile.TemporaryDirectory() as folder:
        run = run_pytest(
            Path(folder), *arguments, f"--device={device}", "--devcompat-timeout=20", environment=environment
        )
        fields = ("phase", "verdict", "variant", "dtype", "mode")
        return {(finding["target"][-1], *(finding[name] for name in fields)) for finding in run.findings(known=None)}


@functools.cache
def healthy_findings(device, op, level):
    return findings_of(emulated_npu.environment(), device, op, level)


def news(fault, level, scratch):
    """The card, phase, verdict and variant of each finding that the fault brings about."""
    if not fault.planted:
        found = findings_of(with_python_faults(scratch, [fault.name]), "cpu", fault.op, level)
        return {finding[:4] for finding in found}
    device = "npu" if fault.card else "npu:0"
    found = findings_of(emulated_npu.environment(fault.planted), device, fault.op, level)
    # A healthy card has no findings but refusals and fallbacks, so only those need a healthy run beside them.
    if fault.verdict in ("unsupported", "fallback") or fault.card is not None:
        found -= healthy_findings(device, fault.op, level)
    return {finding[:4] for finding in found}


def result_of(fault, seen):
    is_on_its_card = not fault.planted or all(card == str(fault.card or 0) for card, *_ in seen)
    phases = {
        phase for _, phase, verdict, variant in seen if verdict == fault.verdict and fault.variant in (None, variant)
    }
    if not phases or not is_on_its_card:
        return f"no: {sorted(seen)}"
    return "yes" if fault.phase in phases else "yes, in the other phase"


def run_check_fails(fault, scratch):
    """With one card in sight, since with several it opens a network port."""
    if fault and not fault.planted:
        environment = with_python_faults(scratch, [fault.name])
        code = f"import planted; {RUN_CHECK}"
    else:
        planted = fault.planted.replace(f"card={fault.card}", "card=0") if fault else ""
        environment = emulated_npu.environment(planted, EMULATED_CARDS=1)
        code = RUN_CHECK
    command = [sys.executable, "-c", code]
    checked = subprocess.run(command, cwd=scratch, env=environment, capture_output=True, text=True, timeout=120)
    return "installed successfully" not in checked.stdout


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["*"], help="globs; default: every fault")
    parser.add_argument("--level", choices=["default", "deep"], default="default")
    options = parser.parse_args()
    chosen = [fault for fault in every_fault() if any(fnmatch.fnmatch(fault.name, glob) for glob in options.names)]
    ours = 0
    theirs = 0
    print("| Fault | Op | Phase | Verdict | Caught | By `run_check()` |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        if run_check_fails(None, scratch):
            sys.exit("run_check() fails on the healthy device, so its failures would mean nothing")
        for fault in chosen:
            result = result_of(fault, news(fault, options.level, scratch))
            is_checked = run_check_fails(fault, scratch)
            ours += result.startswith("yes")
            theirs += is_checked
            row = [fault.name, fault.op, fault.phase, fault.verdict, result, "yes" if is_checked else "no"]
            print(f"| {' | '.join(row)} |", flush=True)
    print(f"\nOf {len(chosen)} faults, the {options.level} level caught {ours} and run_check() {theirs}.")
    sys.exit(ours < len(chosen))


if __name__ == "__main__":
    main()
