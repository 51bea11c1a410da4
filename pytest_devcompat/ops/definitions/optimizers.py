"""Steps of an optimizer along given gradients. Its settings are powers of two: frameworks hold them as float32."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from pytest_devcompat.ops import functions as f
from pytest_devcompat.ops.bounded import Bounded, select
from pytest_devcompat.ops.choices import VECTOR_EDGES, Choices
from pytest_devcompat.ops.common import variants
from pytest_devcompat.ops.fill import Fill
from pytest_devcompat.ops.record import Attributes, Call, Op

Rule = Callable[[Attributes, dict[str, Any], Bounded, int], Bounded]
"""Gives a step's direction from its gradient and number, and keeps its state in the dict."""


def build(c: Choices, fill: Fill, options: dict[str, Sequence[Any]]) -> Call:
    a = Attributes(rate=c.pick("learning_rate", (0.125, 0.5)), decay=c.pick("weight_decay", (0.0, 2.0**-4)))
    a.beta1, a.beta2, a.eps, a.steps = 0.5, 0.75, 2.0**-4, c.size("steps", 1, 3)
    vars(a).update({name: c.pick(name, values) for name, values in options.items()})
    a.nesterov = "nesterov" in options and a.nesterov and a.momentum > 0
    a.eps_place = c.convention("epsilon", "after_correction")
    shape = (c.size("rows", 1, 3), c.size("columns", 1, 5, VECTOR_EDGES))
    inputs = {"weight": fill.values(shape), "slopes": fill.nonzero((a.steps, *shape))}
    return Call(inputs, a, (), facts={"elements": shape[0] * shape[1]})


def _blend(state: dict[str, Any], name: str, kept: float, new: Bounded) -> Bounded:
    state[name] = kept * state.get(name, 0) + (1 - kept) * new
    return state[name]


def _sgd(a: Attributes, state: dict[str, Any], gradient: Bounded, step: int) -> Bounded:
    state["velocity"] = a.momentum * state.get("velocity", 0) + gradient
    return gradient + a.momentum * state["velocity"] if a.nesterov else state["velocity"]


def _adam(a: Attributes, state: dict[str, Any], gradient: Bounded, step: int) -> Bounded:
    mean, squares = _blend(state, "mean", a.beta1, gradient), _blend(state, "squares", a.beta2, f.square(gradient))
    if a.eps_place == "uncorrected":
        return mean / (squares.sqrt() + a.eps)
    correction = (1 - a.beta2**step) ** 0.5
    eps = a.eps * (correction if a.eps_place == "after_correction" else 1)
    return correction / (1 - a.beta1**step) * mean / (squares.sqrt() + eps)


def _adamax(a: Attributes, state: dict[str, Any], gradient: Bounded, step: int) -> Bounded:
    new, old = f.absolute(gradient), Bounded.constant(a.beta2 * state.get("peak", 0))
    new, old = new + a.eps * (a.eps_place == "after_correction"), old + a.eps * (a.eps_place == "with_the_old_peak")
    state["peak"] = select(new.value > old.value, new, old)
    peak = state["peak"] + a.eps * (a.eps_place == "before_correction")
    return _blend(state, "mean", a.beta1, gradient) / (1 - a.beta1**step) / peak


def _adagrad(a: Attributes, state: dict[str, Any], gradient: Bounded, step: int) -> Bounded:
    state["squares"] = state.get("squares", a.start) + f.square(gradient)
    return gradient / state["squares"].sqrt()


def _rmsprop(a: Attributes, state: dict[str, Any], gradient: Bounded, step: int) -> Bounded:
    if a.eps_place == "under_the_root_from_one":
        state.setdefault("squares", 1)
    squares = _blend(state, "squares", a.beta2, f.square(gradient))
    squares = squares - f.square(_blend(state, "mean", a.beta2, gradient)) if a.centered else squares
    root = (squares + a.eps).sqrt() if a.eps_place.startswith("under_the_root") else squares.sqrt() + a.eps
    state["velocity"] = a.momentum * state.get("velocity", 0) + gradient / root
    return state["velocity"]


def _adadelta(a: Attributes, state: dict[str, Any], gradient: Bounded, step: int) -> Bounded:
    squares = _blend(state, "squares", a.beta2, f.square(gradient))
    update = gradient * ((state.get("updates", 0) + a.eps) / (squares + a.eps)).sqrt()
    _blend(state, "updates", a.beta2, f.square(update))
    return update


def _optimizer(name: str, rule: Rule, decoupled: bool = False, **options: Sequence[Any]) -> Op:
    def trained(a: Attributes, weight: Bounded, slopes: Bounded) -> Bounded:
        state: dict[str, Any] = {}
        for step in range(a.steps):
            pull = a.decay * weight
            direction = rule(a, state, slopes[step] if decoupled else slopes[step] + pull, step + 1)
            weight = weight - a.rate * (direction + pull if decoupled else direction)
        return weight

    builder, listed = partial(build, options=options), variants("some_steps")
    return Op(
        name,
        f"the {name} optimizer",
        "optimizers",
        builder,
        trained,
        listed,
        modes=("eager", "graph"),
        procedure_phase="backward",
    )


OPS = [
    _optimizer("sgd", _sgd, momentum=(0.0, 0.5), nesterov=(False, True)),
    _optimizer("adam", _adam),
    _optimizer("adamw", _adam, decoupled=True),
    _optimizer("adamax", _adamax),
    _optimizer("adagrad", _adagrad, start=(0.25, 1.0)),
    _optimizer("rmsprop", _rmsprop, momentum=(0.0, 0.5), centered=(False, True)),
    _optimizer("adadelta", _adadelta),
]
