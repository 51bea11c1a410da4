"""Further pooling, activations, recurrent cells and losses in MindSpore."""

from __future__ import annotations

from functools import partial

from pytest_devcompat.backends.mindspore.naming import MODULES
from pytest_devcompat.backends.record import Code
from pytest_devcompat.backends.snippets import initial_state, two_draws
from pytest_devcompat.backends.table import Table
from pytest_devcompat.ops.record import Attributes

table = Table(MODULES)
BINDINGS = table.bindings

table.bind_each(
    max_unpool2d="ops.max_unpool2d(x, index, {kernel})",
    lp_pool2d="ops.lp_pool2d(x, {power}, {kernel}, {stride})",
    softmin="ops.softmin(x, {axis})",
    gaussian_nll_loss="ops.gaussian_nll_loss(x, y, variance, {full}, reduction={reduction!r})",
    multi_margin_loss="ops.multi_margin_loss(x, label, {power}, {margin}, {weight}, {reduction!r})",
    multilabel_soft_margin_loss="ops.multilabel_soft_margin_loss(x, y, {weight}, {reduction!r})",
)


def poisson_nll_loss(attrs: Attributes) -> Code:
    setup = f"layer = nn.PoissonNLLLoss({attrs.log_input}, {attrs.full}, {attrs.eps}, {attrs.reduction!r})"
    return Code("return layer(x, y)", setup)


def rrelu(attrs: Attributes) -> Code:
    setup = f"layer = nn.RReLU({attrs.lower}, {attrs.upper}).set_train({attrs.training})"
    if attrs.training:
        return Code("return " + two_draws("ops.stack", f"layer(x.broadcast_to(({attrs.count},)))"), setup)
    return Code("return layer(x)", setup)


table.bind("poisson_nll_loss", poisson_nll_loss, "nn.PoissonNLLLoss")
table.bind("rrelu", rrelu, "nn.RReLU")


def cell(layer: str, attrs: Attributes) -> Code:
    setup = [f"layer = {layer}({attrs.width}, {attrs.hidden}, dtype=x.dtype)"]
    setup += [f"layer.{weight}.set_data({weight})" for weight in attrs.weights]
    parameters = {weight: f"layer.{weight}" for weight in attrs.weights}
    return Code(f"return layer(x, {initial_state(attrs)})", "\n".join(setup), parameters)


for op, layer in {"rnn_cell": "nn.RNNCell", "gru_cell": "nn.GRUCell", "lstm_cell": "nn.LSTMCell"}.items():
    table.bind(op, partial(cell, layer), layer)
