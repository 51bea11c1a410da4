"""Runs samples on one device, in a worker that it replaces whenever that is lost or failure."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from pytest_devcompat.device import Device
from pytest_devcompat.engine.checking import judge
from pytest_devcompat.engine.checking.outcome import Outcome, Outcomes
from pytest_devcompat.engine.execution.launcher import CAN_FORK, Launcher
from pytest_devcompat.engine.execution.process import Message, RequestFailed, Worker, WorkerLost
from pytest_devcompat.engine.planning.budget import Budget, OutOfTime
from pytest_devcompat.engine.planning.probe import Probe
from pytest_devcompat.engine.planning.sample import Sample
from pytest_devcompat.engine.settings import Settings
from pytest_devcompat.engine.target import Target
from pytest_devcompat.logs.error_kinds import kind_of
from pytest_devcompat.ops.choices import Case

HISTORY_LENGTH = 500
NEEDED_MEGABYTES = 128
"""A card that cannot hold this much would fail ops through no fault of theirs."""
STALL_SECONDS = 15
RELEASE_SECONDS = 1
"""For a driver to take a card back from a process that has just died."""

Step = tuple[Probe, Case]


class DeviceDown(Exception):
    """A new process cannot use the device. That is the machine's state, and no op's fault."""


class DeviceSession:
    def __init__(self, launcher: Launcher, target: Target, device: Device, settings: Settings, budget: Budget) -> None:
        self._launcher, self._target, self._settings, self._budget = launcher, target, settings, budget
        self.device, self.on_card = device, device.is_accelerator
        self._timeout = settings.timeout_on(device)
        """That of the latest request."""
        self._worker: Worker | None = None
        self.history: deque[Step] = deque(maxlen=HISTORY_LENGTH)
        """What the latest worker has run."""
        self.starts = self.runs = 0
        self.stall = ""
        """Set if the budget ran out in a case that may have been hanging."""
        self.on_timed: Callable[[Sample, float], None] = lambda sample, seconds: None

    @property
    def restarts_cheaply(self) -> bool:
        return CAN_FORK and not self.on_card

    def timeout_for(self, probe: Probe) -> float:
        return self._settings.timeout_on(self.device, probe.is_compiled)

    def stop(self) -> None:
        if self._worker:
            self._worker.stop()
        self._worker = None

    def restart(self, cold: bool = False) -> Worker:
        """The old worker ends first: a card never has two. A cold one has run no op at all."""
        self.stop()
        self.history.clear()
        self._budget.limit(0)
        self.starts += 1
        try:
            return self._open(cold)
        except DeviceDown:
            time.sleep(RELEASE_SECONDS)
            return self._open(cold)

    def run(self, sample: Sample, check: bool = False, backward: bool = True) -> Outcomes:
        """With `check`, damage that the sample has left in the process counts as its failure."""
        return self.run_batch([sample], check, backward)[0]

    def run_batch(self, samples: Sequence[Sample], check: bool, backward: bool, span: float = 0) -> list[Outcomes]:
        """The outcomes of the first sample and of those that start within `span` seconds. `check` is for the last."""
        requests = [sample.request(backward) for sample in samples]
        worker = self._worker or self.restart()
        self._budget.limit(0)
        self._timeout = max(self.timeout_for(sample.probe) for sample in samples)
        replies, lost = worker.run(requests, span, self._allowance, with_logs=self.on_card)
        if lost:
            self._worker = None
        ended: list[Outcomes] = []
        unread = deque(replies)
        for sample in samples:
            if not (unread or lost):
                break
            self.history.append((sample.probe, sample.case))
            self.runs += 1
            outcomes, complete = self._judged(sample, unread)
            if lost and not complete:
                outcomes[sample.probe.phases[len(outcomes)]] = self._loss(lost, sample.probe.binding.api)
                lost = None
            ended.append(outcomes)
        last, phase = ended[-1], next(reversed(ended[-1]))
        if lost:  # after the last reply
            last[phase] = replace(self._loss(lost, samples[-1].probe.binding.api), late=True)
        elif self._worker and ((check and len(ended) == len(samples)) or (last[phase].raised and self.on_card)):
            last[phase] = self._after_check(worker, last[phase], samples[len(ended) - 1].probe.binding.api)
        for sample, outcomes in zip(samples, ended, strict=False):
            if backward and (phase := next(reversed(outcomes))) != sample.probe.phases[-1]:
                outcomes[phase] = replace(outcomes[phase], ends_case=True)
        return ended

    def run_request(self, request: Message) -> list[Message | Outcome]:
        """For code that is no sample: the reply of each phase that gave results, and then its failure, if any."""
        worker = self._worker or self.restart()
        self._budget.limit(0)
        self._timeout = self._settings.timeout_on(self.device)
        replies, lost = worker.run([request], 0, self._allowance, with_logs=self.on_card)
        backend = self._target.backend
        results = [judge.judge_error(backend, reply[0]["error"]) if "error" in reply[0] else reply for reply in replies]
        if lost:
            return [*results[: 1 if request[0]["trainable"] else 0], self._loss(lost, "a traced call")]
        if isinstance(results[-1], Outcome) and self.on_card:
            results[-1] = self._after_check(worker, results[-1], "a traced call")
        return results

    @cached_property
    def traceable(self) -> frozenset[str]:
        return frozenset((self._worker or self.restart()).ask("traceable")["apis"])

    def _allowance(self) -> float:
        return max(min(self._timeout, self._budget.left), min(self._timeout, 1))

    def _judged(self, sample: Sample, unread: deque[Message]) -> tuple[Outcomes, bool]:
        """Takes the sample's replies, and tells whether they were all there."""
        outcomes: Outcomes = {}
        results, complete = {}, False
        for phase in sample.probe.phases:
            if complete or not unread:
                break
            reply, arrays = unread.popleft()
            outcomes[phase], complete = judge.judge(sample, phase, reply, arrays), reply["last"]
            if not outcomes[phase].raised:
                results[phase] = reply
        if self.on_card:
            self._place(sample, outcomes, results)
        if len(results) == len(sample.probe.phases):
            self.on_timed(sample, sum(reply["seconds"] for reply in results.values()))
        return outcomes, complete

    def _open(self, cold: bool) -> Worker:
        step = "cannot be opened"
        try:
            if self.on_card:
                variables = self._target.backend.devices.environment(self.device, self._target.record.version)
                self._worker, _ = self._launcher.spawn(variables)
            else:
                self._worker = self._launcher.start_on_cpu()
            self._worker.ask("open", kind=self.device.kind, index=self.device.index, cold=cold)
            if self.on_card and not cold:
                step = f"cannot hold {NEEDED_MEGABYTES} MB of data, so it is out of memory or has failed"
                self._worker.ask("check", megabytes=NEEDED_MEGABYTES)
        except (WorkerLost, RequestFailed) as error:
            self.stop()
            state = "is out of memory" if kind_of(str(error)) == "out-of-memory" else step
            raise DeviceDown(f"{self.device} {state} ({self._target.backend.name}: {error})") from None
        return self._worker

    def _loss(self, lost: WorkerLost, api: str) -> Outcome:
        self._worker = None
        if lost.timed_out and self._budget.left <= 0:
            if STALL_SECONDS < lost.waited < self._timeout:
                self.stall = f"{api} had given no answer for {lost.waited:.0f} s when the budget ended, and may hang"
            raise OutOfTime
        return Outcome("timeout", "hang", str(lost)) if lost.timed_out else Outcome("crash", "death", str(lost))

    def _place(self, sample: Sample, outcomes: Outcomes, replies: dict[str, dict[str, Any]]) -> None:
        backend = self._target.backend
        kernels = {phase: judge.fallback_kernels(backend, reply["log"]) for phase, reply in replies.items()}
        if not sample.probe.procedure_phase:
            kernels = judge.kernels_by_phase(kernels.get("forward", ()), kernels.get("backward", ()))
        for phase, reply in replies.items():
            # A tensor with no memory may claim any place, and a predictor hands its results to the host.
            is_empty = sample.is_empty or any(output.value.size == 0 for output in sample.expectation.outputs)
            places = () if is_empty or sample.probe.mode == "deploy" else reply["devices"]
            outcomes[phase] = judge.with_placement(outcomes[phase], self.device, kernels[phase], places)

    def _after_check(self, worker: Worker, outcome: Outcome, api: str) -> Outcome:
        try:
            worker.ask("check", self._timeout, megabytes=int(self.on_card))
        except WorkerLost as lost:
            damage = self._loss(lost, api)
        except RequestFailed as error:
            self.stop()
            damage = Outcome("error", "sticky", f"the device was left unusable: {error}", poisoned=True)
        else:
            return outcome
        if outcome.raised and self.on_card:
            return replace(outcome, poisoned=True)
        return replace(damage, late=True)
