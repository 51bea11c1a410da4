"""A tensor of the device points at host memory, and each op runs the CPU's kernel on that."""

import functools
import warnings
import weakref

import torch
from torch.utils._pytree import tree_map_only

from torch_npu.faults import planted

aten, CPU, CARD = torch.ops.aten, torch._C.DispatchKey.CPU, torch.device("npu:0")
# They change only sizes and strides, so the CPU's kernel can take the device's own tensor.
VIEWS = (aten.as_strided.default, aten.view.default, aten._reshape_alias.default, aten.unfold.default)
VIEWS += (aten.set_.source_Storage_storage_offset, aten.set_.source_Storage)
_held = weakref.WeakSet()


def bytes_held():
    return sum(storage.nbytes() for storage in _held)


def _pointing(tensor, storage, like):
    set_storage = aten.set_.source_Storage_storage_offset
    return set_storage._op_dk(CPU, tensor, storage, like.storage_offset(), like.shape, like.stride())


def storage_on_card(host):
    storage = torch._C._construct_storage_from_data_pointer(host.data_ptr(), CARD, host.nbytes())
    storage.owner = host
    _held.add(storage)
    return storage


def on_card(tensor, into=None):
    storage = storage_on_card(tensor.untyped_storage())
    return _pointing(torch._C._acc.create_empty_tensor((0,), tensor.dtype) if into is None else into, storage, tensor)


def on_host(tensor):
    if tensor.device.type != "npu":
        return tensor
    return _pointing(torch.empty(0, dtype=tensor.dtype, device="cpu"), tensor.untyped_storage().owner, tensor)


@functools.cache
def _warn_once(name):
    warnings.warn(
        f"CAUTION: The operator '{name}' is not currently supported on the NPU backend "
        "and will fall back to run on the CPU. This may have performance implications.",
        stacklevel=1,
    )


def run(op, *arguments, **named):
    with torch._C.DisableTorchFunction():  # a real kernel is out of a mode's sight too
        return _run(op, arguments, named)


def _run(op, arguments, named):
    if op in VIEWS:
        return op._op_dk(CPU, *arguments, **named)
    effects = planted(op, arguments)
    if "fallback" in effects:
        # As PyTorch's own fallback begins.
        torch._C._dispatch_call_boxed(torch._C._dispatch_find_schema_or_throw("aten::_to_cpu", ""), [])
        _warn_once(op._schema.name)
    pairs = {}

    def lend(tensor):
        host = on_host(tensor)
        pairs[id(host)] = host, tensor
        return host

    def take_back(result):
        if id(result) not in pairs:
            return on_card(result.clone() if any(result.is_set_to(host) for host, _ in pairs.values()) else result)
        tensor = pairs[id(result)][1]
        was_resized = tensor is not result and (tensor.shape, tensor.data_ptr()) != (result.shape, result.data_ptr())
        return on_card(result, tensor) if was_resized else tensor

    arguments, named = tree_map_only(torch.Tensor, lend, (arguments, named))
    result = op(*arguments, **(named | {"device": "cpu"} if "device" in named else named))
    if "scale" in effects:
        result.mul_(float(effects["scale"]))
    return tree_map_only(torch.Tensor, take_back, result)


def copy(source, target, non_blocking=False):
    with torch._C.DisableTorchFunction():
        on_host(target).copy_(on_host(source))
    return target


def convolution_backward(upstream, x, weight, stride, padding, dilation, transposed, more_padding, groups, wanted):
    bias_sizes = [upstream.shape[1]]
    rest = stride, padding, dilation, transposed, more_padding, groups, wanted
    return run(aten.convolution_backward.default, upstream, x, weight, bias_sizes, *rest)


def recurrent(op, *arguments):
    """On a card PyTorch would call fused cells, which the CPU does not have."""
    results = op(*tree_map_only(torch.Tensor, torch.Tensor.cpu, arguments))
    return tuple(result.to(CARD) for result in results)


# A device written in Python has no allocator, and these two would ask for it.
_clone, _to = torch.UntypedStorage.clone, torch.UntypedStorage.to
torch.UntypedStorage.clone = lambda own: storage_on_card(_clone(own.owner)) if own.device == CARD else _clone(own)
torch.UntypedStorage.to = lambda own, *, device, **_: (
    storage_on_card(own) if device == CARD else _to(own, device=device)
)

_others, _own = torch.library.Library("_", "IMPL"), torch.library.Library("aten", "IMPL")
_others.fallback(run, "PrivateUse1")
for _name, _kernel in {
    "_copy_from": copy,
    "convolution_overrideable": functools.partial(run, aten.convolution.default),
    "convolution_backward_overrideable": convolution_backward,
}.items():
    _own.impl(_name, _kernel, "PrivateUse1")
for _op in (aten.lstm.input, aten.lstm.data, aten.gru.input, aten.gru.data):
    _own.impl(_op, functools.partial(recurrent, _op), "AutogradPrivateUse1")
