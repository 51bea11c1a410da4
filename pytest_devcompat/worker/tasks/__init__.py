"""What the doctor and the machine checks ask of a worker.

`Server.perform("memory.take", size=...)` calls `take` in `memory.py`. Each task gets the server as its first argument,
and returns the reply, which must be fit for JSON.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, cast

if TYPE_CHECKING:
    from pytest_devcompat.worker.protocol import Workloads
    from pytest_devcompat.worker.serve import Server


def workloads_of(server: Server) -> Workloads:
    """The `workloads.py` of the backend that the server has loaded."""
    return cast("Workloads", importlib.import_module(".workloads", server.calls.__package__))
