"""Tells the findings that come and go by chance from those that the same cases always show."""

from __future__ import annotations

from collections.abc import Mapping

from pytest_devcompat.matrix.known_defects import KnownDefect
from pytest_devcompat.matrix.records import UNSTEADY_BLAMES, Finding

Defects = Mapping[str, KnownDefect]
"""By ID."""


def defect_of(finding: Finding, defects: Defects) -> KnownDefect | None:
    return defects.get(finding.known or "")


def is_erratic(defect: KnownDefect | None) -> bool:
    """One that may crash or may not touches foreign memory, and what lies there decides."""
    if not defect:
        return False
    return defect.intermittent or defect.needs_history or ("crash" in defect.verdicts and len(defect.verdicts) > 1)


def is_unsteady(finding: Finding, defects: Defects) -> bool:
    return finding.blame in UNSTEADY_BLAMES or is_erratic(defect_of(finding, defects))
