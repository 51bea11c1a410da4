"""Runs samples on one device, and turns what the worker answers, or its death, into outcomes."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace

from pytest_devcompat.device import Device
from pytest_devcompat.engine.checking import placement
from pytest_devcompat.engine.checking.judge import judge_exception
from pytest_devcompat.engine.checking.known_defects import KnownDefects
from pytest_devcompat.engine.checking.outcome import Outcome, Outcomes, last_phase
from pytest_devcompat.engine.execution.launcher import Launchers
from pytest_devcompat.engine.execution.lifecycle import Step, WorkerLife
from pytest_devcompat.engine.execution.messages import CaseRequest, PhaseReply
from pytest_devcompat.engine.execution.process import RequestFailed, Worker, WorkerLost
from pytest_devcompat.engine.planning.budget import Budget, OutOfTime
from pytest_devcompat.engine.planning.probe import Probe
from pytest_devcompat.engine.planning.sample import Sample
from pytest_devcompat.engine.settings import Settings
from pytest_devcompat.engine.target import Target
from pytest_devcompat.ops.dtypes import Array

STALL_SECONDS = 15
"""A case that has been silent for longer when the budget ends is mentioned, because it may be hanging."""
SHORTEST_ALLOWANCE = 1.0
"""A phase that has started gets this many seconds, even if the budget ends sooner."""


class DeviceSession:
    def __init__(
        self, launchers: Launchers, target: Target, device: Device, settings: Settings, budget: Budget
    ) -> None:
        """`device` need not be the target's own: it may be the CPU, or an identical card."""
        self.device = device
        self.on_card = device.is_accelerator
        self.life = WorkerLife(launchers.of_target(target), target, device, budget, launchers.supervisor.log)
        self.runs = 0
        self.latest_seconds = 0.0
        """How long the phases of the latest case took in the worker."""
        self.stall = ""
        """A sentence for the user, if the budget ran out in a case that may have been hanging."""
        self.on_timed: Callable[[Sample, float], None] | None = None
        """Is told the seconds of each sample that gave results in every phase."""
        self._backend = target.backend
        self._settings = settings
        self._budget = budget
        self._defects = KnownDefects.of(target, settings)
        self._traceable: frozenset[str] | None = None

    def timeout_for(self, probe: Probe) -> float:
        return self._settings.timeout_on(self.device, probe.is_compiled)

    def run(self, sample: Sample, *, backward: bool = True, check: bool = False, fresh: bool = False) -> Outcomes:
        """With `check`, damage that the sample leaves in the process counts as its failure.

        With `fresh`, the sample is the first of a new process.
        """
        return self.run_batch([sample], backward=backward, check=check, fresh=fresh)[0]

    def run_batch(
        self, samples: Sequence[Sample], *, backward: bool, check: bool, fresh: bool = False, span: float = 0
    ) -> list[Outcomes]:
        """Runs the first sample of one probe, and those after it that start within `span` seconds.

        The batch also ends early if the worker is lost, and on a card after any exception. `check` applies only if the
        last sample is reached.
        """
        probe = samples[0].probe
        requests = [sample.request(backward) for sample in samples]
        worker = self.life.worker_for(probe, self._may_damage(samples[0]), fresh)
        replies, lost = self._send(worker, requests, probe, span)
        results = self._judge_batch(samples, deque(replies), lost)

        outcomes = results[-1]
        phase = last_phase(outcomes)
        wants_check = check and len(results) == len(samples)
        # An exception can leave a card unusable, and then the next case would be blamed.
        if worker.alive and (wants_check or (self.on_card and outcomes[phase].raised)):
            outcomes[phase] = self._check_worker(worker, probe, outcomes[phase])

        for sample, outcomes in zip(samples, results, strict=False):
            phase = last_phase(outcomes)
            if backward and phase != probe.phases[-1]:
                outcomes[phase] = replace(outcomes[phase], ends_case=True)
            was_accepted = not outcomes[probe.phases[0]].raised
            if was_accepted and self._may_damage(sample):
                self.life.note_hazard(probe)
        return results

    def compute(self, probe: Probe, request: CaseRequest) -> list[Sequence[Array]] | Outcome:
        """Returns the results of each phase without judging them, or the failure if there is one."""
        worker = self.life.worker_for(probe, is_hazardous=False, fresh=False)
        replies, lost = self._send(worker, [request], probe, span=0)
        if lost:
            return self._loss(lost, probe)
        if replies[-1].error is not None:
            return judge_exception(probe, replies[-1])
        return [reply.arrays for reply in replies]

    def traceable_apis(self, probe: Probe) -> frozenset[str]:
        """The public APIs of the framework's release. A needs file can have called no others."""
        if self._traceable is None:
            worker = self.life.worker_for(probe, is_hazardous=False, fresh=False)
            self._traceable = frozenset(worker.ask("traceable")["apis"])
        return self._traceable

    def _may_damage(self, sample: Sample) -> bool:
        # A card has other kernels than the CPU, so the hazards that are known on the CPU do not justify a slow restart.
        if self.on_card:
            return bool(sample.invalid)
        return self._defects.is_hazardous(sample)

    def _send(
        self, worker: Worker, requests: Sequence[CaseRequest], probe: Probe, span: float
    ) -> tuple[list[PhaseReply], WorkerLost | None]:
        self._budget.raise_if_spent()
        timeout = self.timeout_for(probe)

        def allowance() -> float:
            return min(timeout, max(self._budget.left, SHORTEST_ALLOWANCE))

        return worker.run(requests, span, allowance, with_logs=self.on_card)

    def _judge_batch(
        self, samples: Sequence[Sample], unread: deque[PhaseReply], lost: WorkerLost | None
    ) -> list[Outcomes]:
        probe = samples[0].probe
        results: list[Outcomes] = []
        for sample in samples:
            if not unread and not lost:
                break
            self.runs += 1
            if not probe.own_cases:
                self.life.history.append(Step(probe, sample.case))
            replies = _take_replies_of_one_case(probe, unread)
            outcomes = self._judge(sample, replies)
            results.append(outcomes)
            is_complete = any(reply.last for reply in replies.values())
            if lost and not is_complete:
                unanswered_phase = probe.phases[len(replies)]
                outcomes[unanswered_phase] = self._loss(lost, probe)
                return results
        if lost:  # It died after its last reply.
            results[-1][last_phase(results[-1])] = replace(self._loss(lost, probe), late=True)
        return results

    def _judge(self, sample: Sample, replies: dict[str, PhaseReply]) -> Outcomes:
        outcomes: Outcomes = {}
        with_results = {}
        for phase, reply in replies.items():
            if reply.error is None:
                outcomes[phase] = sample.judge(phase, reply)
                with_results[phase] = reply
            else:
                outcomes[phase] = judge_exception(sample.probe, reply)
        if self.on_card:
            kernels = placement.kernels_on_cpu(sample.probe, with_results)
            for phase, reply in with_results.items():
                places = sample.places_to_check(reply)
                outcomes[phase] = placement.with_placement(outcomes[phase], self.device, kernels[phase], places)
        self.latest_seconds = sum(reply.seconds for reply in with_results.values())
        if self.on_timed and len(with_results) == len(sample.probe.phases):
            self.on_timed(sample, self.latest_seconds)
        return outcomes

    def _loss(self, lost: WorkerLost, probe: Probe) -> Outcome:
        """Raises OutOfTime if it was the budget that ended the worker."""
        if not lost.timed_out:
            return Outcome("crash", "death", str(lost))
        if self._budget.left > 0:
            return Outcome("timeout", "hang", str(lost))
        if STALL_SECONDS < lost.waited < self.timeout_for(probe):
            api = probe.binding.api
            self.stall = f"{api} had given no answer for {lost.waited:.0f} s when the budget ended, and may hang"
        raise OutOfTime

    def _check_worker(self, worker: Worker, probe: Probe, outcome: Outcome) -> Outcome:
        """Stirs the worker's heap and uses its card. Returns the outcome, changed if that brings damage to light."""
        try:
            worker.ask("check", self.timeout_for(probe), megabytes=1 if self.on_card else 0)
        except WorkerLost as lost:
            damage = self._loss(lost, probe)
        except RequestFailed as error:
            self.life.distrust("the last process can no longer use the device")
            damage = Outcome("error", "sticky", f"the device was left unusable: {error}", poisoned=True)
        else:
            return outcome
        if outcome.raised and self.on_card:
            return replace(outcome, poisoned=True)
        return replace(damage, late=True)


def _take_replies_of_one_case(probe: Probe, unread: deque[PhaseReply]) -> dict[str, PhaseReply]:
    replies = {}
    for phase in probe.phases:
        if not unread:
            break
        replies[phase] = unread.popleft()
        if replies[phase].last:
            break
    return replies
