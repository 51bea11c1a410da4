"""Sets up a run of the built-in suites: on the controller, or in one of xdist's workers."""

from __future__ import annotations

import os
import signal
import threading
import time
from pathlib import Path

import pytest

from pytest_devcompat.matrix.folder import ReportFolder
from pytest_devcompat.ops import case_files
from pytest_devcompat.plugin.activation import SUITE_RUN
from pytest_devcompat.plugin.cells import CellTests
from pytest_devcompat.plugin.reading import settings_of
from pytest_devcompat.plugin.reporting import Reporting, empty_matrix
from pytest_devcompat.probing.case_source import case_folder
from pytest_devcompat.probing.discovery.card_choice import Inventory, take_inventory
from pytest_devcompat.probing.discovery.targets import choose_targets
from pytest_devcompat.probing.runner import Runner
from pytest_devcompat.probing.target import Target
from pytest_devcompat.probing.workers.launcher import Launchers


def start_suite_run(config: pytest.Config) -> None:
    started, settings = time.monotonic(), settings_of(config)
    handed_over = getattr(config, "workerinput", {}).get("devcompat")
    folder = None
    if not (handed_over or config.getoption("collectonly")):
        folder = ReportFolder(settings.report)
        folder.claim()
        config.add_cleanup(folder.release)
        _stop_on_sigterm_as_on_ctrl_c(config)
    launchers = Launchers()
    config.add_cleanup(launchers.close)
    if handed_over:
        targets, cases = [Target(*fields) for fields in handed_over["targets"]], Path(handed_over["cases"])
        threading.Thread(target=_end_with_parent, args=(os.getppid(),), daemon=True).start()
        started -= time.time() - handed_over["started"]
    else:
        try:
            inventory = take_inventory(launchers, settings)
            targets = choose_targets(launchers, settings, inventory)
            cases = case_folder(settings, launchers.supervisor.new_folder())
        except KeyboardInterrupt:
            if folder:  # or the matrix of an earlier run would pass for this one's
                folder.save(empty_matrix(config, settings, [], Inventory([], cpu=False), case_files.STORED))
            raise
    runner = Runner(settings, cases, launchers, started)
    config.pluginmanager.register(CellTests(config, settings, targets, runner), SUITE_RUN)
    if folder:
        config.pluginmanager.register(Reporting(config, settings, folder, targets, inventory, cases))
    if not handed_over and config.pluginmanager.has_plugin("xdist"):
        from pytest_devcompat.plugin.distribution import Distribution

        config.pluginmanager.register(Distribution(settings, targets, cases, launchers, started))


def _stop_on_sigterm_as_on_ctrl_c(config: pytest.Config) -> None:
    if threading.current_thread() is threading.main_thread() and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        signal.signal(signal.SIGTERM, signal.default_int_handler)

        def restore() -> None:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)

        config.add_cleanup(restore)


def _end_with_parent(parent: int) -> None:
    """xdist's worker would outlive a killed controller by many seconds, and keep its hold on a card."""
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)
