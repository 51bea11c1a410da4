"""Needs files as people save, break and forge them."""

import json

import pytest
from runs import run_pytest

from pytest_devcompat.backends import registry
from pytest_devcompat.errors import SetupError
from pytest_devcompat.model_check import needs as needs_file
from pytest_devcompat.model_check.call_source import CallSource, CannotRepeat
from pytest_devcompat.model_check.needs import read_needs

X = {"tensor": [2, 3], "dtype": "float32"}
CALL = {"api": "paddle.exp", "op": "exp", "args": [X], "result": X, "places": [{"layer": "模型.头"}]}
NEEDS = {"needs_format": 1, "framework": "paddle", "version": "3.3.1", "calls": [CALL]}
TEXT = json.dumps(NEEDS, ensure_ascii=False, indent=1)


def read(folder, content):
    (folder / "needs.json").write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    return read_needs(folder / "needs.json")


def with_call(**changes):
    return {**NEEDS, "calls": [{**CALL, **changes}]}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gbk"])
def test_it_reads_the_same_however_it_was_saved(tmp_path, encoding):
    saved = f"\n{TEXT}\n\n".replace('"paddle"', '"Paddle"').replace("\n", "\r\n").encode(encoding)
    assert read(tmp_path, saved) == read(tmp_path, NEEDS)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b" \n", "is empty"),
        (TEXT.encode()[:-20], "is cut short"),
        (b"import paddle", "is not JSON"),
        (b"[" * 100_000, "nested too deeply"),
        ({"cells": []}, "is a matrix"),
        ([], "is another kind of file"),
        ({**NEEDS, "needs_format": 2}, "has format 2"),
        ({**NEEDS, "framework": "caffe"}, "is for 'caffe'"),
        ({**NEEDS, "calls": []}, "lists no call"),
        (with_call(api="paddle.exp; import os"), r"is damaged.*calls\[0\].api"),
        (with_call(kwargs={"a=print(1), b": 1}), "is damaged"),
        (with_call(args=[{"tensor": [-1], "dtype": "float32"}]), "in a tensor of call 1"),
    ],
)
def test_a_broken_one_is_named_with_the_cause(tmp_path, content, cause):
    with pytest.raises(SetupError, match=f"needs.json .*{cause}"):
        read(tmp_path, content)


def test_a_large_one_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(needs_file, "LARGEST_FILE", 100)
    with pytest.raises(SetupError, match="which is the limit"):
        read(tmp_path, NEEDS)


@pytest.mark.parametrize("value", ["'); print(1) #", {"dtype": "float32; print(1)"}, {"float": "print(1)"}])
def test_no_text_of_it_becomes_code(tmp_path, value):
    [need] = read(tmp_path, with_call(args=[X, value])).calls
    with pytest.raises(CannotRepeat):
        CallSource(registry.load("paddle"), need, False)


def test_only_a_frameworks_ops_are_called(tmp_path, npu):
    forged = [{"api": "paddle.save", "args": [X, "written"], "result": X}, {"api": "os.system", "args": ["mkdir made"]}]
    read(tmp_path, {**NEEDS, "calls": [CALL, *forged]})
    run = run_pytest(tmp_path, "--device=npu:0", "--devcompat-needs=needs.json", environment=npu())
    assert {(c["api"], c["verdict"]) for c in run.cells()} == {
        ("paddle.exp", "pass"),
        ("paddle.save", "not-run"),
        ("os.system", "not-run"),
    }
    assert {path.name for path in tmp_path.iterdir()} == {"needs.json", "devcompat-report"}
