"""Sets up a run of the built-in suites: on the controller, or in one of xdist's workers."""

from __future__ import annotations

import os
import signal
import threading
import time
from typing import Any

import pytest

from pytest_devcompat.comparison.gate import Gate
from pytest_devcompat.doctor.failed_run import diagnosed
from pytest_devcompat.engine.discovery.card_choice import take_inventory
from pytest_devcompat.engine.discovery.targets import choose_targets
from pytest_devcompat.engine.execution.launcher import Launchers
from pytest_devcompat.engine.runner import Runner
from pytest_devcompat.engine.triage.recheck import Baseline
from pytest_devcompat.matrix.folder import ReportFolder
from pytest_devcompat.own_files import MACHINE_RESULTS
from pytest_devcompat.plugin import machine_report
from pytest_devcompat.plugin.activation import SUITE_RUN
from pytest_devcompat.plugin.cells import CellTests
from pytest_devcompat.plugin.earlier_runs import EarlierRuns
from pytest_devcompat.plugin.fleet_host import Outbox, join_fleet
from pytest_devcompat.plugin.handover import take_over
from pytest_devcompat.plugin.machine_options import machine_options
from pytest_devcompat.plugin.machine_tests import MachineTests
from pytest_devcompat.plugin.reading import adopt_settings, settings_of
from pytest_devcompat.plugin.reporting import Reporting, empty_matrix
from pytest_devcompat.plugin.run_plan import Plan, shown
from pytest_devcompat.privacy import scrub
from pytest_devcompat.reports.knowledge import known_defects


def start_suite_run(config: pytest.Config) -> None:
    if handed_over := getattr(config, "workerinput", {}).get("devcompat"):
        _start_worker(config, handed_over)
    else:
        _start_controller(config)


def _start_controller(config: pytest.Config) -> None:
    started, folder = time.monotonic(), ReportFolder(settings_of(config).report)
    writes_results = not config.getoption("collectonly")
    machine_suites = machine_options(config).suites  # refuses bad ones before any framework is imported
    if writes_results:
        folder.check()
        if machine_suites:
            MACHINE_RESULTS.check(folder.path / machine_report.FILE, folder.option)
    earlier = EarlierRuns(config, folder)
    settings, has_xdist = earlier.settings(), config.pluginmanager.has_plugin("xdist")
    if has_xdist:
        from pytest_devcompat.plugin import distribution, fleet
    is_fleet = has_xdist and fleet.is_fleet(config)
    plan = Plan(settings, shown(settings.report), started)
    if writes_results:
        folder.claim()
        config.add_cleanup(folder.release)
        _stop_on_sigterm_as_on_ctrl_c(config)
    launchers = _launchers(config)
    try:
        if not is_fleet:
            with diagnosed(launchers, settings):
                inventory = take_inventory(launchers, settings)
                plan.targets = choose_targets(launchers, settings, inventory)
            plan.problems, plan.notes = list(map(scrub, inventory.problems)), list(map(scrub, inventory.notes))
        earlier.add_to(plan, launchers.supervisor)
    except KeyboardInterrupt:
        if writes_results and not settings.resume:  # or the matrix of an earlier run would pass for this one's
            folder.save(empty_matrix(config, plan))
        raise
    _register_cells(config, plan, launchers, None)
    if writes_results:
        reporting = Reporting(config, plan, folder)
        config.pluginmanager.register(reporting)
        config.pluginmanager.register(machine_report.MachineReport(config, plan))
        if is_fleet:
            config.pluginmanager.register(fleet.Fleet(config, plan, reporting))
        elif has_xdist:
            config.pluginmanager.register(distribution.Distribution(config, plan, launchers))


def _start_worker(config: pytest.Config, handed_over: dict[str, Any]) -> None:
    launchers, outbox = _launchers(config), None
    plan = take_over(config, handed_over, launchers.supervisor)
    if "fleet" in handed_over:
        outbox = join_fleet(config, plan, handed_over["fleet"], launchers)
    else:
        adopt_settings(config, plan.settings)
        threading.Thread(target=_end_with_parent, args=(os.getppid(),), daemon=True).start()
    _register_cells(config, plan, launchers, outbox)


def _launchers(config: pytest.Config) -> Launchers:
    launchers = Launchers()
    config.add_cleanup(launchers.close)
    return launchers


def _register_cells(config: pytest.Config, plan: Plan, launchers: Launchers, outbox: Outbox | None) -> None:
    records = {target.id: target.record for target in plan.targets}
    gate = Gate(plan.settings.fail_on, plan.baseline, records, known_defects())
    baseline = Baseline(plan.baseline_cases, gate.pair) if plan.baseline else None
    runner = Runner(plan.settings, plan.cases, launchers, plan.started, baseline)
    config.pluginmanager.register(CellTests(config, plan, runner, gate, outbox), SUITE_RUN)
    config.pluginmanager.register(MachineTests(config, plan, launchers))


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
