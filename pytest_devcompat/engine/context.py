"""Everything that a lane uses to probe one target."""

from __future__ import annotations

import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pytest_devcompat.engine.checking.outcome import Outcome
from pytest_devcompat.engine.execution.session import DeviceSession
from pytest_devcompat.engine.planning.budget import Budget
from pytest_devcompat.engine.planning.sample import Sample
from pytest_devcompat.engine.settings import Settings
from pytest_devcompat.matrix.known_defects import KnownDefect
from pytest_devcompat.ops import case_files
from pytest_devcompat.ops.choices import Case

FORKS_FOR_A_START = 5


@dataclass
class Precedent:
    """What the first cell with a failure taught, so that its siblings need not pay for it again."""

    blame: str = ""
    history: list[Sample] = field(default_factory=list)
    smallest: Case | None = None
    condition: Any = None


@dataclass
class ProbeContext:
    settings: Settings
    session: DeviceSession
    cpu_session: DeviceSession | None
    """For an accelerator: the same framework on the CPU."""
    budget: Budget
    defects: list[KnownDefect]
    cases: Path = case_files.STORED
    precedents: dict[tuple[Any, ...], Precedent] = field(default_factory=dict)
    accepted_dtypes: set[tuple[Any, ...]] = field(default_factory=set)
    """Each API with the input dtypes that it has taken at least once, and with the dtypes of those cells."""
    known_but_passed: Counter[str] = field(default_factory=Counter)
    """How many cases inside each known defect's condition showed no fault."""
    amp_has_effect: dict[tuple[str, str], bool] = field(default_factory=dict)
    """By level and dtype."""
    helper_failures: dict[tuple[str, str, str], list[tuple[str, Outcome]]] = field(default_factory=dict)
    """By op, dtype and mode: each phase in which a case of the helper failed, and how."""
    _defects_by_api: dict[str, list[KnownDefect]] = field(default_factory=dict)

    def defects_of(self, api: str) -> list[KnownDefect]:
        if api not in self._defects_by_api:
            self._defects_by_api[api] = [defect for defect in self.defects if defect.concerns(api)]
        return self._defects_by_api[api]

    def known_defect(
        self, sample: Sample, phase: str, outcome: Outcome, with_history: bool = False
    ) -> KnownDefect | None:
        for defect in self.defects_of(sample.probe.binding.api):
            if (
                defect.needs_history == with_history
                and defect.explains(outcome.verdict, outcome.message)
                and defect.covers(sample.probe.binding.api, {**sample.values, "phase": phase})
            ):
                return defect
        return None

    def known_hazard(self, sample: Sample) -> KnownDefect | None:
        """A known defect by which this case may damage the process, and with it the cases that follow."""
        hazards = (defect for defect in self.defects_of(sample.probe.binding.api) if "crash" in defect.verdicts)
        return next((defect for defect in hazards if defect.covers(sample.probe.binding.api, sample.values)), None)

    def is_hazardous(self, sample: Sample) -> bool:
        return bool(sample.call.invalid or self.known_hazard(sample))

    def stop(self) -> None:
        self.session.stop()
        if self.cpu_session:
            self.cpu_session.stop()


class Effort:
    """A cap on one piece of work: so many runs, so many framework starts, and a share of the time left."""

    def __init__(self, context: ProbeContext, runs: int, starts: int) -> None:
        self._session = context.session
        starts *= FORKS_FOR_A_START if self._session.restarts_cheaply and starts > 1 else 1
        self._last_run, self._last_start = self._session.runs + runs, self._session.starts + starts
        self._end = time.monotonic() + context.budget.for_finding()

    @property
    def remains(self) -> bool:
        session = self._session
        return session.runs < self._last_run and session.starts < self._last_start and time.monotonic() < self._end
