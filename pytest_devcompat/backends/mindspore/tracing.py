"""What is traced in MindSpore, and how a script is kept on the CPU and in PyNative mode."""

from __future__ import annotations

import contextlib
import functools
import inspect
import os
import re
from typing import Any, Iterator

import mindspore as ms
import mindspore.numpy
from mindspore import nn, ops

from pytest_devcompat.backends.mindspore.calls import dtype_of, select_device, to_numpy, warm_up  # noqa: F401
from pytest_devcompat.backends.mindspore.layers import LAYER, is_tensor, named_layers, named_parameters  # noqa: F401

NAME, VERSION, FOLDER = "mindspore", ms.__version__, os.path.join(os.path.dirname(ms.__file__), "")
WRAPPER_NAMES = re.compile(r"^((_?network|_backbone|_net|_op)(\.|$))+")

_MINT = getattr(ms, "mint", None)
_MODULES = {"mindspore.ops": ops, "mindspore.numpy": ms.numpy}
_MODULES.update({"mindspore.mint": _MINT, "mindspore.mint.nn.functional": _MINT.nn.functional} if _MINT else {})
_OPERATORS = """add radd iadd sub rsub isub mul rmul imul truediv rtruediv itruediv floordiv mod pow rpow matmul neg
eq ne lt le gt ge and or xor invert getitem setitem"""
_NO_OPS = re.compile(
    r"(?i)^_|empty|custom|dump|print|save|load|file|py_?func|execute|interpret|summary|register|compile|jit|primitive|"
    r"grad|vmap|depend|hook|shard|morph|partial|constexpr|primexpr|^is_|identity|sequential|^cell|assign$|getnext|"
    r"_?to_?(tensor|array)$|^(as)?array$|^(dyn_?|tensor)?(shape|rank|size|numel|dtype)$"
)
_SINGLE_OPS = re.compile(r"(?!.*(container|transformer|LossBase)).*\.(layer|loss|mint)\b")
_TRAINABLE = "_devcompat_trainable"
_differentiating = [0]


def functions() -> Iterator[tuple[str, Any, str]]:
    found = [(prefix, module, name) for prefix, module in _MODULES.items() for name in dir(module)]
    methods = {*(name for _, _, name in found), "astype", "float", "half", "int", "long", "bool", "to", "view"}
    found += [("mindspore.Tensor", ms.Tensor, name) for name in sorted(methods)]
    for prefix, owner, name in found:
        value = getattr(owner, name, None)
        is_own = owner is ms.Tensor or str(getattr(value, "__module__", "")).startswith("mindspore")
        if inspect.isroutine(value) and is_own and not _NO_OPS.search(name):
            yield f"{prefix}.{name}", owner, name
    operators = (f"__{name}__" for name in _OPERATORS.split())
    yield from ((f"mindspore.Tensor.{name}", ms.Tensor, name) for name in operators if hasattr(ms.Tensor, name))


def classes() -> Iterator[tuple[str, Any, str]]:
    seen = set()
    for prefix, module in {"mindspore.ops": ops, "mindspore.nn": nn, "mindspore.mint.nn": _MINT and _MINT.nn}.items():
        for name in dir(module):
            cls = getattr(module, name)
            if not inspect.isclass(cls) or cls in seen or _NO_OPS.search(name) or cls.__name__ != name:
                continue
            seen.add(cls)
            if issubclass(cls, ops.Primitive):
                yield f"{prefix}.{name}", cls, "__call__"
            elif issubclass(cls, LAYER) and _SINGLE_OPS.match(f"{cls.__module__} {name}"):
                yield f"{prefix}.{name}", cls, "construct"


def dtype_name(value: Any) -> str:
    return str(value).lower() if isinstance(value, ms.Type) else ""


def is_trainable(tensor: Any) -> bool:
    """MindSpore says of every tensor under `grad` that it needs one, so this follows the parameters' own path."""
    wanted = tensor.requires_grad if is_parameter(tensor) else getattr(tensor, _TRAINABLE, False)
    return bool(_differentiating[0] and wanted)


def is_parameter(tensor: Any) -> bool:
    return isinstance(tensor, ms.Parameter)


def pass_on_trainability(result: Any, trainable: bool) -> None:
    if trainable and isinstance(result, (list, tuple)):
        for part in result:
            pass_on_trainability(part, trainable)
    elif trainable and is_tensor(result) and "float" in dtype_of(result):
        with contextlib.suppress(AttributeError):
            setattr(result, _TRAINABLE, True)


def state_of(instance: Any) -> dict[str, Any]:
    if not isinstance(instance, LAYER):
        return {}
    flags = {"float16": "fp16", "bfloat16": "bf16"}
    casts = next((dtype for dtype, flag in flags.items() if instance.get_flags().get(flag)), None)
    return {"training": instance.training, "casts": casts}


def install(tracer: Any) -> None:
    os.environ["MS_JIT"] = "0"
    select_device("cpu", None)
    with tracer.setting(inside=True):
        warm_up()
    changed = {**_on_the_cpu_and_eager(tracer), **_gradients()}
    unseen = (ms.load_checkpoint, ms.save_checkpoint, ms.load_param_into_net, ms.common.initializer.initializer)
    changed.update((function, tracer.under(function, inside=True)) for function in unseen)
    tracer.replace_everywhere({id(function): wrapper for function, wrapper in changed.items()})
    ms.Parameter.set_data = tracer.under(ms.Parameter.set_data, inside=True)
    _trace_optimizers(tracer)
    _trace_other_primitives(tracer)


def _trace_other_primitives(tracer: Any) -> None:
    """Those that were made on import, or are not public: still recorded, so that they cannot pass for covered."""

    def tracing(run: Any) -> Any:
        def running(primitive: Any, *arguments: Any, **named: Any) -> Any:
            if tracer.state.inside or _NO_OPS.search(primitive.name) or vars(primitive).get("_devcompat_init"):
                return run(primitive, *arguments, **named)
            api = f"mindspore.ops.operations.{primitive.name}"
            return tracer.call(api, run.__get__(primitive), None, arguments, named)

        return running

    waiting = [ops.Primitive]
    while waiting:
        cls = waiting.pop()
        waiting += cls.__subclasses__()
        if "__call__" in vars(cls):
            cls.__call__ = tracing(cls.__call__)


def _trace_optimizers(tracer: Any) -> None:
    experimental = getattr(getattr(getattr(ms, "experimental", None), "optim", None), "Optimizer", nn.Optimizer)
    call = LAYER.__call__

    def stepping(optimizer: Any, *arguments: Any, **named: Any) -> Any:
        public = next(c for c in type(optimizer).__mro__ if c.__module__.startswith("mindspore."))
        name = type(optimizer).__name__ if public.__name__ == "Optimizer" else public.__name__
        attributes = {name: getattr(optimizer, name, None) for name in ("use_nesterov", "nesterov", "centered")}
        attributes["momentum"] = hasattr(optimizer, "momentum") or None
        attributes["weight_decay"] = bool(getattr(optimizer, "exec_weight_decay", False))
        run = functools.partial(call, optimizer, *arguments, **named)
        return tracer.step(f"mindspore.nn.{name}", optimizer, attributes, optimizer.parameters[0], run)

    for cls in (nn.Optimizer, experimental):
        cls.__call__, cls.__init__ = stepping, tracer.under(cls.__init__, inside=True)


def _gradients() -> dict[Any, Any]:
    def differentiating(function: Any, positions: Any) -> Any:
        def calling(*arguments: Any, **named: Any) -> Any:
            for position in range(len(arguments)) if positions is True else positions:
                pass_on_trainability(arguments[position], True)
            _differentiating[0] += 1
            try:
                return function(*arguments, **named)
            finally:
                _differentiating[0] -= 1

        return calling

    def transforming(transform: Any) -> Any:
        def making(fn: Any, grad_position: Any = 0, *rest: Any, **named: Any) -> Any:
            positions = [grad_position] if isinstance(grad_position, int) else grad_position or ()
            return differentiating(transform(fn, grad_position, *rest, **named), positions)

        return functools.wraps(transform)(making)

    def calling(cell: Any, *arguments: Any, **named: Any) -> Any:
        """After `set_grad`, as in TrainOneStepCell, `grad` reuses the forward pass that was made before it."""
        return (differentiating(call, ()) if cell.requires_grad else call)(cell, *arguments, **named)

    call, LAYER.__call__ = LAYER.__call__, calling
    make = ops.GradOperation.__call__
    ops.GradOperation.__call__ = lambda operation, *arguments, **named: differentiating(
        make(operation, *arguments, **named), operation.get_all or [0] * (not operation.get_by_list)
    )
    return {transform: transforming(transform) for transform in (ms.grad, ms.value_and_grad)}


def _on_the_cpu_and_eager(tracer: Any) -> dict[Any, Any]:
    real_set_context = ms.set_context

    def set_device(device_target: str, *_: Any, **__: Any) -> None:
        if device_target != "CPU":
            tracer.notes[f"the script picks the device {device_target}; it was traced on the CPU all the same"] = None

    def set_context(**settings: Any) -> None:
        set_device(settings.pop("device_target", "CPU"))
        if "mode" in settings:
            tracer.all_graph = settings.pop("mode") == ms.GRAPH_MODE
        for name in set(settings) - {"device_id"}:
            with contextlib.suppress(Exception):  # one that only a card takes
                real_set_context(**{name: settings[name]})

    def jit(function: Any = None, *_: Any, **named: Any) -> Any:
        function = function or named.get("fn")
        return tracer.under(function, graph=True) if function else jit

    changed = {real_set_context: set_context, ms.jit: jit}
    return {**changed, ms.set_device: set_device} if hasattr(ms, "set_device") else changed
