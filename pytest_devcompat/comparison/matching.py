"""Tells which findings of two cells are the same one. Values, which vary with the CPU, play no part."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from pytest_devcompat.comparison.chance import Defects, defect_of
from pytest_devcompat.matrix.records import Finding
from pytest_devcompat.own_files import short_digest

OUT_OF_BOUNDS = frozenset({"unchecked", "crash"})
"""Whether a read out of bounds is silent or fatal depends on what happens to lie there."""


class Matching(NamedTuple):
    pairs: list[tuple[Finding, Finding]]
    gone: list[Finding]
    appeared: list[Finding]


def fingerprint(finding: Finding) -> str:
    """Names a finding's stored case in a later cell's `rechecks`."""
    parts = finding.verdict, finding.symptom, finding.case, msgspec.to_builtins(finding.history)
    return short_digest(json.dumps(parts, sort_keys=True).encode())


def wording(finding: Finding) -> str:
    """Its message without the numbers, which differ from case to case."""
    return re.sub(r"\w*\d\w*|\W+", "", finding.message)


def match(before: Sequence[Finding], after: Sequence[Finding], defects: Defects, old_version: str) -> Matching:
    """Known defects pair first, so that one of them cannot stand in for a new finding with its symptom."""
    shared = ({f.known for f in before} & {f.known for f in after}) - {None}
    # Findings are listed worst first.
    pairs = [
        (next(f for f in before if f.known == known), next(f for f in after if f.known == known))
        for known in sorted(map(str, shared))
    ]
    gone, appeared = [f for f in before if f.known not in shared], []
    earlier_wordings = set(map(wording, gone))
    # Those with the same words pair next, so that two errors of one kind are not taken for each other.
    rest = sorted((f for f in after if f.known not in shared), key=lambda f: wording(f) not in earlier_wordings)
    for new in rest:
        alike = [old for old in gone if _are_alike(old, new, defects, old_version)]
        if alike:
            old = next((old for old in alike if wording(old) == wording(new)), alike[0])
            gone.remove(old)
            pairs.append((old, new))
        else:
            appeared.append(new)
    return Matching(pairs, gone, sorted(appeared, key=after.index))


def _are_alike(old: Finding, new: Finding, defects: Defects, old_version: str) -> bool:
    """The list of known defects may have grown, or been turned off, between the two."""
    defect = defect_of(new, defects)
    if defect and (defect_of(old, defects) or not defect.affects(old_version)):
        return False
    same = (old.verdict, old.symptom) == (new.verdict, new.symptom)
    return same or {old.verdict, new.verdict} == OUT_OF_BOUNDS
