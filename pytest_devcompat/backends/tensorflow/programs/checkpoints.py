"""Saving and loading parameters in TensorFlow."""

from __future__ import annotations

from typing import Any

import tensorflow.compat.v2 as tf

from pytest_devcompat.backends.tensorflow.calls import compiled


def save_parameters(tensors: dict[str, Any], stem: str) -> Any:
    """Returns the path of the checkpoint."""
    variables = {name: tf.Variable(value) for name, value in tensors.items()}
    return tf.train.Checkpoint(**variables).save(stem)


def load_parameters(path: str, **examples: Any) -> list[Any]:
    """Returns a variable like each example. They start at 7, so that one that is not loaded shows."""
    variables = {name: tf.Variable(tf.zeros_like(like) + 7) for name, like in examples.items()}
    tf.train.Checkpoint(**variables).restore(path).assert_existing_objects_matched()
    return list(variables.values())


def widen_through_checkpoints(weight: Any, copies: int) -> Any:
    """Returns a kernel, in TensorFlow's layout, that repeats the given weight along the input channels."""
    narrow = tf.transpose(weight, [2, 3, 1, 0])
    path = save_parameters({"kernel": narrow}, "narrow")
    (kernel,) = load_parameters(path, kernel=narrow)

    wide = tf.concat([kernel] * copies, 2)
    path = save_parameters({"kernel": wide}, "wide")
    (kernel,) = load_parameters(path, kernel=wide)
    return kernel


def loss_and_gradient(kernel: Any, images: Any, targets: Any) -> tuple[Any, Any]:
    with tf.GradientTape() as tape:
        tape.watch(kernel)
        outputs = tf.nn.conv2d(tf.transpose(images, [0, 2, 3, 1]), kernel, 1, "VALID")
        loss = tf.reduce_mean(tf.math.squared_difference(outputs, tf.transpose(targets, [0, 2, 3, 1])))
    return loss, tape.gradient(loss, kernel)


def train_convolution(
    kernel: Any, images: Any, targets: Any, rate: float, epochs: int, batches: int, graph: bool
) -> Any:
    """Returns the trained weight and the last loss."""
    optimizer = tf.keras.optimizers.SGD(rate)
    run = compiled(loss_and_gradient) if graph else loss_and_gradient
    for _ in range(epochs):
        for batch in range(batches):
            loss, gradient = run(tf.identity(kernel), images[batch], targets[batch])
            optimizer.apply_gradients([(gradient, kernel)])
    return tf.transpose(kernel, [3, 2, 0, 1]), loss
