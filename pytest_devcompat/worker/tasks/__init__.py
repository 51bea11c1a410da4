"""What the doctor and the machine suites ask of a worker. Each function takes the server, and returns the reply."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, cast

if TYPE_CHECKING:
    from pytest_devcompat.worker.protocol import Workloads
    from pytest_devcompat.worker.serve import Server


def workloads_of(server: Server) -> Workloads:
    return cast("Workloads", importlib.import_module(".workloads", server.calls.__package__))
