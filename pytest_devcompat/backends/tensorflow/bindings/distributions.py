"""Random ops with parameters in TensorFlow."""

from __future__ import annotations

from pytest_devcompat.backends.snippets import two_draws
from pytest_devcompat.backends.table import Table
from pytest_devcompat.backends.tensorflow.naming import MODULES

table = Table(MODULES)
BINDINGS = table.bindings

DRAWS = {
    "uniform": "tf.random.uniform([{count}], {low}, {high}, x.dtype)",
    "normal": "tf.random.normal([{count}], {mean}, {std}, x.dtype)",
    "poisson": "tf.random.poisson([{count}], x[0], x.dtype)",
}
for op, draw in DRAWS.items():
    table.bind(op, two_draws("tf.stack", draw), draw)

# TensorFlow always cuts at two standard deviations.
TRUNCATED = "tf.random.truncated_normal([{count}], {mean}, {std}, x.dtype)"
table.bind("trunc_normal", two_draws("tf.stack", TRUNCATED), TRUNCATED, limits={"below": 2, "above": 2})
