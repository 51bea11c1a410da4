"""All-reduce, broadcast and all-gather between ranks that the framework's own launcher starts."""

from __future__ import annotations

import contextlib
import importlib
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import psutil

from pytest_devcompat.backends import registry
from pytest_devcompat.backends.ranks import Ranks
from pytest_devcompat.engine.execution.launcher import THREAD_LIMITS
from pytest_devcompat.engine.execution.process import LAUNCHER, START_SECONDS, ending
from pytest_devcompat.engine.execution.reaper import kill_group
from pytest_devcompat.logs.error_kinds import essence
from pytest_devcompat.logs.explanation import Explanation
from pytest_devcompat.machine_checks.context import Rig
from pytest_devcompat.machine_checks.rank_states import RankState, read_states, stragglers, who_is_silent
from pytest_devcompat.machine_checks.result import Result
from pytest_devcompat.matrix.known_defects import release_of
from pytest_devcompat.system.cards import VISIBLE_DEVICES

CPU_RANKS = 2
LOOPBACK = "127.0.0.1"
POLL_SECONDS = 0.1
STACK_SECONDS = 2
PATIENT_SECONDS = 10
PARTING_SECONDS = 10
"""For the ranks of other machines to finish, before this one's take their store away."""


def collectives(rig: Rig) -> Result:
    local = len(rig.cards) if rig.device.is_accelerator else CPU_RANKS
    backend, counts = rig.target.backend, rig.cluster.counts if rig.cluster else [local]
    if sys.platform != "linux":
        return Result("not-run", "the launchers are run on Linux only")
    is_too_old = release_of(rig.target.record.version) < release_of(backend.releases.launcher_since)
    if is_too_old or not (backend.folder / "ranks.py").exists():
        return Result("not-run", f"there is no launcher for {rig.target}")
    if sum(counts) < 2:
        return Result("not-run", "it needs two cards, or another machine")
    if rig.cluster and rig.device.is_accelerator and counts[rig.cluster.node] > local:
        return Result("error", f"this machine is to have {counts[rig.cluster.node]} ranks, and has {local} free cards")
    try:
        ranks = _ranks(rig, counts)
    except OSError as error:
        return Result("error", f"there is no route to the master: {error.strerror}")
    with _launched(rig, ranks) as (launcher, family):
        return _watch(rig, ranks, launcher, family)


def _ranks(rig: Rig, counts: Sequence[int]) -> Ranks:
    backend, folder, kind = rig.target.backend, rig.launchers.supervisor.new_folder(), rig.device.kind
    script = [str(LAUNCHER), "--rank", str(folder), backend.package, str(backend.folder), kind]
    if rig.cluster:
        # A port for each framework, since one machine may reach the next while another is still at the last.
        port = rig.cluster.port + registry.NAMES.index(backend.name)
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as route:
            route.connect((rig.cluster.master, port))  # which sends nothing
            node, master, own = rig.cluster.node, route.getpeername()[0], route.getsockname()[0]
    else:
        with socket.create_server((LOOPBACK, 0)) as free:
            node, master, own, port = 0, LOOPBACK, LOOPBACK, free.getsockname()[1]
    return Ranks(rig.target.python, script, folder, kind, counts, node, master, port, own, rig.seconds)


@contextlib.contextmanager
def _launched(rig: Rig, ranks: Ranks) -> Iterator[tuple[subprocess.Popen[bytes], set[psutil.Process]]]:
    command, variables = importlib.import_module(f"{rig.target.backend.package}.ranks").launch(ranks)
    if name := VISIBLE_DEVICES.get(ranks.kind):
        listed = os.environ[name].split(",") if name in os.environ else None
        variables[name] = ",".join(listed[card] if listed else str(card) for card in rig.cards[: ranks.local])
    variables["no_proxy"] = ",".join(filter(None, (os.environ.get("no_proxy"), ranks.master, ranks.own_address)))
    with open(ranks.folder / "launcher.log", "wb") as log:
        launcher = subprocess.Popen(
            command,
            cwd=ranks.folder,
            env={**THREAD_LIMITS, **os.environ, **variables},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    supervisor, family = rig.launchers.supervisor, set()  # type: ignore[var-annotated]
    supervisor.adopt(launcher.pid)
    try:
        yield launcher, family
    finally:
        _adopt_family(rig, launcher, family)
        kill_group(launcher.pid)
        launcher.wait()
        for process in family:
            with contextlib.suppress(psutil.Error):
                process.kill()
        _wait_until_gone(family)
        for pid in (launcher.pid, *(process.pid for process in family)):
            supervisor.forget(pid)


def _adopt_family(rig: Rig, launcher: subprocess.Popen[bytes], family: set[psutil.Process]) -> None:
    """Launchers give each rank a session of its own, which would outlive theirs."""
    with contextlib.suppress(psutil.Error):
        for process in (
            set(psutil.Process(launcher.pid).children(recursive=True) if launcher.poll() is None else ()) - family
        ):
            family.add(process)
            rig.launchers.supervisor.adopt(process.pid)


def _wait_until_gone(family: set[psutil.Process]) -> None:
    """The next check needs their cards."""
    end = time.monotonic() + PARTING_SECONDS
    while any(_is_alive(process.pid) for process in family) and time.monotonic() < end:
        time.sleep(POLL_SECONDS)


def _watch(rig: Rig, ranks: Ranks, launcher: subprocess.Popen[bytes], family: set[psutil.Process]) -> Result:
    progress: list[tuple[int, str]] = []
    moved = time.monotonic()
    while True:
        time.sleep(POLL_SECONDS)
        _adopt_family(rig, launcher, family)
        # In this order, so that what a process wrote before it ended has been read.
        has_ended, dead = launcher.poll() is not None, [pid for pid, _ in progress if not _is_alive(pid)]
        states = read_states(ranks.folder)
        if len(states) == ranks.local and all(state.stage == "done" for state in states):
            with contextlib.suppress(subprocess.TimeoutExpired):
                launcher.wait(PARTING_SECONDS if rig.cluster else 0)
            return _judged(states, ranks)
        if fault := _fault(states, dead, time.monotonic() - moved, rig, ranks.folder):
            return fault
        if has_ended:
            return Result("error", f"the launcher {ending(launcher.returncode)}{_cause_in_logs(ranks.folder)}")
        if progress != (progress := [(state.pid, state.stage) for state in states]):
            moved = time.monotonic()
        # Paddle starts no rank until the other machines have come, so there the time limit covers that too.
        is_starting = len(states) < ranks.local or any(state.stage == "import" for state in states)
        limit = rig.seconds if not is_starting or (rig.cluster and not states) else max(rig.seconds, START_SECONDS)
        if time.monotonic() - moved > limit:
            _ask_for_stacks(states)
            silent = who_is_silent(states, ranks.counts, ranks.node, rig.target.backend.name)
            return Result("timeout", f"no progress for {limit:g} s: {silent}")


def _fault(states: Sequence[RankState], dead: Sequence[int], waited: float, rig: Rig, folder: Path) -> Result | None:
    """A rank that died, or kept the others waiting, comes before those that noticed."""
    if lost := [state for state in states if state.pid in dead and state.stage != "done" and not state.error]:
        return Result("crash", f"{' and '.join(map(str, lost))} died at {lost[0].stage}{_cause_in_logs(folder)}")
    raised = min((s for s in states if s.error), key=lambda state: state.journal.stat().st_mtime_ns, default=None)
    if not raised:
        return None
    if waited > PATIENT_SECONDS:  # the framework's own time limit may have come before ours
        _ask_for_stacks(states)
        if silent := stragglers([state for state in states if not state.error], raised.stage, rig.target.backend.name):
            return Result("timeout", f"{silent}, and {raised} gave up: {essence(raised.error)}")
    return Result("error", f"{raised} failed at {raised.stage}: {essence(raised.error)}")


def _judged(states: Sequence[RankState], ranks: Ranks) -> Result:
    size = sum(ranks.counts)
    wrongs = [f"on {state}, {wrong}" for state in states for wrong in state.wrongs]
    wrongs += [f"{state} counts {state.size} ranks, and there are {size}" for state in states if state.size != size]
    wrongs += ["two processes have the same rank"] * (len({state.rank for state in states}) < len(states))
    if wrongs:
        return Result("wrong", "; ".join(wrongs[:4]))
    here = f", {ranks.local} of them here" * (ranks.local < size)
    return Result("pass", f"all_reduce, broadcast and all_gather are right between {size} ranks{here}", {"ranks": size})


def _ask_for_stacks(states: Sequence[RankState]) -> None:
    for state in states:
        with contextlib.suppress(OSError):
            os.kill(state.pid, signal.SIGUSR1)
    time.sleep(STACK_SECONDS)


def _is_alive(pid: int) -> bool:
    with contextlib.suppress(psutil.Error):
        return bool(psutil.Process(pid).status() != psutil.STATUS_ZOMBIE)
    return False


def _cause_in_logs(folder: Path) -> str:
    explanation = Explanation()
    for log in sorted((*folder.glob("workerlog.*"), *folder.glob("*.log")), reverse=True):
        explanation.feed(log.read_bytes()[-(1 << 20) :] + b"\n")
    return next((f": {finding['message']}" for finding in explanation.findings() if finding["fatal"]), "")
