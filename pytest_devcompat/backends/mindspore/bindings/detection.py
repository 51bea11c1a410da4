"""The ops of object detectors in MindSpore."""

from __future__ import annotations

from pytest_devcompat.backends.compositions import statements
from pytest_devcompat.backends.mindspore.naming import MODULES
from pytest_devcompat.backends.record import Code
from pytest_devcompat.backends.table import Table
from pytest_devcompat.ops.choices import at_least
from pytest_devcompat.ops.record import Attributes

table = Table(MODULES)
BINDINGS = table.bindings


def roi_align(attrs: Attributes) -> Code:
    """By default MindSpore takes the right and bottom edges for the last pixels inside the region."""
    height, width = attrs.output_size
    layer = f"ops.ROIAlign({height}, {width}, {attrs.scale}, {attrs.samples})"
    return Code("return layer(x, ops.cat([regions[:, :3], regions[:, 3:] - 1], 1))", f"layer = {layer}")


def deform_conv2d(attrs: Attributes) -> Code:
    """MindSpore takes one tensor, with all the shifts right, then all the shifts down, and then the mask."""
    strides = (1, 1, attrs.stride, attrs.stride)
    dilations = (1, 1, attrs.dilation, attrs.dilation)
    padding = (attrs.padding,) * 4
    lines = [
        "pairs = offset.reshape((mask.shape[0], -1, 2) + mask.shape[2:])",
        "offsets = ops.cat([pairs[:, :, 1], pairs[:, :, 0], mask], 1)",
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
# The result has a row for each box of the second argument. The kernel counts both edges as pixels of the box.
table.bind("box_iou", "ops.iou(y, x)", conventions={"inclusive_edges": True})
table.bind(
    "box_coder", "ops.bounding_box_decode(anchors, x, (1024, 1024), stds={variances})", limits={"inclusive_edges": True}
)
# Only the mode that MindSpore calls legacy widens a small region.
table.bind(
    "roi_align",
    roi_align,
    "ops.ROIAlign",
    limits={"aligned": False, "samples": at_least(1)},
    conventions={"widens_small_regions": False},
)
table.bind("deform_conv2d", deform_conv2d, "ops.deformable_conv2d")
