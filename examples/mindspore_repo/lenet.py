"""LeNet-5."""

import numpy as np
from mindspore import nn

CLASSES = 10


class LeNet(nn.Cell):
    def __init__(self):
        super().__init__()
        self.features = nn.SequentialCell(
            nn.Conv2d(1, 6, 5, pad_mode="valid"),
            nn.ReLU(),
            nn.MaxPool2d(2, 2),
            nn.Conv2d(6, 16, 5, pad_mode="valid"),
            nn.ReLU(),
            nn.MaxPool2d(2, 2),
        )
        self.flatten = nn.Flatten()
        self.classifier = nn.SequentialCell(nn.Dense(400, 84), nn.ReLU(), nn.Dense(84, CLASSES))

    def construct(self, images):
        return self.classifier(self.flatten(self.features(images)))


def make_batch(rng, size=8):
    return rng.standard_normal((size, 1, 32, 32), dtype=np.float32), rng.integers(0, CLASSES, size, np.int32)
