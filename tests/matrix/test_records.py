import json
import pickle

import jsonschema
import msgspec
import pytest
from matrices import cell, finding, matrix, not_run, read, records, target

from pytest_devcompat.matrix import schema
from pytest_devcompat.matrix.encoding import as_json
from pytest_devcompat.matrix.reasons import Note, NoteKind, NotRun, Reason
from pytest_devcompat.matrix.records import Cell, Matrix

SCHEMA = json.loads(schema.PATH.read_text(encoding="utf-8"))
STEP = {"op": "relu", "api": "paddle.relu", "dtype": "float32", "case": {"seed": 2}}
RICH_FINDING = finding(inherited=True, history=[STEP], other_card={"device": "npu:1", "result": "passes"})
WITH_OPTIONAL_FIELDS = matrix(
    target(
        cell(RICH_FINDING, ran_on="npu:5", notes=["any words"], note_kinds=["refused"], rechecks={"digest": 3}),
        not_run("any words", reason_kind="device-down", op="relu"),
        machine="host-a",
    )
)


def test_the_schema_file_is_current():
    advice = "run: python -m pytest_devcompat.matrix.schema"
    assert json.loads(schema.schema_text()) == SCHEMA, advice


def test_optional_fields_are_written_when_they_are_set():
    written = json.loads(as_json(read(WITH_OPTIONAL_FIELDS)))
    assert written == WITH_OPTIONAL_FIELDS
    jsonschema.validate(written, SCHEMA)


def test_the_keys_of_format_1_are_written_even_when_they_are_empty():
    full = matrix(target(cell(finding())))
    written = json.loads(as_json(read(full)))
    assert written == full
    assert set(SCHEMA["required"]) == set(full)
    assert set(SCHEMA["$defs"]["Cell"]["required"]) == set(full["cells"][0]) - {"case_sets"}
    assert set(SCHEMA["$defs"]["Finding"]["required"]) == set(finding())
    assert set(SCHEMA["$defs"]["Target"]["required"]) == set(target()[1])


@pytest.mark.parametrize("fields", [{"verdict": "fine"}, {"mode": "lazy"}, {"cases": -1}, {"reason_kind": "tired"}])
def test_the_schema_refuses_a_value_that_we_never_write(fields):
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(matrix(target(cell(**fields))), SCHEMA)


def test_records_cross_process_boundaries():
    original = read(WITH_OPTIONAL_FIELDS)
    assert pickle.loads(pickle.dumps(original)) == original
    assert msgspec.convert(msgspec.to_builtins(original), Matrix) == original


def test_the_kinds_of_a_later_release_are_read_as_other():
    (later,) = records(target(not_run(reason_kind="on-strike", notes=["hm"], note_kinds=["musing"]))).cells
    assert later.reason_kind is NotRun.OTHER
    assert later.note_kinds == [NoteKind.OTHER]


def test_a_reason_and_notes_keep_their_kinds():
    key = {"target": "t", "op": "relu", "variant": "v", "dtype": "float32", "mode": "eager", "phase": "forward"}
    first, second = Cell(**key, verdict="not-run"), Cell(**key, verdict="not-run")
    first.set_reason(Reason(NotRun.DEVICE_DOWN, "npu:0 is gone"))
    refusal, remark = Note(NoteKind.REFUSED, "no"), Note(NoteKind.OTHER, "hm")
    first.set_notes([refusal, remark, refusal])
    assert (first.reason_kind, first.reason) == (NotRun.DEVICE_DOWN, "npu:0 is gone")
    assert first.get_notes() == [refusal, remark]
    assert first.has_note(NoteKind.REFUSED)
    assert not second.has_note(NoteKind.REFUSED)
    assert first.findings is not second.findings
