"""The files of a soak in its report folder: `soak.log`, `soak.json` and `soak.html`."""

from __future__ import annotations

import contextlib
import json
import os
import threading
from pathlib import Path
from typing import Any

from pytest_devcompat.errors import Refusal, SetupError
from pytest_devcompat.monitor.page import as_json
from pytest_devcompat.monitor.soak import Soak
from pytest_devcompat.own_files import SOAK_PAGE, SOAK_RESULTS, short_digest
from pytest_devcompat.privacy import OutputFilter, scrubber

_OPTION = "--report"
_UNFINISHED: dict[str, Any] = {
    "findings": [{"kind": "unfinished", "fatal": True, "message": "the soak still runs, or did not come to its end"}],
    "status": None,
    "seconds": 0,
    "notes": [],
    "series": {},
}
"""Stands in `soak.json` meanwhile, or the results of an earlier job would pass for this one's."""


class SoakFiles:
    def __init__(self, folder: Path) -> None:
        self._results, self._page, self._log_path = folder / "soak.json", folder / "soak.html", folder / "soak.log"
        SOAK_RESULTS.check(self._results, _OPTION)
        SOAK_PAGE.check(self._page, _OPTION)
        if not self._may_replace_log():
            raise Refusal(
                f"{self._log_path} is there already, and is no log that devcompat wrote. "
                f"Move it away, or name another place with {_OPTION}."
            )
        try:
            folder.mkdir(parents=True, exist_ok=True)
            self._write_json(_UNFINISHED)
            SOAK_PAGE.remove(self._page)
            self._log = open(self._log_path, "wb", buffering=0)  # noqa: SIM115
        except OSError as error:
            raise SetupError(f"cannot write to {folder}: {error.strerror}. Name another with --report=DIR.") from None
        self._filter, self._lock = OutputFilter(scrubber()), threading.Lock()

    def add_output(self, block: bytes) -> None:
        with self._lock, contextlib.suppress(OSError):
            self._log.write(self._filter.feed(block))

    def close(self) -> None:
        with self._lock, self._log, contextlib.suppress(OSError):
            self._log.write(self._filter.flush())

    def write_results(self, soak: Soak, page: str) -> None:
        self._write_json({**as_json(soak), "log_digest": _digest(self._log_path)})
        SOAK_PAGE.write(self._page, page, _OPTION)

    def _write_json(self, results: dict[str, Any]) -> None:
        SOAK_RESULTS.write(self._results, json.dumps(scrubber().hide_in(results)) + "\n", _OPTION)

    def _may_replace_log(self) -> bool:
        """A log can hold anything, so the results beside it have to vouch for it."""
        if not os.path.lexists(self._log_path):
            return True
        if not self._log_path.is_file():
            return False
        if not self._log_path.stat().st_size:
            return True
        try:
            digest = json.loads(self._results.read_bytes()).get("log_digest")
        except (OSError, ValueError):
            return False
        return digest is None or digest == _digest(self._log_path)


def _digest(log: Path) -> str:
    """Of its size and its start, since it can have gigabytes."""
    with open(log, "rb") as file:
        start = file.read(1 << 16)
    return short_digest(b"%d %b" % (log.stat().st_size, start))
