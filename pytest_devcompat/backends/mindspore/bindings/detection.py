"""The ops of object detectors in MindSpore."""

from __future__ import annotations

from pytest_devcompat.backends.compositions import statements
from pytest_devcompat.backends.mindspore.naming import MODULES
from pytest_devcompat.backends.record import Code
from pytest_devcompat.backends.table import Table
from pytest_devcompat.ops.record import Attributes

table = Table(MODULES)
BINDINGS = table.bindings


def roi_align(attrs: Attributes) -> Code:
    height, width = attrs.output_size
    layer = f"ops.ROIAlign({height}, {width}, {attrs.scale}, {attrs.samples}, roi_end_mode=0)"
    return Code("return layer(x, regions)", f"layer = {layer}")


def deform_conv2d(attrs: Attributes) -> Code:
    """MindSpore takes one tensor, with all the shifts right, then all the shifts down, and then the mask."""
    strides = (1, 1, attrs.stride, attrs.stride)
    dilations = (1, 1, attrs.dilation, attrs.dilation)
    padding = (attrs.padding,) * 4
    lines = [
        "offsets = ops.cat([offset[:, 1::2], offset[:, ::2], mask], 1)",
        f"return ops.deformable_conv2d(x, weight, offsets, {attrs.kernel}, {strides}, {padding}, None, {dilations})",
    ]
    return Code("\n".join(lines))


# MindSpore documents that on Ascend the boxes must be sorted first.
table.bind(
    "nms",
    statements(
        "best_scores, order = ops.sort(scores, descending=True)",
        "boxes = ops.cat([ops.gather(x, order, 0), best_scores.expand_dims(-1)], 1)",
        "return ops.masked_select(order, ops.NMSWithMask({threshold})(boxes)[2])",
    ),
    "ops.NMSWithMask",
)
# The result has a row for each box of the second argument.
table.bind("box_iou", "ops.iou(y, x)")
table.bind(
    "box_coder", "ops.bounding_box_decode(anchors, x, (1024, 1024), stds={variances})", limits={"inclusive_edges": True}
)
table.bind("roi_align", roi_align, "ops.ROIAlign", limits={"aligned": False})
table.bind("deform_conv2d", deform_conv2d, "ops.deformable_conv2d")
