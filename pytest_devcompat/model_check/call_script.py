"""Writes a call that fails at full size as a script. It makes up the same values, and asks the CPU while it runs."""

from __future__ import annotations

import pprint

from pytest_devcompat.device import Device
from pytest_devcompat.engine.triage.failure import Failure
from pytest_devcompat.engine.triage.script_frame import (
    heading,
    joined,
    module_code,
    runs_needed,
    source_of,
    supervision,
)
from pytest_devcompat.model_check.traced_sample import TracedSample
from pytest_devcompat.worker import stand_ins

SECONDS = 600
_MAIN = """\
def results(make, dtypes, graph):
    arrays = [made_up(spec, seed) for seed, spec in enumerate(TENSORS)]
    inputs = [tensor(arrays[i], dtype, i in {trainable}) for i, dtype in enumerate(dtypes)]
    op = make(*inputs)
    found = (compiled(op) if graph else op)(*inputs)
    found = list(found) if isinstance(found, (list, tuple)) else [found]
    if {backward}:
        upstream = [tensor(array, dtype_of(found[i])) for i, array in enumerate(arrays[len(dtypes) :])]
        found = backward(op, inputs, found, {trainable}, upstream, graph)
    synchronize()
    return [(to_numpy(value), dtype_of(value), device_of(value)) for value in found]


def shows_defect():
    try:
        found = results(make_op, {dtypes}, {graph})
    except Exception as error:
        print(f"observed: {{type(error).__name__}}: {{error}}", "expected: a result", sep="\\n")
        return True
    for (array, dtype, place), expected in zip(found, np.load("cpu.npz").values()):
        if {check}:
            print(f"observed: {{place}} {{array}}", f"expected: {device} {{expected}}", sep="\\n")
            return True
    return False


def main():
    os.chdir(sys.argv[2])
    if "--cpu" in sys.argv:  # in a process of its own, since a framework may keep one device for good
        open_device("cpu", None)
        warm_up()
        np.savez("cpu.npz", *(array for array, _, _ in results(make_op_for_cpu, {cpu_dtypes}, False)))
        return False
    subprocess.run([sys.executable, SCRIPT, *sys.argv[1:], "--cpu"], check=True, stderr=subprocess.DEVNULL)
    log_fallbacks()
    open_device({device.kind!r}, {device.index})
    warm_up()
    open("started", "w").close()
    return any(shows_defect() for _ in range({runs}))


SCRIPT = os.path.abspath(__file__)
os._exit(10 if main() else 0)
"""


def script_text(failure: Failure, device: Device) -> str:
    sample = failure.sample
    assert isinstance(sample, TracedSample)
    target = sample.probe.target
    on_cpu = sample.for_cpu().source
    main = _MAIN.format(
        trainable=sample.source.trainable,
        backward=failure.phase == "backward",
        graph=sample.compiles,
        dtypes=sample.source.dtypes,
        cpu_dtypes=on_cpu.dtypes,
        device=device,
        check=_check(sample, failure.outcome.symptom, device),
        # The history of such a call can only be the same call again.
        runs=len(failure.history) + runs_needed(failure),
    )
    parts = [
        heading(failure, device),
        f"TENSORS = {pprint.pformat(sample.reference.specs, width=116, sort_dicts=False)}",
        supervision(target, failure.outcome, device, SECONDS),
        module_code(target.backend.folder / "calls.py"),
        sample.source.text,
        on_cpu.text.replace("def make_op(", "def make_op_for_cpu("),
        *map(source_of, stand_ins.SCRIPT_FUNCTIONS),
        main,
    ]
    return joined(parts)


def _check(sample: TracedSample, symptom: str, device: Device) -> str:
    """The expression that is true for a result that shows the defect."""
    if symptom == "placement":
        return f"place not in (None, {str(device)!r})"
    if symptom == "kernel":
        return "False"  # A fallback shows in the log, which the supervising process reads.
    right, _ = sample.reference.limits(widened=False)
    return f"distance(array, expected, dtype) > {right}"
