"""Each op in PyTorch: the second implementation that the references are held against."""

import torch
import torch.nn.functional as F


def _pool(name, a, x):
    x = x.movedim(-1, 1) if a.channels_last else x
    function = getattr(F, name)
    if name.startswith("adaptive"):
        result = function(x, a.output_size, **({"return_indices": True} if a.return_indices else {}))
    elif a.same:
        result = _same_pool(function, a, x)
    elif name.startswith("max"):
        result = function(x, a.kernel, a.stride, a.padding, a.dilation, a.ceil_mode, a.return_indices)
    else:
        divisor = [a.divisor] if a.divisor else []
        result = function(x, a.kernel, a.stride, a.padding, a.ceil_mode, a.count_include_pad, *divisor)
    return result.movedim(1, -1) if a.channels_last else result


def _same_pool(function, a, x):
    """PyTorch has no same-padding for pooling, so this pads as TensorFlow documents it."""
    totals = [max((-(-n // s) - 1) * s + k - n, 0) for n, k, s in zip(a.sizes, a.kernel, a.stride, strict=True)]
    sides = [side for total in reversed(totals) for side in (total // 2, total - total // 2)]
    if "max" in function.__name__:
        return function(F.pad(x, sides, value=-torch.inf), a.kernel, a.stride)
    return function(F.pad(x, sides), a.kernel, a.stride) / function(
        F.pad(torch.ones_like(x), sides), a.kernel, a.stride
    )


def _loss(name, a, x, label, weight=None):
    x, label = x.movedim(a.axis, 1), label.movedim(a.axis, 1) if a.dense else label.long()
    smoothing = {"label_smoothing": a.smoothing} if a.smoothing else {}
    return getattr(F, name)(x, label, weight, ignore_index=a.ignore_index, reduction=a.reduction, **smoothing)


def _widened(a, weight, images, targets):
    weight = weight.repeat(1, a.wide // a.narrow, 1, 1).requires_grad_()
    optimizer = torch.optim.SGD([weight], a.learning_rate)
    for step in range(a.epochs * a.batches):
        optimizer.zero_grad()
        loss = F.mse_loss(F.conv2d(images[step % a.batches], weight), targets[step % a.batches])
        loss.backward()
        optimizer.step()
    return weight, loss


def _resumed(a, weight, slopes):
    if a.optimizer == "adam":
        optimizer = torch.optim.Adam([weight], a.learning_rate, (a.beta1, a.beta2), a.epsilon)
    else:
        optimizer = torch.optim.SGD([weight], a.learning_rate, a.beta1)
    for slope in slopes:
        weight.grad = slope.clone()
        optimizer.step()
    return weight, torch.zeros_like(weight)


_OTHERS = {
    "cold_start": lambda a, x: x + a.scalar,
    "softmax": lambda a, x: F.softmax(x, a.axis),
    "log_softmax": lambda a, x: F.log_softmax(x, a.axis),
    "load_state_dict": lambda a, weight, bias: (weight, bias),
    "widen_conv_weight": _widened,
    "resume_optimizer": _resumed,
}


def run(op, call, upstream, dtype):
    """The outputs and the gradients, as float64 arrays."""
    inputs = {name: torch.tensor(array) for name, array in call.inputs.items()}
    inputs = {name: x.to(getattr(torch, dtype)) if x.is_floating_point() else x for name, x in inputs.items()}
    trainable = [inputs[name].requires_grad_() for name in call.trainable]
    if op.name in _OTHERS:
        result = _OTHERS[op.name](call.attributes, **inputs)
    else:
        result = (_pool if op.suite == "pooling" else _loss)(op.name, call.attributes, **inputs)
    outputs = list(result) if isinstance(result, tuple) else [result]
    seeds = [torch.tensor(array).to(outputs[0].dtype) for array in upstream]
    gradients = torch.autograd.grad(outputs[: len(seeds)], trainable, seeds) if trainable else []
    return [[tensor.detach().double().numpy() for tensor in tensors] for tensors in (outputs, gradients)]
