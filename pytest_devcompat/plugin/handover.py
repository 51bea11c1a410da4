"""The plan as plain values, for xdist's workers. They read no file of the controller's, which may be far away."""

from __future__ import annotations

import time
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import msgspec
import pytest

from pytest_devcompat.device import Device
from pytest_devcompat.engine.execution.supervisor import Supervisor
from pytest_devcompat.engine.settings import Settings
from pytest_devcompat.engine.target import Target
from pytest_devcompat.matrix import records
from pytest_devcompat.matrix.decoding import decode
from pytest_devcompat.matrix.encoding import as_json
from pytest_devcompat.matrix.query import matches
from pytest_devcompat.matrix.records import Matrix
from pytest_devcompat.ops import case_files
from pytest_devcompat.plugin.run_plan import Plan


def hand_over(config: pytest.Config, plan: Plan) -> dict[str, Any]:
    settings = plan.settings
    paths = {"report": str(settings.report), "baseline": None, "devices": list(map(str, settings.devices))}
    return {
        "settings": asdict(settings) | paths,
        "shown_folder": str(plan.shown_folder),
        "keyword": config.getoption("keyword"),
        "markers": config.getoption("markexpr"),
        "started": time.time() - (time.monotonic() - plan.started),
        "targets": [
            (target.id, target.label, target.python, msgspec.to_builtins(target.record)) for target in plan.targets
        ],
        "cases": _files_in(plan.cases),
        "baseline": _selected(plan.baseline, settings),
        "baseline_cases": _files_in(plan.baseline_cases),
        "interrupted": _selected(plan.interrupted, settings),
    }


def take_over(config: pytest.Config, handed: dict[str, Any], supervisor: Supervisor) -> Plan:
    plain = Settings(**handed["settings"])
    # A run that is resumed inherits these, and they are not on the command line.
    config.option.keyword, config.option.markexpr = handed["keyword"], handed["markers"]
    return Plan(
        settings=replace(plain, report=Path(plain.report), devices=[Device.parse(str(d)) for d in plain.devices]),
        shown_folder=Path(handed["shown_folder"]),
        started=time.monotonic() - (time.time() - handed["started"]),
        targets=[
            Target(name, label, python, msgspec.convert(record, records.Target))
            for name, label, python, record in handed["targets"]
        ],
        cases=_folder_of(handed["cases"], supervisor),
        baseline=handed["baseline"] and decode(handed["baseline"]),
        baseline_cases=_folder_of(handed["baseline_cases"], supervisor),
        interrupted=handed["interrupted"] and decode(handed["interrupted"]),
    )


def _selected(matrix: Matrix | None, settings: Settings) -> bytes | None:
    return (
        as_json(msgspec.structs.replace(matrix, cells=[c for c in matrix.cells if matches(c.op, settings.ops)]))
        if matrix
        else None
    )


def _files_in(folder: Path) -> dict[str, bytes]:
    return {} if folder == case_files.STORED else {path.name: path.read_bytes() for path in folder.glob("*.json")}


def _folder_of(files: dict[str, bytes], supervisor: Supervisor) -> Path:
    folder = supervisor.new_folder() if files else case_files.STORED
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return folder
