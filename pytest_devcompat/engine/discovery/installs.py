"""Finds the frameworks in each interpreter, and asks them which cards they see."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

from pytest_devcompat.backends import registry
from pytest_devcompat.engine.execution.launcher import Launchers
from pytest_devcompat.engine.execution.process import RequestFailed, Worker, WorkerLost
from pytest_devcompat.errors import SetupError

INTERPRETER_SECONDS = 20


@dataclass
class Install:
    python: str
    framework: str
    description: dict[str, Any] = field(default_factory=dict)
    """Empty if the framework could not be imported in any way."""
    cpu_trouble: str = ""
    card_trouble: str = ""
    cards: list[dict[str, Any]] = field(default_factory=list)
    why_absent: dict[str, str] = field(default_factory=dict)

    def cards_of(self, kind: str) -> list[dict[str, Any]]:
        return [card for card in self.cards if card["kind"] == kind]

    def __str__(self) -> str:
        return f"{self.framework} {self.description.get('version', '')}".strip()


def find_installs(launchers: Launchers, pythons: Sequence[str], frameworks: Sequence[str]) -> list[Install]:
    """Raises SetupError if an interpreter has no framework, or no interpreter has one that was named."""
    installs = []
    wanted = list(frameworks or registry.NAMES)
    for python in dict.fromkeys(map(_located, pythons or [sys.executable])):
        found = _installed(launchers, python, wanted)
        if not found:
            packages = " or ".join(registry.load(name).distribution for name in wanted)
            raise SetupError(
                f"no framework to probe: {python} lacks {' and '.join(wanted)}. "
                f"Install {packages} there, or name another interpreter with --devcompat-python=PATH."
            )
        installs += [Install(python, name) for name in found]
    for name in set(frameworks) - {install.framework for install in installs}:
        raise SetupError(f"{name} is not installed. Install {registry.load(name).distribution}, or leave it out.")
    return installs


def inspect_installs(launchers: Launchers, installs: Sequence[Install], cpu: bool, kinds: Sequence[str] | None) -> None:
    """Imports each framework: for the CPU if asked, and to look for cards unless `kinds` is None."""

    def for_cpu(install: Install) -> None:
        try:
            install.description = launchers.of(install.python, install.framework).describe_on_cpu()
        except (WorkerLost, RequestFailed) as error:
            install.cpu_trouble = _import_trouble(install, error)

    pool = ThreadPoolExecutor()
    try:
        imports = [pool.submit(for_cpu, install) for install in installs if cpu]
        # One at a time: an import can open a card.
        for install in installs if kinds is not None else ():
            _look_for_cards(launchers, install, kinds or ())
        for future in imports:
            future.result()
    finally:
        pool.shutdown(wait=False)


def _look_for_cards(launchers: Launchers, install: Install, kinds: Sequence[str]) -> None:
    try:
        worker, description = launchers.of(install.python, install.framework).spawn({})
        try:
            reply = worker.ask("discover", kinds=list(kinds))
        finally:
            worker.stop()
    except (WorkerLost, RequestFailed) as error:
        install.card_trouble = _import_trouble(install, error)
    else:
        install.description, install.cards, install.why_absent = description, reply["cards"], reply["absent"]


def _import_trouble(install: Install, error: Exception) -> str:
    return (
        f"{install.framework} fails to load: {str(error).rstrip('.')}. For the whole error, run "
        f'{install.python} -c "import {install.framework}". Mend it, or leave it out with --devcompat-framework.'
    )


def _located(python: str) -> str:
    """Links are kept: following one would leave its virtual environment."""
    path = os.path.expanduser(python)
    if os.path.isdir(path):
        raise SetupError(f"--devcompat-python: {python} is a folder. Name the program, as in {python}/bin/python.")
    found = shutil.which(path)
    if not found:
        cause = "is not executable" if os.path.exists(path) else "does not exist"
        raise SetupError(f"--devcompat-python: {python} {cause}. Name an interpreter, as in venv/bin/python.")
    return os.path.abspath(found)


def _installed(launchers: Launchers, python: str, names: list[str]) -> list[str]:
    try:
        worker = Worker.spawn(launchers.supervisor, python, {}, seconds=INTERPRETER_SECONDS)
        found: list[str] = worker.ask("installed", modules=names)["modules"]
    except (WorkerLost, RequestFailed) as error:
        raise SetupError(f"{python} is not a usable Python: {error}. Name one of version 3.7 or later.") from None
    worker.stop()
    return found
