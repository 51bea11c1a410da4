"""The whole models in PyTorch."""

import torch
import torch.nn.functional as F


def _dense(w, name, x):
    return F.linear(x, w[f"{name}_weight"], w[f"{name}_bias"])


def _conv(w, name, x, **options):
    return F.conv2d(x, w[f"{name}_weight"], w[f"{name}_bias"], **options)


def _lstm(a, w, x):
    layer = torch.nn.LSTM(a.width, a.hidden, batch_first=a.batch_first, bidirectional=a.bidirectional)
    return torch.func.functional_call(layer, {name: w[name] for name in a.weights}, x)[0]


def _recogniser(a, w, x, label, step):
    columns = F.avg_pool2d(_conv(w, "conv", x, padding=1).tanh(), (2, 1)).squeeze(2).permute(2, 0, 1)
    logits = _dense(w, "head", _lstm(a, w, columns))
    return F.ctc_loss(logits.log_softmax(-1), label, [len(logits)] * len(x), [2] * len(x))


def _segmenter(a, w, x, label, step):
    size = a.size - step
    features = _conv(w, "conv", x[..., :size, :size], stride=2, padding=1)
    features = F.batch_norm(features, None, None, w["norm_weight"], w["norm_bias"], True, eps=a.eps).tanh()
    logits = F.interpolate(_conv(w, "head", features), size, mode="bilinear", align_corners=True)
    return F.cross_entropy(logits, label[:, :size, :size], ignore_index=255)


def _lenet(a, w, x, label, step):
    for name in ("conv", "second"):
        x = F.avg_pool2d(_conv(w, name, x).tanh(), 2)
    return F.cross_entropy(_dense(w, "head", _dense(w, "dense", x.flatten(1)).tanh()), label)


def _transformer(a, w, x, label, step):
    parts = (_dense(w, name, x).unflatten(2, (a.heads, -1)).transpose(1, 2) for name in ("query", "key", "value"))
    x = x + _dense(w, "out", F.scaled_dot_product_attention(*parts).transpose(1, 2).flatten(2))
    x = F.layer_norm(x, [a.width], w["norm_weight"], w["norm_bias"], a.eps)
    x = x + _dense(w, "down", F.gelu(_dense(w, "up", x), approximate="tanh"))
    return F.cross_entropy(_dense(w, "head", x).transpose(1, 2), label)


def _language_model(a, w, x, label, step):
    return F.cross_entropy(_dense(w, "head", _lstm(a, w, w["table"][x])).transpose(1, 2), label)


LOSSES = {
    "text_recogniser": _recogniser,
    "segmentation_net": _segmenter,
    "lenet": _lenet,
    "transformer_block": _transformer,
    "lstm_language_model": _language_model,
}


def trained(name, a, x, label, **weights):
    optimizer = torch.optim.SGD([weight.requires_grad_() for weight in weights.values()], a.rate, a.momentum)
    losses = []
    for step in range(a.steps):
        optimizer.zero_grad()
        losses.append(LOSSES[name](a, weights, x, label, step))
        losses[-1].backward()
        optimizer.step()
    if name != "lenet":
        return torch.stack(losses), *weights.values()
    (slope,) = torch.autograd.grad(_lenet(a, weights, x.requires_grad_(), label, 0), x)
    return torch.stack(losses), *weights.values(), slope, _lenet(a, weights, x + a.attack * slope.sign(), label, 0)
