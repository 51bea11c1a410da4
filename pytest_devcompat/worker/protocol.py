"""What a backend's two worker-side modules provide. For type checking only."""

from __future__ import annotations

from typing import Any, Callable, ContextManager, Protocol, Sequence


class Calls(Protocol):
    """`calls.py`: copied whole into every script, so that a script does exactly what the worker did."""

    __package__: str

    def __hash__(self) -> int: ...
    def open_device(self, kind: str, index: int | None) -> None: ...
    def log_fallbacks(self) -> None: ...
    def warm_up(self) -> None: ...
    def tensor(self, array: Any, dtype: str, trainable: bool = False) -> Any: ...
    def compiled(self, function: Callable[..., Any]) -> Callable[..., Any]: ...
    def backward(
        self,
        op: Callable[..., Any],
        inputs: Sequence[Any],
        outputs: Sequence[Any],
        trainable: Sequence[int],
        upstream: Sequence[Any],
        graph: bool,
    ) -> list[Any]:
        """`op.parameters`, if it is there, has the layer's parameter for each input that became one, by position."""

    def synchronize(self) -> None: ...
    def to_numpy(self, value: Any) -> Any: ...
    def dtype_of(self, value: Any) -> str: ...
    def device_of(self, value: Any) -> str | None: ...


class Modes(Protocol):
    """`modes.py`: needed only for the modes and forms that the backend lists. Copied into the scripts that use it."""

    def mixed_precision(self, model: Any, level: str, dtype: str) -> Callable[..., Any]: ...
    def exported(self, model: Any, *examples: Any) -> Callable[..., Any]: ...
    def convolution(self, weight: Any) -> Any:
        """A 2d layer with this NumPy array as its weight, and a bias of 0."""

    def second_gradients(
        self,
        op: Callable[..., Any],
        inputs: Sequence[Any],
        trainable: Sequence[int],
        upstream: Sequence[Any],
        directions: Sequence[Any],
    ) -> list[Any]:
        """Of the first gradients, along `directions`: for each trainable input, then for each upstream gradient."""


class Runtime(Protocol):
    """`runtime.py`: what the worker needs beyond running a case."""

    def describe(self) -> dict[str, Any]:
        """`version`, `toolkit` and `flags`. Must not open a device or run an op."""

    def accelerators(self) -> list[dict[str, Any]]:
        """`kind`, `index` and, where known, `name` and `emulated` of each card."""

    def why_absent(self, kind: str) -> str:
        """Why there is no card of this kind, and what to do about it."""

    def using(self, kind: str, index: int | None) -> ContextManager[None]:
        """Selects a device for a user's own test, and changes no other setting."""

    def touch_device(self, megabytes: int) -> None:
        """Raises unless this much can be copied to the device and back."""
