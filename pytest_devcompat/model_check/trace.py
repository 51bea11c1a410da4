"""Runs a training script on the CPU for a few steps, in another process, and makes its needs."""

from __future__ import annotations

import contextlib
import json
import os
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from pytest_devcompat.backends import registry
from pytest_devcompat.engine.discovery.installs import find_installs
from pytest_devcompat.engine.execution.launcher import Launchers
from pytest_devcompat.engine.execution.process import LAUNCHER, ending
from pytest_devcompat.engine.execution.reaper import kill_group
from pytest_devcompat.errors import SetupError
from pytest_devcompat.guarding.view import FileView, file_view, is_the_users
from pytest_devcompat.logs.error_kinds import essence
from pytest_devcompat.model_check.needs import FORMAT, Need, Needs
from pytest_devcompat.model_check.op_names import op_of
from pytest_devcompat.privacy import hide_secrets, scrub
from pytest_devcompat.words import listed

STEPS, SECONDS = 3, 600
GRACE_SECONDS = 15
SHOWN_LINES = 15


class ScriptFailed(SetupError):
    """With the end of what the script printed."""

    def __init__(self, message: str, output: str) -> None:
        super().__init__(message)
        self.output = output


@dataclass
class Trace:
    needs: Needs
    python: str
    warnings: list[str]
    """About this machine's files, which have no place in the needs."""


def trace(
    script: Path, arguments: Sequence[str], python: str | None, steps: int, seconds: float, allow_writes: bool
) -> Trace:
    if not script.is_file():
        raise SetupError(f"{script} {'is a folder' if script.is_dir() else 'does not exist'}. Name a Python script.")
    with contextlib.closing(Launchers()) as launchers:
        installs = find_installs(launchers, [python] if python else [], ())
        backends = [
            b for b in map(registry.load, (i.framework for i in installs)) if (b.folder / "tracing.py").exists()
        ]
        folder = launchers.supervisor.new_folder()
        hidden = {name: value for backend in backends for name, value in backend.devices.hide_accelerators.items()}
        scratch, own_folders = launchers.supervisor.new_folder(), [script.absolute().parent]
        with file_view(scratch, allow_writes, arguments, own_folders, shared=[folder]) as view:
            order = {
                "script": view.argument(str(script)),
                "arguments": list(map(view.argument, arguments)),
                "steps": steps,
                "seconds": seconds,
                "backends": {backend.name: backend.package for backend in backends},
            }
            (folder / "order.json").write_text(json.dumps(order))
            status = _run(launchers, installs[0].python, folder, view, hidden, seconds)
            warnings = _file_warnings(view)
        with open(folder / "log", "rb") as log:
            log.seek(max(0, log.seek(0, os.SEEK_END) - (1 << 14)))
            output = "\n".join(hide_secrets(log.read().decode(errors="replace")).splitlines()[-SHOWN_LINES:])
        found = json.loads((folder / "trace.json").read_bytes()) if (folder / "trace.json").exists() else {}
    if obstacle := _obstacle(found, status, seconds, [backend.name for backend in backends]):
        raise ScriptFailed(f"{script} {obstacle}", "\n".join(filter(None, [output, *warnings, view.advice])))
    return Trace(_needs(script, found, seconds), installs[0].python, warnings)


def _run(
    launchers: Launchers, python: str, folder: Path, view: FileView, variables: dict[str, str], seconds: float
) -> int | None:
    """None if it had to be killed."""
    (folder / "tmp").mkdir()
    with open(folder / "log", "wb") as log:
        process = subprocess.Popen(
            view.command([python, "-u", str(LAUNCHER), "--trace", str(folder)]),
            cwd=view.folder,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            env={**os.environ, **variables, "TMPDIR": str(folder / "tmp"), **view.variables()},
            start_new_session=True,
        )
    launchers.supervisor.adopt(process.pid)
    try:
        return process.wait(seconds + GRACE_SECONDS)
    except subprocess.TimeoutExpired:
        return None
    finally:
        kill_group(process.pid)  # its data loaders too
        process.wait()
        launchers.supervisor.forget(process.pid)


def _obstacle(found: dict[str, Any], status: int | None, seconds: float, frameworks: list[str]) -> str:
    differentiated = any(_has_backward(call) for call in found.get("calls", ()))
    if found.get("steps") or (found.get("ending") == "timeout" and differentiated):
        return ""
    if status is None or found.get("ending") == "timeout":
        return f"made no training step in {seconds:g} s. Raise --timeout, or give it a smaller batch or less data."
    if not found:
        return f"{ending(status)} before its trace was written."
    if found["ending"] == "raised":
        place = f" at line {found['line']}" if found["line"] else ""
        advice = (
            "Its own arguments go after --"
            if found["error"].endswith("with 2")
            else "It has to run as it is, on the CPU"
        )
        return f"stopped{place} before its first training step: {essence(found['error']).rstrip('.')}. {advice}."
    if "framework" not in found:
        return f"did not import {' or '.join(frameworks)}. If a launcher starts the training, trace what it starts."
    return (
        ""
        if found["calls"]
        else "ended without calling an op. If a launcher starts the training, trace what it starts."
    )


def _has_backward(call: dict[str, Any]) -> bool:
    need = msgspec.convert(call, Need)
    return all(any(tensor.trainable for tensor in tensors) for tensors in (need.tensors, need.results))


def _needs(script: Path, found: dict[str, Any], seconds: float) -> Needs:
    backend, notes = registry.load(found["framework"]), found["notes"]
    calls = [msgspec.convert({**call, "backward": _has_backward(call)}, Need) for call in found["calls"]]
    for need in calls:
        need.op = op_of(backend, need)
    if found["ending"] == "raised":
        notes.append(f"the script stopped after step {found['steps']} ({essence(found['error'])})")
    elif found["ending"] == "timeout":
        notes.append(f"the script was stopped after {seconds:g} s")
    if not found["steps"]:
        notes.append("the script never trained: no optimizer made a step, so only the calls that it did make are known")
    is_blind = bool(found["steps"]) and not any(need.backward for need in calls)
    if is_blind:
        notes.append("an optimizer made steps, but no gradient was seen, so the backward pass is unknown")
    if found["overflowed"]:
        notes.append(f"only its first {len(calls)} distinct calls were kept")
    was_cut_short = found["ending"] == "timeout" and not found["steps"]
    return Needs(
        FORMAT,
        backend.name,
        found["version"],
        calls,
        script.name,
        found["steps"],
        not (found["overflowed"] or is_blind or was_cut_short),
        [*map(scrub, notes)],
    )


def _file_warnings(view: FileView) -> list[str]:
    changed = sorted(filter(is_the_users, view.changed_files()))
    groups = {
        "the script would have changed these, which are as they were": [p for p in changed if os.path.lexists(p)],
        "the script made these, which were thrown away": [path for path in changed if not os.path.lexists(path)],
    }
    warnings = [f"{text}: {_listed(paths)}" for text, paths in groups.items() if paths]
    return [*warnings, view.limit] if view.limit else warnings


def _listed(paths: list[str]) -> str:
    names = [os.path.relpath(path) if Path(path).is_relative_to(Path.cwd()) else path for path in paths]
    return listed(sorted(names, key=os.path.isabs))
