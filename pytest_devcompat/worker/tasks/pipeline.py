"""Reads a data set through the framework's own loader."""

from __future__ import annotations

import os
import time
from typing import TYPE_CHECKING, Any

import numpy as np

from pytest_devcompat.worker.tasks import workloads_of

if TYPE_CHECKING:
    from pytest_devcompat.worker.serve import Server


class Samples:
    """Each is an image that only its index gives, with that index and the process that made it."""

    def __init__(self, count: int, side: int) -> None:
        self._count, self._side = count, side

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        if index >= self._count:
            raise IndexError(index)
        image = np.arange(3 * self._side**2, dtype="float32") % 251 + int(index)
        return image.astype("float32").reshape(3, self._side, self._side), np.array([index, os.getpid()], "int64")


def read(server: Server, count: int, side: int, epochs: int, delay: float, **options: Any) -> dict[str, Any]:
    samples, to_numpy = Samples(count, side), server.calls.to_numpy
    start_epoch = workloads_of(server).loader(samples, **options)
    orders: list[list[int]] = []
    spoilt, makers = 0, set()
    for _ in range(epochs):
        batches = start_epoch()
        time.sleep(delay)
        orders.append([])
        for images, origins in batches:
            for image, (index, maker) in zip(to_numpy(images), to_numpy(origins).tolist()):
                orders[-1].append(index)
                makers.add(maker)
                spoilt += not (0 <= index < count and np.array_equal(image, samples[index][0]))
            if len(orders[-1]) > count:
                break
    return {"orders": orders, "spoilt": spoilt, "processes": len(makers - {os.getpid()})}
