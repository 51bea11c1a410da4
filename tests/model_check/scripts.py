"""Training scripts to trace."""

import json
import textwrap

from runs import run_devcompat

PADDLE = """\
import sys
import numpy as np
import paddle
from paddle import nn
{before}
model = nn.Sequential(nn.Linear(4, 3), {layer})
optimizer = paddle.optimizer.SGD(0.1, parameters=model.parameters())
while True:
    {context}:
        loss = model(paddle.full([2, 4], 0.123456)).sum()
    loss.backward()
    optimizer.step()
"""


def paddle_script(before="", layer="nn.ReLU()", context="if True"):
    """It would run for ever."""
    return PADDLE.format(before=textwrap.dedent(before), layer=layer, context=context)


def on_script(folder, source, command, *arguments, environment=None):
    (folder / "train.py").write_text(textwrap.dedent(source))
    return run_devcompat(folder, command, "train.py", *arguments, environment=environment)


def traced(folder, source, *arguments):
    run = on_script(folder, source, "trace", *arguments)
    assert run.returncode == 0, run.stderr
    return json.loads((folder / "needs.json").read_text()), run
