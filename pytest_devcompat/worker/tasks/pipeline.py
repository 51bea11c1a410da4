"""Reads a data set through the framework's own loader."""

from __future__ import annotations

import os
import time
from typing import TYPE_CHECKING, Any, Iterable, Iterator

import numpy as np

from pytest_devcompat.worker.tasks import workloads_of

if TYPE_CHECKING:
    from pytest_devcompat.worker.serve import Server

CHANNELS = 3
PATTERN_LENGTH = 251
"""It is a prime, so that the pattern does not repeat from row to row or from channel to channel."""


class Dataset:
    """A sample is an image that depends only on its index, and a label with that index and the id of the process."""

    def __init__(self, count: int, side: int) -> None:
        self._count = count
        self._side = side

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        if index >= self._count:
            raise IndexError(index)
        return self._image(index), np.array([index, os.getpid()], "int64")

    def has(self, index: int, image: Any) -> bool:
        return 0 <= index < self._count and bool(np.array_equal(image, self._image(index)))

    def _image(self, index: int) -> Any:
        pattern = np.arange(CHANNELS * self._side**2, dtype="float32") % PATTERN_LENGTH
        pixels = (pattern + int(index)).astype("float32")
        return pixels.reshape(CHANNELS, self._side, self._side)


def read(server: Server, count: int, side: int, epochs: int, delay: float, **loader_options: Any) -> dict[str, Any]:
    """It waits `delay` seconds before it takes the first batch of an epoch."""
    dataset = Dataset(count, side)
    start_epoch = workloads_of(server).loader(dataset, **loader_options)
    orders = []
    corrupt = 0
    pids = set()
    for _ in range(epochs):
        batches = start_epoch()
        time.sleep(delay)
        order = []
        for image, index, pid in _samples_in(server, batches):
            order.append(index)
            pids.add(pid)
            if not dataset.has(index, image):
                corrupt += 1
            if len(order) > count:
                # A faulty loader might never end.
                break
        orders.append(order)
    return {"orders": orders, "corrupt": corrupt, "worker_processes": len(pids - {os.getpid()})}


def _samples_in(server: Server, batches: Iterable[Any]) -> Iterator[tuple[Any, int, int]]:
    to_numpy = server.calls.to_numpy
    for images, labels in batches:
        for image, (index, pid) in zip(to_numpy(images), to_numpy(labels).tolist()):
            yield image, index, pid
