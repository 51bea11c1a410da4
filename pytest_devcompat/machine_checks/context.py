"""What every check needs: a target, the run's limits, and a new process with the device open."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import psutil

from pytest_devcompat.device import Device
from pytest_devcompat.engine.execution.launcher import Launchers
from pytest_devcompat.engine.execution.process import START_SECONDS, RequestFailed, Worker, WorkerLost
from pytest_devcompat.engine.settings import Settings
from pytest_devcompat.engine.target import Target
from pytest_devcompat.machine_checks.result import Result
from pytest_devcompat.system import memory

DEFAULT_CAP = 2 << 30


@dataclass(frozen=True)
class Cluster:
    """Where the ranks of several machines meet."""

    master: str
    port: int
    counts: Sequence[int]
    node: int


@dataclass(frozen=True)
class Rig:
    launchers: Launchers
    settings: Settings
    target: Target
    device: Device
    cards: Sequence[int] = ()
    """All that the run has of this kind, for this framework."""
    asked_cap: int | None = None
    cluster: Cluster | None = None

    @property
    def seconds(self) -> float:
        return self.settings.timeout_on(self.device)

    def host_cap(self) -> int:
        return memory.cap(self.asked_cap, DEFAULT_CAP)

    def run(self, check: Callable[[Rig], Result]) -> Result:
        if not (self.target.backend.folder / "workloads.py").exists():
            return Result("not-run", f"the {self.target.backend.name} backend has no workloads.py")
        try:
            return check(self)
        except (WorkerLost, RequestFailed) as error:
            return failure(error)

    @contextlib.contextmanager
    def process(self, with_every_card: bool = False, with_all_memory: bool = False) -> Iterator[Process]:
        launcher = self.launchers.of_target(self.target)
        if self.device.is_accelerator:
            variables = self.target.backend.devices.environment(self.device, self.target.record.version)
            if with_every_card:
                variables = {**variables, **self.target.backend.devices.every_card(self.device.kind, self.cards)}
            # Logs of each kernel's selection would be most of a step's time.
            worker = launcher.spawn({name: value for name, value in variables.items() if "LOG" not in name})[0]
        else:
            worker = launcher.start_on_cpu()
        try:
            yield Process(worker, self, with_all_memory)
        finally:
            worker.stop()


class Process:
    def __init__(self, worker: Worker, rig: Rig, whole: bool) -> None:
        self._worker, self._seconds = worker, rig.seconds
        opened = self.perform("memory.open_device", START_SECONDS, **asdict(rig.device), whole=whole)
        self._process = psutil.Process(opened["pid"])

    def perform(self, task: str, more_seconds: float = 0, **arguments: Any) -> dict[str, Any]:
        return self._worker.ask("perform", self._seconds + more_seconds, task=task, **arguments)

    def host_bytes(self) -> int:
        try:
            return memory.held_by(self._process)
        except psutil.Error:
            raise WorkerLost("the process died") from None


def failure(error: Exception, during: str = "") -> Result:
    verdict = "error" if not isinstance(error, WorkerLost) else "timeout" if error.timed_out else "crash"
    return Result(verdict, f"{during}: {error}" if during else str(error))  # type: ignore[arg-type]
