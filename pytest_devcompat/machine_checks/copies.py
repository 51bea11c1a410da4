"""Copies between each two cards."""

from __future__ import annotations

import itertools

from pytest_devcompat.engine.execution.process import RequestFailed, WorkerLost
from pytest_devcompat.machine_checks.context import Rig, failure
from pytest_devcompat.machine_checks.result import Result

ELEMENTS = 1 << 20


def copies(rig: Rig) -> Result:
    kind, pairs = rig.device.kind, list(itertools.permutations(rig.cards, 2))
    if not pairs:
        return Result("not-run", "it needs two cards")
    if rig.target.backend.devices.one_per_process:
        return Result("not-run", f"a process of {rig.target.backend.name} can use only one card")
    faults = []
    with rig.process(with_every_card=True) as process:
        for source, destination in pairs:
            route = f"from {kind}:{source} to {kind}:{destination}"
            try:
                reply = process.perform(
                    "copies.copy", kind=kind, source=source, destination=destination, elements=ELEMENTS
                )
            except (WorkerLost, RequestFailed) as error:
                return failure(error, f"a copy {route}")
            if reply["changed"]:
                faults.append(f"a copy {route} changes {reply['changed']:,} of {ELEMENTS:,} values")
            elif reply["place"] != f"{kind}:{destination}":
                faults.append(f"a copy {route} arrives on {reply['place']}")
    if faults:
        return Result("wrong", "; ".join(faults[:4]), {"faulty_pairs": len(faults)})
    return Result("pass", f"4 MB arrives unchanged in each of {len(pairs)} directions")
