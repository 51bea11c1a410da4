"""Writes a call that fails at full size as a script. It makes up the same values, and asks the CPU as it runs."""

from __future__ import annotations

import pprint
from collections.abc import Sequence
from typing import Any

from pytest_devcompat.engine.checking.outcome import Outcome
from pytest_devcompat.engine.planning.probe import Probe
from pytest_devcompat.engine.triage import script
from pytest_devcompat.model_check.call_source import CallSource
from pytest_devcompat.privacy import scrub
from pytest_devcompat.worker import script_parts, stand_ins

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


def main():
    os.chdir(sys.argv[2])
    if "--cpu" in sys.argv:  # in a process of its own, since a framework may keep one device for good
        open_device("cpu", None)
        warm_up()
        np.savez("cpu.npz", *(array for array, _, _ in results(make_op_for_cpu, {wide_dtypes}, False)))
        return False
    subprocess.run([sys.executable, SCRIPT, *sys.argv[1:], "--cpu"], check=True, stderr=subprocess.DEVNULL)
    log_fallbacks()
    open_device({kind!r}, {index})
    warm_up()
    open("started", "w").close()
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


SCRIPT = os.path.abspath(__file__)
os._exit(10 if main() else 0)
"""


def script_text(
    probe: Probe, phase: str, outcome: Outcome, sources: Sequence[CallSource], specs: list[Any], limit: float
) -> str:
    (own, wide), device = sources, probe.target.device
    checks = {"placement": f"place not in (None, {str(device)!r})", "kernel": "False"}
    main = _MAIN.format(
        **{"trainable": own.trainable, "backward": phase == "backward", "graph": probe.mode == "graph"},
        **{"dtypes": own.dtypes, "wide_dtypes": wide.dtypes, "kind": device.kind, "index": device.index},
        device=device,
        check=checks.get(outcome.symptom, f"distance(array, expected, dtype) > {limit}"),
    )
    about = {"api": probe.binding.api, "dtype": probe.dtype, "mode": probe.mode, "phase": phase, "device": device}
    parts = [
        script.HEAD.format(**about, verdict=outcome.verdict, message=scrub(outcome.message)),
        f"TENSORS = {pprint.pformat(specs, width=116, sort_dicts=False)}",
        script.source_of(script_parts.supervise),
        script.supervising(probe.target, outcome, device, SECONDS),
        script.calls_code(probe.target.backend.folder / "calls.py"),
        own.text,
        wide.text.replace("def make_op(", "def make_op_for_cpu("),
        *map(script.source_of, (stand_ins.made_up, stand_ins.distance, stand_ins.lacks_a_row)),
        main,
    ]
    return "\n\n\n".join(part.strip() for part in parts) + "\n"
