"""Small whole models in PyTorch, and how they are trained."""

from __future__ import annotations

from typing import Any

import torch
import torch.nn.functional as F
from torch import nn

from pytest_devcompat.backends.common_programs import batch_of_step
from pytest_devcompat.backends.torch.calls import compiled
from pytest_devcompat.backends.torch.modes import mixed_precision


class TextRecogniser(nn.Module):
    def __init__(self, width: int, hidden: int, classes: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(3, width, 3, padding=1)
        self.pool = nn.AvgPool2d((2, 1))
        self.lstm = nn.LSTM(width, hidden, bidirectional=True)
        self.head = nn.Linear(2 * hidden, classes)

    def forward(self, x: Any) -> Any:
        features = self.pool(self.conv(x).tanh())
        columns = features.squeeze(2).permute(2, 0, 1)
        return self.head(self.lstm(columns)[0])

    def loss(self, logits: Any, label: Any) -> Any:
        steps, batch, _ = logits.shape
        return F.ctc_loss(logits.log_softmax(-1), label, [steps] * batch, [label.shape[1]] * batch)


class SegmentationNet(nn.Module):
    def __init__(self, filters: int, classes: int, eps: float) -> None:
        super().__init__()
        self.conv = nn.Conv2d(3, filters, 3, 2, padding=1)
        self.norm = nn.BatchNorm2d(filters, eps)
        self.head = nn.Conv2d(filters, classes, 1)

    def forward(self, x: Any) -> Any:
        features = self.norm(self.conv(x)).tanh()
        return F.interpolate(self.head(features), x.shape[2:], mode="bilinear", align_corners=True)

    def loss(self, logits: Any, label: Any) -> Any:
        return F.cross_entropy(logits, label.long(), ignore_index=255)


class LeNet(nn.Module):
    def __init__(self, filters: int, hidden: int, classes: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(1, filters, 3)
        self.second = nn.Conv2d(filters, 4, 3)
        self.pool = nn.AvgPool2d(2)
        self.dense = nn.Linear(4, hidden)
        self.head = nn.Linear(hidden, classes)

    def forward(self, x: Any) -> Any:
        x = self.pool(self.conv(x).tanh())
        x = self.pool(self.second(x).tanh())
        x = self.dense(x.flatten(1)).tanh()
        return self.head(x)

    def loss(self, logits: Any, label: Any) -> Any:
        return F.cross_entropy(logits, label.long())


class TransformerBlock(nn.Module):
    def __init__(self, width: int, heads: int, classes: int, eps: float) -> None:
        super().__init__()
        self.heads = heads
        self.query = nn.Linear(width, width)
        self.key = nn.Linear(width, width)
        self.value = nn.Linear(width, width)
        self.out = nn.Linear(width, width)
        self.norm = nn.LayerNorm(width, eps)
        self.up = nn.Linear(width, 2 * width)
        self.down = nn.Linear(2 * width, width)
        self.head = nn.Linear(width, classes)

    def forward(self, x: Any) -> Any:
        projections = (self.query(x), self.key(x), self.value(x))
        query, key, value = [part.unflatten(2, (self.heads, -1)).transpose(1, 2) for part in projections]
        attended = F.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        x = self.norm(x + self.out(attended))
        x = x + self.down(F.gelu(self.up(x), approximate="tanh"))
        return self.head(x)

    def loss(self, logits: Any, label: Any) -> Any:
        return F.cross_entropy(logits.transpose(1, 2), label.long())


class LstmLanguageModel(nn.Module):
    def __init__(self, width: int, hidden: int, classes: int) -> None:
        super().__init__()
        self.table = nn.Embedding(classes, width)
        self.lstm = nn.LSTM(width, hidden, batch_first=True)
        self.head = nn.Linear(hidden, classes)

    def forward(self, x: Any) -> Any:
        return self.head(self.lstm(self.table(x))[0])

    def loss(self, logits: Any, label: Any) -> Any:
        return F.cross_entropy(logits.transpose(1, 2), label.long())


def train_model(
    net: Any,
    weights: dict[str, Any],
    x: Any,
    label: Any,
    steps: int,
    rate: float,
    momentum: float,
    crop_from: int | None,
    graph: bool,
    amp: tuple[str, str] | None,
) -> list[Any]:
    """Returns the losses of all steps, and then each weight after the last step. `amp` is a level and a dtype."""
    net.to(weights["head.weight"])
    for path, weight in weights.items():
        net.get_parameter(path).data.copy_(weight)
    optimizer = torch.optim.SGD(net.parameters(), rate, momentum)
    run = compiled(net) if graph else net

    def loss_of(x: Any, label: Any) -> Any:
        return net.loss(run(x), label)

    step_loss = loss_of
    if amp:
        level, dtype = amp
        step_loss = mixed_precision(loss_of, level, dtype)

    losses = []
    for step in range(steps):
        loss = step_loss(*batch_of_step(x, label, crop_from, step))
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss)
    trained = [net.get_parameter(path) for path in weights]
    return [torch.stack(losses), *trained]


def reload_and_attack(net: Any, reloaded: Any, x: Any, label: Any, size: float, graph: bool) -> list[Any]:
    """Returns the gradient of the image, and the loss after one FGSM step of this size."""
    torch.save(net.state_dict(), "net.pt")
    reloaded.to(net.head.weight)
    reloaded.load_state_dict(torch.load("net.pt", weights_only=True))
    run = compiled(reloaded) if graph else reloaded
    x.requires_grad_()
    slope = torch.autograd.grad(reloaded.loss(run(x), label), x)[0]
    attacked = x + size * slope.sign()
    return [slope, reloaded.loss(run(attacked), label)]
