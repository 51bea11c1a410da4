"""Each op in PyTorch: the second implementation that the references are held against.

That is its binding, except where that is a procedure, or PyTorch's own API cannot take every case.
"""

import math
from functools import partial
from types import SimpleNamespace

import torch
import torch.nn.functional as F
import torch_arrays
import torch_layers
import torch_models
import torch_transformer

from pytest_devcompat.backends.mindspore.bindings import mint as bind_mint
from pytest_devcompat.backends.torch.backend import BACKEND
from pytest_devcompat.ops.catalogue import OPS
from pytest_devcompat.ops.dtypes import PART_OF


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


def _same_sides(sizes, spans, strides):
    """As TensorFlow documents same-padding."""
    sides = []
    for size, span, stride in zip(sizes, spans, strides, strict=True):
        total = max((math.ceil(size / stride) - 1) * stride + span - size, 0)
        # F.pad takes the last axis first.
        sides = [total // 2, total - total // 2, *sides]
    return sides


def _same_pool(function, a, x):
    sides = _same_sides(a.sizes, a.kernel, a.stride)
    if "max" in function.__name__:
        return function(F.pad(x, sides, value=-torch.inf), a.kernel, a.stride)
    share_inside = function(F.pad(torch.ones_like(x), sides), a.kernel, a.stride)
    return function(F.pad(x, sides), a.kernel, a.stride) / share_inside


def _loss(name, a, x, label, weight=None):
    x = x.movedim(a.axis, 1)
    label = label.movedim(a.axis, 1) if a.dense else label.long()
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


def _convolution(name, a, x, weight, bias=None):
    x = x.movedim(-1, 1) if a.channels_last else x
    if "transpose" in name:
        result = getattr(F, name)(x, weight, bias, a.stride, a.padding, a.output_padding, a.groups, a.dilation)
    else:
        if a.padding_mode == "same":  # PyTorch's own takes no stride
            spans = [d * (k - 1) + 1 for k, d in zip(a.kernel, a.dilation, strict=True)]
            x = F.pad(x, _same_sides(a.sizes, spans, a.stride))
        result = getattr(F, name)(x, weight, bias, a.stride, a.padding, a.dilation, a.groups)
    return result.movedim(1, -1) if a.channels_last else result


def _recurrent(a, x, hidden=None, memory=None, lengths=None, **weights):
    layer = getattr(torch.nn, a.cell.upper())(
        a.width, a.hidden, a.layers, batch_first=a.batch_first, bidirectional=a.bidirectional
    )
    state = hidden if memory is None else (hidden, memory)
    if lengths is not None:
        x = torch.nn.utils.rnn.pack_padded_sequence(x, lengths, a.batch_first, enforce_sorted=False)
    outputs, last = torch.func.functional_call(layer, weights, (x, state))
    if lengths is not None:
        outputs = torch.nn.utils.rnn.pad_packed_sequence(outputs, a.batch_first)[0]
    return outputs, *(last if a.cell == "lstm" else [last])


_OPTIMIZERS = {
    "sgd": lambda a: partial(torch.optim.SGD, momentum=a.momentum, nesterov=a.nesterov),
    "adam": lambda a: partial(torch.optim.Adam, betas=(a.beta1, a.beta2), eps=a.eps),
    "adamw": lambda a: partial(torch.optim.AdamW, betas=(a.beta1, a.beta2), eps=a.eps),
    "adamax": lambda a: partial(torch.optim.Adamax, betas=(a.beta1, a.beta2), eps=a.eps),
    "adagrad": lambda a: partial(torch.optim.Adagrad, initial_accumulator_value=a.start, eps=0),
    "adadelta": lambda a: partial(torch.optim.Adadelta, rho=a.beta2, eps=a.eps),
    "rmsprop": lambda a: partial(
        torch.optim.RMSprop, alpha=a.beta2, eps=a.eps, momentum=a.momentum, centered=a.centered
    ),
}


def _optimized(name, a, weight, slopes):
    make_optimizer = _OPTIMIZERS[name](a)
    optimizer = make_optimizer([weight], lr=a.rate, weight_decay=a.decay)
    for slope in slopes:
        weight.grad = slope.clone()
        optimizer.step()
    return weight


def _prod(a, x):
    """PyTorch reduces one axis at a time."""
    for axis in sorted(a.axes, reverse=True):
        x = x.prod(axis, a.keepdim)
    return x


def _slice(a, x):
    """PyTorch's own slices take no negative step."""
    axis = len(a.slice) - 1
    indices = range(x.shape[axis])[a.slice[axis]]
    return x.index_select(axis, torch.tensor(indices))


def _dropout(a, x):
    if a.use == "training":
        return F.dropout(x.expand(2, a.count), a.p)
    kept = F.dropout(x.requires_grad_(), a.p, a.use == "gradient")
    return kept - torch.autograd.grad(kept, x, x.detach())[0] if a.use == "gradient" else kept


_FUNCTIONS = {
    "load_state_dict": lambda a, weight, bias: (weight, bias),
    "widen_conv_weight": _widened,
    "resume_optimizer": _resumed,
    **{name: partial(_pool, name) for name in OPS if "_pool" in name},
    **{name: partial(_loss, name) for name in ("cross_entropy", "nll_loss")},
    **{name: partial(_convolution, name) for name in OPS if name.startswith("conv")},
    "rnn": _recurrent,
    "gru": _recurrent,
    "lstm": _recurrent,
    **{name: partial(torch_models.trained, name) for name in torch_models.LOSSES},
    "prod": _prod,
    "count_nonzero": lambda a, x: (x != 0).sum(a.axes, a.keepdim),
    **{name: partial(_optimized, name) for name in _OPTIMIZERS},
    "slice": _slice,
    "dropout": _dropout,
    **torch_arrays.FUNCTIONS,
    **torch_layers.FUNCTIONS,
    **torch_transformer.FUNCTIONS,
}
# On some CPUs oneDNN's half-precision convolutions read memory that is not theirs. opt_einsum fails on empty input.
torch.backends.mkldnn.enabled = torch.backends.opt_einsum.enabled = False
# The tensors are tiny. More threads would only wait for each other, above all on a busy machine.
torch.set_num_threads(1)
MINT = {binding.op: binding for binding in bind_mint.BINDINGS}


def as_mint(name, a, **inputs):
    """MindSpore's `mint` API copies PyTorch's, so its bindings run here as they are."""
    return eval(MINT[name].source(a), {"ms": SimpleNamespace(mint=torch)}, inputs)


def as_pytorch(name, a, **inputs):
    if name in _FUNCTIONS:
        return _FUNCTIONS[name](a, **inputs)
    return eval(BACKEND.bindings_of(name)[0].source(a), {"torch": torch, "F": F}, inputs)


def _tensor(array, float_dtype):
    tensor = torch.tensor(array)
    if tensor.is_floating_point():
        return tensor.to(getattr(torch, PART_OF.get(float_dtype, float_dtype)))
    return tensor if tensor.dtype == torch.bool or tensor.is_complex() else tensor.long()


def _gradients(outputs, leaves, expected, dtype):
    """The first gradients, followed by the second ones if the expectation has those."""
    upstream = []
    for array, output in zip(expected.upstream, outputs, strict=False):
        upstream.append(_tensor(array, dtype).to(output.dtype).requires_grad_())
    needs_second = bool(expected.directions)
    float_outputs = outputs[: len(upstream)]
    first = torch.autograd.grad(float_outputs, leaves, upstream, create_graph=needs_second, materialize_grads=True)
    if not needs_second:
        return list(first)
    total = 0
    for gradient, direction in zip(first, expected.directions, strict=True):
        total = total + (gradient * _tensor(direction, dtype)).sum()
    second = torch.autograd.grad(total, leaves + upstream, materialize_grads=True)
    return [*first, *second]


def run(op, call, expected, dtype, form=as_pytorch):
    """The outputs, the gradients and the second gradients that the expectation has, as float64 arrays."""
    inputs = {name: _tensor(array, call.input_dtypes.get(name, dtype)) for name, array in call.inputs.items()}
    leaves = [inputs[name].requires_grad_() for name in call.trainable] if expected.gradients else []
    result = form(op.name, call.attributes, **inputs)
    outputs = list(result) if isinstance(result, tuple) else [result]
    gradients = _gradients(outputs, leaves, expected, dtype) if leaves else []
    return [
        tensor.to(torch.promote_types(tensor.dtype, torch.float64)).numpy(force=True) for tensor in outputs + gradients
    ]
