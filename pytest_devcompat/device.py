"""Devices, and how users name them."""

from __future__ import annotations

import re
from dataclasses import dataclass

from pytest_devcompat.errors import SetupError, unknown_name

KINDS = ("cpu", "gpu", "npu", "xpu", "mlu")
ALIASES = {"cuda": "gpu", "ascend": "npu"}


@dataclass(frozen=True)
class Device:
    """A kind of device and a card. The index is None for the CPU, and in a request for any card of the kind."""

    kind: str
    index: int | None = None

    def __str__(self) -> str:
        return self.kind if self.index is None else f"{self.kind}:{self.index}"

    @property
    def is_accelerator(self) -> bool:
        return self.kind != "cpu"

    @classmethod
    def parse(cls, text: str) -> Device:
        match = re.fullmatch(r"([a-z_]+)(?::([0-9]{1,4}))?", text.strip().lower())
        if not match:
            raise SetupError(f"cannot read the device {text!r}. Write it as cpu, gpu, npu or npu:0.")
        kind = ALIASES.get(match[1], match[1])
        index = None if match[2] is None else int(match[2])
        if kind == "cpu" and index:
            raise SetupError(f"there is no device {text!r}. The CPU has no index: write cpu.")
        return cls(kind, None if kind == "cpu" else index)


CPU = Device("cpu")


def reject_misspelt(device: Device, found_kinds: tuple[str, ...] = ()) -> None:
    """Plugins may bring kinds of any name, so a kind is misspelt only if no framework lists it either."""
    if device.kind not in KINDS + found_kinds:
        raise unknown_name("device", device.kind, (*KINDS, *ALIASES, *found_kinds, "all"))
