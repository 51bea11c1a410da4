"""Makes the suites of this checkout run as the installed ones do."""

from pathlib import Path

from pytest_devcompat.plugin import probe_when_collected


def pytest_configure(config):
    probe_when_collected(config, Path(__file__).with_name("suites"))
