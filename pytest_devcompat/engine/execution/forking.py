"""Asks a fork server for a worker. `worker/fork_server.py` is the other side, and describes the exchange."""

from __future__ import annotations

import contextlib
import os
import socket

from pytest_devcompat.engine.execution.process import Connection, Worker, WorkerLost
from pytest_devcompat.engine.execution.supervisor import Supervisor


def fork_worker(supervisor: Supervisor, mailbox: socket.socket) -> Worker:
    """Raises WorkerLost if the server is gone."""
    folder = supervisor.new_folder()
    with contextlib.ExitStack() as on_failure:
        their_requests, our_requests = os.pipe()
        our_replies, their_replies = os.pipe()
        our_status, their_status = os.pipe()
        requests = on_failure.enter_context(os.fdopen(our_requests, "wb"))
        replies = on_failure.enter_context(os.fdopen(our_replies, "rb"))
        status = on_failure.enter_context(os.fdopen(our_status, "rb"))
        their_output = os.open(folder / "log", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        their_folder = os.open(folder, os.O_RDONLY)
        _hand_over(mailbox, [their_requests, their_replies, their_output, their_folder, their_status])
        pid = status.readline()
        if not pid:
            raise WorkerLost("the process that forks the workers is gone")
        on_failure.pop_all()

    def wait() -> int | None:
        with status:
            line = status.readline()
        return int(line) if line else None

    return Worker(supervisor, Connection(int(pid), requests, replies, wait), folder)


def _hand_over(mailbox: socket.socket, descriptors: list[int]) -> None:
    """If the server is dead, closing our copies ends the status pipe, and that is how the caller learns of it."""
    with contextlib.suppress(OSError):
        socket.send_fds(mailbox, [b"."], descriptors)
    for descriptor in descriptors:
        os.close(descriptor)
