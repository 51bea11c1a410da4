"""Runs the script of `order.json` as `__main__`, and leaves `trace.json` beside the order, however it ends."""

from __future__ import annotations

import faulthandler
import importlib
import importlib.util
import json
import os
import runpy
import sys
import threading
import time
import traceback
from typing import Any


class Run:
    """Also a finder of modules, which starts tracing once the script has imported a framework."""

    def __init__(self, folder: str) -> None:
        with open(os.path.join(folder, "order.json"), encoding="utf-8") as file:
            self._order = json.load(file)
        self._folder, self._pid, self._ending = folder, os.getpid(), threading.Lock()
        self._tracers: list[Any] = []
        self._step_ends: list[float] = []

    def find_spec(self, name: str, *_: Any) -> Any:
        package = self._order["backends"].pop(name, None)
        spec: Any = package and importlib.util.find_spec(name)
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def executing(module: Any) -> None:
                execute(module)
                # Or a native thread of the framework that imports it would wait for us, as we wait for that thread.
                spec._initializing = False
                self._trace(package)

            spec.loader.exec_module = executing
        return spec

    def run(self) -> None:
        script = self._order["script"]
        sys.argv[:], sys.path[0:0] = [script, *self._order["arguments"]], [os.path.dirname(os.path.abspath(script))]
        sys.meta_path.insert(0, self)
        for name in [name for name in self._order["backends"] if name in sys.modules]:
            self._trace(self._order["backends"].pop(name))
        timer = threading.Timer(self._order["seconds"], self._end, ["timeout"])
        timer.daemon = True
        timer.start()
        try:
            runpy.run_path(script, run_name="__main__")
        except SystemExit as leaving:
            self._end(*(("raised", f"it exited with {leaving.code!r}") if leaving.code else ("ended",)))
        except BaseException as error:
            traceback.print_exc()
            lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == script]
            self._end("raised", f"{type(error).__name__}: {error}"[:5000], lines[-1] if lines else 0)
        self._end("ended")

    def _trace(self, package: str) -> None:
        from pytest_devcompat.worker.tracing.tracer import Tracer

        framework = importlib.import_module(package + ".tracing")
        tracer = Tracer(framework, os.path.dirname(os.path.abspath(self._order["script"])), self._after_step)
        tracer.install()
        self._tracers.append(tracer)

    def _after_step(self) -> None:
        self._step_ends.append(time.monotonic())
        if len(self._step_ends) >= self._order["steps"]:
            self._end("steps")

    def _end(self, how: str, error: str = "", line: int | None = 0) -> None:
        """Without unwinding: a `finally` in the script might save a checkpoint."""
        if os.getpid() == self._pid:
            self._ending.acquire()
            trace: dict[str, Any] = {"ending": how, "error": error, "line": line}
            if self._tracers:
                tracer = max(self._tracers, key=lambda t: (t.steps, len(t.calls)))
                trace.update(framework=tracer.framework.NAME, version=tracer.framework.VERSION, steps=tracer.steps)
                trace.update(calls=list(tracer.calls.values()), notes=list(tracer.notes), overflowed=tracer.overflowed)
            with open(os.path.join(self._folder, "trace.json"), "w", encoding="utf-8") as file:
                json.dump(trace, file)
        for stream in (sys.__stdout__, sys.__stderr__):
            if stream and not stream.closed:
                stream.flush()
        os._exit(0)


def main() -> None:
    faulthandler.enable()
    Run(sys.argv[2]).run()
