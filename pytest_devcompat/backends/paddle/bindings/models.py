"""Whole models in Paddle."""

from __future__ import annotations

from functools import partial

from pytest_devcompat.backends.model_code import batch_of_step, model_class, parameter_paths
from pytest_devcompat.backends.record import Binding, Code
from pytest_devcompat.ops.record import Attributes

ENTROPY = "F.cross_entropy(logits, label.astype('int64'))"
MODELS = {
    "text_recogniser": (
        """\
conv = nn.Conv2D(3, {width}, 3, padding=1)
pool = nn.AvgPool2D((2, 1), (2, 1))
lstm = nn.LSTM({width}, {hidden}, direction="bidirect", time_major=True)
head = nn.Linear(2 * {hidden}, {classes})""",
        "columns = pool(paddle.tanh(conv(x))).squeeze(2).transpose([2, 0, 1])\nreturn head(lstm(columns)[0])",
        "F.ctc_loss(logits, label, *(paddle.full(x.shape[:1], n, 'int64') for n in (x.shape[3], 2)))",
    ),
    "segmentation_net": (
        """\
conv = nn.Conv2D(3, {filters}, 3, 2, padding=1)
norm = nn.BatchNorm2D({filters}, epsilon={eps})
head = nn.Conv2D({filters}, {classes}, 1)""",
        'return F.interpolate(head(paddle.tanh(norm(conv(x)))), x.shape[2:], mode="bilinear", align_corners=True)',
        "F.cross_entropy(logits, label.astype('int64'), ignore_index=255, axis=1)",
    ),
    "lenet": (
        """\
conv = nn.Conv2D(1, {filters}, 3)
second = nn.Conv2D({filters}, 4, 3)
pool = nn.AvgPool2D(2, 2)
dense = nn.Linear(4, {hidden})
head = nn.Linear({hidden}, {classes})""",
        "x = pool(paddle.tanh(second(pool(paddle.tanh(conv(x))))))\nreturn head(paddle.tanh(dense(x.flatten(1))))",
        ENTROPY,
    ),
    "transformer_block": (
        "".join(f"{name} = nn.Linear({{width}}, {{width}})\n" for name in ("query", "key", "value", "out"))
        + """\
norm = nn.LayerNorm({width}, {eps})
up = nn.Linear({width}, 2 * {width})
down = nn.Linear(2 * {width}, {width})
head = nn.Linear({width}, {classes})""",
        """\
q, k, v = [part.reshape([0, 0, {heads}, -1]).transpose([0, 2, 1, 3]) for part in (query(x), key(x), value(x))]
shares = F.softmax(paddle.matmul(q, k, transpose_y=True) / ({width} / {heads}) ** 0.5)
x = norm(x + out(paddle.matmul(shares, v).transpose([0, 2, 1, 3]).flatten(2)))
return head(x + down(F.gelu(up(x), approximate=True)))""",
        ENTROPY,
    ),
    "lstm_language_model": (
        """\
table = nn.Embedding({classes}, {width})
lstm = nn.LSTM({width}, {hidden})
head = nn.Linear({hidden}, {classes})""",
        "return head(lstm(table(x))[0])",
        ENTROPY,
    ),
}
"""Each model's layers, its forward pass and its loss."""
ATTACK = """\
paddle.save(net.state_dict(), "net.pdparams")
reloaded = Net()
reloaded.set_state_dict(paddle.load("net.pdparams"))
run, x.stop_gradient = {runner}, False
slope = paddle.grad(loss(run(x), x, label), x)[0]
results += [slope, loss(run(x + {attack} * paddle.sign(slope)), x, label)]
"""


def train(op: str, a: Attributes) -> Code:
    layers, forward, loss = (text.format_map(vars(a)) for text in MODELS[op])
    # A Linear layer keeps its weight the other way round.
    turned = {f"{line.split()[0]}_weight" for line in layers.splitlines() if "nn.Linear" in line}
    paths = {
        name: (path, ".t()" * (name in turned))
        for name, path in parameter_paths(a, ("weight", "bias"), "weight").items()
    }
    runner = "compiled({})" if a.mode == "graph" else "{}"
    whole = "lambda x, label: loss(run(x), x, label)"
    body = "net = Net()\n" + "".join(
        f"paddle.assign({name}{turn}, net.{path})\n" for name, (path, turn) in paths.items()
    )
    body += f"""\
optimizer = paddle.optimizer.Momentum({a.rate}, {a.momentum}, net.parameters(), multi_precision={a.mode == "amp"})
run, losses = {runner.format("net")}, []
step_loss = {whole}
{f"step_loss = mixed_precision(net, {a.form!r}, {a.dtype!r}, step_loss)" if a.mode == "amp" else ""}
for step in range({a.steps}):
    losses.append(step_loss({batch_of_step(a)}))
    losses[-1].backward()
    optimizer.step()
    optimizer.clear_grad()
results = [paddle.stack(losses), {", ".join(f"net.{path}{turn}" for path, turn in paths.values())}]
"""
    body += ATTACK.format(runner=runner.format("reloaded"), attack=a.attack) if op == "lenet" else ""
    setup = f"{model_class('nn.Layer', 'forward', layers, forward)}\ndef loss(logits, x, label):\n    return {loss}"
    return Code(body + "return results", setup)


BINDINGS = [Binding(op, "paddle.nn.Layer", partial(train, op)) for op in MODELS]
