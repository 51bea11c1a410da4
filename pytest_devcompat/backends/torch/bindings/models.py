"""Whole models in PyTorch."""

from __future__ import annotations

from functools import partial

from pytest_devcompat.backends.model_code import batch_of_step, model_class, parameter_paths
from pytest_devcompat.backends.record import Binding, Code
from pytest_devcompat.ops.record import Attributes

BY_STEP = "F.cross_entropy(logits.transpose(1, 2), label.long())"
MODELS = {
    "text_recogniser": (
        """\
conv = nn.Conv2d(3, {width}, 3, padding=1)
pool = nn.AvgPool2d((2, 1))
lstm = nn.LSTM({width}, {hidden}, bidirectional=True)
head = nn.Linear(2 * {hidden}, {classes})""",
        "columns = pool(conv(x).tanh()).squeeze(2).permute(2, 0, 1)\nreturn head(lstm(columns)[0])",
        "F.ctc_loss(logits.log_softmax(-1), label, [len(logits)] * len(x), [2] * len(x))",
    ),
    "segmentation_net": (
        """\
conv = nn.Conv2d(3, {filters}, 3, 2, padding=1)
norm = nn.BatchNorm2d({filters}, {eps})
head = nn.Conv2d({filters}, {classes}, 1)""",
        'return F.interpolate(head(norm(conv(x)).tanh()), x.shape[2:], mode="bilinear", align_corners=True)',
        "F.cross_entropy(logits, label.long(), ignore_index=255)",
    ),
    "lenet": (
        """\
conv = nn.Conv2d(1, {filters}, 3)
second = nn.Conv2d({filters}, 4, 3)
pool = nn.AvgPool2d(2)
dense = nn.Linear(4, {hidden})
head = nn.Linear({hidden}, {classes})""",
        "x = pool(second(pool(conv(x).tanh())).tanh())\nreturn head(dense(x.flatten(1)).tanh())",
        "F.cross_entropy(logits, label.long())",
    ),
    "transformer_block": (
        "".join(f"{name} = nn.Linear({{width}}, {{width}})\n" for name in ("query", "key", "value", "out"))
        + """\
norm = nn.LayerNorm({width}, {eps})
up = nn.Linear({width}, 2 * {width})
down = nn.Linear(2 * {width}, {width})
head = nn.Linear({width}, {classes})""",
        """\
q, k, v = [part.unflatten(2, ({heads}, -1)).transpose(1, 2) for part in (query(x), key(x), value(x))]
x = norm(x + out(F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)))
return head(x + down(F.gelu(up(x), approximate="tanh")))""",
        BY_STEP,
    ),
    "lstm_language_model": (
        """\
table = nn.Embedding({classes}, {width})
lstm = nn.LSTM({width}, {hidden}, batch_first=True)
head = nn.Linear({hidden}, {classes})""",
        "return head(lstm(table(x))[0])",
        BY_STEP,
    ),
}
"""Each model's layers, its forward pass and its loss."""
ATTACK = """\
torch.save(net.state_dict(), "net.pt")
reloaded = Net().to(head_weight)
reloaded.load_state_dict(torch.load("net.pt", weights_only=True))
run = {runner}
slope = torch.autograd.grad(loss(run(x.requires_grad_()), x, label), x)[0]
results += [slope, loss(run(x + {attack} * slope.sign()), x, label)]
"""


def train(op: str, a: Attributes) -> Code:
    layers, forward, loss = (text.format_map(vars(a)) for text in MODELS[op])
    paths = parameter_paths(a, ("weight", "bias"), "weight")
    runner = "compiled({})" if a.mode == "graph" else "{}"
    body = "net = Net().to(head_weight)\n" + "".join(f"net.{path}.data.copy_({name})\n" for name, path in paths.items())
    body += f"""\
optimizer = torch.optim.SGD(net.parameters(), {a.rate}, {a.momentum})
run, losses = {runner.format("net")}, []
step_loss = lambda x, label: loss(run(x), x, label)
{f"step_loss = mixed_precision(step_loss, {a.form!r}, {a.dtype!r})" if a.mode == "amp" else ""}
for step in range({a.steps}):
    losses.append(step_loss({batch_of_step(a)}))
    losses[-1].backward()
    optimizer.step()
    optimizer.zero_grad()
results = [torch.stack(losses), {", ".join(f"net.{path}" for path in paths.values())}]
"""
    body += ATTACK.format(runner=runner.format("reloaded"), attack=a.attack) if op == "lenet" else ""
    setup = f"{model_class('nn.Module', 'forward', layers, forward)}\ndef loss(logits, x, label):\n    return {loss}"
    return Code(body + "return results", setup)


BINDINGS = [Binding(op, "torch.nn.Module", partial(train, op)) for op in MODELS]
