"""Runs one machine check in this process, on workers that get a given environment."""

import contextlib
import os
import sys
from pathlib import Path
from unittest import mock

from pytest_devcompat.device import Device
from pytest_devcompat.engine.execution.launcher import Launchers
from pytest_devcompat.engine.settings import Settings
from pytest_devcompat.engine.target import Target
from pytest_devcompat.machine_checks.context import CheckContext
from pytest_devcompat.matrix import records


@contextlib.contextmanager
def check_context(environment=None, device="cpu", framework="paddle", version="3.3.1", timeout=None, **fields):
    target = Target(
        "id", framework, sys.executable, records.Target(framework=framework, version=version, device=device)
    )
    settings = Settings(Path(), level="smoke", timeout=timeout)
    with mock.patch.dict(os.environ, environment or {}), contextlib.closing(Launchers()) as launchers:
        yield CheckContext(launchers, settings, target, Device.parse(device), **fields)
