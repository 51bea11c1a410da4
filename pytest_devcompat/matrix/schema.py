"""Generates `schema.json` from the records. Run `python -m pytest_devcompat.matrix.schema` to update that file."""

from __future__ import annotations

import ast
import enum
import inspect
import itertools
import json
from pathlib import Path
from typing import Any

import msgspec

from pytest_devcompat.matrix import records
from pytest_devcompat.matrix.reasons import NoteKind, NotRun

PATH = Path(__file__).with_name("schema.json")


def schema_text() -> str:
    definitions = msgspec.json.schema(records.Matrix)["$defs"]
    for record in records.Record.__subclasses__():
        _describe_record(record, definitions[record.__name__])
    for kinds in (NotRun, NoteKind):
        _describe_enum(kinds, definitions[kinds.__name__])
    matrix = definitions.pop("Matrix")
    schema = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **matrix,
        "title": "pytest-devcompat support matrix",
        "$defs": definitions,
    }
    return json.dumps(schema, indent=2) + "\n"


def _describe_record(record: type[records.Record], definition: dict[str, Any]) -> None:
    for name, docstring in _attribute_docstrings(record).items():
        definition["properties"][name]["description"] = docstring
    # msgspec lists the fields that the reader insists on. Scripts want to know which ones they will always find.
    definition["required"] = [field.name for field in msgspec.structs.fields(record) if _is_always_written(field)]


def _is_always_written(field: msgspec.structs.FieldInfo) -> bool:
    has_plain_default = field.default is not msgspec.NODEFAULT or field.default_factory in (list, dict)
    return not has_plain_default


def _describe_enum(kinds: type[enum.Enum], definition: dict[str, Any]) -> None:
    sentences = [definition["description"]]
    for name, docstring in _attribute_docstrings(kinds).items():
        sentences.append(f"{kinds[name].value}: {docstring}")
    definition["description"] = " ".join(sentences)


def _attribute_docstrings(cls: type) -> dict[str, str]:
    """The string below each attribute, on one line. Python keeps these only in the source."""
    (class_node,) = ast.parse(inspect.getsource(cls)).body
    assert isinstance(class_node, ast.ClassDef)
    docstrings = {}
    for statement, following in itertools.pairwise(class_node.body):
        if not (isinstance(following, ast.Expr) and isinstance(following.value, ast.Constant)):
            continue
        docstring = " ".join(str(following.value.value).split())
        if isinstance(statement, ast.AnnAssign):
            docstrings[ast.unparse(statement.target)] = docstring
        elif isinstance(statement, ast.Assign):
            docstrings[ast.unparse(statement.targets[0])] = docstring
    return docstrings


if __name__ == "__main__":
    PATH.write_text(schema_text(), encoding="utf-8")
