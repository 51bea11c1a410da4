"""Where a probe's cases come from: the catalogue, or a model's own calls. The rest of the engine treats both alike."""

from __future__ import annotations

import abc
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_devcompat.device import Device
from pytest_devcompat.engine.planning.probe import Probe
from pytest_devcompat.engine.planning.sample import Sample
from pytest_devcompat.matrix.reasons import Reason
from pytest_devcompat.matrix.records import Finding

if TYPE_CHECKING:
    from pytest_devcompat.engine.context import ProbeContext
    from pytest_devcompat.engine.triage.failure import Failure


class CannotJudge(Exception):
    """No right answer can be had for the probe's case, so its cells are `not-run`."""

    def __init__(self, reason: Reason) -> None:
        super().__init__(reason.text)
        self.reason = reason


@dataclass(frozen=True)
class Helper:
    """Another op that a sample's code calls, for example to transpose an input."""

    name: str
    probe: Probe
    """The probe that shows whether the helper works by itself."""


class CaseSource(abc.ABC):
    @abc.abstractmethod
    def count(self, probe: Probe) -> int:
        """How many samples a cell runs."""

    @abc.abstractmethod
    def case_set(self, probe: Probe, folder: Path) -> str:
        """A name for the cases. Two cells with the same name had the same cases to choose from."""

    @abc.abstractmethod
    def samples(self, context: ProbeContext, probe: Probe, folder: Path, fullest_first: bool) -> Iterator[Sample]:
        """`fullest_first` asks for the most telling cases first, because not all of them may be run."""

    @abc.abstractmethod
    def stored_sample(self, context: ProbeContext, probe: Probe, finding: Finding) -> Sample:
        """The failing case of a finding. Raises CannotReplay."""

    @abc.abstractmethod
    def helpers(self, sample: Sample) -> Sequence[Helper]:
        """The ops that have to be cleared before the sample's own op is blamed."""

    @abc.abstractmethod
    def script(self, failure: Failure, device: Device, timeout: float) -> str:
        """A script that shows the failure, and needs only the framework and NumPy."""

    def vet(self, context: ProbeContext, failure: Failure) -> None:  # noqa: B027
        """Raises CannotJudge if the failure comes from the way in which the case was made, and not from the op."""
