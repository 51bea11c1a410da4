"""The ops of transformers and detectors in PyTorch, where their binding cannot serve as the second implementation."""

import math
import textwrap
from functools import partial

import torch
import torch.nn.functional as F

from pytest_devcompat.backends.torch.backend import BACKEND


def _composed(name, a, **inputs):
    """Runs a binding that has several statements."""
    code = BACKEND.bindings_of(name)[0].source(a)
    names = {"torch": torch, "F": F, "nn": torch.nn}
    exec(f"def op({', '.join(inputs)}):\n" + textwrap.indent(f"{code.setup}\n{code.body}", "    "), names)
    return names["op"](**inputs)


def _multi_head_attention(a, **inputs):
    """The fused kernel of attention has no second gradient."""
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        return _composed("multi_head_attention", a, **inputs)


def _grouped_mm(a, x, weight, ends):
    """PyTorch's own takes no float64."""
    experts = torch.searchsorted(ends, torch.arange(len(x)), right=True)
    return torch.einsum("tk,tkn->tn", x, weight[experts])


def _quantized_linear(a, x, weight, token_scale, weight_scale, bias):
    scaled = (x @ weight.T).double() * token_scale[:, None] * weight_scale
    return scaled.to(bias.dtype) + bias


def _fake_quantize(a, x, scale=None, zero_point=None):
    """PyTorch's own computes in float32."""
    if not a.per_channel:
        scale, zero_point = a.scale, a.zero_point
    levels = (x / scale + zero_point).clamp(-128, 127)
    return (levels + (levels.round() - levels).detach() - zero_point) * scale


def _box_iou(a, x, y):
    overlap = (torch.minimum(x[:, None, 2:], y[:, 2:]) - torch.maximum(x[:, None, :2], y[:, :2])).clamp(min=0).prod(-1)
    areas = (x[:, None, 2:] - x[:, None, :2]).prod(-1) + (y[:, 2:] - y[:, :2]).prod(-1)
    return overlap / (areas - overlap)


def _nms(a, x, scores):
    waiting = scores.argsort(descending=True)
    kept = []
    while len(waiting):
        best, others = waiting[:1], waiting[1:]
        kept.append(best)
        waiting = others[_box_iou(a, x[best], x[others])[0] <= a.threshold]
    return torch.cat(kept)


def _box_coder(a, x, anchors):
    """An inclusive edge is the exclusive one less 1."""
    last_pixel = torch.tensor([0, 0, 1, 1]) * a.inclusive
    return _composed("box_coder", a, x=x, anchors=anchors + last_pixel) - last_pixel


def _sampled(image, rows, columns):
    """The image of shape (channels, height, width) at these points, with zeros around it."""
    result = 0
    padded = F.pad(image, (1, 1, 1, 1))
    for row in (rows.floor(), rows.floor() + 1):
        for column in (columns.floor(), columns.floor() + 1):
            pixels = padded[:, row.long().clamp(-1, image.shape[1]) + 1, column.long().clamp(-1, image.shape[2]) + 1]
            result = result + pixels * (1 - (rows - row).abs()) * (1 - (columns - column).abs())
    return result


def _roi_align(a, x, regions, counts):
    pooled = []
    for region in regions:
        box = region[1:] * a.scale - 0.5 * a.aligned
        axes = []
        for start, end, bins, size in zip(box[[1, 0]], box[[3, 2]], a.output_size, x.shape[2:], strict=True):
            length = end - start if a.aligned else (end - start).clamp(min=1)
            count = bins * (a.samples or math.ceil(length / bins))
            axes.append((start + (torch.arange(count, dtype=x.dtype) + 0.5) * length / count).clamp(0, size - 1))
        samples = _sampled(x[int(region[0])], *torch.meshgrid(*axes, indexing="ij"))
        pooled.append(F.adaptive_avg_pool2d(samples, a.output_size))
    return torch.stack(pooled)


def _roi_pool(a, x, regions, counts):
    pooled = []
    for region in regions:
        left, top, right, bottom = (region[1:] * a.scale).round().long()
        pooled.append(F.adaptive_max_pool2d(x[int(region[0]), :, top : bottom + 1, left : right + 1], a.output_size))
    return torch.stack(pooled)


def _deform_conv2d(a, x, offset, mask, weight):
    rows, columns = torch.meshgrid(
        *(torch.arange(size) * a.stride - a.padding for size in mask.shape[2:]), indexing="ij"
    )
    results = []
    for image, shifts, factors in zip(x, offset, mask, strict=True):
        total = 0
        for tap in range(len(factors)):
            down, right = divmod(tap, a.kernel[1])
            points = (rows + down * a.dilation + shifts[2 * tap], columns + right * a.dilation + shifts[2 * tap + 1])
            samples = _sampled(image, *points) * factors[tap]
            total = total + torch.einsum("fc,chw->fhw", weight[..., down, right], samples)
        results.append(total)
    return torch.stack(results)


_COMPOSED = (
    "kv_cache_update",
    "rotary_embedding",
    "swiglu",
    "geglu",
    "add_rms_norm",
    "add_layer_norm",
    "top_p_filter",
    "moe_routing",
    "moe_permute",
)
FUNCTIONS = {
    **{name: partial(_composed, name) for name in _COMPOSED},
    "multi_head_attention": _multi_head_attention,
    "grouped_mm": _grouped_mm,
    "int_mm": lambda a, x, y: x @ y,
    "quantized_linear": _quantized_linear,
    "fake_quantize": _fake_quantize,
    "nms": _nms,
    "box_iou": _box_iou,
    "box_coder": _box_coder,
    "roi_align": _roi_align,
    "roi_pool": _roi_pool,
    "deform_conv2d": _deform_conv2d,
}
