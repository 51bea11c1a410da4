"""The order in which probes run."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import cache

from pytest_devcompat.engine.planning.probe import Probe
from pytest_devcompat.ops.choices import Choices
from pytest_devcompat.ops.dtypes import HALVES
from pytest_devcompat.ops.generic.variants import GENERIC_NAMES
from pytest_devcompat.ops.record import Op, Variant

FIRST_ROUND = 0


def round_of(probe: Probe) -> int:
    """The first round has the most informative probe of each op. Each step away from that probe means a later round."""
    number = FIRST_ROUND
    is_plain_call = probe.dtype == probe.op.dtypes[0] and probe.mode == "eager"
    if not is_plain_call or probe.binding.suffix or probe.form:
        number += 1
    if probe.transformation.is_telling:
        number += 1
    elif probe.variant is not probe.op.variants[0]:
        number += 2
    # Invalid input comes last, because each case of it can cost a restart of the framework.
    if has_invalid_input(probe):
        number += 4
    return number


def most_informative_first(probes: Sequence[Probe]) -> list[Probe]:
    """Orders probes for a run that may be cut short: every op is reached before any op is probed in depth.

    Within a round the ops take turns. The targets do not, because a change of framework restarts a card's worker.
    """
    turns: Counter[tuple[int, str, str]] = Counter()
    places = {}
    for probe in probes:
        round_number = round_of(probe)
        group = (round_number, probe.target.id, probe.op.name)
        places[probe] = (round_number, probe.target.id, turns[group])
        turns[group] += 1
    return sorted(probes, key=places.__getitem__)


def same_cases_together(probes: Sequence[Probe]) -> list[Probe]:
    """Orders the probes of one op so that its frameworks and APIs meet each case while its reference is cached."""
    op = probes[0].op
    variants = [variant.name for variant in op.variants] + list(GENERIC_NAMES)
    dtypes = [*op.dtypes, *HALVES]

    def place(probe: Probe) -> tuple[bool, bool, int, int]:
        is_invalid = has_invalid_input(probe)
        return is_invalid, probe.mode != "eager", variants.index(probe.variant.name), dtypes.index(probe.dtype)

    return sorted(probes, key=place)


def has_invalid_input(probe: Probe) -> bool:
    return not (probe.own_cases or probe.variant.transformation) and _is_invalid(probe.op, probe.variant)


@cache
def _is_invalid(op: Op, variant: Variant) -> bool:
    choices = Choices({}, [variant.pins], beyond=variant.beyond)
    call, _ = op.call(choices, 0, op.dtypes[0])
    return bool(call.invalid)
