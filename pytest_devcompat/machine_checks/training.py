"""Trains a tiny model for thousands of steps, and measures its memory and the time of its steps."""

from __future__ import annotations

import itertools
import time
from dataclasses import dataclass, field

from pytest_devcompat.engine.execution.process import RequestFailed
from pytest_devcompat.machine_checks.context import CheckContext, CheckProcess
from pytest_devcompat.monitor.growth import Growth, Point, growth_of

# The two kinds of memory, as messages and `machine.json` name them.
HOST = "host"
DEVICE = "device"

STEPS = {"smoke": 1280, "default": 2048, "deep": 20480}
MOST_DOUBLINGS = 2
MOST_STEPS_PER_SAMPLE = 32
FIXED_BATCH_SIZES = (4,)
CHANGING_BATCH_SIZES = tuple(range(1, 17))
LEAK_BYTES_PER_STEP = 1024
"""Slower growth is no leak. Paddle itself keeps 230 bytes a step, and so needs four million steps for a gigabyte."""
FAST_GROWTH_SHARE = 1 / 128
"""Memory grows fast if it takes this share of the cap from one sample to the next."""


@dataclass
class Training:
    """The samples of one training run. Each point has the number of its step."""

    steps: int = 0
    host_bytes: list[Point] = field(default_factory=list)
    device_bytes: list[Point] = field(default_factory=list)
    """It is empty if the framework does not report its device memory."""
    step_seconds: list[Point] = field(default_factory=list)
    losses: list[float] = field(default_factory=list)
    growth_until_cap: Growth | None = None
    """If the cap on host memory ended the run, this is the growth from its start to its end."""

    def memory_growth(self) -> dict[str, Growth]:
        """By the kind of memory. A kind with too few samples is left out."""
        growths = {DEVICE: growth_of(self.device_bytes), HOST: growth_of(self.host_bytes) or self.growth_until_cap}
        return {kind: growth for kind, growth in growths.items() if growth}

    def leaks(self) -> dict[str, Growth]:
        growths = self.memory_growth().items()
        return {kind: growth for kind, growth in growths if growth.is_steady and growth.rate >= LEAK_BYTES_PER_STEP}

    def slowdown(self) -> float:
        """How many times as long a step takes at the end as at the start. It is 1 unless the rise is steady."""
        growth = growth_of(self.step_seconds, warm_up=0)
        if growth and growth.is_steady:
            return growth.last / growth.first
        return 1

    def is_undecided(self) -> bool:
        """Memory grows, but not steadily. If it is taken in large pieces, only a longer run shows the slope."""
        grows = any(growth.rate >= LEAK_BYTES_PER_STEP for growth in self.memory_growth().values())
        return grows and not self.leaks()


def train(context: CheckContext, changing_shapes: bool) -> Training:
    batch_sizes = CHANGING_BATCH_SIZES if changing_shapes else FIXED_BATCH_SIZES
    wanted_steps = STEPS[context.settings.level]
    cap = context.host_cap()
    deadline = time.monotonic() + context.settings.budget_on(context.device) / 2
    with context.process() as process:
        trainer = _Trainer(process, batch_sizes, cap, deadline)
        trainer.train_until(wanted_steps)
        for _ in range(MOST_DOUBLINGS):
            if not trainer.training.is_undecided():
                break
            wanted_steps *= 2
            trainer.train_until(wanted_steps)
    return trainer.training


class _Trainer:
    def __init__(self, process: CheckProcess, batch_sizes: tuple[int, ...], cap: int, deadline: float) -> None:
        self.training = Training()
        self._process = process
        self._batch_sizes = itertools.cycle(batch_sizes)
        self._cap = cap
        self._deadline = deadline
        self._steps_per_sample = 1
        # Each shape is compiled before anything is measured. That can be slow, so each has a request of its own.
        for size in batch_sizes:
            process.perform("long_run.steps", batches=[size])
        self._held_at_start = process.host_bytes()
        self._held = self._held_at_start

    def train_until(self, steps: int) -> None:
        """It stops earlier at the deadline, or before the process would go over the cap."""
        training = self.training
        while training.steps < steps and time.monotonic() < self._deadline and not training.growth_until_cap:
            held_before = self._held
            self._take_sample()
            rise = self._held - held_before
            # A fast leak is sampled more often, so that there are enough samples before it meets the cap.
            if rise < FAST_GROWTH_SHARE * self._cap:
                self._steps_per_sample = min(2 * self._steps_per_sample, MOST_STEPS_PER_SAMPLE)
            else:
                self._steps_per_sample = max(self._steps_per_sample // 2, 1)
            expected_next = self._held + rise
            if expected_next - self._held_at_start > self._cap:
                is_steady = training.steps > 1
                training.growth_until_cap = Growth(self._held_at_start, self._held, training.steps, is_steady)

    def _take_sample(self) -> None:
        training = self.training
        batches = list(itertools.islice(self._batch_sizes, self._steps_per_sample))
        try:
            reply = self._process.perform("long_run.steps", batches=batches)
        except RequestFailed as error:
            raise RequestFailed(f"after {training.steps:,} steps: {error}") from None
        self._held = self._process.host_bytes()
        training.steps += len(batches)
        training.losses.append(reply["loss"])
        training.host_bytes.append((training.steps, self._held))
        training.step_seconds.append((training.steps, reply["seconds"]))
        if reply["device_bytes"] is not None:
            training.device_bytes.append((training.steps, reply["device_bytes"]))
