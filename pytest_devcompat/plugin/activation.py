"""Decides whether this pytest run includes the built-in suites."""

from __future__ import annotations

import contextlib
import fnmatch
import glob
import os
from collections.abc import Iterator
from pathlib import Path

import pytest

import pytest_devcompat
from pytest_devcompat.errors import Refusal, SetupError
from pytest_devcompat.privacy import hide_secrets

SUITE_RUN = "devcompat-suites"
"""The name under which the suites' own plugin is registered."""

REFUSED = 2
"""The exit status, as for the `devcompat` command."""
_SIGNS_OF_A_PROJECT = (
    *("pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", "pyproject.toml", "tox.ini", "setup.cfg", "setup.py"),
    *("conftest.py", "tests", "test_*.py", "*_test.py"),
)


@contextlib.contextmanager
def as_usage_error() -> Iterator[None]:
    try:
        yield
    except Refusal as error:
        pytest.exit(hide_secrets(f"devcompat: {error}"), REFUSED)
    except SetupError as error:
        raise pytest.UsageError(hide_secrets(f"devcompat: {error}")) from None


def shipped_suites() -> Path:
    """Inside the package, or beside it in an editable install."""
    package = Path(pytest_devcompat.__file__).parent
    return package / "suites" if (package / "suites").is_dir() else package.parent / "suites"


def configure(config: pytest.Config) -> None:
    if config.getoption("help") or config.getoption("markers"):
        return
    paths_named = config.args_source == pytest.Config.ArgsSource.ARGS
    asked = config.getoption("devcompat_device") or config.getoption("devcompat_baseline")
    implied = asked and not paths_named and not _is_project(config.invocation_params.dir)
    # A host of a fleet has neither the controller's folder nor its ini file.
    in_fleet = "fleet" in getattr(config, "workerinput", {}).get("devcompat", ())
    implied = implied or (in_fleet and not paths_named)
    implied = implied or (
        (config.getoption("devcompat_resume") or config.getoption("devcompat_needs")) and not paths_named
    )
    if config.getoption("devcompat") or implied:
        config.args[:] = [str(shipped_suites()), *(config.args if paths_named else ())]
        # A project's own `python_files` would hide them.
        config.addinivalue_line("python_files", os.path.join(glob.escape(str(shipped_suites())), "test_*.py"))
        _start(config)
    elif _names_suites(config, shipped_suites(), or_a_parent=False):
        _start(config)
    else:
        from pytest_devcompat.plugin.reading import settings_of

        with as_usage_error():
            settings_of(config)


def start_if_collected(config: pytest.Config, suites: Path) -> None:
    if _names_suites(config, suites, or_a_parent=True) and not (
        config.getoption("help") or config.getoption("markers")
    ):
        _start(config)


def _is_project(folder: Path) -> bool:
    return any(fnmatch.filter(os.listdir(folder), sign) for sign in _SIGNS_OF_A_PROJECT)


def _names_suites(config: pytest.Config, suites: Path, or_a_parent: bool) -> bool:
    suites = suites.resolve()
    paths = [(config.invocation_params.dir / argument.partition("::")[0]).resolve() for argument in config.args]
    return any(path.is_relative_to(suites) or (or_a_parent and suites.is_relative_to(path)) for path in paths)


def _start(config: pytest.Config) -> None:
    if not config.pluginmanager.has_plugin(SUITE_RUN):
        from pytest_devcompat.plugin.suite_run import start_suite_run

        with as_usage_error():
            start_suite_run(config)
