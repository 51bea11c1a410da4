"""Some steps of an optimizer along given gradients.

Frameworks hold an optimizer's settings in float32, whatever the dtype is. So every setting here is exact in float32.

Frameworks also differ in where they add epsilon, and each binding names its way in the convention `epsilon`:

- `after_correction`: to the denominator, after its bias correction. PyTorch does this.
- `before_correction`: to the denominator, before Adam's bias correction. Adamax adds it after taking the maximum.
- `uncorrected`: Adam has no bias correction at all.
- `with_the_old_peak`: Adamax adds it to the decayed peak, and not to the new gradient.
- `under_the_root`: RMSprop adds it before it takes the square root.
- `under_the_root_from_one`: the same, and the average of the squares starts at 1.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from pytest_devcompat.ops import functions as fn
from pytest_devcompat.ops.bounded import Bounded, select
from pytest_devcompat.ops.choices import VECTOR_EDGES, Choices
from pytest_devcompat.ops.common import variants
from pytest_devcompat.ops.fill import Fill
from pytest_devcompat.ops.record import Attributes, Call, Op


def _moving_average(old: Bounded | float, new: Bounded, decay: float) -> Bounded:
    return decay * old + (1 - decay) * new


class Optimizer(ABC):
    """Keeps an optimizer's state from step to step."""

    def __init__(self, attrs: Attributes) -> None:
        self.attrs = attrs

    @abstractmethod
    def direction(self, gradient: Bounded, step: int) -> Bounded:
        """The weight moves against this direction, times the learning rate. The first step has the number 1."""


class SGD(Optimizer):
    velocity: Bounded | float = 0

    def direction(self, gradient: Bounded, step: int) -> Bounded:
        self.velocity = self.attrs.momentum * self.velocity + gradient
        if self.attrs.nesterov:
            return gradient + self.attrs.momentum * self.velocity
        return self.velocity


class Adam(Optimizer):
    mean: Bounded | float = 0
    squares: Bounded | float = 0

    def direction(self, gradient: Bounded, step: int) -> Bounded:
        attrs = self.attrs
        self.mean = _moving_average(self.mean, gradient, attrs.beta1)
        self.squares = _moving_average(self.squares, fn.square(gradient), attrs.beta2)
        if attrs.eps_place == "uncorrected":
            return self.mean / (self.squares.sqrt() + attrs.eps)
        correction = (1 - attrs.beta2**step) ** 0.5
        eps = attrs.eps * correction if attrs.eps_place == "after_correction" else attrs.eps
        return correction / (1 - attrs.beta1**step) * self.mean / (self.squares.sqrt() + eps)


class Adamax(Optimizer):
    mean: Bounded | float = 0
    peak: Bounded | float = 0

    def direction(self, gradient: Bounded, step: int) -> Bounded:
        attrs = self.attrs
        new_peak = fn.absolute(gradient) + self._eps_if("after_correction")
        old_peak = Bounded.constant(attrs.beta2 * self.peak) + self._eps_if("with_the_old_peak")
        self.peak = select(new_peak.value > old_peak.value, new_peak, old_peak)
        self.mean = _moving_average(self.mean, gradient, attrs.beta1)
        return self.mean / (1 - attrs.beta1**step) / (self.peak + self._eps_if("before_correction"))

    def _eps_if(self, place: str) -> float:
        return self.attrs.eps if self.attrs.eps_place == place else 0.0


class Adagrad(Optimizer):
    def __init__(self, attrs: Attributes) -> None:
        super().__init__(attrs)
        self.squares: Bounded | float = attrs.start

    def direction(self, gradient: Bounded, step: int) -> Bounded:
        squares: Bounded = self.squares + fn.square(gradient)
        self.squares = squares
        return gradient / squares.sqrt()


class RMSprop(Optimizer):
    mean: Bounded | float = 0
    velocity: Bounded | float = 0

    def __init__(self, attrs: Attributes) -> None:
        super().__init__(attrs)
        self.squares: Bounded | float = 1 if attrs.eps_place == "under_the_root_from_one" else 0

    def direction(self, gradient: Bounded, step: int) -> Bounded:
        attrs = self.attrs
        self.squares = _moving_average(self.squares, fn.square(gradient), attrs.beta2)
        variance = self.squares
        if attrs.centered:
            self.mean = _moving_average(self.mean, gradient, attrs.beta2)
            variance = self.squares - fn.square(self.mean)
        if attrs.eps_place in ("under_the_root", "under_the_root_from_one"):
            denominator = (variance + attrs.eps).sqrt()
        else:
            denominator = variance.sqrt() + attrs.eps
        velocity: Bounded = attrs.momentum * self.velocity + gradient / denominator
        self.velocity = velocity
        return velocity


class Adadelta(Optimizer):
    squares: Bounded | float = 0
    squared_updates: Bounded | float = 0

    def direction(self, gradient: Bounded, step: int) -> Bounded:
        attrs = self.attrs
        self.squares = _moving_average(self.squares, fn.square(gradient), attrs.beta2)
        update = gradient * ((self.squared_updates + attrs.eps) / (self.squares + attrs.eps)).sqrt()
        self.squared_updates = _moving_average(self.squared_updates, fn.square(update), attrs.beta2)
        return update


def _optimizer(name: str, optimizer_class: type[Optimizer], decoupled: bool = False, **options: Sequence[Any]) -> Op:
    """Weight decay is added to the gradient. If it is `decoupled`, as in AdamW, it is added to the direction instead.

    Each of `options` is an attribute, with the values that it can have.
    """

    def build(choices: Choices, fill: Fill) -> Call:
        attrs = Attributes(
            rate=choices.pick("learning_rate", (0.125, 0.5)),
            decay=choices.pick("weight_decay", (0.0, 2.0**-4)),
            steps=choices.size("steps", 1, 3),
            beta1=0.5,
            beta2=0.75,
            eps=2.0**-4,
            eps_place=choices.convention("epsilon", "after_correction"),
            **choices.pick_each(options),
        )
        # Frameworks refuse Nesterov's method without momentum.
        if "nesterov" not in options or attrs.momentum == 0:
            attrs.nesterov = False
        rows = choices.size("rows", 1, 3)
        columns = choices.size("columns", 1, 5, VECTOR_EDGES)
        inputs = {"weight": fill.values((rows, columns)), "slopes": fill.nonzero((attrs.steps, rows, columns))}
        return Call(inputs, attrs, trainable=(), facts={"elements": rows * columns})

    def trained(attrs: Attributes, weight: Bounded, slopes: Bounded) -> Bounded:
        """`slopes` holds the gradient of each step."""
        optimizer = optimizer_class(attrs)
        for step in range(attrs.steps):
            weight_decay = attrs.decay * weight
            if decoupled:
                direction = optimizer.direction(slopes[step], step + 1) + weight_decay
            else:
                direction = optimizer.direction(slopes[step] + weight_decay, step + 1)
            weight = weight - attrs.rate * direction
        return weight

    return Op(
        name,
        title=f"the {name} optimizer",
        suite="optimizers",
        build=build,
        reference=trained,
        variants=variants("some_steps"),
        modes=("eager", "graph"),
        procedure_phase="backward",
    )


OPS = [
    _optimizer("sgd", SGD, momentum=(0.0, 0.5), nesterov=(False, True)),
    _optimizer("adam", Adam),
    _optimizer("adamw", Adam, decoupled=True),
    _optimizer("adamax", Adamax),
    _optimizer("adagrad", Adagrad, start=(0.25, 1.0)),
    _optimizer("rmsprop", RMSprop, momentum=(0.0, 0.5), centered=(False, True)),
    _optimizer("adadelta", Adadelta),
]
