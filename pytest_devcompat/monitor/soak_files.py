"""The files of a soak in its report folder: `soak.log`, `soak.json` and `soak.html`."""

from __future__ import annotations

import contextlib
import json
import os
import threading
from pathlib import Path
from typing import Any

from pytest_devcompat.errors import Refusal, SetupError
from pytest_devcompat.monitor.soak_result import JobFailure, SoakResult
from pytest_devcompat.own_files import SOAK_PAGE, SOAK_RESULTS, short_digest
from pytest_devcompat.privacy import OutputFilter, scrubber

DIGESTED_BYTES = 1 << 16

_OPTION = "--report"
_UNFINISHED: dict[str, Any] = {
    "findings": [JobFailure("unfinished", "the soak still runs, or did not come to its end").as_json()],
    "status": None,
    "seconds": 0,
    "notes": [],
    "series": {},
}
"""`soak.json` holds this while the job runs. Otherwise an earlier job's results could be taken for this job's."""


class SoakFiles:
    def __init__(self, folder: Path) -> None:
        """Raises SetupError if the files cannot be written, or if a file of the user's is in the way."""
        self.page_path = folder / "soak.html"
        self._results_path = folder / "soak.json"
        self._log_path = folder / "soak.log"
        SOAK_RESULTS.check(self._results_path, _OPTION)
        SOAK_PAGE.check(self.page_path, _OPTION)
        if not self._may_replace_log():
            raise Refusal(
                f"{self._log_path} is there already, and is no log that devcompat wrote. "
                f"Move it away, or name another place with {_OPTION}."
            )
        try:
            folder.mkdir(parents=True, exist_ok=True)
            self._write_json(_UNFINISHED)
            SOAK_PAGE.remove(self.page_path)
            self._log = open(self._log_path, "wb", buffering=0)  # noqa: SIM115
        except OSError as error:
            raise SetupError(f"cannot write to {folder}: {error.strerror}. Name another with --report=DIR.") from None
        self._filter = OutputFilter(scrubber())
        self._lock = threading.Lock()

    def add_output(self, block: bytes) -> None:
        with self._lock, contextlib.suppress(OSError):
            self._log.write(self._filter.feed(block))

    def close(self) -> None:
        with self._lock, self._log, contextlib.suppress(OSError):
            self._log.write(self._filter.flush())

    def write_results(self, result: SoakResult, page: str) -> None:
        self._write_json({**result.as_json(), "log_digest": _digest(self._log_path)})
        SOAK_PAGE.write(self.page_path, page, _OPTION)

    def _write_json(self, results: dict[str, Any]) -> None:
        SOAK_RESULTS.write(self._results_path, json.dumps(scrubber().hide_in(results)) + "\n", _OPTION)

    def _may_replace_log(self) -> bool:
        """A log cannot be recognised by its content, so `soak.json` holds a digest of the log that we wrote."""
        if not os.path.lexists(self._log_path):
            return True
        if not self._log_path.is_file():
            return False
        if not self._log_path.stat().st_size:
            return True
        try:
            digest = json.loads(self._results_path.read_bytes()).get("log_digest")
        except (OSError, ValueError):
            return False
        # A soak that did not come to its end has left no digest.
        return digest is None or digest == _digest(self._log_path)


def _digest(log: Path) -> str:
    """Only the size and the start of the log count, since it can have gigabytes."""
    with open(log, "rb") as file:
        start = file.read(DIGESTED_BYTES)
    return short_digest(b"%d %b" % (log.stat().st_size, start))
