"""A stored case holds only choices and a seed, so a change to a generator could silently change its inputs.

Stored findings would then no longer replay, and an old matrix would be a wrong baseline. If this test fails for an
existing variant, undo the change to the generator. For a new op or variant, run this file with Python: it adds the
digests that are missing, and changes no other.

The digests do not depend on the machine. NumPy keeps the stream of RandomState the same in every release. The last bit
of a float64 may still differ between CPUs and C libraries, so each op is pinned in its narrowest float dtype, where
such a difference is rounded away.
"""

import hashlib
import json
from pathlib import Path

import numpy as np
import pytest

from pytest_devcompat.ops import case_files
from pytest_devcompat.ops.catalogue import OPS
from pytest_devcompat.ops.choices import Choices
from pytest_devcompat.ops.expectation import expect
from pytest_devcompat.worker.compare import as_pairs

DIGESTS_FILE = Path(__file__).with_name("input_digests.json")
PINNED = json.loads(DIGESTS_FILE.read_text())
CASES_PER_VARIANT = 4


def pinned_dtypes(op):
    """One float dtype and one integer dtype, as far as the op has them."""
    floats = [dtype for dtype in ("float16", "float32") if dtype in op.dtypes]
    integers = [dtype for dtype in ("int32", "int64", "bool") if dtype in op.dtypes]
    return floats[:1] + integers[:1] or list(op.dtypes[:1])


def portable_bytes(name, array):
    """The bits of a NaN, and the sign of a zero, are left out."""
    if array.dtype.kind == "c":
        array = as_pairs(array)
    values = np.where(np.isnan(array), 1e300, array.astype("<f8") + 0.0)
    return f"{name} {array.dtype.name} {array.shape}".encode() + values.astype("<f8").tobytes()


def digest_of(op, variant):
    digest = hashlib.sha256()
    cases = case_files.read(case_files.STORED, op.name)[variant.name][:CASES_PER_VARIANT]
    for dtype in pinned_dtypes(op):
        for case in cases:
            call, fill = op.call(Choices(case, [variant.pins]), case["seed"], dtype)
            for name, array in call.inputs.items():
                digest.update(portable_bytes(name, array))
            if variant is op.variants[0] and call.trainable:
                for array in expect(op, call, fill).upstream:
                    digest.update(portable_bytes("upstream", array))
    return digest.hexdigest()[:10]


def digests_of(op):
    return {variant.name: digest_of(op, variant) for variant in op.variants}


@pytest.mark.parametrize("op", OPS.values(), ids=OPS)
def test_stored_cases_keep_their_inputs(op):
    assert pinned_dtypes(op)
    assert digests_of(op) == PINNED.get(op.name)


def add_missing_digests():
    lines = []
    for name, op in sorted(OPS.items()):
        digests = digests_of(op) | PINNED.get(name, {})
        lines.append(f"{json.dumps(name)}: {json.dumps(digests)}")
    DIGESTS_FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    add_missing_digests()
