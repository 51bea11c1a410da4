"""The controller of a fleet: xdist's gateways under `--dist each`, each of which probes its own machine."""

from __future__ import annotations

import re
import threading
import time
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import execnet
import pytest
from xdist.scheduler import EachScheduling

from pytest_devcompat import __version__
from pytest_devcompat.engine.events import Problem
from pytest_devcompat.engine.planning.plan import Plan
from pytest_devcompat.errors import SetupError
from pytest_devcompat.plugin.handover import hand_over
from pytest_devcompat.plugin.reporting import Reporting
from pytest_devcompat.privacy import hide_secrets, scrub

GREETING_SECONDS = 60
_GREETING = """
try:
    import pytest_devcompat, xdist
    channel.send(pytest_devcompat.__version__)
except ImportError:
    channel.send(None)
"""


def is_fleet(config: pytest.Config) -> bool:
    """`--tx` alone is taken to mean `--dist each`, where xdist would ignore it and probe this machine."""
    gateways = config.getoption("tx")
    if not gateways or config.getoption("collectonly"):
        return False
    if config.getoption("dist") == "no":
        config.option.dist = "each"
    if config.getoption("dist") != "each":
        if all(re.fullmatch(r"(\d+\*)?popen", gateway) for gateway in gateways):
            return False
        raise SetupError("each gateway has results of its own, so they cannot share out the cells. Use --dist each.")
    if config.getoption("numprocesses"):
        raise SetupError("-n with --dist each would probe every cell twice on one card. Use plain -n, or --tx.")
    # xdist would try for ever to replace a host that is down.
    config.option.maxworkerrestart = "0"
    return True


class Fleet:
    def __init__(self, plan: Plan, reporting: Reporting) -> None:
        self._plan = plan
        self._reporting = reporting
        self._hosts = 0

    @cached_property
    def _handed_over(self) -> dict[str, Any]:
        return hand_over(self._plan)

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self._session = session

    def pytest_xdist_setupnodes(self, specs: list[execnet.XSpec]) -> None:
        """Takes out the hosts that cannot take part, since xdist would give up on all for one of them."""
        self._reporting.hosts = {_name(spec): _address(spec) for spec in specs}
        if len(self._reporting.hosts) < len(specs):
            raise pytest.UsageError("devcompat: two gateways have the same id. Give each its own.")
        troubles = _troubles(specs)
        if len(troubles) == len(specs):
            causes = "; ".join(f"{_name(spec)} ({_address(spec)}) {troubles[_name(spec)]}" for spec in specs)
            raise pytest.UsageError(hide_secrets(f"devcompat: no host can be probed: {causes}"))
        for name, trouble in troubles.items():
            self._reporting.take(Problem(f"{name} {trouble}"))
        specs[:] = [spec for spec in specs if _name(spec) not in troubles]
        self._hosts = len(specs)

    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["devcompat"] = {**self._handed_over, "fleet": _name(node.gateway.spec)}

    @pytest.hookimpl(tryfirst=True)
    def pytest_xdist_make_scheduler(self, config: pytest.Config, log: Any) -> Any:
        return _FleetScheduling(config, log, self._hosts, self._session)

    def pytest_testnodedown(self, node: Any, error: object) -> None:
        self._reporting.take_last_mail(node)
        if error:
            cause = scrub(str(error).strip().rpartition("\n")[2])
            self._reporting.take(Problem(f"{_name(node.gateway.spec)} was lost before its end: {cause}"))
            self._reporting.has_lost_host = True


class _FleetScheduling(EachScheduling):  # type: ignore[misc]
    def __init__(self, config: pytest.Config, log: Any, hosts: int, session: pytest.Session) -> None:
        super().__init__(config, log)
        self.numnodes = hosts
        self._session = session

    def add_node_collection(self, *arguments: Any) -> None:
        """xdist counts the tests of the last host to report, and that one may have none."""
        super().add_node_collection(*arguments)
        self._session.testscollected = sum(map(len, self.node2collection.values()))


def _name(spec: execnet.XSpec) -> str:
    """The gateway's id, so that a matrix names no host unless the user does."""
    return re.sub(r"[^\w.-]", "_", str(spec.id))


def _address(spec: execnet.XSpec) -> str:
    return str(spec.ssh or spec.socket or spec.vagrant_ssh or spec.python or "this machine")


def _troubles(specs: Sequence[execnet.XSpec]) -> dict[str, str]:
    """Says why each unusable host is so. Only xdist can reach a host behind a proxy, so that one is not tried."""
    direct = [spec for spec in specs if not (spec.via or spec.installvia)]
    troubles = {_name(spec): f"gave no answer within {GREETING_SECONDS} s" for spec in direct}

    def greet(spec: execnet.XSpec) -> None:
        troubles[_name(spec)] = _trouble(spec)

    threads = [threading.Thread(target=greet, args=(spec,), daemon=True) for spec in direct]
    end = time.monotonic() + GREETING_SECONDS
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(max(0, end - time.monotonic()))
    return {name: trouble for name, trouble in troubles.items() if trouble}


def _trouble(spec: execnet.XSpec) -> str:
    group = execnet.Group(execmodel="main_thread_only")
    try:
        version = group.makegateway(spec).remote_exec(_GREETING).receive()
    except Exception as error:  # execnet passes on whatever ssh, the socket or the far side raised
        cause = getattr(error, "strerror", None) or type(error).__name__
        return f"cannot be reached ({cause}). Check its address, and its python= if it has one"
    finally:
        group.terminate(5)
    if version == __version__:
        return ""
    installed = f"version {version} of" if version else "no"
    return f"has {installed} pytest-devcompat. Install version {__version__} there"
