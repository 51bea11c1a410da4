"""Reads `EMULATED_TORCH_FAULTS`."""

import os

FAULTS = [fault.split() for fault in os.environ.get("EMULATED_TORCH_FAULTS", "").split(";") if fault.strip()]


def planted(op, arguments):
    """The effects for this call, by name. `raise` takes place here."""
    given = dict(zip((argument.name for argument in op._schema.arguments), arguments, strict=False))
    effects = {}
    for name, effect, *conditions in FAULTS:
        uneven = (given[condition.removeprefix("uneven=")] for condition in conditions)
        if op._schema.name == f"aten::{name}" and all(len(set(values)) > 1 for values in uneven):
            effects.update([effect.partition("=")[::2]])
    if "raise" in effects:
        raise RuntimeError(effects["raise"].replace("_", " "))
    return effects
