"""Whether saving and resuming gives the same next step."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from pytest_devcompat.assertions.framework import Framework, framework_of, frameworks_in_use, percent
from pytest_devcompat.ops.dtypes import Array
from pytest_devcompat.words import listed

Storing = Callable[[Any, Any, Path], object]
_STATE_LOST = "The weights were restored, so the optimizer's state or its schedule was not. Save and load those too."
_NOT_REPEATABLE = "But two resumed runs differ as well, so the step itself is not repeatable. Give it one fixed batch."


def assert_resumes(
    build: Callable[[], tuple[Any, Any]],
    step: Callable[[Any, Any], object],
    save: Storing | None = None,
    load: Storing | None = None,
    steps: int = 3,
    tolerance: float = 1e-3,
) -> None:
    """Trains for `steps`, saves, and makes one more step. A new pair then loads that, and must make the same step.

    `build()` gives a new model and optimizer, and `step(model, optimizer)` trains on one fixed batch. `save` and `load`
    take both and a folder; by default they are the framework's own. `tolerance` is a share of the step's length.
    """
    __tracebackhide__ = True
    if (save is None) != (load is None):
        raise TypeError("give both save and load, or neither")
    with tempfile.TemporaryDirectory() as folder:
        run = _Run(build, step, Path(folder))
        before, after = run.next_step(partial(_train, step, steps, save), seed=1)
        lengths = {name: float(np.linalg.norm(after[name] - before[name])) for name in before}
        if not any(lengths.values()):
            raise AssertionError(
                "a step changes no parameter, so there is nothing to compare. Does it call the optimizer?"
            )
        loaded, resumed = run.next_step(partial(_load, load), seed=2)
        if stale := [name for name in before if not np.array_equal(loaded.get(name), before[name], equal_nan=True)]:  # type: ignore[arg-type]
            raise AssertionError(
                f"after loading, {len(stale)} of {len(before)} parameters are not as saved: {listed(stale)}."
            )
        # A parameter whose true gradient is zero moves by rounding alone, which a card does not repeat.
        whole = float(np.linalg.norm(list(lengths.values())))
        gaps = {name: float(np.linalg.norm(resumed[name] - after[name])) / whole for name in before}
        if not (apart := float(np.linalg.norm(list(gaps.values())))) <= tolerance:
            _, twice = run.next_step(partial(_load, load), seed=2)
            is_steady = np.linalg.norm([np.linalg.norm(twice[n] - resumed[n]) for n in before]) <= tolerance * whole
            cause = _STATE_LOST if is_steady else _NOT_REPEATABLE
            worst = sorted(gaps, key=gaps.__getitem__, reverse=True)
            raise AssertionError(
                f"the step after resuming differs {percent(apart)}, most in {listed(worst[:3])}.\n{cause}"
            )


def _train(
    step: Callable[..., object], steps: int, save: Storing | None, model: Any, optimizer: Any, folder: Path
) -> None:
    for _ in range(steps):
        step(model, optimizer)
    (save or framework_of(model).layers.save)(model, optimizer, folder)


def _load(load: Storing | None, model: Any, optimizer: Any, folder: Path) -> None:
    (load or framework_of(model).layers.load)(model, optimizer, folder)


class _Run:
    def __init__(self, build: Callable[[], tuple[Any, Any]], step: Callable[..., object], folder: Path) -> None:
        self._build, self._step, self._folder = build, step, folder

    def next_step(self, prepare: Storing, seed: int) -> tuple[dict[str, Array], dict[str, Array]]:
        """The parameters of a new pair once it is prepared, and after one more step."""
        with contextlib.ExitStack() as stack:
            for framework in frameworks_in_use():
                stack.enter_context(framework.layers.as_in_a_new_process())
                framework.layers.seed(seed)
            model, optimizer = self._build()
            framework = framework_of(model)
            prepare(model, optimizer, self._folder)
            before = _values(framework, model)
            framework.layers.seed(0)
            self._step(model, optimizer)
            return before, _values(framework, model)


def _values(framework: Framework, model: Any) -> dict[str, Array]:
    arrays = {name: framework.array(value) for name, value in framework.layers.named_parameters(model)}
    return {name: _widened(array) for name, array in arrays.items()}


def _widened(array: Array) -> Array:
    """Complex numbers keep their imaginary part, and integers all their digits."""
    if array.dtype.kind in "biu":
        return array.astype(np.int64)
    return array.astype(np.result_type(array, np.float64))
