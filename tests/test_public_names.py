"""The Python names that the docs and the examples have shown keep their import paths and their arguments."""

import importlib
import inspect
from pathlib import Path

import numpy as np
import pytest

from pytest_devcompat.backends.record import Backend, Binding, Code
from pytest_devcompat.extension import Extension
from pytest_devcompat.ops import functions
from pytest_devcompat.ops.bounded import Bounded
from pytest_devcompat.ops.common import EMPTY, choose_shape, variants
from pytest_devcompat.ops.record import Attributes, Call, Op, Variant

ARGUMENTS = {
    "assertions.assert_matches_cpu": "model inputs backward tolerance",
    "assertions.assert_checkpoint_loaded": "model checkpoint optimizer ignore",
    "assertions.assert_labels_fit": "labels classes ignore_index",
    "assertions.assert_export_matches": "model inputs path tolerance",
    "assertions.assert_resumes": "build step save load steps tolerance",
    "strategies.shapes": "ranks empty",
    "strategies.cases": "op variant choices",
    "strategies.examples": "op variant dtype choices",
    "extension.Extension": "ops bindings backends known_defects cases",
    "backends.record.Binding": "op api source suffix limits conventions",
    "backends.record.Code": "body setup parameters",
    "ops.record.Op": "name title suite build reference variants",
    "ops.record.Call": "inputs attributes trainable",
}
ELEMENTARY_FUNCTIONS = {
    "exp": np.exp,
    "expm1": np.expm1,
    "log": np.log,
    "log1p": np.log1p,
    "sqrt": np.sqrt,
    "square": np.square,
    "absolute": np.abs,
    "sin": np.sin,
    "cos": np.cos,
    "tan": np.tan,
    "asin": np.arcsin,
    "acos": np.arccos,
    "atan": np.arctan,
    "sinh": np.sinh,
    "cosh": np.cosh,
    "tanh": np.tanh,
    "asinh": np.arcsinh,
    "atanh": np.arctanh,
}


@pytest.mark.parametrize("path", ARGUMENTS)
def test_a_name_keeps_its_arguments_in_their_order(path):
    module, _, name = f"pytest_devcompat.{path}".rpartition(".")
    shown = ARGUMENTS[path].split()
    parameters = inspect.signature(getattr(importlib.import_module(module), name)).parameters
    assert list(parameters)[: len(shown)] == shown


@pytest.mark.parametrize("name", ELEMENTARY_FUNCTIONS)
def test_a_reference_can_use_an_elementary_function(name):
    x = np.array([0.25, 0.5])
    assert np.allclose(getattr(functions, name)(Bounded.constant(x)).value, ELEMENTARY_FUNCTIONS[name](x))


def test_an_extension_can_be_written_as_the_docs_show():
    def build(choices, fill):
        shape = choose_shape(choices)
        return Call({"x": fill.nonzero(shape), "y": fill.nonzero(shape)}, trainable=("x", "y"))

    def reference(attributes, x, y):
        return (x * x + y * y).sqrt()

    op = Op("hypot", "the hypotenuse", "extensions", build, reference, variants("any_shape", EMPTY), dtypes=["float32"])
    main = Binding("hypot", "mine.hypot", lambda a: "hypot(x, y)")
    layer = Binding("hypot", "mine.Hypot", lambda a: Code("return layer(x, y)", "layer = Hypot()"), suffix="layer")
    backend = Backend(
        name="mine",
        distribution="mine",
        home=Path("mine_backend"),
        modes=["eager"],
        bindings=[layer, main],
        refusals={"unsupported-dtype": "no kernel for"},
    )
    extension = Extension(
        ops=[op],
        bindings={"paddle": [main]},
        backends=[backend],
        known_defects={"paddle": Path("a.toml")},
        cases=Path(),
    )

    assert all(isinstance(variant, Variant) for variant in extension.ops[0].variants)
    assert op.reference(Attributes(), Bounded.constant(np.array(3.0)), Bounded.constant(np.array(4.0))).value == 5
    assert (backend.folder, backend.bindings_of("hypot")) == (Path("mine_backend"), [main, layer])


def test_the_module_that_draws_cases_is_there():
    assert importlib.import_module("pytest_devcompat.draw").__doc__
