"""Inverses, solvers and decompositions.

Every matrix here is well conditioned, and its singular values or eigenvalues are well apart. Where a decomposition
leaves signs free, the binding and the reference both multiply them away.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pytest_devcompat.ops.bounded import Bounded, stack
from pytest_devcompat.ops.choices import Choices
from pytest_devcompat.ops.common import variants
from pytest_devcompat.ops.definitions import matrix_functions as mf
from pytest_devcompat.ops.definitions.matrix_functions import transposed
from pytest_devcompat.ops.dtypes import Array
from pytest_devcompat.ops.fill import Fill
from pytest_devcompat.ops.record import Attributes, Builder, Call, Op

LARGEST_ORDER = 130
LARGEST_ORDER_FOR_VECTORS = 33
"""The gaps between eigenvalues shrink as the order grows. Beyond this, the bound on a vector would say little."""
GRID = 2.0**-20
"""Elements are multiples of this, so that the last bits of the host's LAPACK do not change a stored case."""


# Matrices


def choose_batch_shape(choices: Choices) -> tuple[int, ...]:
    batch_axes = choices.pick("batch_axes", (0, 1, 2))
    return tuple(choices.size(f"batch_{axis}", 1, 3) for axis in range(batch_axes))


def choose_order(choices: Choices, name: str = "size", low: int = 1, limit: int = LARGEST_ORDER) -> int:
    """Libraries change their algorithm at orders of about 16 and 32."""
    edges = (16, 17, 33) if limit == LARGEST_ORDER else (16, 17)
    return choices.size(name, low, 5, edges, limit=limit)


def _orthonormal_columns(fill: Fill, shape: Sequence[int]) -> Array:
    q, r = np.linalg.qr(fill.random.standard_normal(shape))
    return q * np.sign(np.diagonal(r, axis1=-2, axis2=-1))[..., None, :]


def _spectrum(fill: Fill, batch: Sequence[int], count: int) -> Array:
    """A row of values between 0.5 and 2. Their logarithms are about evenly spaced, so their product stays near 1."""
    places = np.arange(count) + fill.random.uniform(0.25, 0.75, (*batch, 1, count))
    return 0.5 * 4 ** (places / count)


def _on_grid(fill: Fill, matrices: Array) -> Array:
    return fill.rounded(np.rint(matrices / GRID) * GRID)


def well_conditioned(fill: Fill, batch: Sequence[int], rows: int, columns: int) -> Array:
    """Matrices with singular values between 0.5 and 2."""
    rank = min(rows, columns)
    left = _orthonormal_columns(fill, (*batch, rows, rank))
    right = _orthonormal_columns(fill, (*batch, columns, rank))
    return _on_grid(fill, (left * _spectrum(fill, batch, rank)) @ right.swapaxes(-1, -2))


def _symmetric(fill: Fill, batch: Sequence[int], order: int, shift: float = 0) -> Array:
    """Matrices with eigenvalues between 0.5 and 2, plus `shift`."""
    vectors = _orthonormal_columns(fill, (*batch, order, order))
    matrices = (vectors * (_spectrum(fill, batch, order) + shift)) @ vectors.swapaxes(-1, -2)
    return _on_grid(fill, (matrices + matrices.swapaxes(-1, -2)) / 2)


def _with_strong_diagonal(fill: Fill, batch: Sequence[int], order: int) -> Array:
    """Either triangle is well conditioned, also with ones on its diagonal. The diagonal is positive."""
    shape = (*batch, order, order)
    others = fill.small(shape, 1 / (4 * math.sqrt(order)))
    return _on_grid(fill, np.where(np.eye(order, dtype=bool), fill.positive(shape), others))


def _right_hand_sides(choices: Choices, fill: Fill, matrices: Array) -> Array:
    columns = choices.size("columns_of_y", 1, 4, (17,))
    return fill.small((*matrices.shape[:-1], columns))


# Cases


def _call(x: Array, **attributes: Any) -> Call:
    return Call({"x": x}, Attributes(**attributes), facts={"matrices": math.prod(x.shape[:-2])})


def build_square(choices: Choices, fill: Fill) -> Call:
    batch = choose_batch_shape(choices)
    order = choose_order(choices)
    return _call(well_conditioned(fill, batch, order, order))


def build_rectangular(choices: Choices, fill: Fill, limit: int = LARGEST_ORDER) -> Call:
    batch = choose_batch_shape(choices)
    rows = choose_order(choices, "rows", limit=limit)
    columns = choose_order(choices, "columns", limit=limit)
    return _call(well_conditioned(fill, batch, rows, columns))


def build_svd(choices: Choices, fill: Fill) -> Call:
    return build_rectangular(choices, fill, LARGEST_ORDER_FOR_VECTORS)


def build_tall(choices: Choices, fill: Fill) -> Call:
    batch = choose_batch_shape(choices)
    columns = choose_order(choices, "columns")
    rows = columns + choices.size("rows_beyond_square", 0, 4, (17,), limit=LARGEST_ORDER)
    return _call(well_conditioned(fill, batch, rows, columns))


def _with_right_hand_sides(build_matrix: Builder) -> Builder:
    def build(choices: Choices, fill: Fill) -> Call:
        call = build_matrix(choices, fill)
        call.inputs["y"] = _right_hand_sides(choices, fill, call.inputs["x"])
        call.trainable = ("x", "y")
        return call

    return build


def build_cholesky(choices: Choices, fill: Fill) -> Call:
    x = _symmetric(fill, choose_batch_shape(choices), choose_order(choices))
    return _call(x, upper=choices.flag("upper"))


def build_eigvalsh(choices: Choices, fill: Fill, limit: int = LARGEST_ORDER) -> Call:
    x = _symmetric(fill, choose_batch_shape(choices), choose_order(choices, limit=limit), shift=-1.25)
    return _call(x, triangle=choices.pick("triangle", ("L", "U")))


def build_eigh(choices: Choices, fill: Fill) -> Call:
    return build_eigvalsh(choices, fill, LARGEST_ORDER_FOR_VECTORS)


def build_triangular(choices: Choices, fill: Fill) -> Call:
    """The other triangle holds values too, which the op must not read."""
    x = _with_strong_diagonal(fill, choose_batch_shape(choices), choose_order(choices))
    return _call(x, upper=choices.flag("upper"), unit_diagonal=choices.flag("unit_diagonal"))


def build_factor(choices: Choices, fill: Fill) -> Call:
    """Frameworks differ in the gradient of the other triangle, so a binding clears that with `attrs.keep` first."""
    x = _with_strong_diagonal(fill, choose_batch_shape(choices), choose_order(choices))
    upper = choices.flag("upper")
    return _call(x, upper=upper, keep="triu" if upper else "tril")


# References


def inv(attrs: Attributes, x: Bounded) -> Bounded:
    return mf.inverse(x)


def solve(attrs: Attributes, x: Bounded, y: Bounded) -> Bounded:
    return mf.product(mf.inverse(x), y)


def _sign_of_determinant(x: Bounded) -> Bounded:
    return Bounded.constant(np.asarray(np.linalg.slogdet(x.value)[0]))


def det(attrs: Attributes, x: Bounded) -> Bounded:
    return _sign_of_determinant(x) * mf.log_determinant(x).exp()


def slogdet(attrs: Attributes, x: Bounded) -> Bounded:
    """The sign and the logarithm, stacked. A kernel may get the sign as a product of `pivot / abs(pivot)`."""
    return stack([_sign_of_determinant(x).allowing(float(x.shape[-1])), mf.log_determinant(x)])


def cholesky(attrs: Attributes, x: Bounded) -> Bounded:
    lower = mf.cholesky(x)
    return transposed(lower) if attrs.upper else lower


def _triangle(x: Bounded, upper: bool, with_diagonal: bool = True) -> Bounded:
    is_lower = np.tri(x.shape[-1], k=0 if with_diagonal else -1, dtype=bool)
    return x.where(is_lower.T if upper else is_lower)


def solve_triangular(attrs: Attributes, x: Bounded, y: Bounded) -> Bounded:
    matrix = _triangle(x, attrs.upper, with_diagonal=not attrs.unit_diagonal)
    if attrs.unit_diagonal:
        matrix = matrix + np.eye(x.shape[-1])
    return mf.product(mf.inverse(matrix), y)


def cholesky_solve(attrs: Attributes, x: Bounded, y: Bounded) -> Bounded:
    """`x` is the factor."""
    factor = _triangle(x, attrs.upper)
    undone = mf.inverse(transposed(factor) if attrs.upper else factor)
    return mf.product(transposed(undone), mf.product(undone, y))


def qr(attrs: Attributes, x: Bounded) -> tuple[Bounded, Bounded]:
    """The one decomposition in which R has a positive diagonal."""
    r = transposed(mf.cholesky(transposed(x) @ x))
    return mf.unit_vectors(mf.product(x, mf.inverse(r))), r


def svdvals(attrs: Attributes, x: Bounded) -> Bounded:
    return mf.singular_values(x)


def svd(attrs: Attributes, x: Bounded) -> tuple[Bounded, Bounded, Bounded]:
    """U, S and V. Each pair of vectors is multiplied by the first element of the left one, which cancels its sign."""
    left, right = mf.singular_vectors(x)
    first_row = left[..., :1, :]
    return left * first_row, mf.singular_values(x), right * first_row


def eigvalsh(attrs: Attributes, x: Bounded) -> Bounded:
    """Frameworks differ in how the two triangles share the gradient, so a binding passes the mean of `x` and `x.T`."""
    return mf.eigenvalues(x)


def eigh(attrs: Attributes, x: Bounded) -> tuple[Bounded, Bounded]:
    """Each vector is multiplied by its first element, which cancels its sign. The input is passed as in `eigvalsh`."""
    vectors = mf.eigenvectors(x)
    return mf.eigenvalues(x), vectors * vectors[..., :1, :]


def pinv(attrs: Attributes, x: Bounded) -> Bounded:
    return mf.pseudoinverse(x)


def lstsq(attrs: Attributes, x: Bounded, y: Bounded) -> Bounded:
    return mf.product(mf.pseudoinverse(x), y)


def matrix_exp(attrs: Attributes, x: Bounded) -> Bounded:
    return mf.exponential(x)


# Ops


def matrix_op(name: str, title: str, build: Builder, reference: Callable[..., Bounded | tuple[Bounded, ...]]) -> Op:
    return Op(
        name,
        title=title,
        suite="linear_algebra",
        build=build,
        reference=reference,
        variants=variants("well_conditioned"),
        dtypes=("float32", "float64"),
        # Mixed precision leaves these ops in float32.
        modes=("eager", "graph", "deploy"),
        has_free_values=False,
    )


OPS = [
    matrix_op("inv", "the matrix inverse", build_square, inv),
    matrix_op("solve", "solving a linear system", _with_right_hand_sides(build_square), solve),
    matrix_op("det", "the determinant", build_square, det),
    matrix_op("slogdet", "the logarithm of the determinant", build_square, slogdet),
    matrix_op("cholesky", "the Cholesky decomposition", build_cholesky, cholesky),
    matrix_op("cholesky_solve", "solving with a Cholesky factor", _with_right_hand_sides(build_factor), cholesky_solve),
    matrix_op("solve_triangular", "a triangular solve", _with_right_hand_sides(build_triangular), solve_triangular),
    matrix_op("qr", "the QR decomposition", build_tall, qr),
    matrix_op("svdvals", "singular values", build_rectangular, svdvals),
    matrix_op("svd", "the singular value decomposition", build_svd, svd),
    matrix_op("eigvalsh", "eigenvalues of a symmetric matrix", build_eigvalsh, eigvalsh),
    matrix_op("eigh", "eigenvectors of a symmetric matrix", build_eigh, eigh),
    matrix_op("pinv", "the pseudoinverse", build_rectangular, pinv),
    matrix_op("lstsq", "least squares", _with_right_hand_sides(build_tall), lstsq),
    matrix_op("matrix_exp", "the matrix exponential", build_square, matrix_exp),
]
