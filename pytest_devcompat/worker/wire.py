"""Messages between pytest and a worker: a line of JSON, then arrays as raw bytes, which any NumPy can read."""

from __future__ import annotations

import json
from typing import IO, Any, Sequence

GREETING = b"pytest-devcompat worker\n"
"""Whatever a start-up script or a wrapper prints comes before this."""


def send(stream: IO[bytes], header: dict[str, Any], arrays: Sequence[Any] = ()) -> None:
    layouts = [(array.dtype.str, array.shape, array.nbytes) for array in arrays]
    line = json.dumps([header, layouts]).encode() + b"\n"
    stream.write(b"".join([line, *(array.tobytes() for array in arrays)]))
    stream.flush()


def receive(stream: IO[bytes]) -> tuple[dict[str, Any], list[Any]]:
    """Raises EOFError when the other side is gone."""
    line = stream.readline()
    if not line.endswith(b"\n"):
        raise EOFError
    header, layouts = json.loads(line)
    return header, [_read_array(stream, *layout) for layout in layouts]


def _read_array(stream: IO[bytes], dtype: str, shape: list[int], size: int) -> Any:
    import numpy as np  # late, so that a worker without NumPy can still say so

    content = stream.read(size)
    if len(content) < size:
        raise EOFError
    return np.frombuffer(content, dtype).reshape(shape).copy()
