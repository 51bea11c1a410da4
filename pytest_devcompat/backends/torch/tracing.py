"""What is traced in PyTorch, and how a script is kept on the CPU and in eager mode."""

from __future__ import annotations

import functools
import inspect
import os
import re
import types
from typing import Any, Iterator

import torch
from torch import nn, overrides

from pytest_devcompat.backends.torch.calls import dtype_of, to_numpy  # noqa: F401
from pytest_devcompat.backends.torch.layers import LAYER, is_tensor, named_layers, named_parameters  # noqa: F401

NAME, VERSION = "torch", str(torch.__version__).partition("+")[0]
FOLDER = os.path.join(os.path.dirname(torch.__file__), "")
WRAPPER_NAMES = re.compile(r"^(module|_orig_mod)(\.|$)")
HAS_HOOK = True

# A function that stands in several gets its name from the first.
_OWNERS = {
    "torch.nn.functional": nn.functional,
    "torch": torch,
    "torch.linalg": torch.linalg,
    "torch.fft": torch.fft,
    "torch.special": torch.special,
    "torch.Tensor": torch.Tensor,
}
_FACTORIES = "zeros ones full arange linspace eye rand randn randint randperm normal"
_NO_OPS = re.compile(
    r"empty|^is_|file|print|hook|backward|^(as_)?tensor$|^from_|^(_(?!_)|__(get|set|del|repr|array|deepcopy)\w*(?<!item)__)"
    r"|^(device|size|dim|numel|item|tolist|numpy|detach_?|cpu|data_ptr|requires_grad_|set_|share_memory_|pin_memory)$"
)
_RECURRENT = "input_size hidden_size num_layers nonlinearity bias batch_first dropout bidirectional proj_size"
_CARD = re.compile(r"(?i)(cuda|npu|xpu|mps|mlu)\b")


def functions() -> Iterator[tuple[str, Any, str]]:
    hooked = {id(function) for group in overrides.get_overridable_functions().values() for function in group}
    hooked |= {id(getattr(torch, name)) for name in _FACTORIES.split()}
    for prefix, owner in _OWNERS.items():
        for name in (name for name in dir(owner) if not _NO_OPS.search(name)):
            value = getattr(owner, name, None)
            if callable(value) and id(value) in hooked:
                yield f"{prefix}.{name}", owner, name


def classes() -> Iterator[tuple[str, Any, str]]:
    for cls in (nn.LSTM, nn.GRU, nn.RNN):
        # Their constructors take *args, which would hide what each argument means.
        names = [name for name in _RECURRENT.split() if name != "nonlinearity" or cls is nn.RNN]
        known = inspect.signature(nn.RNNBase.__init__).parameters
        nonlinearity = known["bias"].replace(name="nonlinearity", default="tanh")
        parameters = [known.get(name, nonlinearity) for name in ("self", *names, "device", "dtype")]
        vars(cls.__init__)["__signature__"] = inspect.Signature(parameters)
        yield f"torch.nn.{cls.__name__}", cls, "forward"


def dtype_name(value: Any) -> str:
    return str(value).rpartition(".")[2] if isinstance(value, torch.dtype) else ""


def is_trainable(tensor: Any) -> bool:
    return bool(tensor.requires_grad and torch.is_grad_enabled())


def is_parameter(tensor: Any) -> bool:
    return isinstance(tensor, nn.Parameter)


def pass_on_trainability(result: Any, trainable: bool) -> None:
    """PyTorch's tensors know that themselves."""


def state_of(layer: Any) -> dict[str, Any]:
    return {"training": layer.training}


def install(tracer: Any) -> None:
    recorder = _Recorder(tracer)
    for cls in _family(LAYER):
        for name in {"__init__", "_apply", "load_state_dict", "state_dict"} & set(vars(cls)):
            setattr(cls, name, tracer.under(vars(cls)[name], inside=True))
    for name in [name for name in vars(nn.init) if re.fullmatch(r"[a-z]\w*_", name)]:
        setattr(nn.init, name, tracer.under(getattr(nn.init, name), inside=True))
    torch.load, torch.save = (tracer.under(function, inside=True) for function in (torch.load, torch.save))
    for kind in ("cuda", "npu"):
        for cls in (torch.Tensor, LAYER):
            setattr(cls, kind, lambda value, *_, kind=kind, **__: recorder.on_the_cpu(kind) and value)
        if hasattr(torch, kind):
            getattr(torch, kind).set_device = lambda device, kind=kind: recorder.on_the_cpu(kind)
    _look_into_attention()
    _trace_optimizers(tracer)
    _keep_eager(tracer)
    _write_down_autocast(tracer)
    recorder.__enter__()


class _Recorder(overrides.TorchFunctionMode):  # type: ignore[misc]
    """PyTorch hands it each outermost call."""

    def __init__(self, tracer: Any) -> None:
        super().__init__()
        self._tracer, self._examples = tracer, overrides.get_testing_overrides()
        self._apis = {getattr(owner, name): api for api, owner, name in reversed(list(functions()))}

    def on_the_cpu(self, value: Any) -> Any:
        if not (isinstance(value, (str, torch.device)) and _CARD.match(str(value))):
            return value
        self._tracer.notes[f"the script picks the device {value}; it was traced on the CPU all the same"] = None
        return "cpu"

    def __torch_function__(self, function: Any, kinds: Any, arguments: Any = (), named: Any = None) -> Any:
        arguments = tuple(map(self.on_the_cpu, arguments))
        named = {name: self.on_the_cpu(value) for name, value in (named or {}).items()}
        name = getattr(function, "__name__", "")
        if self._tracer.state.inside or _NO_OPS.search(name):
            return function(*arguments, **named)
        # One that is not public is still recorded, so that it cannot pass for covered.
        api = self._apis.get(function) or f"torch._C.{name.replace('.', '_')}"
        run = functools.partial(function, *arguments, **named)
        if name in ("to", "type_as"):
            return self._cast(arguments[0], run())

        def calling(*_: Any, **__: Any) -> Any:
            return run()

        # A native function has no signature, but PyTorch keeps an example of each for its own tests.
        vars(calling)["__wrapped__"] = self._examples.get(function, function)
        kept = {name: value for name, value in named.items() if name not in ("device", "inplace", "pin_memory")}
        return self._tracer.call(api, calling, None, arguments, kept)

    def _cast(self, tensor: Any, result: Any) -> Any:
        """A move alone is no op."""
        if result.dtype == tensor.dtype:
            return result
        return self._tracer.call("torch.Tensor.to", lambda *_: result, None, (tensor, result.dtype), {})


def _family(cls: Any) -> set[Any]:
    return {cls, *(member for child in cls.__subclasses__() for member in _family(child))}


def _look_into_attention() -> None:
    """It is written in Python, and the ops that it calls are what a device may lack."""
    whole = nn.functional.multi_head_attention_forward
    names = {**whole.__globals__, "has_torch_function": lambda tensors: False}
    nn.functional.multi_head_attention_forward = types.FunctionType(whole.__code__, names, None, whole.__defaults__)


def _trace_optimizers(tracer: Any) -> None:
    def tracing(step: Any) -> Any:
        @functools.wraps(step)
        def stepping(optimizer: Any, *arguments: Any, **named: Any) -> Any:
            closure = named.pop("closure", None) or (arguments[0] if arguments else None)
            arguments = (tracer.under(closure, inside=False), *arguments[1:]) if callable(closure) else arguments
            group, cls = optimizer.param_groups[0], type(optimizer)
            attributes = {name: group.get(name) for name in ("momentum", "nesterov", "centered", "weight_decay")}
            run = functools.partial(step, optimizer, *arguments, **named)
            return tracer.step(f"torch.optim.{cls.__name__}", optimizer, attributes, group["params"][0], run)

        return stepping

    # Every optimizer passes its `step` through this when it is first made.
    base = torch.optim.Optimizer
    hooked = base.profile_hook_step
    base.profile_hook_step = staticmethod(lambda step: tracing(hooked(step)))
    base.zero_grad = tracer.under(base.zero_grad, inside=True)


def _keep_eager(tracer: Any) -> None:
    def compile_later(model: Any = None, *_: Any, **__: Any) -> Any:
        if model is None:
            return compile_later
        if isinstance(model, LAYER):
            model.forward = tracer.under(model.forward, graph=True)
            return model
        return tracer.under(model, graph=True)

    torch.compile = LAYER.compile = compile_later
    torch.jit.script = torch.jit.trace = lambda model, *_, **__: model


def _write_down_autocast(tracer: Any) -> None:
    """The CPU has rules of its own, so what the script asks for is written down in its place."""

    def make(self: Any, device_type: str, dtype: Any = None, enabled: bool = True, cache_enabled: Any = None) -> None:
        half = dtype_name(dtype) or ("bfloat16" if device_type == "cpu" else "float16")
        self.asked, self.entered = {"level": "O1", "dtype": half} if enabled and "16" in half else None, []

    def enter(self: Any) -> None:
        self.entered.append(tracer.setting(amp=self.asked))
        self.entered[-1].__enter__()

    torch.autocast.__init__, torch.autocast.__enter__ = make, enter
    torch.autocast.__exit__ = lambda self, *error: self.entered.pop().__exit__(*error)
