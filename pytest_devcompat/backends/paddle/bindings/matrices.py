"""Further products, solvers and decompositions in Paddle."""

from __future__ import annotations

from pytest_devcompat.backends.compositions import statements
from pytest_devcompat.backends.paddle.naming import MODULES
from pytest_devcompat.backends.table import Table
from pytest_devcompat.ops.record import Attributes

table = Table(MODULES)
BINDINGS = table.bindings

table.bind_all(["inner", "kron"], "paddle.{name}(x, y)")
table.bind_all(["inv", "det", "slogdet", "svdvals", "pinv", "matrix_exp"], "paddle.linalg.{name}(x)")
# Paddle's checks call the first axis of a 2d addend its batch, so each matrix gets one row of it.
table.bind("baddbmm", "paddle.baddbmm(z, x, y, beta={beta}, alpha={alpha})", conventions={"addend_of_two_axes": "bn"})
table.bind_each(
    vecdot="paddle.linalg.vecdot(x, y, {axis})",
    multi_dot="paddle.linalg.multi_dot([x, y, z])",
    matrix_power="paddle.linalg.matrix_power(x, {exponent})",
    matrix_norm="paddle.linalg.matrix_norm(x, {order}, keepdim={keepdim})",
    cov="paddle.linalg.cov(x, ddof=bool({correction}))",
    solve="paddle.linalg.solve(x, y)",
    cholesky="paddle.linalg.cholesky(x, {upper})",
    cholesky_solve="paddle.linalg.cholesky_solve(y, paddle.{keep}(x), {upper})",
    solve_triangular="paddle.linalg.triangular_solve(x, y, {upper}, unitriangular={unit_diagonal})",
    eigvalsh="paddle.linalg.eigvalsh((x + paddle.moveaxis(x, -1, -2)) * 0.5, {triangle!r})",
    lstsq="paddle.linalg.lstsq(x, y)[0]",
)


def bilinear(attrs: Attributes) -> str:
    # Paddle documents its bias as a row.
    bias = "bias.unsqueeze(0)" if attrs.bias else "None"
    return f"F.bilinear(x, y, weight, {bias})"


table.bind("bilinear", bilinear, "F.bilinear")
table.bind(
    "qr",
    statements(
        "q, r = paddle.linalg.qr(x)",
        "signs = paddle.sign(paddle.diagonal(r.detach(), 0, -2, -1))",
        "return q * signs.unsqueeze(-2), r * signs.unsqueeze(-1)",
    ),
    "paddle.linalg.qr",
)
table.bind(
    "svd",
    statements(
        "u, s, vh = paddle.linalg.svd(x)",
        "return u * u[..., :1, :], s, paddle.moveaxis(vh, -1, -2) * u[..., :1, :]",
    ),
    "paddle.linalg.svd",
)
table.bind(
    "eigh",
    statements(
        "values, vectors = paddle.linalg.eigh((x + paddle.moveaxis(x, -1, -2)) * 0.5, {triangle!r})",
        "return values, vectors * vectors[..., :1, :]",
    ),
    "paddle.linalg.eigh",
)
