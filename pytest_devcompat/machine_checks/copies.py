"""Checks that a tensor arrives unchanged when it is copied from each card to each other card."""

from __future__ import annotations

import itertools

from pytest_devcompat.engine.execution.process import RequestFailed, WorkerLost
from pytest_devcompat.machine_checks.context import CheckContext, result_of_error
from pytest_devcompat.machine_checks.result import Result, Verdict

ELEMENTS = 1 << 20
MOST_SHOWN_FAULTS = 4


def copies(context: CheckContext) -> Result:
    kind = context.device.kind
    pairs = list(itertools.permutations(context.cards, 2))
    if not pairs:
        return Result(Verdict.NOT_RUN, "it needs two cards")
    if context.target.backend.devices.one_per_process:
        return Result(Verdict.NOT_RUN, f"a process of {context.target.backend.name} can use only one card")

    faults = []
    with context.process(with_every_card=True) as process:
        for source, destination in pairs:
            copy = f"a copy from {kind}:{source} to {kind}:{destination}"
            try:
                reply = process.perform(
                    "copies.copy", kind=kind, source=source, destination=destination, elements=ELEMENTS
                )
            except (WorkerLost, RequestFailed) as error:
                return result_of_error(error, copy)
            if reply["changed"]:
                faults.append(f"{copy} changes {reply['changed']:,} of {ELEMENTS:,} values")
            elif reply["place"] != f"{kind}:{destination}":
                faults.append(f"{copy} arrives on {reply['place']}")
    if faults:
        return Result(Verdict.WRONG, "; ".join(faults[:MOST_SHOWN_FAULTS]), {"faulty_pairs": len(faults)})
    return Result(Verdict.PASS, f"4 MB arrives unchanged in each of {len(pairs)} directions")
