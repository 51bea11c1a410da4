"""Small whole models in MindSpore, and how they are trained."""

from __future__ import annotations

from typing import Any

import mindspore as ms
from mindspore import nn, ops

from pytest_devcompat.backends.common_programs import batch_of_step
from pytest_devcompat.backends.mindspore.calls import compiled, tensor, to_numpy
from pytest_devcompat.backends.mindspore.modes import mixed_precision


class WithCrossEntropy(nn.Cell):
    def __init__(self, net: Any, classes: int) -> None:
        super().__init__(auto_prefix=False)
        self.net = net
        self.classes = classes

    def construct(self, x: Any, label: Any) -> Any:
        logits = self.net(x)
        return ops.cross_entropy(logits.reshape(-1, self.classes), label.reshape(-1))


class WithCtcLoss(nn.Cell):
    def __init__(self, net: Any) -> None:
        super().__init__(auto_prefix=False)
        self.net = net

    def construct(self, x: Any, label: Any) -> Any:
        logits = self.net(x)
        steps, batch, _ = logits.shape
        ones = ops.ones((batch,), ms.int32)
        return ops.ctc_loss(ops.log_softmax(logits), label, ones * steps, ones * label.shape[1])[0]


def pixel_loss(logits: Any, label: Any, classes: int) -> Any:
    """The mean over the pixels whose label is not 255, computed as MindSpore's own DeepLabV3+ does."""
    label = label.astype(ms.int32).reshape(-1)
    rows = logits.transpose(0, 2, 3, 1).reshape(-1, classes)
    counted = (label != 255).astype(logits.dtype)
    dense = ops.one_hot(label, classes).astype(logits.dtype)
    return (ops.SoftmaxCrossEntropyWithLogits()(rows, dense)[0] * counted).sum() / counted.sum()


class WithPixelLoss(nn.Cell):
    def __init__(self, net: Any, classes: int) -> None:
        super().__init__(auto_prefix=False)
        self.net = net
        self.classes = classes

    def construct(self, x: Any, label: Any) -> Any:
        return pixel_loss(self.net(x), label, self.classes)


class TextRecogniser(nn.Cell):
    def __init__(self, width: int, hidden: int, classes: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(3, width, 3, has_bias=True)
        self.pool = nn.AvgPool2d((2, 1), (2, 1))
        self.lstm = nn.LSTM(width, hidden, bidirectional=True)
        self.head = nn.Dense(2 * hidden, classes)

    def construct(self, x: Any) -> Any:
        features = self.pool(ops.tanh(self.conv(x)))
        columns = features.squeeze(2).transpose(2, 0, 1)
        return self.head(self.lstm(columns)[0])

    def with_loss(self) -> Any:
        return WithCtcLoss(self)


class SegmentationNet(nn.Cell):
    def __init__(self, filters: int, classes: int, eps: float) -> None:
        super().__init__()
        self.classes = classes
        self.conv = nn.Conv2d(3, filters, 3, 2, "pad", 1, has_bias=True)
        self.norm = nn.BatchNorm2d(filters, eps)
        self.head = nn.Conv2d(filters, classes, 1, has_bias=True)

    def construct(self, x: Any) -> Any:
        features = ops.tanh(self.norm(self.conv(x)))
        return ops.interpolate(self.head(features), x.shape[2:], mode="bilinear", align_corners=True)

    def with_loss(self) -> Any:
        return WithPixelLoss(self, self.classes)


class LeNet(nn.Cell):
    def __init__(self, filters: int, hidden: int, classes: int) -> None:
        super().__init__()
        self.classes = classes
        self.conv = nn.Conv2d(1, filters, 3, pad_mode="valid", has_bias=True)
        self.second = nn.Conv2d(filters, 4, 3, pad_mode="valid", has_bias=True)
        self.pool = nn.AvgPool2d(2, 2)
        self.dense = nn.Dense(4, hidden)
        self.head = nn.Dense(hidden, classes)

    def construct(self, x: Any) -> Any:
        x = self.pool(ops.tanh(self.conv(x)))
        x = self.pool(ops.tanh(self.second(x)))
        x = ops.tanh(self.dense(x.reshape(-1, 4)))
        return self.head(x)

    def with_loss(self) -> Any:
        return WithCrossEntropy(self, self.classes)


class TransformerBlock(nn.Cell):
    def __init__(self, width: int, heads: int, classes: int, eps: float) -> None:
        super().__init__()
        self.classes = classes
        self.heads = heads
        self.scale = (width / heads) ** 0.5
        self.query = nn.Dense(width, width)
        self.key = nn.Dense(width, width)
        self.value = nn.Dense(width, width)
        self.out = nn.Dense(width, width)
        self.norm = nn.LayerNorm((width,), epsilon=eps)
        self.up = nn.Dense(width, 2 * width)
        self.down = nn.Dense(2 * width, width)
        self.head = nn.Dense(width, classes)

    def construct(self, x: Any) -> Any:
        batch, steps, _ = x.shape
        projections = (self.query(x), self.key(x), self.value(x))
        query, key, value = [part.reshape(batch, steps, self.heads, -1).swapaxes(1, 2) for part in projections]
        shares = ops.softmax(ops.matmul(query, key.swapaxes(2, 3)) / self.scale)
        attended = ops.matmul(shares, value).swapaxes(1, 2).reshape(x.shape)
        x = self.norm(x + self.out(attended))
        x = x + self.down(ops.gelu(self.up(x), "tanh"))
        return self.head(x)

    def with_loss(self) -> Any:
        return WithCrossEntropy(self, self.classes)


class LstmLanguageModel(nn.Cell):
    def __init__(self, width: int, hidden: int, classes: int) -> None:
        super().__init__()
        self.classes = classes
        self.table = nn.Embedding(classes, width)
        self.lstm = nn.LSTM(width, hidden, batch_first=True)
        self.head = nn.Dense(hidden, classes)

    def construct(self, x: Any) -> Any:
        return self.head(self.lstm(self.table(x))[0])

    def with_loss(self) -> Any:
        return WithCrossEntropy(self, self.classes)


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
    net.set_train()
    parameters = net.parameters_dict()
    for path, weight in weights.items():
        parameters[path].set_data(tensor(to_numpy(weight), "float32"))
    optimizer = nn.Momentum(net.trainable_params(), rate, momentum)
    model = net.with_loss()
    if amp:
        # O2 lowers the loss together with the net, as MindSpore's `Model` does by default.
        level, dtype = amp
        model = mixed_precision(model, level, dtype)
    loss_and_gradients = ms.value_and_grad(model, None, optimizer.parameters)

    def one_step(x: Any, label: Any) -> Any:
        loss, gradients = loss_and_gradients(x, label)
        optimizer(gradients)
        return loss

    run = compiled(one_step) if graph else one_step
    losses = [run(*batch_of_step(x, label, crop_from, step)) for step in range(steps)]
    trained = [parameters[path].value() for path in weights]
    return [ops.stack(losses), *trained]


def reload_and_attack(net: Any, reloaded: Any, x: Any, label: Any, size: float, graph: bool) -> list[Any]:
    """Returns the gradient of the image, and the loss after one FGSM step of this size."""
    ms.save_checkpoint(net, "net.ckpt")
    ms.load_param_into_net(reloaded, ms.load_checkpoint("net.ckpt"))
    model = reloaded.with_loss()
    slope_of = ms.grad(model)

    def attack(x: Any, label: Any) -> tuple[Any, Any]:
        slope = slope_of(x, label)
        return slope, model(x + size * ops.sign(slope), label)

    run = compiled(attack) if graph else attack
    return list(run(x, label))
