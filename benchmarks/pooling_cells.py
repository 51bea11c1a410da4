"""An extension with the hand-written suite's cases: 500 cells of average pooling, with its ranges of sizes."""

import os
from pathlib import Path

from pytest_devcompat.backends.record import Binding
from pytest_devcompat.extension import Extension
from pytest_devcompat.ops.definitions import pooling, windows
from pytest_devcompat.ops.record import Attributes, Call, Op, Variant


def build(c, fill):
    a = Attributes(batch=c.size("batch", 1, 3), channels=c.size("channels", 1, 4), channels_last=False)
    a.sizes, a.kernel, a.stride = (
        tuple(c.size(f"{name}_{axis}", low, high) for axis in "hw")
        for name, low, high in (("size", 4, 12), ("kernel", 1, 4), ("stride", 1, 3))
    )
    a.count_include_pad, a.divisor = True, 0
    along_axes = [
        windows.sliding(*sizes, (0, 0), 1, False, False) for sizes in zip(a.sizes, a.kernel, a.stride, strict=True)
    ]
    a.windows = windows.across_axes(along_axes, a.sizes)
    return Call({"x": fill.values((a.batch, a.channels, *a.sizes))}, a)


CELLS = [Variant(f"cell_{number}") for number in range(500)]
EXTENSION = Extension(
    ops=[Op("pooling_cells", "average pooling", "extensions", build, pooling.average_pool, CELLS, dtypes=["float32"])],
    bindings={
        "paddle": [
            Binding(
                "pooling_cells", "paddle.nn.functional.avg_pool2d", lambda a: f"F.avg_pool2d(x, {a.kernel}, {a.stride})"
            )
        ]
    },
    cases=Path(os.environ["POOLING_CASES"]),
)
