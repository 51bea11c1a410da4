"""Solvers and decompositions in TensorFlow."""

from __future__ import annotations

from pytest_devcompat.backends.record import Code
from pytest_devcompat.backends.table import Table
from pytest_devcompat.backends.tensorflow.naming import MODULES
from pytest_devcompat.ops.record import Attributes

table = Table(MODULES)
BINDINGS = table.bindings

table.bind_all(["inv", "det", "pinv"], "tf.linalg.{name}(x)")
table.bind_all(["solve", "lstsq"], "tf.linalg.{name}(x, y)")
table.bind_each(svdvals="tf.linalg.svd(x, compute_uv=False)", matrix_exp="tf.linalg.expm(x)")
table.bind("matrix_norm", "tf.norm(x, {order}, (-2, -1), {keepdim})")
table.bind("slogdet", "tf.stack(tf.linalg.slogdet(x))", "tf.linalg.slogdet")
table.bind("cholesky", "tf.linalg.cholesky(x)", limits={"upper": False})
table.bind("cholesky_solve", "tf.linalg.cholesky_solve(x, y)", limits={"upper": False})
table.bind("solve_triangular", "tf.linalg.triangular_solve(x, y, not {upper})", limits={"unit_diagonal": False})
table.bind("eigvalsh", "tf.linalg.eigvalsh((x + tf.linalg.matrix_transpose(x)) * 0.5)", limits={"triangle": "L"})


def qr(attrs: Attributes) -> Code:
    statements = [
        "q, r = tf.linalg.qr(x)",
        "signs = tf.sign(tf.linalg.diag_part(r))",
        "return q * signs[..., None, :], r * signs[..., None]",
    ]
    return Code("\n".join(statements))


def svd(attrs: Attributes) -> Code:
    return Code("s, u, v = tf.linalg.svd(x)\nreturn u * u[..., :1, :], s, v * u[..., :1, :]")


def eigh(attrs: Attributes) -> Code:
    statements = [
        "values, vectors = tf.linalg.eigh((x + tf.linalg.matrix_transpose(x)) * 0.5)",
        "return values, vectors * vectors[..., :1, :]",
    ]
    return Code("\n".join(statements))


table.bind("qr", qr, "tf.linalg.qr")
table.bind("svd", svd, "tf.linalg.svd")
table.bind("eigh", eigh, "tf.linalg.eigh", limits={"triangle": "L"})
