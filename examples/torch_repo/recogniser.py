"""A small text recogniser: convolutions, a bidirectional LSTM and CTC."""

import numpy as np
import torch
from torch import nn

CLASSES = 37


class Recogniser(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU(True), nn.MaxPool2d(2))
        # Halves the height and keeps the width, which is the text's length.
        self.squeeze = nn.AvgPool2d((2, 1), stride=(2, 1))
        self.lstm = nn.LSTM(16, 24, bidirectional=True)
        self.head = nn.Linear(48, CLASSES)

    def forward(self, images):
        columns = self.squeeze(self.stem(images)).mean(2).permute(2, 0, 1)
        return self.head(self.lstm(columns)[0])


def make_batch(rng, size=4):
    return rng.standard_normal((size, 3, 16, 32), dtype=np.float32), rng.integers(1, CLASSES, (size, 6))


def train_step(model, optimizer, images, labels):
    device = model.head.weight.device
    scores = model(torch.from_numpy(images).to(device)).log_softmax(-1)
    steps, size = scores.shape[:2]
    loss = nn.functional.ctc_loss(scores, torch.from_numpy(labels).to(device), [steps] * size, [6] * size)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    return loss.item()
