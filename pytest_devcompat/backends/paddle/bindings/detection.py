"""The ops of object detectors in Paddle."""

from __future__ import annotations

from pytest_devcompat.backends.compositions import statements
from pytest_devcompat.backends.paddle.naming import MODULES
from pytest_devcompat.backends.table import Table

table = Table(MODULES)
BINDINGS = table.bindings

table.bind_each(
    nms="paddle.vision.ops.nms(x, {threshold}, scores)",
    box_coder="paddle.vision.ops.box_coder("
    "anchors, list({variances}), x.unsqueeze(0), 'decode_center_size', box_normalized=not {inclusive})[0]",
    roi_align="paddle.vision.ops.roi_align(x, regions[:, 1:], counts, {output_size}, {scale}, {samples}, {aligned})",
    roi_pool="paddle.vision.ops.roi_pool(x, regions[:, 1:], counts, {output_size}, {scale})",
    deform_conv2d="paddle.vision.ops.deform_conv2d("
    "x, offset, weight, None, {stride}, {padding}, {dilation}, mask=mask)",
)
table.bind(
    "box_iou",
    statements(
        "x = x.unsqueeze(1)",
        "sides = paddle.minimum(x[..., 2:], y[:, 2:]) - paddle.maximum(x[..., :2], y[:, :2])",
        "overlap = sides.clip(0).prod(-1)",
        "areas = (x[..., 2:] - x[..., :2]).prod(-1) + (y[:, 2:] - y[:, :2]).prod(-1)",
        "return overlap / (areas - overlap)",
    ),
    "paddle.minimum",
)
