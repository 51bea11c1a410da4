"""Reads the options and ini keys into settings, and refuses values that make no sense."""

from __future__ import annotations

import math
import os
import re
import secrets
from collections.abc import Iterable, Mapping
from pathlib import Path

import pytest

from pytest_devcompat import extension
from pytest_devcompat.backends import registry
from pytest_devcompat.device import Device
from pytest_devcompat.engine.settings import CASES, Settings
from pytest_devcompat.errors import SetupError, unknown_name
from pytest_devcompat.matrix.records import FINDING_VERDICTS
from pytest_devcompat.model_check.needs import read_needs
from pytest_devcompat.ops import catalogue
from pytest_devcompat.ops.dtypes import DTYPES, HALVES
from pytest_devcompat.ops.record import MODES
from pytest_devcompat.plugin.options import ANY, flag
from pytest_devcompat.words import words_in

_SETTINGS = pytest.StashKey[Settings]()
_UNITS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600}
_SWITCH = {"on": True, "true": True, "off": False, "false": False}


def settings_of(config: pytest.Config) -> Settings:
    if _SETTINGS not in config.stash:
        config.stash[_SETTINGS] = _Reader(config, {}).settings()
    return config.stash[_SETTINGS]


def settings_with(config: pytest.Config, inherited: Mapping[str, list[str]]) -> Settings:
    """`inherited` has the values of an earlier run, by option, for those that are not given."""
    config.stash[_SETTINGS] = _Reader(config, inherited).settings()
    return config.stash[_SETTINGS]


def adopt_settings(config: pytest.Config, settings: Settings) -> None:
    """In one of xdist's workers, which takes them from the controller."""
    config.stash[_SETTINGS] = settings
    for source in settings.extensions:
        extension.load(source)


class _Reader:
    def __init__(self, config: pytest.Config, inherited: Mapping[str, list[str]]) -> None:
        self._config, self._inherited = config, inherited

    def settings(self) -> Settings:
        extensions = self._extensions()
        devices, ops = self._words("device"), self._words("op")
        catalogue.matching(ops)
        dtypes, modes = self._names("dtype", DTYPES), self._names("mode", MODES)
        if modes == ["amp"] and dtypes and not set(dtypes) & set(HALVES):
            raise SetupError("an amp cell has the dtype that it computes in. Name float16 or bfloat16, or no dtype.")
        needs = next((read_needs(path) for path in self._paths("needs")[-1:]), None)
        frameworks = list(dict.fromkeys(map(registry.named, self._words("framework"))))
        if needs and needs.framework not in (frameworks or [needs.framework]):
            raise SetupError(f"the needs file is for {needs.framework}. Leave {flag('framework')} out.")
        return Settings(
            report=(self._paths("report") or [self._config.invocation_params.dir / "devcompat-report"])[-1],
            devices=list(dict.fromkeys(Device.parse(word) for word in devices if word != "all")),
            every_device="all" in devices,
            frameworks=[needs.framework] if needs else frameworks,
            pythons=self._interpreters(),
            ops=ops,
            dtypes=dtypes,
            modes=modes,
            level=self._one("level", CASES, "default"),
            seed=self._seed(),
            timeout=self._seconds("timeout"),
            budget=math.inf if self._last("budget") == "none" else self._seconds("budget"),
            fail_on=self._fail_on(),
            known_defects=_SWITCH[self._one("known_defects", _SWITCH, "on")],
            share_card=_SWITCH[self._one("share_card", _SWITCH, "off")],
            extensions=extensions,
            baseline=next(reversed(self._paths("baseline")), None),
            resume=self._config.getoption("devcompat_resume"),
            accept=self._config.getoption("devcompat_accept"),
            needs=needs.as_text() if needs else "",
        )

    def _raw(self, name: str) -> list[str]:
        given = self._config.getoption(f"devcompat_{name}")
        if given and not all(value.strip(", ") for value in given):
            raise SetupError(f"{flag(name)} is empty. Give it a value, or leave it out.")
        try:
            values = given or self._config.getini(f"devcompat_{name}") or self._inherited.get(name, [])
        except TypeError as error:  # a TOML value of another type, in pytest's native table
            raise SetupError(f"{error}. Write it as a list of strings.") from None
        return [str(value).strip() for value in (values if isinstance(values, list) else [values])]

    def _words(self, name: str) -> list[str]:
        words = words_in(self._raw(name))
        return [] if ANY in words and name in ("op", "dtype", "mode") else words

    def _last(self, name: str) -> str:
        return (self._raw(name) or [""])[-1].lower()

    def _names(self, name: str, valid: Iterable[str]) -> list[str]:
        for word in (words := self._words(name)):
            if word not in valid:
                raise unknown_name(f"{flag(name)} value", word, valid)
        return words

    def _fail_on(self) -> list[str]:
        """`new` names the findings that a baseline lacks. They always count, so it selects no verdict."""
        words = self._names("fail_on", (*FINDING_VERDICTS, "not-run", "known", "new"))
        return [word for word in words if word != "new"]

    def _one(self, name: str, valid: Iterable[str], default: str) -> str:
        word = self._last(name) or default
        if word not in valid:
            raise unknown_name(f"{flag(name)} value", word, valid)
        return word

    def _paths(self, name: str) -> list[Path]:
        """From the current folder if given on the command line, and from the ini file's if given there."""
        config = self._config
        base = config.invocation_params.dir if config.getoption(f"devcompat_{name}") else config.rootpath
        return [base / os.path.expanduser(value) for value in self._raw(name)]

    def _interpreters(self) -> list[str]:
        """A bare name is looked up in PATH."""
        pairs = zip(self._raw("python"), self._paths("python"), strict=True)
        return [str(path) if os.path.dirname(value) else value for value, path in pairs]

    def _extensions(self) -> list[str]:
        """Loads them, since they add to the names that the other options take."""
        pairs = zip(self._raw("extension"), self._paths("extension"), strict=True)
        named = (os.path.abspath(path) if value.endswith(".py") else value for value, path in pairs)
        sources = list(dict.fromkeys([*extension.installed(), *named]))
        for source in sources:
            extension.load(source)
        return sources

    def _seed(self) -> int:
        word = self._last("seed") or "0"
        if word == "random":
            return 1 + secrets.randbelow(2**31)
        if not re.fullmatch(r"[0-9]{1,15}", word):
            raise SetupError(f"cannot read {flag('seed')}={word}. Give a whole number from 0 up, or random.")
        return int(word)

    def _seconds(self, name: str) -> float | None:
        word = self._last(name)
        if not word:
            return None
        match = re.fullmatch(r"([0-9]*\.?[0-9]+) ?(s|m|min|h|)", word)
        if not match or float(match[1]) == 0:
            raise SetupError(f"cannot read {flag(name)}={word}. Give a time above zero, as in 90, 90s, 15m or 2h.")
        return float(match[1]) * _UNITS[match[2]]
