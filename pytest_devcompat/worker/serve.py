"""A worker's main loop: answers requests until pytest closes the channel."""

from __future__ import annotations

import array
import contextlib
import faulthandler
import gc
import importlib
import importlib.util
import os
import platform
import socket
import sys
import time
import traceback
import types
from typing import IO, TYPE_CHECKING, Any, cast

from pytest_devcompat.worker import wire
from pytest_devcompat.worker.affinity import on_one_core
from pytest_devcompat.worker.execute import describe_error, log_size, run_case
from pytest_devcompat.worker.heap import stir_heap

if TYPE_CHECKING:
    from pytest_devcompat.worker.protocol import Calls, Runtime


class Server:
    """Each public method is a request, and returns the reply."""

    calls: Calls
    runtime: Runtime
    on_cpu: bool

    def __init__(self, requests: int, replies: int) -> None:
        self._connect(requests, replies)

    def _connect(self, requests: int, replies: int) -> None:
        self.requests: IO[bytes] = os.fdopen(requests, "rb")
        self.replies: IO[bytes] = os.fdopen(replies, "wb")
        self.replies.write(wire.GREETING)
        self.replies.flush()

    def _disconnect(self) -> None:
        """For forked children: one that held the channel open would make our death look like a hang."""
        with contextlib.suppress(ValueError, OSError):
            os.close(self.requests.fileno())
            os.close(self.replies.fileno())

    def _serve(self) -> None:
        while True:
            try:
                request, arrays = wire.receive(self.requests)
            except EOFError:
                os._exit(0)  # a framework's own shutdown can take seconds, or hang
            action = request.pop("do")
            if action == "run":
                with on_one_core() if self.on_cpu else contextlib.nullcontext():
                    self._run(arrays=arrays, **request)
                wire.send(self.replies, {})
                continue
            try:
                reply = getattr(self, action)(**request)
            except Exception as error:
                traceback.print_exc()
                reply = describe_error(error)
                if error.__cause__:  # a framework that loads a plugin wraps the error that names what is missing
                    reply["error"] += f" Caused by {describe_error(error.__cause__)['error']}"
            wire.send(self.replies, reply)

    def _run(self, cases: list[dict[str, Any]], arrays: list[Any], journal: str, seconds: float) -> None:
        """Replies go to a file: it outlives a crash, and writing to it does not wake pytest for each one."""
        end = time.monotonic() + seconds
        with open(journal, "ab") as file:
            for case in cases:
                own, arrays = arrays[: case["arrays"]], arrays[case["arrays"] :]
                for header, results in run_case(self.calls, case, own):
                    if "error" in header and (case["mode"] == "amp" or case.get("casts")):
                        getattr(self.calls, "end_mixed_precision", lambda: None)()
                    wire.send(file, {**header, "log_end": log_size()}, results)
                # An error can leave a card unusable, which pytest checks before it sends more.
                if time.monotonic() > end or ("error" in header and not self.on_cpu):
                    return

    def installed(self, modules: list[str]) -> dict[str, Any]:
        return {"modules": [name for name in modules if importlib.util.find_spec(name)]}

    def load(self, backend: str, folder: str) -> dict[str, Any]:
        # By its folder, since a backend from outside this package is no more installed here than the package is.
        sys.modules[backend] = package = types.ModuleType(backend)
        package.__path__ = [folder]
        self.calls = cast("Calls", importlib.import_module(backend + ".calls"))
        self.runtime = cast("Runtime", importlib.import_module(backend + ".runtime"))
        # Only now, so that relative paths in the environment mean what they meant to the user.
        os.chdir(sys.argv[1])
        # The framework's objects live for good; scanning them slows every case and dirties forked pages.
        gc.freeze()
        return {
            "python": platform.python_version(),
            "numpy": sys.modules["numpy"].__version__,
            **self.runtime.describe(),
        }

    def traceable(self) -> dict[str, Any]:
        """The only APIs that a needs file can have called."""
        tracing = importlib.import_module(".tracing", self.calls.__package__)
        return {"apis": [entry[0] for entry in (*tracing.functions(), *tracing.classes())]}

    def discover(self, kinds: list[str]) -> dict[str, Any]:
        cards = self.runtime.accelerators()
        absent = {kind: self.runtime.why_absent(kind) for kind in set(kinds) - {card["kind"] for card in cards}}
        return {"cards": cards, "absent": absent}

    def open(self, kind: str, index: int | None, cold: bool) -> dict[str, Any]:
        self.on_cpu = kind == "cpu"
        if not self.on_cpu:
            self.calls.log_fallbacks()
        self.calls.open_device(kind, index)
        if not cold:
            self.calls.warm_up()
        return {}

    def check(self, megabytes: int) -> dict[str, Any]:
        stir_heap()
        if megabytes:
            self.runtime.touch_device(megabytes)
        return {}

    def perform(self, task: str, **arguments: Any) -> dict[str, Any]:
        """`task` is `MODULE.FUNCTION`, in `tasks/`."""
        module, _, function = task.partition(".")
        return getattr(importlib.import_module("pytest_devcompat.worker.tasks." + module), function)(self, **arguments)

    def fork(self, mailbox: int, folder: str) -> dict[str, Any]:
        """Forks a worker on the channel and log that wait in the mailbox. Only before a device is opened."""
        descriptors = array.array("i")
        with socket.socket(fileno=os.dup(mailbox)) as box:
            descriptors.frombytes(box.recvmsg(1, socket.CMSG_SPACE(3 * descriptors.itemsize))[1][0][2])
        requests, replies, log = descriptors
        pid = os.fork()
        if pid:
            for descriptor in descriptors:
                os.close(descriptor)
            return {"pid": pid}
        os.setsid()
        os.chdir(folder)
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        os.dup2(log, 1)
        os.dup2(log, 2)
        # Kept, because collecting them would close descriptors whose numbers are in use again.
        self._parent_channel = self.requests, self.replies
        self._connect(requests, replies)
        self._serve()
        raise AssertionError("a worker ends inside its loop")

    def reap(self, pid: int) -> dict[str, Any]:
        status = os.waitpid(pid, 0)[1]
        return {"status": -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)}


def main() -> None:
    # Native code writes to stdout, so the channel moves to private descriptors and stdout joins the log.
    server = Server(os.dup(0), os.dup(1))
    os.dup2(2, 1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    faulthandler.enable()
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # crashes are routine here, and a core takes gigabytes
        os.register_at_fork(after_in_child=server._disconnect)
    server._serve()
