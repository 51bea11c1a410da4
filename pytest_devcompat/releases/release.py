"""A release of a framework, and how users name one."""

from __future__ import annotations

import re
from dataclasses import dataclass

from packaging.version import InvalidVersion, Version

from pytest_devcompat.backends import registry
from pytest_devcompat.errors import SetupError, unknown_name

NEWEST = "newest"
NIGHTLY = {
    "paddle": ("2.6.2", "3.0.0", "3.1.1", "3.2.2", "3.3.1", NEWEST),
    "mindspore": ("2.7.0", "2.8.0", "2.9.0", "2.10.0", NEWEST),
}


@dataclass(frozen=True)
class Release:
    framework: str
    version: str
    """Normalised, and so safe in a path and in a command; or NEWEST."""

    def __str__(self) -> str:
        return f"{self.framework} {self.version}"

    @property
    def folder_name(self) -> str:
        return f"{self.framework}-{self.version}"

    @property
    def requirements(self) -> list[str]:
        """The release, and what it needs without declaring it."""
        needs = [f"{registry.load(self.framework).distribution}=={self.version}"]
        if self.framework == "paddle":
            needs += ["setuptools", *["numpy<2"] * (Version(self.version).major < 3)]
        return needs


def framework_named(text: str) -> str:
    """By its import name, or by its name for pip."""
    names = {alias: name for name in registry.NAMES for alias in (name, registry.load(name).distribution)}
    if text.lower() not in names:
        raise unknown_name("framework", text, registry.NAMES)
    return names[text.lower()]


def version_named(text: str) -> str:
    try:
        return NEWEST if text.lower() in (NEWEST, "latest") else str(Version(text))
    except InvalidVersion:
        raise SetupError(f"cannot read the version {text!r}. Write it as 3.0.0, or {NEWEST}.") from None


def releases_named(text: str) -> list[Release]:
    """From `paddle==3.0.0,3.3.1`; a framework alone stands for its nightly releases."""
    name, *versions = filter(None, re.split(r"[=,\s\uff0c]+", text.strip())) if text.strip("=, ") else [text]
    framework = framework_named(name)
    return [Release(framework, version_named(version)) for version in versions or NIGHTLY.get(framework, [NEWEST])]
