"""Runs trials on one device, in a worker that it replaces whenever that is lost or suspect."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from pytest_devcompat.device import Device
from pytest_devcompat.machine.error_kinds import kind_of
from pytest_devcompat.ops.choices import Case
from pytest_devcompat.probing import judge
from pytest_devcompat.probing.budget import Budget, OutOfTime
from pytest_devcompat.probing.outcome import Outcome, Outcomes
from pytest_devcompat.probing.plan import Probe
from pytest_devcompat.probing.target import Target
from pytest_devcompat.probing.trial import Trial
from pytest_devcompat.probing.workers.launcher import CAN_FORK, Launcher
from pytest_devcompat.probing.workers.process import RequestFailed, Worker, WorkerLost

HISTORY_LENGTH = 500
NEEDED_MEGABYTES = 128
"""A card that cannot hold this much would fail ops through no fault of theirs."""
STALL_SECONDS = 15
RELEASE_SECONDS = 1
"""For a driver to take a card back from a process that has just died."""

Step = tuple[Probe, Case]


class DeviceDown(Exception):
    """A new process cannot use the device. That is the machine's state, and no op's fault."""


class Station:
    def __init__(self, launcher: Launcher, target: Target, device: Device, timeout: float, budget: Budget) -> None:
        self._launcher, self._target, self._budget = launcher, target, budget
        self.device, self.timeout = device, timeout
        self._worker: Worker | None = None
        self.history: deque[Step] = deque(maxlen=HISTORY_LENGTH)
        """What the latest worker has run."""
        self.starts = self.runs = 0
        self.stall = ""
        """Set if the budget ran out in a case that may have been hanging."""
        self.on_timed: Callable[[Trial, float], None] = lambda trial, seconds: None

    @property
    def restarts_cheaply(self) -> bool:
        return CAN_FORK and not self.device.is_accelerator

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

    def run(self, trial: Trial, check: bool = False, backward: bool = True) -> Outcomes:
        """With `check`, damage that the trial has left in the process counts as its failure."""
        request: dict[str, Any] | None
        request, inputs = trial.request(backward)
        worker = self._worker or self.restart()
        self.history.append((trial.probe, trial.case))
        self.runs += 1
        outcomes: Outcomes = {}
        replies = {}
        for phase in trial.probe.op.phases:
            left = self._budget.limit(self.timeout) if request else min(self.timeout, self._budget.left)
            seconds = max(left, min(self.timeout, 1))
            try:
                reply, results = worker.exchange(request, inputs, seconds)
            except WorkerLost as lost:
                if lost.timed_out and STALL_SECONDS < seconds < self.timeout:
                    api = trial.probe.binding.api
                    self.stall = f"{api} had given no answer for {seconds:.0f} s when the budget ended, and may hang"
                outcomes[phase] = self._loss(lost)
                break
            request, outcomes[phase] = None, judge.judge(trial, phase, reply, results)
            if not outcomes[phase].raised:
                replies[phase] = reply
                if self.device.is_accelerator:
                    reply["kernels"] = judge.fallback_kernels(self._target.backend, worker.log(*reply["log"]))
            if reply["last"]:
                break
        if self.device.is_accelerator:
            self._place(trial, outcomes, replies)
        if len(replies) == len(trial.probe.op.phases):
            self.on_timed(trial, sum(reply["seconds"] for reply in replies.values()))
        if self._worker and (check or (outcomes[phase].raised and self.device.is_accelerator)):
            outcomes[phase] = self._after_check(worker, outcomes[phase])
        if backward and phase != trial.probe.op.phases[-1]:
            outcomes[phase] = replace(outcomes[phase], ends_case=True)
        return outcomes

    def _open(self, cold: bool) -> Worker:
        step = "cannot be opened"
        try:
            if self.device.is_accelerator:
                variables = self._target.backend.environment(self.device, self._target.record["version"])
                self._worker, _ = self._launcher.spawn(variables)
            else:
                self._worker = self._launcher.start_on_cpu()
            self._worker.ask("open", kind=self.device.kind, index=self.device.index, cold=cold)
            if self.device.is_accelerator and not cold:
                step = f"cannot hold {NEEDED_MEGABYTES} MB of data, so it is out of memory or has failed"
                self._worker.ask("check", megabytes=NEEDED_MEGABYTES)
        except (WorkerLost, RequestFailed) as error:
            self.stop()
            state = "is out of memory" if kind_of(str(error)) == "out-of-memory" else step
            raise DeviceDown(f"{self.device} {state} ({self._target.backend.name}: {error})") from None
        return self._worker

    def _loss(self, lost: WorkerLost) -> Outcome:
        self._worker = None
        if lost.timed_out and self._budget.left <= 0:
            raise OutOfTime
        return Outcome("timeout", "hang", str(lost)) if lost.timed_out else Outcome("crash", "death", str(lost))

    def _place(self, trial: Trial, outcomes: Outcomes, replies: dict[str, dict[str, Any]]) -> None:
        kernels = {phase: reply["kernels"] for phase, reply in replies.items()}
        if not trial.probe.op.procedure_phase:
            kernels = judge.kernels_by_phase(kernels.get("forward", ()), kernels.get("backward", ()))
        for phase, reply in replies.items():
            places = () if trial.is_empty else reply["devices"]  # a tensor with no memory may claim any place
            outcomes[phase] = judge.with_placement(outcomes[phase], self.device, kernels[phase], places)

    def _after_check(self, worker: Worker, outcome: Outcome) -> Outcome:
        try:
            worker.ask("check", self.timeout, megabytes=int(self.device.is_accelerator))
        except WorkerLost as lost:
            damage = self._loss(lost)
        except RequestFailed as error:
            self.stop()
            damage = Outcome("error", "sticky", f"the device was left unusable: {error}", poisoned=True)
        else:
            return outcome
        if outcome.raised and self.device.is_accelerator:
            return replace(outcome, poisoned=True)
        return replace(damage, late=True)
