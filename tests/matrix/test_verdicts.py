import matrices
import pytest

from pytest_devcompat.matrix.known_defects import KnownDefect
from pytest_devcompat.matrix.verdicts import status, worst
from pytest_devcompat.privacy import scrub


def cell(verdict, dtype="float32", on_cpu=None, known=None):
    return matrices.cell(matrices.finding(verdict, on_cpu=on_cpu, known=known), dtype=dtype)


@pytest.mark.parametrize(
    ("judged", "fail_on", "shown"),
    [
        *((cell(verdict), (), "failed") for verdict in ("wrong", "crash", "timeout", "error")),
        *((cell(verdict), (), "xfailed") for verdict in ("imprecise", "fallback", "unchecked", "unsupported")),
        (cell("unsupported", on_cpu="passes"), (), "failed"),
        (cell("unsupported", "float16", "passes"), (), "failed"),
        (cell("unsupported", "float64", "passes"), (), "xfailed"),
        (cell("unsupported", "bfloat16", "passes"), (), "xfailed"),
        (cell("unsupported", on_cpu="same"), (), "xfailed"),
        (cell("crash", known="old"), (), "xfailed"),
        (cell("crash", known="old"), ("crash",), "xfailed"),
        (cell("crash", known="old"), ("known",), "failed"),
        (cell("fallback", known="old"), ("crash", "known"), "xfailed"),
        (cell("fallback"), ("fallback",), "failed"),
        (cell("wrong"), ("crash",), "xfailed"),
        (matrices.not_run(), (), "skipped"),
        (matrices.not_run(), ("not-run",), "failed"),
    ],
)
def test_what_pytest_shows(judged, fail_on, shown):
    (record,) = matrices.records(matrices.target(judged)).cells
    assert status(record, fail_on) == shown


def test_the_worst_finding_decides():
    assert worst(["fallback", "wrong", "unsupported"]) == "wrong"


@pytest.mark.parametrize(
    ("version", "affected"), [("2.6.2", False), ("3.0.0rc1", True), ("3.3.1+cu118", True), ("4.0", False)]
)
def test_a_known_defect_lasts_from_its_release_until_it_is_fixed(version, affected):
    assert KnownDefect("id", "", "", ["*"], [], "", since="3.0", fixed_in="4.0").affects(version) == affected


def test_a_known_defect_carries_over_to_a_build_from_source():
    assert KnownDefect("id", "", "", ["*"], [], "", since="3.0").affects("0.0.0")


def test_scrubbing(monkeypatch):
    monkeypatch.setenv("HOME", "/home/zq7")
    monkeypatch.setenv("LOGNAME", "zq7")
    text = r"zq7 in /home/zq7, /data/zq7/run/a.py, C:\Users\zq7\b.py, https://zq7:pw@example.org/x and Default/AvgPool"
    assert scrub(text) == "<user> in ~, .../a.py, .../b.py, https://example.org/x and Default/AvgPool"
