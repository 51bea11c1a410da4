"""Gives a pytest run that cannot start the doctor's diagnosis."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from pytest_devcompat.engine.execution.launcher import Launchers
from pytest_devcompat.engine.settings import Settings
from pytest_devcompat.errors import SetupError

STEP_SECONDS = 60


@contextlib.contextmanager
def diagnosed(launchers: Launchers, settings: Settings) -> Iterator[None]:
    """Adds the doctor's finding to the error of a run that cannot start."""
    try:
        yield
    except SetupError as error:
        from pytest_devcompat.doctor.examination import examine

        faults = []
        with contextlib.suppress(SetupError):  # a bad name or path, which the first error has said already
            pythons, cards = settings.pythons, [device for device in settings.devices if device.is_accelerator]
            devices = cards or settings.devices
            faults = examine(launchers, pythons, settings.frameworks, devices, STEP_SECONDS, opens_cards=False).faults
        # A step that was only slow has had less time here than in the run.
        fault = next((fault for fault in faults if fault.kind != "timeout"), None)
        if not fault:
            raise
        news = [part for part in (fault.text, fault.fix) if part.rstrip(".") not in str(error)]
        diagnosis = " ".join(f"{part.rstrip('.')}." for part in news)
        raise SetupError(f"{error} First broken link, by devcompat doctor: {fault.name}. {diagnosis}".strip()) from None
