"""Growth of memory and of step time in a long training run."""

from __future__ import annotations

import itertools
import time
from dataclasses import dataclass, field, replace
from pathlib import Path

from pytest_devcompat.device import CPU
from pytest_devcompat.engine.execution.process import RequestFailed
from pytest_devcompat.machine_checks.context import Process, Rig
from pytest_devcompat.machine_checks.result import Result
from pytest_devcompat.matrix.known_defects import release_of
from pytest_devcompat.monitor.growth import Growth, growth_of
from pytest_devcompat.system import cards, memory
from pytest_devcompat.system.memory import MB, in_words
from pytest_devcompat.toml_data import read_toml

STEPS = {"smoke": 1280, "default": 2048, "deep": 20480}
FEWEST_STEPS = 1000
STEPS_PER_SAMPLE = 32
CHANGING_BATCHES = range(1, 17)
LEAK_BYTES = 1024
"""A step, at least. Paddle's own 230 bytes would take four million steps to make a gigabyte."""
SLOWDOWN = 2
MOST_EXTENSIONS = 2


@dataclass
class _Series:
    steps: int = 0
    values: dict[str, list[tuple[float, float]]] = field(default_factory=lambda: {"host": [], "device": [], "time": []})
    losses: list[float] = field(default_factory=list)
    met_the_cap: bool = False
    whole_growth: Growth | None = None
    """Of the host's memory, where the cap came too soon for a trend."""

    def memory_growth(self) -> dict[str, Growth]:
        found = {
            "device": growth_of(self.values["device"]),
            "host": growth_of(self.values["host"]) or self.whole_growth,
        }
        return {name: growth for name, growth in found.items() if growth}

    def leaks(self) -> dict[str, Growth]:
        return {name: g for name, g in self.memory_growth().items() if g.is_steady and g.rate >= LEAK_BYTES}

    def slowdown(self) -> float:
        growth = growth_of(self.values["time"], warm_up=0)
        return growth.last / growth.first if growth and growth.is_steady else 1


def long_run(rig: Rig, changing: bool) -> Result:
    series = _train(rig, changing)
    growth, leaks = series.memory_growth(), series.leaks()
    if not growth or not (leaks or series.steps >= FEWEST_STEPS):
        return Result("not-run", f"{series.steps} steps fit the time budget and the memory cap, too few to judge")
    if not leaks and not series.losses[-1] < series.losses[0] / 2:
        return Result("wrong", f"the loss of a linear fit went from {series.losses[0]:g} to {series.losses[-1]:g}")
    measured = {
        "steps": series.steps,
        "step_seconds": series.values["time"][-1][1],
        **{f"{name}_bytes_per_step": round(found.rate) for name, found in growth.items()},
    }
    if leaks:
        last_steps = {name: _last_step(rig, name, found, series.steps) for name, found in leaks.items()}
        words = (
            f"{name} memory grows by {in_words(found.rate)} a step"
            + (f", and would run out near step {last_steps[name]:,}" if last_steps[name] else "")
            for name, found in leaks.items()
        )
        measured["runs_out_at_step"] = min(filter(None, last_steps.values()), default=0)
        return Result("leak", "; ".join(words), measured, _known(rig, changing, leaks))
    # A machine that is getting busier looks the same, but not twice.
    if series.slowdown() >= SLOWDOWN and _train(rig, changing).slowdown() >= SLOWDOWN:
        return Result("slowdown", f"steps became {series.slowdown():.1f} times as slow in {series.steps:,}", measured)
    rates = ", ".join(f"{name} memory {found.rate:+,.0f} B a step" for name, found in growth.items())
    unseen = "; this release does not tell its device memory" * (rig.device.is_accelerator and "device" not in growth)
    return Result("pass", f"steady over {series.steps:,} steps: {rates}{unseen}", measured)


def _train(rig: Rig, changing: bool) -> _Series:
    series, wanted, cap = _Series(), STEPS[rig.settings.level], rig.host_cap()
    sizes = itertools.cycle(CHANGING_BATCHES if changing else [4])
    end, count = time.monotonic() + rig.settings.budget_on(rig.device) / 2, 1
    with rig.process() as process:
        # Each shape is compiled and cached before anything is measured, and may take a case's time.
        for size in CHANGING_BATCHES if changing else [4]:
            process.perform("long_run.steps", batches=[size])
        held = first = process.host_bytes()
        for _ in range(1 + MOST_EXTENSIONS):
            while series.steps < wanted and time.monotonic() < end and not series.met_the_cap:
                before, held = held, _sample(process, series, list(itertools.islice(sizes, count)))
                # A fast leak is sampled often, so that it is measured before it meets the cap.
                count = min(2 * count, STEPS_PER_SAMPLE) if held - before < cap / 128 else max(1, count // 2)
                series.met_the_cap = 2 * held - before - first > cap
            # Memory that comes in large pieces shows its slope only in a longer run.
            if series.leaks() or all(found.rate < LEAK_BYTES for found in series.memory_growth().values()):
                break
            wanted *= 2
    if series.met_the_cap:
        series.whole_growth = Growth(first, held, series.steps, is_steady=series.steps > 1)
    return series


def _sample(process: Process, series: _Series, batches: list[int]) -> int:
    """Returns the host memory that the process holds."""
    try:
        reply = process.perform("long_run.steps", batches=batches)
    except RequestFailed as error:
        raise RequestFailed(f"after {series.steps:,} steps: {error}") from None
    series.steps += len(batches)
    series.losses.append(reply["loss"])
    held = process.host_bytes()
    for name, value in (("host", held), ("device", reply["device_bytes"]), ("time", reply["seconds"])):
        if value is not None:
            series.values[name].append((series.steps, value))
    return held


def _last_step(rig: Rig, name: str, growth: Growth, steps: int) -> int:
    """For this tiny model, which leaves nearly all of the memory to the leak. 0 if the card's size is unknown."""
    if name == "host":
        return round(memory.available() / growth.rate)
    total = cards.survey(rig.device.kind).card(rig.device.index or 0).total_mb * MB
    return steps + round((total - growth.last) / growth.rate) if total else 0


def _known(rig: Rig, changing: bool, leaks: dict[str, Growth]) -> str | None:
    """On a card, only if the CPU leaks too."""
    if not rig.settings.known_defects or set(leaks) != {"host"}:
        return None
    for entry in read_toml(Path(__file__).with_name("known_leaks.toml"))["leak"]:
        record = rig.target.record
        is_affected = record.framework == entry["framework"] and release_of(record.version) >= release_of(
            entry["since"]
        )
        if is_affected and leaks["host"].rate <= entry["most_bytes"]:
            return long_run(replace(rig, device=CPU), changing).known if rig.device.is_accelerator else str(entry["id"])
    return None
