"""Checks that neither memory nor the time of a step keeps growing in a long training run."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

from pytest_devcompat.device import CPU
from pytest_devcompat.machine_checks.context import CheckContext
from pytest_devcompat.machine_checks.result import Result, Verdict
from pytest_devcompat.machine_checks.training import DEVICE, HOST, Training, train
from pytest_devcompat.matrix.known_defects import release_of
from pytest_devcompat.monitor.growth import Growth
from pytest_devcompat.system import memory
from pytest_devcompat.system.memory import MB, in_words
from pytest_devcompat.toml_data import read_toml

FEWEST_STEPS = 1000
"""A run with fewer steps can show a leak, but cannot rule one out."""
LEAST_SLOWDOWN = 2


@dataclass(frozen=True)
class _KnownLeak:
    """An entry of `known_leaks.toml`."""

    id: str
    framework: str
    since: str
    most_bytes: int

    def explains(self, framework: str, version: str, bytes_per_step: float) -> bool:
        is_affected = framework == self.framework and release_of(version) >= release_of(self.since)
        return is_affected and bytes_per_step <= self.most_bytes


def long_run(context: CheckContext, changing: bool) -> Result:
    """With `changing`, each step has another batch size than the one before."""
    training = train(context, changing)
    if training.leaks():
        return _leak_result(context, training, changing)
    if not training.memory_growth() or training.steps < FEWEST_STEPS:
        message = f"{training.steps} steps fit the time budget and the memory cap, too few to judge"
        return Result(Verdict.NOT_RUN, message)

    first_loss = training.losses[0]
    last_loss = training.losses[-1]
    has_learnt = last_loss < first_loss / 2
    if not has_learnt:
        return Result(Verdict.WRONG, f"the loss of a linear fit went from {first_loss:g} to {last_loss:g}")

    # A machine that is getting busier also makes steps slower, so a second run has to confirm it.
    if training.slowdown() >= LEAST_SLOWDOWN and train(context, changing).slowdown() >= LEAST_SLOWDOWN:
        message = f"steps became {training.slowdown():.1f} times as slow in {training.steps:,}"
        return Result(Verdict.SLOWDOWN, message, _measurements(training))
    return _pass_result(context, training)


def _pass_result(context: CheckContext, training: Training) -> Result:
    growths = training.memory_growth()
    rates = [f"{kind} memory {growth.rate:+,.0f} B a step" for kind, growth in growths.items()]
    message = f"steady over {training.steps:,} steps: {', '.join(rates)}"
    if context.device.is_accelerator and DEVICE not in growths:
        message += "; this release does not tell its device memory"
    return Result(Verdict.PASS, message, _measurements(training))


def _leak_result(context: CheckContext, training: Training, changing: bool) -> Result:
    sentences = []
    last_steps = []
    for kind, growth in training.leaks().items():
        sentence = f"{kind} memory grows by {in_words(growth.rate)} a step"
        last_step = _step_of_running_out(context, kind, growth, training.steps)
        if last_step:
            sentence += f", and would run out near step {last_step:,}"
            last_steps.append(last_step)
        sentences.append(sentence)
    measured = _measurements(training)
    measured["runs_out_at_step"] = min(last_steps, default=0)
    return Result(Verdict.LEAK, "; ".join(sentences), measured, _known_defect(context, training, changing))


def _measurements(training: Training) -> dict[str, float]:
    _, last_step_seconds = training.step_seconds[-1]
    measured = {"steps": training.steps, "step_seconds": last_step_seconds}
    for kind, growth in training.memory_growth().items():
        measured[f"{kind}_bytes_per_step"] = round(growth.rate)
    return measured


def _step_of_running_out(context: CheckContext, kind: str, growth: Growth, steps_so_far: int) -> int | None:
    """It holds for this tiny model, which leaves nearly all memory to the leak. None if the card's size is unknown."""
    if kind == HOST:
        return round(memory.available() / growth.rate)
    card_bytes = context.survey_card().total_mb * MB
    if not card_bytes:
        return None
    return steps_so_far + round((card_bytes - growth.last) / growth.rate)


def _known_defect(context: CheckContext, training: Training, changing: bool) -> str | None:
    """Only leaks of host memory are known."""
    leaks = training.leaks()
    if not context.settings.known_defects or DEVICE in leaks:
        return None
    record = context.target.record
    for entry in read_toml(Path(__file__).with_name("known_leaks.toml"))["leak"]:
        known = _KnownLeak(**entry)
        if not known.explains(record.framework, record.version, leaks[HOST].rate):
            continue
        if context.device.is_accelerator:
            # It is the framework's leak only if the CPU shows it too. Otherwise it is the card's plugin that leaks.
            return long_run(replace(context, device=CPU), changing).known
        return known.id
    return None
