"""The format of the messages to and from a worker: a line of JSON, and then the arrays as raw bytes.

Raw bytes can be read by any release of NumPy, and the two sides need not have the same one.
"""

from __future__ import annotations

import json
from typing import IO, Any, Sequence

GREETING = b"pytest-devcompat worker\n"
"""Whatever a start-up script or a wrapper prints comes before this."""


def send(stream: IO[bytes], header: dict[str, Any], arrays: Sequence[Any] = ()) -> None:
    layouts = [(array.dtype.str, array.shape, array.nbytes) for array in arrays]
    parts = [json.dumps([header, layouts]).encode(), b"\n"]
    parts += [array.tobytes() for array in arrays]
    stream.write(b"".join(parts))
    stream.flush()


def receive(stream: IO[bytes]) -> tuple[dict[str, Any], list[Any]]:
    """Raises EOFError when the other side is gone."""
    line = stream.readline()
    if not line.endswith(b"\n"):
        raise EOFError
    header, layouts = json.loads(line.decode())
    return header, [_read_array(stream, *layout) for layout in layouts]


def _read_array(stream: IO[bytes], dtype: str, shape: list[int], size: int) -> Any:
    import numpy as np  # This is late, so that a worker without NumPy can still say so.

    content = stream.read(size)
    if len(content) < size:
        raise EOFError
    return np.frombuffer(content, dtype).reshape(shape).copy()
