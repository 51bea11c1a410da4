"""What is traced in Paddle, and how a script is kept on the CPU and in eager mode."""

from __future__ import annotations

import contextlib
import functools
import inspect
import os
import re
from typing import Any, Iterator

import numpy as np
import paddle

from pytest_devcompat.backends.paddle.calls import dtype_of, to_numpy  # noqa: F401
from pytest_devcompat.backends.paddle.layers import LAYER, is_tensor, named_layers, named_parameters  # noqa: F401

NAME, VERSION, FOLDER = "paddle", paddle.__version__, os.path.join(os.path.dirname(paddle.__file__), "")
WRAPPER_NAMES = re.compile(r"^_layers\.?")

_MODULES = {
    "paddle.nn.functional": paddle.nn.functional,
    "paddle.linalg": paddle.linalg,
    "paddle.fft": paddle.fft,
    "paddle.signal": paddle.signal,
    "paddle.vision.ops": paddle.vision.ops,
}
_OPERATORS = """add radd iadd sub rsub isub mul rmul imul truediv rtruediv itruediv floordiv mod pow rpow matmul neg
eq ne lt le gt ge and or xor invert getitem setitem"""
_NO_OPS = re.compile(r"empty|to_tensor|create_|is_|file|jpeg|print|^(shape(64)?|rank|numel|tolist|set_.*|.*_shape)$")
_LAYERS = re.compile(r"Conv\dD(Transpose)?|BatchNorm|SyncBatchNorm|LSTM|GRU|SimpleRNN")
"""Those that reach their kernel without a public function."""
_DTYPES = (paddle.dtype, type(paddle.float32), paddle.base.core.VarDesc.VarType)


def functions() -> Iterator[tuple[str, Any, str]]:
    of_tensors = [name for name in paddle.__all__ if hasattr(paddle.tensor, name) or hasattr(paddle.Tensor, name)]
    found = [("paddle", paddle, name) for name in of_tensors]
    found += [(prefix, module, name) for prefix, module in _MODULES.items() for name in module.__all__]
    methods = {*(name for _, _, name in found), *paddle.tensor.tensor_method_func, "astype", "clone"}
    found += [
        ("paddle.Tensor", paddle.Tensor, n) for n in (*sorted(methods), *(f"__{o}__" for o in _OPERATORS.split()))
    ]
    for prefix, owner, name in found:
        value = getattr(owner, name, None)
        if callable(value) and not inspect.isclass(value) and not _NO_OPS.search(name):
            yield f"{prefix}.{name}", owner, name


def classes() -> Iterator[tuple[str, Any, str]]:
    return ((f"paddle.nn.{n}", getattr(paddle.nn, n), "forward") for n in paddle.nn.__all__ if _LAYERS.fullmatch(n))


def dtype_name(value: Any) -> str:
    if isinstance(value, _DTYPES):
        return str(value).rpartition(".")[2].lower().replace("fp", "float").replace("bf16", "bfloat16")
    is_numpys = isinstance(value, np.dtype) or (inspect.isclass(value) and issubclass(value, np.generic))
    return np.dtype(value).name if is_numpys else ""


def is_trainable(tensor: Any) -> bool:
    return not tensor.stop_gradient and paddle.is_grad_enabled()


def is_parameter(tensor: Any) -> bool:
    return bool(tensor.persistable and hasattr(tensor, "trainable"))


def pass_on_trainability(result: Any, trainable: bool) -> None:
    """Paddle's tensors know that themselves."""


def state_of(layer: Any) -> dict[str, Any]:
    return {"training": layer.training}


def install(tracer: Any) -> None:
    paddle.set_device("cpu")
    _keep_eager(tracer)
    changed = {**_on_the_cpu(tracer), **_mixed_precision(tracer)}
    changed[paddle.to_tensor] = tracer.under(changed[paddle.to_tensor], inside=True)
    changed.update((function, tracer.under(function, inside=True)) for function in (paddle.load, paddle.save))
    tracer.replace_everywhere({id(function): wrapper for function, wrapper in changed.items()})
    for name in ("create_parameter", "set_state_dict", "set_dict", "load_dict"):
        setattr(LAYER, name, tracer.under(getattr(LAYER, name), inside=True))
    for cls in _family(paddle.nn.initializer.Initializer):
        if "forward" in vars(cls):
            cls.forward = tracer.under(cls.forward, inside=True)
    for cls in _family(paddle.optimizer.Optimizer):
        _trace_optimizer(tracer, cls)
    for cls in (paddle.nn.ClipGradByGlobalNorm, paddle.nn.ClipGradByNorm, paddle.nn.ClipGradByValue):
        cls.__call__ = tracer.under(cls.__call__, inside=False)
    # A kernel that is reached by no public function is still recorded, so that it cannot pass for covered.
    for name, kernel in list(vars(paddle._C_ops).items()):
        if inspect.isbuiltin(kernel) and not _NO_OPS.search(name):
            setattr(paddle._C_ops, name, tracer.recording(f"paddle._C_ops.{name}", kernel))


def _family(cls: Any) -> list[Any]:
    return [cls, *(member for child in cls.__subclasses__() for member in _family(child))]


def _trace_optimizer(tracer: Any, cls: Any) -> None:
    def tracing(method: Any) -> Any:
        @functools.wraps(method)
        def stepping(optimizer: Any, *arguments: Any, **named: Any) -> Any:
            public = next(c for c in type(optimizer).__mro__ if c.__module__.startswith("paddle."))
            attributes = {
                name: getattr(optimizer, f"_{name}", None) for name in ("momentum", "use_nesterov", "centered")
            }
            attributes["weight_decay"] = bool(optimizer.regularization or getattr(optimizer, "_weight_decay", 0))
            first = optimizer._parameter_list[0]
            parameter = first["params"][0] if isinstance(first, dict) else first
            run = functools.partial(method, optimizer, *arguments, **named)
            return tracer.step(f"paddle.optimizer.{public.__name__}", optimizer, attributes, parameter, run)

        return stepping

    for name in {"step", "minimize"} & set(vars(cls)):
        setattr(cls, name, tracing(vars(cls)[name]))


def _on_the_cpu(tracer: Any) -> dict[Any, Any]:
    set_device, to_tensor, to = paddle.set_device, paddle.to_tensor, paddle.Tensor.to

    def is_card(value: Any) -> bool:
        asked = isinstance(value, str) and re.match(r"(?i)(cuda|[gnx]pu|mlu)\b", value)
        if asked:
            tracer.notes[f"the script picks the device {value}; it was traced on the CPU all the same"] = None
        return bool(asked)

    def without_cards(function: Any) -> Any:
        def calling(*arguments: Any, **named: Any) -> Any:
            named = {name: "cpu" if is_card(value) else value for name, value in named.items()}
            return function(*("cpu" if is_card(value) else value for value in arguments), **named)

        return functools.wraps(function)(calling)

    class CardPlace:
        """A class, since Paddle hands these names to isinstance."""

        def __new__(cls, kind: Any = "gpu", *_: Any) -> Any:
            is_card(kind if isinstance(kind, str) else f"gpu:{kind}")
            return paddle.CPUPlace()

    paddle.CUDAPlace = paddle.CustomPlace = paddle.XPUPlace = CardPlace
    paddle.Tensor.cuda = lambda tensor, *_, **__: is_card("gpu") and tensor
    paddle.Tensor.to, LAYER.to = without_cards(to), without_cards(LAYER.to)
    return {set_device: without_cards(set_device), to_tensor: without_cards(to_tensor)}


def _keep_eager(tracer: Any) -> None:
    def to_static(function: Any = None, *_: Any, **__: Any) -> Any:
        if function is None:
            return to_static
        if isinstance(function, LAYER):
            function.forward = tracer.under(function.forward, graph=True)
            return function
        return tracer.under(function, graph=True)

    def enable_static() -> None:
        raise RuntimeError("a static Program cannot be traced. Trace the dynamic form of the model; to_static is fine")

    paddle.jit.to_static, paddle.enable_static = to_static, enable_static


def _mixed_precision(tracer: Any) -> dict[Any, Any]:
    """On the CPU it has no effect, so what the script asks for is written down in its place."""

    @contextlib.contextmanager
    def auto_cast(*arguments: Any, **named: Any) -> Iterator[None]:
        asked = inspect.signature(real).bind(*arguments, **named)
        asked.apply_defaults()
        level, dtype = asked.arguments["level"].upper(), asked.arguments["dtype"].lower()
        is_on = asked.arguments["enable"] and level in ("O1", "O2")
        with tracer.setting(amp={"level": level, "dtype": dtype} if is_on else None):
            yield

    def decorate(models: Any, optimizers: Any = None, *_: Any, **__: Any) -> Any:
        return models if optimizers is None else (models, optimizers)

    real = paddle.amp.auto_cast
    return {real: auto_cast, paddle.amp.decorate: decorate}
