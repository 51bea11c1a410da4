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
"""By framework, the releases that the nightly run probes."""

_SEPARATORS = re.compile(r"[=,\s\uff0c]+")
"""The last is the comma that a Chinese keyboard types."""


@dataclass(frozen=True)
class Release:
    framework: str
    version: str
    """It is NEWEST, or normalised. So it is safe in a path and in a command."""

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
    if text.lower() in (NEWEST, "latest"):
        return NEWEST
    try:
        return str(Version(text))
    except InvalidVersion:
        raise SetupError(f"cannot read the version {text!r}. Write it as 3.0.0, or {NEWEST}.") from None


def releases_named(text: str) -> list[Release]:
    """Reads `paddle==3.0.0,3.3.1`. A framework alone stands for its nightly releases."""
    words = [word for word in _SEPARATORS.split(text) if word]
    framework = registry.named(words[0] if words else text)
    versions = words[1:]
    if not versions:
        versions = list(NIGHTLY.get(framework, [NEWEST]))
    return [Release(framework, version_named(version)) for version in versions]
