"""Elementwise ops, views, indexing and statistics in PyTorch, where a binding cannot be the second implementation."""

import torch
import torch.nn.functional as F

from pytest_devcompat.ops.definitions.assigning import KEYS

# PyTorch's trigamma has only nine digits for a small argument. So these two move the argument up first.
STEPS = torch.arange(256, dtype=torch.float64)


def _digamma(a, x):
    wide = x.double()
    return (torch.digamma(wide + len(STEPS)) - (1 / (wide[..., None] + STEPS)).sum(-1)).to(x.dtype)


def _lgamma(a, x):
    """The long sum is too coarse for the value, so it gives only the gradients."""
    wide = x.double()
    moved = torch.lgamma(wide + len(STEPS)) - (wide[..., None] + STEPS).abs().log().sum(-1)
    return torch.lgamma(x.detach()) + (moved - moved.detach()).to(x.dtype)


def _sinc(a, x):
    """PyTorch's second gradient at 0 is NaN."""
    return torch.where(x == 0, 1 - (torch.pi * x) ** 2 / 6, torch.sinc(torch.where(x == 0, 1, x)))


def _scale(a, x):
    return (x.double() * a.factor + a.bias).to(x.dtype)


def _sequence_mask(a, x):
    return torch.arange(a.width or x.max()) < x[..., None]


def _temporal_shift(a, x):
    """As Paddle documents it."""
    images = x.movedim(-1, 1) if a.channels_last else x
    channels = images.shape[1]
    first, second = int(channels * a.ratio), int(channels * 2 * a.ratio)
    clips = F.pad(images.unflatten(0, (-1, a.frames)), (0, 0, 0, 0, 0, 0, 1, 1))
    parts = [clips[:, :-2, :first], clips[:, 2:, first:second], clips[:, 1:-1, second:]]
    shifted = torch.cat(parts, 2).flatten(0, 1)
    return shifted.movedim(1, -1) if a.channels_last else shifted


def _setitem(a, x, source=None):
    result = x.clone()
    if a.source == "shifted":
        result[a.shift :] = x[: -a.shift]
    else:
        result[KEYS[a.key]] = a.value if source is None else source
    return result


def _scatter_nd(a, x, index):
    return x.new_zeros(a.shape).index_put(index.unbind(-1), x, accumulate=True)


def _segment_sum(a, x, index):
    """PyTorch's own has no integer kernels and no second gradient."""
    return x.new_zeros(a.count, *x.shape[1:]).index_add(0, index, x)


def _embedding_bag(a, x, index, offsets):
    """PyTorch's own has no second gradient, and neither has its cdist."""
    reduce = {"sum": torch.sum, "mean": torch.mean, "max": torch.amax}[a.reduce]
    bags = x[index].tensor_split(offsets[1:])
    return torch.stack([reduce(bag, 0) if len(bag) else bag.sum(0) for bag in bags])


def _cdist(a, x, y):
    return torch.linalg.vector_norm(x[..., :, None, :] - y[..., None, :, :], float(a.order), -1)


def _clip_grad_norm(a, x, y):
    weight, bias = x.clone(), y.clone()
    weight.grad, bias.grad = x, y
    torch.nn.utils.clip_grad_norm_([weight, bias], a.max_norm)
    return weight.grad, bias.grad


FUNCTIONS = {
    "digamma": _digamma,
    "lgamma": _lgamma,
    "sinc": _sinc,
    "scale": _scale,
    "sequence_mask": _sequence_mask,
    "temporal_shift": _temporal_shift,
    "setitem": _setitem,
    "gather_nd": lambda a, x, index: x[index.unbind(-1)],
    "scatter_nd": _scatter_nd,
    "segment_sum": _segment_sum,
    "embedding_bag": _embedding_bag,
    "cdist": _cdist,
    "clip_grad_norm": _clip_grad_norm,
}
