"""The bindings of fused and vendor ops, and the page that lists them."""

import re
from pathlib import Path

import pytest

from pytest_devcompat.backends import registry
from pytest_devcompat.backends.op_names import op_named
from pytest_devcompat.engine.checking.judge import judge_error

PAGE = Path(__file__).parents[2] / "docs" / "fused-ops.md"
ROW = re.compile(r"^\| `([\w.]+)` \| `(\w+)` \| (\w+) \| ([\w ]+) \|", re.MULTILINE)


def test_the_page_lists_each_fused_binding_with_its_device():
    listed = {(api, op, device) for api, op, device, _ in ROW.findall(PAGE.read_text())}
    bound = set()
    must_be_listed = set()
    for name in registry.NAMES:
        for binding in registry.load(name).bindings:
            rows = {(binding.api, binding.op, device) for device in binding.devices or ["any"]}
            bound |= rows
            if binding.devices or binding.suffix == "fused":
                must_be_listed |= rows
    assert must_be_listed <= listed <= bound


def test_the_page_does_not_say_that_a_binding_for_cards_has_run_on_a_cpu():
    assert {has_run for _, _, device, has_run in ROW.findall(PAGE.read_text()) if device != "any"} == {"Never"}


@pytest.mark.parametrize(
    "error",
    [
        "ModuleNotFoundError: No module named 'torchvision'",
        "AttributeError: module 'torch_npu' has no attribute 'npu_swiglu'",
    ],
)
def test_an_absent_library_or_vendor_function_is_unsupported(error):
    assert judge_error(registry.load("torch"), error).verdict == "unsupported"


@pytest.mark.parametrize("name", ["torch", "paddle", "mindspore"])
def test_a_step_of_a_composition_is_still_taken_for_its_own_op(name):
    steps = ["softmax", "silu", "gelu", "rsqrt", "topk", "index_select", "matmul", "round"]
    assert [op_named(registry.load(name), step) for step in steps] == steps
