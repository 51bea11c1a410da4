"""Linear algebra, layers and losses in PyTorch, where their binding cannot serve as the second implementation."""

import torch
import torch.nn.functional as F


def _qr(a, x):
    q, r = torch.linalg.qr(x)
    signs = r.diagonal(0, -2, -1).sign()
    return q * signs[..., None, :], r * signs[..., None]


def _svd(a, x):
    u, s, vh = torch.linalg.svd(x, full_matrices=False)
    return u * u[..., :1, :], s, vh.mT * u[..., :1, :]


def _eigh(a, x):
    values, vectors = torch.linalg.eigh((x + x.mT) / 2, a.triangle)
    return values, vectors * vectors[..., :1, :]


def _cell(a, x, hidden, memory=None, **weights):
    layer = getattr(torch.nn, f"{a.cell.upper()}Cell")(a.width, a.hidden)
    state = hidden if memory is None else (hidden, memory)
    return torch.func.functional_call(layer, weights, (x, state))


def _sigmoid_focal_loss(a, x, y, normalizer=1):
    of_the_other_label = torch.sigmoid(torch.where(y == 1, -x, x))
    balance = torch.where(y == 1, a.alpha, 1 - a.alpha).to(x.dtype)
    entropy = F.binary_cross_entropy_with_logits(x, y, reduction="none")
    losses = balance * of_the_other_label**a.gamma * entropy / normalizer
    return losses if a.reduction == "none" else getattr(losses, a.reduction)()


def _label_smooth(a, x, prior=None):
    return torch.lerp(x, torch.full_like(x, 1 / x.shape[-1]) if prior is None else prior, a.smoothing)


def _dice_loss(a, x, label):
    one_hot = F.one_hot(label[..., 0], x.shape[-1])
    scores = 2 * (x * one_hot).sum((1, 2)) / ((x + one_hot).sum((1, 2)) + a.eps)
    return 1 - scores.mean()


FUNCTIONS = {
    "qr": _qr,
    "svd": _svd,
    "eigh": _eigh,
    "lp_pool2d": lambda a, x: F.lp_pool2d(x, a.power, a.kernel, a.stride),
    "maxout": lambda a, x: x.unflatten(a.axis, (-1, a.groups)).amax(a.axis + 1),
    "rnn_cell": _cell,
    "gru_cell": _cell,
    "lstm_cell": _cell,
    "sigmoid_focal_loss": _sigmoid_focal_loss,
    "label_smooth": _label_smooth,
    "dice_loss": _dice_loss,
}
