"""Further products, solvers and decompositions in PyTorch."""

from __future__ import annotations

from pytest_devcompat.backends.compositions import statements
from pytest_devcompat.backends.table import Table
from pytest_devcompat.backends.torch.naming import MODULES

table = Table(MODULES)
BINDINGS = table.bindings

table.bind_all(["baddbmm", "addmv"], "torch.{name}(z, x, y, beta={beta}, alpha={alpha})")
table.bind_all(["inner", "kron"], "torch.{name}(x, y)")
table.bind_all(["inv", "det", "svdvals", "pinv", "matrix_exp"], "torch.linalg.{name}(x)")
table.bind_each(
    vecdot="torch.linalg.vecdot(x, y, dim={axis})",
    multi_dot="torch.linalg.multi_dot([x, y, z])",
    matrix_power="torch.linalg.matrix_power(x, {exponent})",
    bilinear="F.bilinear(x, y, weight, {bias})",
    matrix_norm="torch.linalg.matrix_norm(x, {order}, keepdim={keepdim})",
    cov="torch.cov(x, correction={correction})",
    solve="torch.linalg.solve(x, y)",
    cholesky="torch.linalg.cholesky(x, upper={upper})",
    cholesky_solve="torch.cholesky_solve(y, x.{keep}(), {upper})",
    solve_triangular="torch.linalg.solve_triangular(x, y, upper={upper}, unitriangular={unit_diagonal})",
    eigvalsh="torch.linalg.eigvalsh((x + x.mT) * 0.5, {triangle!r})",
    lstsq="torch.linalg.lstsq(x, y).solution",
)
table.bind("slogdet", "torch.stack(torch.linalg.slogdet(x))", "torch.linalg.slogdet")


table.bind(
    "qr",
    statements(
        "q, r = torch.linalg.qr(x)",
        "signs = r.diagonal(0, -2, -1).sign()",
        "return q * signs[..., None, :], r * signs[..., None]",
    ),
    "torch.linalg.qr",
)
table.bind(
    "svd",
    statements(
        "u, s, vh = torch.linalg.svd(x, full_matrices=False)",
        "return u * u[..., :1, :], s, vh.mT * u[..., :1, :]",
    ),
    "torch.linalg.svd",
)
table.bind(
    "eigh",
    statements(
        "values, vectors = torch.linalg.eigh((x + x.mT) * 0.5, {triangle!r})",
        "return values, vectors * vectors[..., :1, :]",
    ),
    "torch.linalg.eigh",
)
