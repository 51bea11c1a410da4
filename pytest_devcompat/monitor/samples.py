"""Measures a job's use of the CPU, of host memory and of each card's memory, over time."""

from __future__ import annotations

import threading
import time
from dataclasses import dataclass, field

import psutil

from pytest_devcompat.monitor.growth import Point
from pytest_devcompat.monitor.job import Job
from pytest_devcompat.system import cards
from pytest_devcompat.system.memory import MB, in_words

# The names of the two series that every job has.
CPU = "CPU"
HOST_MEMORY = "host memory"

MOST_POINTS = 2000
SHORTEST_INTERVAL = 0.001
CARD_INTERVAL = 1
"""The seconds between two questions to a vendor's tool."""


@dataclass
class Series:
    """The values of one measure. They are percent of a core for the CPU, and else bytes."""

    points: list[Point] = field(default_factory=list)
    latest: float = 0
    peak: float = 0
    card_bytes: int = 0
    """The size of the card's memory, if the series is a card's."""
    is_the_jobs: bool = True
    """False if the values include the memory of other jobs on the card."""
    _stride: int = 1
    _count: int = 0

    def add(self, seconds: float, value: float) -> None:
        self.latest = value
        self.peak = max(self.peak, value)
        if self._count % self._stride == 0:
            self.points.append((round(seconds, 2), value))
        self._count += 1
        if len(self.points) > MOST_POINTS:
            # A job may run for weeks, so from now on only every second point is kept.
            self.points = self.points[::2]
            self._stride *= 2


class Sampler:
    """Create it before the job starts, so that it sees which cards were free."""

    def __init__(self) -> None:
        self.series = {CPU: Series(), HOST_MEMORY: Series()}
        self.notes: list[str] = []
        self._card_kinds: list[str] = []
        self._busy_before: set[str] = set()
        for kind in cards.SURVEYED_KINDS:
            self._note_cards(kind)
        self._has_ended = threading.Event()
        self._start_time = time.monotonic()
        self._last_sample_time = self._start_time

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._start_time

    def watch_cards(self, job: Job) -> None:
        """The cards have a thread of their own, because a vendor's tool can take seconds to answer."""
        if self._card_kinds:
            threading.Thread(target=self._sample_cards_until_end, args=(job,), daemon=True).start()

    def sample_host(self, job: Job) -> None:
        usage = job.usage()
        now = time.monotonic()
        interval = max(now - self._last_sample_time, SHORTEST_INTERVAL)
        self._last_sample_time = now
        if usage.memory:
            self.series[CPU].add(self.seconds, round(100 * usage.cpu_seconds / interval))
            self.series[HOST_MEMORY].add(self.seconds, usage.memory)

    def sample_card(self, device: str, card: cards.Card, job_pids: set[int]) -> None:
        job_mb = sum(holder.used_mb for holder in card.holders if holder.pid in job_pids)
        if job_mb:
            self._card_series(f"{device} memory", card).add(self.seconds, job_mb * MB)
            return
        # In a container the tool shows the host's process ids, or none. Only the whole card can be measured then.
        series = self._card_series(f"{device} memory in all", card)
        series.add(self.seconds, card.used_mb * MB)
        has_other_job = any(holder.pid not in job_pids and psutil.pid_exists(holder.pid) for holder in card.holders)
        if has_other_job or device in self._busy_before:
            series.is_the_jobs = False

    def end(self) -> dict[str, Series]:
        self._has_ended.set()
        return dict(self.series)

    def _note_cards(self, kind: str) -> None:
        survey = cards.survey(kind)
        if survey.failure:
            self.notes.append(f"{survey.failure.message}, so those cards are not watched")
        if survey.cards:
            self._card_kinds.append(kind)
        for index, card in enumerate(survey.cards):
            if card.busy:
                self._busy_before.add(f"{kind}:{index}")

    def _card_series(self, name: str, card: cards.Card) -> Series:
        return self.series.setdefault(name, Series(card_bytes=card.total_mb * MB))

    def _sample_cards_until_end(self, job: Job) -> None:
        while not self._has_ended.wait(CARD_INTERVAL):
            for kind in self._card_kinds:
                for index, card in enumerate(cards.survey(kind).cards):
                    if card.total_mb and not self._has_ended.is_set():
                        self.sample_card(f"{kind}:{index}", card, job.pids)


def value_in_words(series_name: str, value: float) -> str:
    return f"{value:.0f}%" if series_name == CPU else in_words(value)


def scaled(value: float, low: float, high: float) -> float:
    """Where the value lies between the two, from 0 to 1, for a plot."""
    return (value - low) / (high - low) if high != low else 0
