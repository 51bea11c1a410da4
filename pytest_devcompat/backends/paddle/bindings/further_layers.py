"""Further pooling, activations, recurrent cells and losses in Paddle."""

from __future__ import annotations

from functools import partial

from pytest_devcompat.backends.paddle.naming import MODULES
from pytest_devcompat.backends.record import Code
from pytest_devcompat.backends.snippets import initial_state, two_draws
from pytest_devcompat.backends.table import Table
from pytest_devcompat.ops.record import Attributes

table = Table(MODULES)
BINDINGS = table.bindings

table.bind("max_unpool2d", "F.max_unpool2d(x, index, {kernel})", conventions={"index_dtype": "int32"})
table.bind_each(
    lp_pool2d="F.lp_pool2d(x, {power}, {kernel}, {stride})",
    maxout="F.maxout(x, {groups}, {axis})",
    poisson_nll_loss="F.poisson_nll_loss(x, y, {log_input}, {full}, {eps}, {reduction!r})",
    gaussian_nll_loss="F.gaussian_nll_loss(x, y, variance, {full}, reduction={reduction!r})",
    multi_margin_loss="F.multi_margin_loss(x, label, {power}, float({margin}), {weight}, {reduction!r})",
    multilabel_soft_margin_loss="F.multi_label_soft_margin_loss(x, y, {weight}, {reduction!r})",
    sigmoid_focal_loss="F.sigmoid_focal_loss(x, y, {normalizer}, {alpha}, {gamma}, {reduction!r})",
    label_smooth="F.label_smooth(x, {prior}, {smoothing})",
    dice_loss="F.dice_loss(x, label, {eps})",
)


def rrelu(attrs: Attributes) -> str:
    if attrs.training:
        return two_draws("paddle.stack", f"F.rrelu(x.expand([{attrs.count}]), {attrs.lower}, {attrs.upper}, True)")
    return f"F.rrelu(x, {attrs.lower}, {attrs.upper}, False)"


table.bind("rrelu", rrelu, "F.rrelu")


def cell(layer: str, attrs: Attributes) -> Code:
    # The layer has no argument for the dtype of its parameters.
    setup = [
        "paddle.set_default_dtype(dtype_of(x))",
        "try:",
        f"    layer = {layer}({attrs.width}, {attrs.hidden})",
        "finally:",
        '    paddle.set_default_dtype("float32")',
    ]
    setup += [f"paddle.assign({weight}.detach(), layer.{weight})" for weight in attrs.weights]
    parameters = {weight: f"layer.{weight}" for weight in attrs.weights}
    # A cell returns its output and then its new state, of which the output is a part.
    return Code(f"return layer(x, {initial_state(attrs)})[1]", "\n".join(setup), parameters)


for op, layer in {"rnn_cell": "nn.SimpleRNNCell", "gru_cell": "nn.GRUCell", "lstm_cell": "nn.LSTMCell"}.items():
    table.bind(op, partial(cell, layer), layer)
