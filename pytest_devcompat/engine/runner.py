"""Runs lanes in background threads, so that several cards, or cores, work at once."""

from __future__ import annotations

import contextlib
import os
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pytest_devcompat.device import Device
from pytest_devcompat.engine.execution.launcher import Launchers
from pytest_devcompat.engine.execution.supervisor import RunEnded
from pytest_devcompat.engine.job import Job
from pytest_devcompat.engine.planning.budget import Budget
from pytest_devcompat.engine.planning.plan import most_informative_first, same_cases_together
from pytest_devcompat.engine.planning.probe import Probe
from pytest_devcompat.engine.settings import Settings
from pytest_devcompat.engine.triage.recheck import Baseline
from pytest_devcompat.matrix.records import Cell, CellKey, key_of

MOST_CPU_LANES = 4
"""One thread computes references and judges, so more lanes than this would only wait for it."""

News = list[tuple[str, Any]]


def lane_name(settings: Settings, label: str, device: Device, op: str) -> str:
    """What shares a name runs in one thread, and under xdist in one of its workers."""
    if device.is_accelerator and not settings.share_card:
        return str(device)
    return f"{label} {device}" if _is_whole_target(settings, device) else f"{device} {op}"


def _is_whole_target(settings: Settings, device: Device) -> bool:
    """A budget has to be shared out over all of a target's ops, and `smoke` has no time for a worker for each."""
    return device.is_accelerator or bool(settings.budget) or settings.level == "smoke"


def in_lanes(settings: Settings, probes: Sequence[Probe]) -> dict[str, list[Probe]]:
    lanes: dict[str, list[Probe]] = {}
    for probe in probes:
        lanes.setdefault(lane_name(settings, probe.target.label, probe.target.device, probe.op.name), []).append(probe)
    for name, lane in lanes.items():
        is_whole = _is_whole_target(settings, lane[0].target.device)
        lanes[name] = most_informative_first(lane) if is_whole else same_cases_together(lane)
    return lanes


class Runner:
    def __init__(
        self, settings: Settings, cases: Path, launchers: Launchers, started: float, baseline: Baseline | None = None
    ) -> None:
        """The time from `started` to the first lane's start is the set-up, and counts against each budget."""
        self._settings, self._cases, self._launchers, self._started = settings, cases, launchers, started
        self._baseline, self._setup_seconds = baseline, 0.0
        self._changed = threading.Condition()
        self._cells: dict[CellKey, Cell] = {}
        self._news: News = []
        self._failure: BaseException | None = None

    def start(self, lanes: Sequence[Sequence[Probe]]) -> None:
        self._setup_seconds = self._setup_seconds or time.monotonic() - self._started
        queued = [lane for lane in lanes if not (lane[0].target.device.is_accelerator or self._settings.budget)]
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        # One lane more than cores, since each waits for its worker part of the time.
        queues = [queued] * min(cores + 1, MOST_CPU_LANES, len(queued))
        for queue in queues + [[lane] for lane in lanes if not any(lane is other for other in queued)]:
            threading.Thread(target=self._work_through, args=(queue,), daemon=True).start()

    def wait_for(self, key: CellKey) -> Cell:
        with self._changed:
            while key not in self._cells:
                if self._failure:
                    raise RuntimeError("pytest-devcompat has failed; the framework is not at fault") from self._failure
                self._changed.wait(1)  # on Windows, a wait without a limit would shut out Ctrl-C
            return self._cells[key]

    def take_news(self) -> News:
        with self._changed:
            news, self._news = self._news, []
            return news

    def _publish(self, kind: str, value: Any) -> None:
        self._launchers.supervisor.raise_if_ended()
        with self._changed:
            self._news.append((kind, value))
            if kind == "cell":
                self._cells[key_of(value)] = value
                self._changed.notify_all()

    def _work_through(self, queue: list[Sequence[Probe]]) -> None:
        try:
            while probes := self._next(queue):
                budget = Budget(self._settings.budget_on(probes[0].target.device) - self._setup_seconds)
                launcher_of = self._launchers.of_target
                Job(self._settings, self._cases, launcher_of, budget, self._publish, self._baseline).run(probes)
        except RunEnded:
            pass
        except Exception as error:
            with self._changed:
                self._failure = error
                self._changed.notify_all()

    @staticmethod
    def _next(queue: list[Sequence[Probe]]) -> Sequence[Probe]:
        with contextlib.suppress(IndexError):
            return queue.pop(0)
        return ()
