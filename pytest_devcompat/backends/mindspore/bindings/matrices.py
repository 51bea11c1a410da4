"""Further products, solvers and decompositions in MindSpore."""

from __future__ import annotations

from functools import partial

from pytest_devcompat.backends.compositions import statements
from pytest_devcompat.backends.mindspore.naming import MODULES
from pytest_devcompat.backends.record import Code
from pytest_devcompat.backends.table import Table, fill_in
from pytest_devcompat.ops.record import Attributes

table = Table(MODULES)
BINDINGS = table.bindings

table.bind_all(["baddbmm", "addmv"], "ops.{name}(z, x, y, beta={beta}, alpha={alpha})")
table.bind_all(["inner", "kron"], "ops.{name}(x, y)")
table.bind_all(["det", "pinv", "matrix_exp"], "ops.{name}(x)")
table.bind_each(
    vecdot="ops.vecdot(x, y, axis={axis})",
    multi_dot="ms.numpy.multi_dot([x, y, z])",
    matrix_power="ops.matrix_power(x, {exponent})",
    bilinear="ops.bidense(x, y, weight, {bias})",
    matrix_norm="ops.matrix_norm(x, {order}, keepdims={keepdim})",
    cov="ops.cov(x, correction={correction})",
    inv="ops.inverse(x)",
    solve="ops.matrix_solve(x, y)",
    cholesky="ops.cholesky(x, {upper})",
    cholesky_solve="ops.cholesky_solve(y, ops.{keep}(x), {upper})",
    svdvals="ops.svd(x, compute_uv=False)",
)
table.bind("slogdet", "ops.stack(ops.slogdet(x))", "ops.slogdet")


def svd(attrs: Attributes) -> Code:
    return Code("s, u, v = ops.svd(x)\nreturn u * u[..., :1, :], s, v * u[..., :1, :]")


table.bind(
    "qr",
    statements(
        "q, r = ops.qr(x)",
        "signs = ops.sign(ops.diagonal(ops.stop_gradient(r), 0, -2, -1))",
        "return q * signs.unsqueeze(-2), r * signs.unsqueeze(-1)",
    ),
    "ops.qr",
)
table.bind("svd", svd, "ops.svd")


def _with_scipy(template: str, attrs: Attributes) -> Code:
    """`import mindspore` does not import its `scipy` package."""
    return Code(fill_in(template, attrs), definitions="import mindspore.scipy.linalg")


SCIPY_BODIES = {
    "solve_triangular": (
        "return ms.scipy.linalg.solve_triangular(x, y, lower=not {upper}, unit_diagonal={unit_diagonal})"
    ),
    "lstsq": "return ms.scipy.linalg.lstsq(x, y)[0]",
}
for op, body in SCIPY_BODIES.items():
    table.bind(op, partial(_with_scipy, body), body)

EIGH_BODIES = {
    "eigvalsh": "return ms.scipy.linalg.eigh((x + x.T) * 0.5, lower={triangle!r} == 'L', eigvals_only=True)",
    "eigh": (
        "values, vectors = ms.scipy.linalg.eigh((x + x.T) * 0.5, lower={triangle!r} == 'L')\n"
        "return values, vectors * vectors[:1]"
    ),
}
for op, body in EIGH_BODIES.items():
    # As in SciPy, the function takes one matrix.
    table.bind(op, partial(_with_scipy, body), body, limits={"batch_axes": 0})
