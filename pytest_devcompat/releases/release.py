"""A release of a framework, and how users name one."""

from __future__ import annotations

import re
from dataclasses import dataclass

from packaging.version import InvalidVersion, Version

from pytest_devcompat.backends import registry
from pytest_devcompat.errors import SetupError

NEWEST = "newest"
NIGHTLY = {
    name: (*registry.load(name).releases.nightly, NEWEST)
    for name in registry.NAMES
    if registry.load(name).releases.nightly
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
        backend = registry.load(self.framework)
        return [f"{backend.distribution}=={self.version}", *backend.releases.also_needs(self.version)]


def version_named(text: str) -> str:
    try:
        return NEWEST if text.lower() in (NEWEST, "latest") else str(Version(text))
    except InvalidVersion:
        raise SetupError(f"cannot read the version {text!r}. Write it as 3.0.0, or {NEWEST}.") from None


def releases_named(text: str) -> list[Release]:
    """From `paddle==3.0.0,3.3.1`; a framework alone stands for its nightly releases."""
    name, *versions = filter(None, re.split(r"[=,\s\uff0c]+", text.strip())) if text.strip("=, ") else [text]
    framework = registry.named(name)
    return [Release(framework, version_named(version)) for version in versions or NIGHTLY.get(framework, [NEWEST])]
