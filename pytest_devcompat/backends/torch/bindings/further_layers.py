"""Further pooling, activations, recurrent cells and losses in PyTorch."""

from __future__ import annotations

from functools import partial

from pytest_devcompat.backends.record import Code
from pytest_devcompat.backends.snippets import initial_state, two_draws
from pytest_devcompat.backends.table import Table
from pytest_devcompat.backends.torch.naming import MODULES
from pytest_devcompat.ops.record import Attributes

table = Table(MODULES)
BINDINGS = table.bindings

table.bind_each(
    max_unpool2d="F.max_unpool2d(x, index, {kernel})",
    lp_pool2d="F.lp_pool2d(x, {power}, {kernel}, {stride})",
    softmin="F.softmin(x, {axis})",
    poisson_nll_loss="F.poisson_nll_loss(x, y, {log_input}, {full}, eps={eps}, reduction={reduction!r})",
    gaussian_nll_loss="F.gaussian_nll_loss(x, y, variance, {full}, reduction={reduction!r})",
    multi_margin_loss="F.multi_margin_loss(x, label, {power}, {margin}, {weight}, reduction={reduction!r})",
    multilabel_soft_margin_loss="F.multilabel_soft_margin_loss(x, y, {weight}, reduction={reduction!r})",
)


def rrelu(attrs: Attributes) -> str:
    if attrs.training:
        return two_draws("torch.stack", f"F.rrelu(x.repeat({attrs.count}), {attrs.lower}, {attrs.upper}, True)")
    return f"F.rrelu(x, {attrs.lower}, {attrs.upper}, False)"


table.bind("rrelu", rrelu, "F.rrelu")


def cell(layer: str, attrs: Attributes) -> Code:
    weights = ", ".join(f"{weight!r}: {weight}" for weight in attrs.weights)
    setup = [
        f"layer = {layer}({attrs.width}, {attrs.hidden}, dtype=x.dtype).to(x.device)",
        f"layer.load_state_dict({{{weights}}})",
    ]
    parameters = {weight: f"layer.{weight}" for weight in attrs.weights}
    return Code(f"return layer(x, {initial_state(attrs)})", "\n".join(setup), parameters)


for op, layer in {"rnn_cell": "nn.RNNCell", "gru_cell": "nn.GRUCell", "lstm_cell": "nn.LSTMCell"}.items():
    table.bind(op, partial(cell, layer), layer)
