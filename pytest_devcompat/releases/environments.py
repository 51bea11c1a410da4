"""A cached virtual environment for each release. It holds the framework, and nothing of this package."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

import platformdirs
from filelock import FileLock
from packaging.version import Version

from pytest_devcompat.backends import registry
from pytest_devcompat.errors import Refusal, SetupError
from pytest_devcompat.privacy import scrub
from pytest_devcompat.releases.release import Release

CACHE_VARIABLE = "DEVCOMPAT_CACHE"
INSTALL_SECONDS = 3600
_INSTALLED = "installed.txt"
"""Written last, so that an install that was cut short is never taken for a whole one."""
_UNFINISHED = "devcompat-unfinished"
"""Written first, so that what is left of such an install is known to be ours."""


class Environments:
    def __init__(self, cache: Path | None, python: str | None, say: Callable[[str], None]) -> None:
        """`python` is the interpreter that the environments are made from. `say` prints progress."""
        self._cache = (cache or _default_cache()).absolute()
        self._python = python or sys.executable
        self._say = say
        self._offered: dict[str, list[str]] = {}

    def python_of(self, release: Release) -> Path:
        """Installs the release, unless that is done. Raises SetupError if it cannot be installed."""
        return self._ensure(release.folder_name, release.requirements, str(release))

    def discard(self, release: Release) -> None:
        folder = self._folder / release.folder_name
        with FileLock(f"{folder}.lock"):
            if _is_ours(folder):
                _remove(folder)

    def offered(self, framework: str) -> list[str]:
        """The final releases that pip can install for this Python, oldest first."""
        if framework not in self._offered:
            self._offered[framework] = self._ask_pip_for_releases(registry.load(framework).distribution)
        return self._offered[framework]

    def _ask_pip_for_releases(self, distribution: str) -> list[str]:
        failure = f"cannot list the releases of {distribution}"
        # The user's own Python may have no pip, so an empty environment provides one.
        python = self._ensure("pip", [], "pip")
        output = _run([str(python), "-m", "pip", "index", "versions", distribution], failure)
        listing = re.search(r"Available versions:(.*)", output)
        versions = listing[1].replace(",", " ").split() if listing else []
        if not versions:
            raise SetupError(f"{failure}: pip names none. Name the releases yourself.")
        return [str(version) for version in sorted(map(Version, versions))]

    @cached_property
    def _folder(self) -> Path:
        """Each version of Python has its own, since an environment's packages are built for one."""
        code = "import platform, sys; print(sys.implementation.cache_tag + '-' + platform.machine())"
        tag = _run([self._python, "-c", code], f"{self._python} is not a usable Python").strip()
        if not re.fullmatch(r"[\w.-]+", tag):
            raise SetupError(f"{self._python} is not a usable Python. Name an interpreter, as in python3.11.")
        return self._cache / tag

    def _ensure(self, name: str, requirements: list[str], title: str) -> Path:
        """Returns the interpreter of the environment with this name, which it makes if need be."""
        folder = self._folder / name
        python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            with FileLock(f"{folder}.lock"):
                # The interpreter is a link, which breaks when the Python behind it is removed.
                is_usable = (folder / _INSTALLED).exists() and python.exists()
                if not is_usable:
                    self._install(folder, python, requirements, title)
        except OSError as error:
            cause = f"cannot write to the cache {self._cache}: {error.strerror}"
            raise SetupError(f"{cause}. Name another folder with --cache=DIR.") from None
        return python

    def _install(self, folder: Path, python: Path, requirements: list[str], title: str) -> None:
        failure = f"{title} cannot be installed"
        if _is_ours(folder):
            _remove(folder)
        elif folder.exists() and any(folder.iterdir()):
            raise Refusal(f"{folder} is no environment that devcompat made. Move it away, or give another --cache.")
        try:
            folder.mkdir(exist_ok=True)
            (folder / _UNFINISHED).touch()
            _run([self._python, "-m", "venv", str(folder)], failure)
            if requirements:
                self._say(f"installing {title} in {folder}")
                # Most of a framework's modules are never imported, and compiling them all takes a minute.
                _run([str(python), "-m", "pip", "install", "--no-compile", "--prefer-binary", *requirements], failure)
            (folder / _INSTALLED).write_text("".join(f"{line}\n" for line in requirements), encoding="utf-8")
            (folder / _UNFINISHED).unlink()
        except BaseException:
            _remove(folder)
            raise


def _default_cache() -> Path:
    named = os.environ.get(CACHE_VARIABLE)
    return Path(named) if named else platformdirs.user_cache_path("pytest-devcompat")


def _is_ours(folder: Path) -> bool:
    if (folder / _UNFINISHED).exists():
        return True
    return (folder / _INSTALLED).exists() and (folder / "pyvenv.cfg").exists()


def _remove(folder: Path) -> None:
    # If the removal is cut short, what is left must not pass for a whole environment.
    (folder / _UNFINISHED).touch()
    (folder / _INSTALLED).unlink(missing_ok=True)
    shutil.rmtree(folder, ignore_errors=True)


def _run(command: list[str], failure: str) -> str:
    """Returns the command's stdout. If it fails, raises a SetupError that starts with `failure`."""
    # With these two variables, pip would take another environment's packages for this one's.
    variables = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "PYTHONHOME")}
    variables |= {"PIP_DISABLE_PIP_VERSION_CHECK": "1", "PIP_NO_INPUT": "1", "PIP_USER": "0", "PIP_QUIET": "0"}
    try:
        done = subprocess.run(
            command,
            env=variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=INSTALL_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise SetupError(f"{failure}: no end within {INSTALL_SECONDS} s") from None
    except OSError as error:
        raise SetupError(f"{failure}: {error.strerror}") from None
    if done.returncode:
        raise SetupError(f"{failure}: {scrub(_cause_of(done))}")
    return done.stdout


def _cause_of(done: subprocess.CompletedProcess[str]) -> str:
    # After a conflict, pip's last error is only a link to its manual.
    conflict = re.search(r"The conflict is caused by:\n((?: +\S.*\n)+)", done.stdout)
    if conflict:
        return "these conflict: " + "; ".join(line.strip() for line in conflict[1].splitlines())

    output = done.stderr if done.stderr.strip() else done.stdout
    lines = output.strip().splitlines()
    errors = [line.removeprefix("ERROR: ") for line in lines if line.startswith("ERROR")]
    if errors:
        cause = errors[-1]
    elif lines:
        cause = lines[-1]
    else:
        cause = f"status {done.returncode}"
    if "Retrying" in done.stderr:
        cause += "; the package index did not answer"
    return cause
