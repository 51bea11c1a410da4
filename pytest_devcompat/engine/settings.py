"""What a run was asked to do."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pytest_devcompat.device import Device

CASES = {
    "smoke": {"eager": 5, "graph": 1},
    "default": {"eager": 20, "graph": 2},
    "deep": {"eager": 200, "graph": 20},
}
"""In a cell, by level and mode."""
CPU_TIMEOUT, COMPILING_TIMEOUT = 60.0, 300.0
"""A card compiles its kernels in any mode. On a slow CPU, a first `torch.compile` takes over a minute."""
ACCELERATOR_BUDGET = 15 * 60.0


@dataclass(frozen=True)
class Settings:
    """An empty sequence selects everything, and None takes the device's default."""

    report: Path
    devices: Sequence[Device] = ()
    every_device: bool = False
    """Every card that is found, beside those named."""
    frameworks: Sequence[str] = ()
    pythons: Sequence[str] = ()
    ops: Sequence[str] = ()
    dtypes: Sequence[str] = ()
    modes: Sequence[str] = ()
    level: str = "default"
    seed: int = 0
    timeout: float | None = None
    budget: float | None = None
    fail_on: Sequence[str] = ()
    known_defects: bool = True
    share_card: bool = False
    extensions: Sequence[str] = ()
    baseline: Path | None = None
    resume: bool = False
    accept: bool = False
    needs: str = ""
    """The text of a needs file, so that it reaches a fleet's hosts."""

    def timeout_on(self, device: Device, compiled: bool = False) -> float:
        return self.timeout or (COMPILING_TIMEOUT if compiled or device.is_accelerator else CPU_TIMEOUT)

    def budget_on(self, device: Device) -> float:
        return self.budget or (ACCELERATOR_BUDGET if device.is_accelerator else float("inf"))
