"""A job's use of the CPU, of memory and of cards, over time."""

from __future__ import annotations

import threading
import time
from dataclasses import dataclass, field

import psutil

from pytest_devcompat.monitor.job import Job
from pytest_devcompat.system import cards
from pytest_devcompat.system.memory import MB

CPU, HOST = "CPU", "host memory"
MOST_POINTS = 2000
CARD_SECONDS = 1


@dataclass
class Series:
    """Percent of a core for the CPU, else bytes. A job of any length keeps a bounded number of points."""

    points: list[tuple[float, float]] = field(default_factory=list)
    latest: float = 0
    peak: float = 0
    total: int = 0
    """The card's size."""
    is_the_jobs: bool = True
    """False for a card's figure that others have a part in."""
    _stride: int = 1
    _count: int = 0

    def add(self, seconds: float, value: float) -> None:
        self.latest, self.peak = value, max(self.peak, value)
        if self._count % self._stride == 0:
            self.points.append((round(seconds, 2), value))
        self._count += 1
        if len(self.points) > MOST_POINTS:
            self.points, self._stride = self.points[::2], 2 * self._stride


class Sampler:
    def __init__(self) -> None:
        """Make it before the job starts, to see which cards were free."""
        surveys = {kind: cards.survey(kind) for kind in ("npu", "gpu")}
        self.notes = [f"{found.trouble}, so those cards are not watched" for found in surveys.values() if found.trouble]
        self._kinds = [kind for kind, found in surveys.items() if found.cards]
        self._busy = {f"{kind}:{i}" for kind in surveys for i, card in enumerate(surveys[kind].cards) if card.busy}
        self.series = {CPU: Series(), HOST: Series()}
        self._ended = threading.Event()
        self._started = self._last = time.monotonic()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    def follow(self, job: Job) -> None:
        # A vendor's tool can take seconds to answer.
        if self._kinds:
            threading.Thread(target=self._sample_cards, args=(job,), daemon=True).start()

    def sample(self, job: Job) -> None:
        held, cpu_seconds = job.usage()
        last, self._last = self._last, time.monotonic()
        if held:
            self.series[CPU].add(self.seconds, round(100 * cpu_seconds / max(self._last - last, 1e-3)))
            self.series[HOST].add(self.seconds, held)

    def end(self) -> dict[str, Series]:
        self._ended.set()
        return dict(self.series)

    def _sample_cards(self, job: Job) -> None:
        while not self._ended.wait(CARD_SECONDS):
            for kind in self._kinds:
                for index, card in enumerate(cards.survey(kind).cards):
                    if card.total_mb and not self._ended.is_set():
                        self.add_card(f"{kind}:{index}", card, job.pids)

    def add_card(self, name: str, card: cards.Card, pids: set[int]) -> None:
        """In a container the tool shows the host's process ids, or none, and then the whole card is all there is."""
        own = sum(holder.used_mb for holder in card.holders if holder.pid in pids)
        is_alone = name not in self._busy and not any(
            psutil.pid_exists(holder.pid) and holder.pid not in pids for holder in card.holders
        )
        key = f"{name} memory" + " in all" * (not own)
        series = self.series.setdefault(key, Series(total=card.total_mb * MB))
        series.is_the_jobs &= bool(own) or is_alone
        series.add(self.seconds, (own or card.used_mb) * MB)
