import io
import json
import tarfile

import pytest
from matrices import FIRST_RELEASE, cell, devcompat, finding, matrix, read, records, save, target

from pytest_devcompat.errors import SetupError
from pytest_devcompat.matrix.encoding import as_json
from pytest_devcompat.matrix.stored import open_matrix

SAMPLE = matrix(target(cell(finding(message="\u7b97\u5b50 {failed")), cell(op="relu", error_over_bound=0.25)))
TEXT = json.dumps(SAMPLE, indent=1, ensure_ascii=False)


def refusal(path):
    with pytest.raises(SetupError) as caught:
        open_matrix(path)
    assert str(path) in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r\n\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "gbk"])
def test_it_reads_the_same_however_it_was_saved(tmp_path, encoding, newline):
    (tmp_path / "m.json").write_bytes(f"\n{TEXT}\n".replace("\n", newline).encode(encoding))
    assert open_matrix(tmp_path / "m.json").matrix == read(SAMPLE)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_file_that_is_cut_anywhere_is_called_cut(tmp_path, encoding):
    content = TEXT.encode(encoding)
    for length in range(5, len(content), 7):
        (tmp_path / "m.json").write_bytes(content[:length])
        assert "is cut short" in refusal(tmp_path / "m.json"), content[:length]


def changed(**fields):
    return json.dumps({**SAMPLE, "cells": [{**SAMPLE["cells"][0], **fields}]})


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("\ufeff \r\n", "is empty"),
        ("op,verdict\n", "is not a matrix"),
        ("[1]", "is not a matrix"),
        (b"\x89PNG\r\n\x1a\n\xff\xff", "is not text"),
        ('{"name": "package"}', "JSON of another kind"),
        ('{"format": "1", "cells": []}', "JSON of another kind"),
        ('{"format": 2, "rows": 5}', "has format 2"),
        ('{"format": 1, "cells": []}', "missing required field `targets`"),
        (TEXT.replace('"seed": 0,', '"seed": 0,,'), "is not valid JSON"),
        (TEXT + TEXT, "is not valid JSON"),
        ('{"a":' + "[" * 200_000, "nested too deeply"),
        (changed(verdict="fine"), "cell 1: 'fine' is not a verdict"),
        (changed(op=7), "cell 1: Expected `str`"),
        (changed(target="other"), "'other' is not among the targets"),
        (changed(verdict="pass"), "its verdict is pass, yet it has a finding of wrong"),
        (json.dumps({**SAMPLE, "cells": SAMPLE["cells"] * 2}), "twice"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_what_is_no_matrix_is_refused_with_its_cause(tmp_path, content, cause):
    (tmp_path / "m.json").write_bytes(content.encode() if isinstance(content, str) else content)
    assert cause in refusal(tmp_path / "m.json")


def test_a_file_over_the_limit_is_refused_unread(tmp_path):
    with open(tmp_path / "m.json", "wb") as file:
        file.truncate(10**12)
    assert "larger than 400 MB" in refusal(tmp_path / "m.json")


@pytest.mark.parametrize("command", ["report", "query", "diff", "merge", "replay", "bisect", "publish"])
def test_every_command_names_a_bad_file_and_writes_nothing(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "cut.json").write_text(TEXT[:300], encoding="utf-8")
    result = devcompat(command, "cut.json", *{"diff": ["cut.json"], "query": ["relu"]}.get(command, []))
    assert (result.status, result.out) == (2, "")
    assert result.err.startswith("devcompat: cut.json is cut short")
    assert [path.name for path in tmp_path.iterdir()] == ["cut.json"]


def test_the_public_fields_are_enough(tmp_path):
    key = {"target": "t", "op": "relu", "variant": "v", "dtype": "float32", "mode": "eager", "phase": "forward"}
    targets = {"t": {"framework": "paddle", "version": "3.3.1", "device": "npu:0"}}
    for name, verdict in (("old", "pass"), ("new", "wrong")):
        cells = [{**key, "verdict": verdict, "cases": 20, "findings": []}]
        content = {"format": 1, "complete": True, "seed": 0, "targets": targets, "cells": cells}
        (tmp_path / f"{name}.json").write_text(json.dumps(content))
    assert devcompat("diff", tmp_path / "old.json", tmp_path / "new.json", "--json").json["counts"]["regression"] == 1
    assert devcompat("report", tmp_path / "new.json", "--format=html,md,csv,junit").status == 0
    assert devcompat("query", tmp_path / "new.json", "relu").status == 1


def test_any_text_is_written_as_ascii_and_read_back(tmp_path):
    content = records(target(cell(finding())))
    content.cells[0].findings[0].message = "\u7b97 \udc80"
    written = as_json(content)
    (tmp_path / "m.json").write_bytes(written)
    assert written.isascii()
    assert open_matrix(tmp_path / "m.json").matrix.cells[0].findings[0].message == "\u7b97 ?"


def test_a_matrix_of_any_length_is_written_whole():
    for length in (0, 1, 1000, 2001):
        content = matrix(target(*(cell(variant=str(number)) for number in range(length))))
        assert json.loads(as_json(read(content))) == content


def test_a_finding_may_have_null_for_its_script():
    assert records(target(cell(finding(repro=None)))).cells[0].findings[0].repro == ""


def test_a_damaged_archive(tmp_path):
    (tmp_path / "cut.tar.xz").write_bytes(FIRST_RELEASE.read_bytes()[:50_000])
    assert "is cut short" in refusal(tmp_path / "cut.tar.xz")
    with tarfile.open(tmp_path / "other.tar", "w") as archive:
        archive.addfile(tarfile.TarInfo("notes.txt"), io.BytesIO())
    assert "holds no files named matrix.json" in refusal(tmp_path / "other.tar")


def test_a_matrix_can_name_no_file_outside_its_scripts(tmp_path):
    (tmp_path / "private.py").write_text("private")
    opened = open_matrix(save(tmp_path / "run", target(cell())))
    (tmp_path / "run" / "repro" / "link.py").symlink_to(tmp_path / "private.py")
    for name in ("../private.py", "repro/../../private.py", str(tmp_path / "private.py"), "repro/link.py"):
        assert opened.read(name) is None
    assert opened.read("repro/paddle_0123456789.py") == b"# the script"


def test_cases_that_only_python_takes_for_equal_stay_apart():
    cells = [cell(finding(case={"value": value}), op=f"op{number}") for number, value in enumerate([1, True, 1.0, 1])]
    values = [own.findings[0].case["value"] for own in records(target(*cells)).cells]
    assert [type(value) for value in values] == [int, bool, float, int]
