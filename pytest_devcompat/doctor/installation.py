"""A new process for one framework, in which any failure becomes a broken link with its cause."""

from __future__ import annotations

import glob
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pytest_devcompat.backends.record import Backend
from pytest_devcompat.doctor.hardware import fix_for
from pytest_devcompat.doctor.links import Broken, broken_numpy
from pytest_devcompat.engine.execution.launcher import THREAD_LIMITS
from pytest_devcompat.engine.execution.process import LOG_TAIL_BYTES, RequestFailed, Worker, WorkerLost
from pytest_devcompat.engine.execution.supervisor import Supervisor
from pytest_devcompat.logs.error_kinds import MACHINE_KINDS, telling_line
from pytest_devcompat.logs.signatures import Context, Signature, signature_of
from pytest_devcompat.system import libraries


class Patient:
    def __init__(
        self, supervisor: Supervisor, python: str, backend: Backend, seconds: float, variables: Mapping[str, str]
    ) -> None:
        self._python, self._backend, self._seconds = python, backend, seconds
        self._worker = Worker.spawn(supervisor, python, {**THREAD_LIMITS, **os.environ, **variables})
        self.log = ""
        """What the last step printed."""
        self.about: dict[str, Any] = {"folders": []}
        self.about = self.perform("python", "locate", framework=backend.name)

    def stop(self) -> None:
        self._worker.stop()

    def load(self) -> dict[str, Any]:
        return self.ask("import", "load", backend=self._backend.package, folder=str(self._backend.folder))

    def perform(self, link: str, task: str, **arguments: Any) -> dict[str, Any]:
        return self.ask(link, "perform", task=f"checkup.{task}", **arguments)

    def ask(self, link: str, action: str, **arguments: Any) -> dict[str, Any]:
        log = self._worker.folder / "log"
        start, self.log = log.stat().st_size, ""
        try:
            try:
                return self._worker.ask(action, self._seconds, **arguments)
            finally:
                if self._worker.alive:
                    end = log.stat().st_size
                    self.log = self._worker.log(max(start, end - 16 * LOG_TAIL_BYTES), end)
        except (WorkerLost, RequestFailed) as error:
            if isinstance(error, WorkerLost) and error.timed_out:
                fix = "Look for a stuck driver or a slow network disk. If it is only slow, raise --timeout."
                raise Broken(link, f"it hangs: {error}", fix, "timeout") from None
            raise self._diagnosis(link, str(error)) from None

    def _diagnosis(self, link: str, error: str) -> Broken:
        signature, evidence = self._signature(error)
        if signature and signature.name == "numpy-abi":
            return Broken("numpy", signature.cause, signature.step, signature.kind, evidence)
        if signature and signature.kind == "missing-library":
            return self._missing_library(signature, evidence)
        if link == "numpy":
            numpy = broken_numpy(self._python, error)
            return Broken(link, numpy.text, numpy.fix, error=error)
        if signature and signature.name != "wrapper":
            return Broken(link, signature.cause, signature.step, signature.kind, evidence)
        fix = (
            f"Install {self._backend.distribution} anew in a clean environment. If it stays, report it with --summary."
        )
        return Broken(link, "an unknown error", fix, error=error)

    def _signature(self, error: str) -> tuple[Signature | None, str]:
        """Native code often prints the cause, and raises only its effect."""
        signature, printed = signature_of(error, Context.in_errors), telling_line(self.log)
        behind = signature_of(printed, Context.in_errors)
        is_vague = not signature or (signature.kind == "other" and signature.name != "static-tls")
        if is_vague and behind and behind.kind in MACHINE_KINDS:
            return behind, f"{error}, after: {printed}"
        return signature, error

    def _missing_library(self, signature: Signature, error: str) -> Broken:
        own = [Path(folder) for folder in self.about["folders"]]
        plugins = [Path(root) for root in [os.environ.get("CUSTOM_DEVICE_ROOT")] if root]
        plugins += [folder.with_name("paddle_custom_device") for folder in own if folder.name == "paddle"]
        wheels = tuple(os.path.join(glob.escape(str(folder.parent)), "nvidia", "*", "lib") for folder in own)
        if gap := libraries.gap_behind(error, [*plugins, *own]):
            return Broken("libraries", str(gap), fix_for(gap.chain[-1], wheels), signature.kind, error)
        names = [os.path.basename(name) for name in libraries.names_in(error)]
        if names and signature.name == "missing-library":
            return Broken(
                "libraries", f"{names[-1]} cannot be loaded", fix_for(names[-1], wheels), signature.kind, error
            )
        return Broken("libraries", signature.cause, signature.step, signature.kind, error)
