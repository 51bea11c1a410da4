"""A framework in an interpreter, on a device."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from pytest_devcompat.backends import registry
from pytest_devcompat.backends.record import Backend
from pytest_devcompat.device import Device
from pytest_devcompat.matrix import records
from pytest_devcompat.matrix.reasons import NotRun, Reason


@dataclass(eq=False)
class Target:
    """Its fields are plain values, so that it can be sent to xdist's workers."""

    id: str
    label: str
    """The framework's name in test ids, with its version where a run has several. It holds no dash."""
    python: str
    record: records.Target

    @cached_property
    def backend(self) -> Backend:
        return registry.load(self.record.framework)

    @cached_property
    def device(self) -> Device:
        return Device.parse(self.record.device)

    def why_no(self, mode: str) -> Reason | None:
        """None if it has the mode."""
        if mode not in self.backend.modes:
            return Reason(NotRun.NO_SUCH_MODE, f"this backend has no {mode} mode")
        why = self.backend.mode_details.why_missing(self.device, mode, self.record.version)
        return Reason(NotRun.NO_SUCH_MODE, why) if why else None

    def __str__(self) -> str:
        return f"{self.record.framework} {self.record.version} on {self.device}"
