"""The ops of object detectors in PyTorch. They are torchvision's, and are `unsupported` where that is not installed."""

from __future__ import annotations

from pytest_devcompat.backends.compositions import box_decoding, statements
from pytest_devcompat.backends.table import Table
from pytest_devcompat.backends.torch.naming import MODULES

table = Table({**MODULES, "torchvision": "torchvision"})
BINDINGS = table.bindings


def bind_torchvision(op: str, arguments: str) -> None:
    api = f"torchvision.ops.{op}"
    table.bind(op, statements(f"return {api}({arguments})", definitions="import torchvision"), api)


bind_torchvision("nms", "x, scores, {threshold}")
bind_torchvision("box_iou", "x, y")
bind_torchvision("roi_align", "x, regions, {output_size}, {scale}, {samples}, {aligned}")
bind_torchvision("roi_pool", "x, regions, {output_size}, {scale}")
bind_torchvision("deform_conv2d", "x, offset, weight, None, {stride}, {padding}, {dilation}, mask")
# torchvision's own decoder is private to its models.
table.bind("box_coder", box_decoding("torch.cat", "torch.exp"), "torch.exp", limits={"inclusive_edges": False})
