"""A small text recogniser: convolutions, a bidirectional LSTM and CTC."""

import numpy as np
import paddle
from paddle import nn

CLASSES = 37


class Recogniser(nn.Layer):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2D(3, 16, 3, padding=1), nn.BatchNorm2D(16), nn.ReLU(), nn.MaxPool2D(2))
        self.conv = nn.Conv2D(16, 32, 3, stride=(2, 1), padding=1)
        # Halves the height and keeps the width, which is the text's length.
        self.shortcut = nn.Sequential(nn.AvgPool2D((2, 1), stride=(2, 1)), nn.Conv2D(16, 32, 1))
        self.lstm = nn.LSTM(32, 48, direction="bidirect")
        self.head = nn.Linear(96, CLASSES)

    def forward(self, images):
        x = self.stem(images)
        x = nn.functional.relu(self.conv(x) + self.shortcut(x))
        columns, _ = self.lstm(x.mean(axis=2).transpose([0, 2, 1]))
        return self.head(columns)


def make_batch(rng, size=4):
    return rng.standard_normal((size, 3, 32, 128), dtype=np.float32), rng.integers(1, CLASSES, (size, 6), np.int32)


def train_step(model, optimizer, images, labels):
    logits = model(paddle.to_tensor(images)).transpose([1, 0, 2])
    steps, size = logits.shape[:2]
    lengths = [paddle.to_tensor(np.full(size, length, np.int64)) for length in (steps, labels.shape[1])]
    loss = nn.functional.ctc_loss(logits, paddle.to_tensor(labels), *lengths)
    loss.backward()
    optimizer.step()
    optimizer.clear_grad()
    return float(loss)
