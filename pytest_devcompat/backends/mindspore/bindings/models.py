"""Whole models in MindSpore."""

from __future__ import annotations

from functools import partial

from pytest_devcompat.backends.model_code import batch_of_step, model_class, parameter_paths
from pytest_devcompat.backends.record import Binding, Code
from pytest_devcompat.ops.record import Attributes

ENTROPY = "return ops.cross_entropy(logits.reshape(-1, {classes}), label.reshape(-1))"
MODELS = {
    "text_recogniser": (
        """\
conv = nn.Conv2d(3, {width}, 3, has_bias=True)
pool = nn.AvgPool2d((2, 1), (2, 1))
lstm = nn.LSTM({width}, {hidden}, bidirectional=True)
head = nn.Dense(2 * {hidden}, {classes})""",
        "columns = pool(ops.tanh(conv(x))).squeeze(2).transpose(2, 0, 1)\nreturn head(lstm(columns)[0])",
        "steps, batch, _ = logits.shape\n"
        "    ones = ops.ones((batch,), ms.int32)\n"
        "    return ops.ctc_loss(ops.log_softmax(logits), label, ones * steps, ones * 2)[0]",
    ),
    "segmentation_net": (
        """\
conv = nn.Conv2d(3, {filters}, 3, 2, "pad", 1, has_bias=True)
norm = nn.BatchNorm2d({filters}, {eps})
head = nn.Conv2d({filters}, {classes}, 1, has_bias=True)""",
        'return ops.interpolate(head(ops.tanh(norm(conv(x)))), x.shape[2:], mode="bilinear", align_corners=True)',
        # As MindSpore's own DeepLabV3+ has it.
        """label = label.astype(ms.int32).reshape(-1)
    rows, counted = logits.transpose(0, 2, 3, 1).reshape(-1, {classes}), (label != 255).astype(logits.dtype)
    dense = ops.one_hot(label, {classes}).astype(logits.dtype)
    return (ops.SoftmaxCrossEntropyWithLogits()(rows, dense)[0] * counted).sum() / counted.sum()""",
    ),
    "lenet": (
        """\
conv = nn.Conv2d(1, {filters}, 3, pad_mode="valid", has_bias=True)
second = nn.Conv2d({filters}, 4, 3, pad_mode="valid", has_bias=True)
pool = nn.AvgPool2d(2, 2)
dense = nn.Dense(4, {hidden})
head = nn.Dense({hidden}, {classes})""",
        "x = pool(ops.tanh(second(pool(ops.tanh(conv(x))))))\nreturn head(ops.tanh(dense(x.reshape(-1, 4))))",
        ENTROPY,
    ),
    "transformer_block": (
        "".join(f"{name} = nn.Dense({{width}}, {{width}})\n" for name in ("query", "key", "value", "out"))
        + """\
norm = nn.LayerNorm(({width},), epsilon={eps})
up = nn.Dense({width}, 2 * {width})
down = nn.Dense(2 * {width}, {width})
head = nn.Dense({width}, {classes})""",
        """\
q, k, v = [part.reshape(x.shape[0], x.shape[1], {heads}, -1).swapaxes(1, 2) for part in (query(x), key(x), value(x))]
shares = ops.softmax(ops.matmul(q, k.swapaxes(2, 3)) / ({width} / {heads}) ** 0.5)
x = norm(x + out(ops.matmul(shares, v).swapaxes(1, 2).reshape(x.shape)))
return head(x + down(ops.gelu(up(x), "tanh")))""",
        ENTROPY,
    ),
    "lstm_language_model": (
        """\
table = nn.Embedding({classes}, {width})
lstm = nn.LSTM({width}, {hidden}, batch_first=True)
head = nn.Dense({hidden}, {classes})""",
        "return head(lstm(table(x))[0])",
        ENTROPY,
    ),
}
"""Each model's layers, its forward pass and its loss."""
WITH_LOSS = """\
class WithLoss(nn.Cell):
    def __init__(self, net):
        super().__init__(auto_prefix=False)
        self.net = net

    def construct(self, x, label):
        return loss(self.net(x), label)
"""
ATTACK = """\
ms.save_checkpoint(net, "net.ckpt")
reloaded = Net()
ms.load_param_into_net(reloaded, ms.load_checkpoint("net.ckpt"))
attacked = WithLoss(reloaded)
slope_of = ms.grad(attacked)

def attack(x, label):
    slope = slope_of(x, label)
    return slope, attacked(x + {attack} * ops.sign(slope), label)

results += {runner}(x, label)
"""


def train(op: str, a: Attributes) -> Code:
    layers, forward, loss = (text.format_map(vars(a)) for text in MODELS[op])
    paths = parameter_paths(a, ("gamma", "beta"), "embedding_table")
    runner = "compiled({})" if a.mode == "graph" else "{}"
    # O2 lowers the loss with the net, as Model does by default.
    model = f"mixed_precision(WithLoss(net), {a.form!r}, {a.dtype!r})" if a.mode == "amp" else "WithLoss(net)"
    body = "net = Net().set_train()\nnamed = net.parameters_dict()\n"
    body += "".join(f"named[{path!r}].set_data(tensor(to_numpy({name}), 'float32'))\n" for name, path in paths.items())
    body += f"""\
optimizer = nn.Momentum(net.trainable_params(), {a.rate}, {a.momentum})
differentiated = ms.value_and_grad({model}, None, optimizer.parameters)

def one_step(x, label):
    value, gradients = differentiated(x, label)
    optimizer(gradients)
    return value

run = {runner.format("one_step")}
losses = [run({batch_of_step(a)}) for step in range({a.steps})]
results = [ops.stack(losses), *(named[name].value() for name in {list(paths.values())})]
"""
    body += ATTACK.format(runner=runner.format("attack"), attack=a.attack) if op == "lenet" else ""
    classes = (
        f"{model_class('nn.Cell', 'construct', layers, forward)}\ndef loss(logits, label):\n    {loss}\n\n{WITH_LOSS}"
    )
    return Code(body + "return results", definitions=classes)


BINDINGS = [Binding(op, "mindspore.nn.Cell", partial(train, op)) for op in MODELS]
