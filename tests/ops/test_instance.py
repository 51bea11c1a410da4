"""A reference is computed once for a case, and shared by all that meet the same case."""

from pytest_devcompat.ops import case_files, catalogue
from pytest_devcompat.ops.instance import instance_of


def instance(op, dtype="float32", conventions=None, limits=None, **changes):
    record = catalogue.OPS[op]
    variant = record.variants[0]
    case = {**case_files.read(case_files.STORED, op)[variant.name][0], **changes}
    return instance_of(record, dtype, case, (variant.pins, limits or {}), conventions or {}, variant.beyond)


def test_two_apis_that_come_to_the_same_case_share_its_reference():
    other_api = instance("softmax", conventions={"never_asked_for": 1}, limits={"never_chosen": 2})
    assert other_api.expectation(order=1) is instance("softmax").expectation(order=1)


def test_another_dtype_or_seed_is_another_case():
    assert len({instance("softmax"), instance("softmax", "float16"), instance("softmax", seed=12345)}) == 3


def test_a_convention_that_the_op_asks_for_makes_another_case():
    usual = instance("cross_entropy")
    with_int32 = instance("cross_entropy", conventions={"label_dtype": "int32"})
    assert usual.case == with_int32.case
    assert {array.dtype.name for array in with_int32.call.inputs.values()} >= {"int32"}
    assert "int32" not in {array.dtype.name for array in usual.call.inputs.values()}
