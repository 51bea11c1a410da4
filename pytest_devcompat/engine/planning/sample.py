"""A sample is one case of a probe, ready to run: the request for a worker, and the means to judge its reply."""

from __future__ import annotations

import abc
from collections.abc import Mapping, Sequence
from typing import Any

from pytest_devcompat.engine.checking.outcome import Outcome
from pytest_devcompat.engine.execution.messages import CaseRequest, PhaseReply
from pytest_devcompat.engine.planning.probe import Probe
from pytest_devcompat.ops.choices import Case, Inapplicable, Pins

UNPINNED: Pins = {}
"""In the place of a variant's pins, this lets a case leave its variant."""


class Sample(abc.ABC):
    """The search and the triage know a case only through this class.

    `CatalogueSample` is judged against the NumPy reference. The sample of a model's own call is judged against the CPU.
    """

    probe: Probe
    case: Case
    """The choices that make up the case."""
    domains: Mapping[str, Sequence[Any]]
    """The values that each choice can take, simplest first."""
    invalid: str = ""
    """What is wrong with the input, if the op ought to refuse it."""
    is_empty: bool = False
    """True if an input has no element."""
    bytes: int = 0
    """For a large case, about how much memory its inputs and results take together."""

    @property
    @abc.abstractmethod
    def dtypes(self) -> tuple[str, ...]:
        """The dtype of each input."""

    @property
    @abc.abstractmethod
    def values(self) -> Mapping[str, Any]:
        """Everything that the condition of a finding or of a known defect can refer to, by name."""

    @abc.abstractmethod
    def request(self, backward: bool) -> CaseRequest:
        """With `backward` false, the worker stops after the forward phase."""

    @abc.abstractmethod
    def judge(self, phase: str, reply: PhaseReply) -> Outcome:
        """Judges the results of a phase that raised no exception."""

    @abc.abstractmethod
    def places_to_check(self, reply: PhaseReply) -> Sequence[str | None]:
        """Where the results are, for those of them that have to be on the device."""

    @abc.abstractmethod
    def moved(self, **probe_fields: Any) -> Sample:
        """The same case in another dtype, mode or API. Raises Inapplicable if there is no such case."""

    def edited(self, changes: Mapping[str, Any], pins: Pins | None = None) -> Sample:
        """The case with other choices. Raises Inapplicable if there is no such case."""
        raise Inapplicable("case")

    def repaired(self) -> Sample:
        """The valid twin of an invalid case."""
        return self

    def plain(self) -> Sample | None:
        """The case without what a generic variant or the second gradient has added, if there is such a case."""
        return None

    def halved(self) -> Sample:
        """A large case at half its size. Raises Inapplicable if it is no longer large."""
        raise Inapplicable("size")

    def for_cpu(self) -> Sample:
        """The form of the case that the CPU is asked to run, when the case has failed on a card."""
        return self
