"""A line of progress every few seconds, with an estimate of the time left."""

from __future__ import annotations

import time

import pytest

FIRST_INTERVAL, LONGEST_INTERVAL = 5, 30


class Progress:
    def __init__(self, config: pytest.Config, budget: float) -> None:
        self._config = config
        self._latest_end = time.monotonic() + budget
        self.failures = 0

    def begin(self, session: pytest.Session) -> None:
        self._session = session
        self._started = self._last_shown = time.monotonic()
        self._terminal = self._config.pluginmanager.get_plugin("terminalreporter")
        if self._terminal and self._config.get_verbosity() <= 0:
            self._terminal.showfspath = False  # the order of the cells jumps between files

    def update(self, done: int, failed: bool) -> None:
        self.failures += failed
        now, total = time.monotonic(), max(self._session.testscollected, done)
        interval = min(max(FIRST_INTERVAL, (now - self._started) / 5), LONGEST_INTERVAL)
        if self._terminal and done and now - self._last_shown >= interval:
            self._last_shown = now
            left = max(0, min((now - self._started) * (total - done) / done, self._latest_end - now))
            estimate = f"{left:.0f} s" if left < 120 else f"{left / 60:.0f} min"
            self._terminal.write_line(f"{done} of {total} cells, {self.failures} failed, about {estimate} left")
