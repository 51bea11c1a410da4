"""Runs one test in a new pytest process, and reports it in this one. The child loads this module with `-p`."""

from __future__ import annotations

import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import pytest

from pytest_devcompat.engine.execution.process import ending
from pytest_devcompat.engine.execution.reaper import kill_group
from pytest_devcompat.engine.execution.supervisor import Supervisor
from pytest_devcompat.plugin.options import flag
from pytest_devcompat.plugin.reading import settings_of
from pytest_devcompat.plugin.user_devices import HANDED_DOWN, devices_of, frameworks_here
from pytest_devcompat.plugin.user_tests import DEVICE, parameters_of
from pytest_devcompat.privacy import hide_secrets

_ORDER = "DEVCOMPAT_OWN_PROCESS"
SHOWN_OUTPUT = 4000

_order: dict[str, str] = json.loads(os.environ.pop(_ORDER, "{}"))


def is_child() -> bool:
    return bool(_order)


def run(item: pytest.Item, nextitem: pytest.Item | None) -> None:
    config = item.config
    item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
    with contextlib.closing(Supervisor()) as supervisor:
        folder = supervisor.new_folder()
        (folder / "reports").touch()
        status = _run_child(item, supervisor, folder)
        lines = (folder / "reports").read_text(encoding="utf-8").splitlines()
        output = hide_secrets((folder / "output").read_text(encoding="utf-8", errors="replace"))[-SHOWN_OUTPUT:]
    reports = [config.hook.pytest_report_from_serializable(config=config, data=json.loads(line)) for line in lines]
    for report in reports:
        report.nodeid = item.nodeid
        if isinstance(report.longrepr, list):  # JSON has no tuples
            report.longrepr = tuple(report.longrepr)
    if not reports or reports[-1].when != "teardown":
        text = f"the test's own process {ending(status)}. Its last output:\n{output}"
        when = "teardown" if reports and (reports[-1].when == "call" or not reports[-1].passed) else "call"
        reports.append(pytest.TestReport(item.nodeid, item.location, {}, "failed", text, when))  # type: ignore[arg-type]
    # Fixtures that earlier tests set up here end as they would have.
    closing = pytest.CallInfo.from_call(lambda: item.session._setupstate.teardown_exact(nextitem), "teardown")
    if closing.excinfo:
        reports.append(pytest.TestReport.from_item_and_call(item, closing))
    for report in reports:
        item.ihook.pytest_runtest_logreport(report=report)
    item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)


def _run_child(item: pytest.Item, supervisor: Supervisor, folder: Path) -> int:
    config = item.config
    # A second --basetemp wins, and the child would empty the first.
    options = ["-p", __name__, f"--basetemp={folder / 'tmp'}", f"{flag('seed')}={settings_of(config).seed}"]
    options += ["-n0", "--dist=no"] * config.pluginmanager.has_plugin("xdist")
    order = {"file": str(item.path), "test": _name(item), "reports": str(folder / "reports")}
    variables = {_ORDER: json.dumps(order)}
    if DEVICE in parameters_of(item):
        variables[HANDED_DOWN] = devices_of(config).as_text()
        options += [f"{flag('framework')}={name}" for name in frameworks_here(config)]
    given = [str(argument) for argument in config.invocation_params.args]
    given = given[: given.index("--")] if "--" in given else given
    with open(folder / "output", "wb") as output:
        child = subprocess.Popen(
            [sys.executable, "-m", "pytest", *given, *options],
            cwd=config.invocation_params.dir,
            env={**os.environ, **variables},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    supervisor.adopt(child.pid)
    try:
        return child.wait()
    finally:
        kill_group(child.pid)
        supervisor.forget(child.pid)


def _name(item: pytest.Item) -> str:
    """Within its file. The node ID will not do, since xdist adds the test's group to it."""
    return "::".join(node.name for node in item.listchain() if not isinstance(node, pytest.Directory | pytest.Session))


class _Child:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        items[:] = [item for item in items if _name(item) == _order["test"]][:1]

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        data: Any = self._config.hook.pytest_report_to_serializable(config=self._config, report=report)
        with open(_order["reports"], "a", encoding="utf-8") as reports:
            reports.write(json.dumps(data, default=str) + "\n")
        if report.when == "teardown":
            os._exit(0)  # the session's own reports and cache are the parent's to write


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    config.args[:] = [_order["file"]]
    config.option.devcompat = False
    config.pluginmanager.register(_Child(config))
