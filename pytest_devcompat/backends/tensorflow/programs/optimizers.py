"""Steps of an optimizer in TensorFlow, along gradients that are given as `slopes`."""

from __future__ import annotations

from typing import Any

import tensorflow.compat.v2 as tf

from pytest_devcompat.backends.tensorflow.calls import compiled


def make_eager_step(optimizer: Any, variable: Any) -> Any:
    def step(slope: Any) -> None:
        optimizer.apply_gradients([(slope, variable)])

    return step


def make_graph_step(optimizer: Any, variable: Any) -> Any:
    """The gradient comes from a compiled product, whose derivative is the slope."""

    def gradient_of_product(weight: Any, slope: Any) -> Any:
        with tf.GradientTape() as tape:
            tape.watch(weight)
            product = weight * slope
        return tape.gradient(product, weight)

    def step(slope: Any) -> None:
        gradient = compiled(gradient_of_product)(tf.identity(variable), slope)
        optimizer.apply_gradients([(gradient, variable)])

    return step


def optimize(weight: Any, slopes: Any, make_optimizer: Any, make_step: Any) -> Any:
    variable = tf.Variable(weight)
    step = make_step(make_optimizer([variable]), variable)
    for number in range(slopes.shape[0]):
        step(slopes[number])
    return tf.identity(variable)


def interrupt_and_resume(
    weight: Any, slopes: Any, make_optimizer: Any, make_step: Any, steps: int, steps_before_saving: int
) -> tuple[Any, Any]:
    """Returns the weight after a run that was resumed, and its difference from a run that was never interrupted."""

    def train(numbers: range, resume_from: str | None) -> tuple[Any, str]:
        # A resumed run starts from other values, so that it shows if restoring does nothing.
        variable = tf.Variable(weight + 7 if resume_from else weight)
        optimizer = make_optimizer([variable])
        checkpoint = tf.train.Checkpoint(weight=variable, optimizer=optimizer)
        if resume_from:
            checkpoint.restore(resume_from)
        step = make_step(optimizer, variable)
        for number in numbers:
            step(slopes[number])
        return tf.identity(variable), checkpoint.save("training")

    uninterrupted, _ = train(range(steps), resume_from=None)
    _, path = train(range(steps_before_saving), resume_from=None)
    resumed, _ = train(range(steps_before_saving, steps), resume_from=path)
    return resumed, resumed - uninterrupted
