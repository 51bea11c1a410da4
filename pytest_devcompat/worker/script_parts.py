"""The fixed parts of a finding's script. Their text is copied into it, and no worker imports them."""

from __future__ import annotations

import os
import re
import subprocess
import sys
import tempfile
from typing import Any

import numpy as np

from pytest_devcompat.worker.compare import has_dtype, mismatches, statistics


def run_child(environment: dict[str, str], seconds: float) -> tuple[bool, int | None, str]:
    """Runs the case in a child, which may die or hang, and in a folder of its own, which it may litter.

    Returns whether the framework started, the exit status or None after a hang, and what the child wrote to stderr.
    """
    with tempfile.TemporaryDirectory() as folder, open(os.path.join(folder, "log"), "w+b") as log:
        started = os.path.join(folder, "started")
        command = [sys.executable, "-u", os.path.abspath(__file__), "--child", folder]
        child = subprocess.Popen(command, env={**os.environ, **environment}, stderr=log)
        status = None
        waited = 0.0
        while status is None and waited < seconds:
            try:
                status = child.wait(0.1)
            except subprocess.TimeoutExpired:
                if os.path.exists(started):  # The time for the import does not count.
                    waited += 0.1
        child.kill()
        child.wait()
        log.seek(0)
        return os.path.exists(started), status, log.read().decode(errors="replace")


def supervise(environment: dict[str, str], seconds: float, fallback_log: str, kernels: list[str], tries: int) -> int:
    """Returns the script's exit status. The child exits with 10 if it has seen the defect, and with 0 if not."""
    for _ in range(tries):
        has_started, status, output = run_child(environment, seconds)
        if not has_started:
            print(output[-3000:], "The framework or the device did not start, so nothing was tested.", sep="\n")
            return 2
        fallbacks = [match[0] for match in re.finditer(fallback_log, output) if set(match.groups()) & set(kernels)]
        if status not in (0, 10):
            ending = f"no answer within {seconds:g} s" if status is None else f"the process died with status {status}"
            print(output[-1500:], "observed: " + ending, "expected: the call returns", sep="\n")
        elif fallbacks:
            print("observed: " + fallbacks[0], "expected: the kernel runs on the device", sep="\n")
        if status != 0 or fallbacks:
            print("The defect is there.")
            return 1
    print("The defect did not show.")
    return 0


def is_off(name: str, observed: Any, dtype: str, place: str | None, expected: dict[str, Any]) -> bool:
    """Prints a result beside its reference, and returns whether it is wrong."""
    values = np.array(expected["values"], "float64").reshape(expected["shape"])
    tolerance = np.array(expected["tolerance"], "float64").reshape(expected["shape"])
    if observed.shape == expected.get("sample_shape"):
        name = f"quantiles, mean and correlations of {name}"
        observed = statistics(observed)
    is_elsewhere = None not in (place, expected["device"]) and place != expected["device"]
    if is_elsewhere or observed.shape != values.shape or not has_dtype(dtype, expected["dtypes"]):
        off = True
    else:
        off = mismatches(observed.astype("float64"), values, tolerance, expected["largest"], expected["nan"]).any()
    print(f"{name}: {'OFF' if off else 'right'}")
    print(f"observed: {dtype} {observed.shape} {place or ''}\n{observed}")
    print(f"expected: {' or '.join(expected['dtypes'])} {values.shape} {expected['device'] or ''}\n{values}")
    return bool(off)
