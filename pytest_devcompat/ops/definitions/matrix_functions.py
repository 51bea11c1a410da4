"""Functions of square matrices, with their error bounds and gradients. Each takes a batch of matrices.

A kernel may use any stable algorithm, so no bound here follows the steps of one. A stable algorithm gives the exact
result for a matrix that is a little off, and `_perturbation` says by how much. Each function multiplies that by its own
sensitivity. So the bounds grow with the order and the condition, and a small element may be as far off as a large one.
"""

from __future__ import annotations

import math

import numpy as np

from pytest_devcompat.ops.bounded import TRANSCENDENTAL_ROUNDINGS, Bounded, Pullback, concatenate
from pytest_devcompat.ops.dtypes import Array

LEAST_ROUNDINGS = 4
"""Factoring even the smallest matrix takes about this many roundings."""
ITERATION_ROUNDINGS = 10
"""A method that iterates, as for eigenvalues and singular values, stops when it is about this near."""
ROUNDINGS_PER_ROW = 1.5
"""It also sweeps the matrix a few times for each row."""
TAYLOR_TERMS = 20
"""This many terms give the exponential to the precision of float64, if the matrix has a norm of at most 1."""


def transposed(x: Bounded) -> Bounded:
    return x.move_axis(-1, -2)


def symmetrised(x: Bounded) -> Bounded:
    """A function of symmetric matrices starts with this, so that its gradient is symmetric too."""
    return (x + transposed(x)) * 0.5


def as_row(vectors: Bounded) -> Bounded:
    return vectors.reshape((*vectors.shape[:-1], 1, vectors.shape[-1]))


def _norm(matrices: Array) -> Array:
    """The largest singular value, with both axes kept."""
    return np.linalg.norm(matrices, 2, axis=(-2, -1), keepdims=True)


def _lengths(matrices: Array, axis: int) -> Array:
    return np.linalg.norm(matrices, axis=axis, keepdims=True)


def _roundings(x: Bounded, iterates: bool = False) -> float:
    roundings = LEAST_ROUNDINGS + math.sqrt(max(x.shape[-2:]))
    if iterates:
        roundings += ITERATION_ROUNDINGS + ROUNDINGS_PER_ROW * min(x.shape[-2:])
    return roundings


def _perturbation(x: Bounded, iterates: bool = False) -> Array:
    """The norm of the change to `x` that its own errors and the roundings of a stable algorithm amount to."""
    # The errors have mixed signs, so the norm of their matrix is about the length of one column.
    inherited = _lengths(x.error, -2).max(-1, keepdims=True)
    return inherited + _roundings(x, iterates) * _norm(x.value)


def _result(x: Bounded, value: Array, error: Array, pullback: Pullback) -> Bounded:
    return Bounded(value, np.broadcast_to(error, value.shape), parents=[(x, pullback)])


def product(left: Bounded, right: Bounded) -> Bounded:
    """The matrix product, for results of this module.

    The bound on each of their elements is one on the length of a whole row or column of errors. So the errors of a sum
    add up in squares. `@` would count that length once for each term.
    """
    rounded = Bounded.of_input(left.value) @ Bounded.of_input(right.value)
    from_left = np.sqrt(np.square(left.error) @ np.square(right.value))
    from_right = np.sqrt(np.square(left.value) @ np.square(right.error))
    parents = [
        (left, lambda grad: product(grad, transposed(right))),
        (right, lambda grad: product(transposed(left), grad)),
    ]
    return Bounded(rounded.value, rounded.error + from_left + from_right, parents=parents)


def unit_vectors(x: Bounded) -> Bounded:
    """Marks columns of length 1. Kernels build them from reflections, so each element has the rounding error of 1."""
    return x.allowing(_roundings(x))


def inverse(x: Bounded, iterates: bool = False) -> Bounded:
    """Set `iterates` where a kernel may get the inverse from the singular value decomposition."""

    def pullback(grad: Bounded) -> Bounded:
        factor = transposed(inverse(x, iterates))
        return -product(product(factor, grad), factor)

    value = np.linalg.inv(x.value)
    # A change D to the matrix changes its inverse by -inverse @ D @ inverse.
    sensitivity = _lengths(value, -1) * _lengths(value, -2)
    return _result(x, value, _perturbation(x, iterates) * sensitivity, pullback)


def pseudoinverse(x: Bounded) -> Bounded:
    """`x` may have any shape, and must have full rank."""
    if x.shape[-2] < x.shape[-1]:
        return transposed(pseudoinverse(transposed(x)))

    def pullback(grad: Bounded) -> Bounded:
        factor = transposed(pseudoinverse(x))
        within_range = product(factor, product(grad, factor))
        scaled = product(transposed(grad), product(transposed(factor), factor))
        beyond_range = scaled - product(x, product(transposed(factor), scaled))
        return beyond_range - within_range

    value = np.linalg.pinv(x.value)
    # The second term is for the part of a change that lies outside the range of the matrix.
    sensitivity = _lengths(value, -1) * _lengths(value, -2) + _lengths(value @ value.swapaxes(-1, -2), -1)
    return _result(x, value, _perturbation(x, iterates=True) * sensitivity, pullback)


def log_determinant(x: Bounded) -> Bounded:
    """The logarithm of the determinant's absolute value."""

    def pullback(grad: Bounded) -> Bounded:
        # A kernel may use singular values here, so that a singular matrix has a gradient too.
        return grad.reshape((*grad.shape, 1, 1)) * transposed(inverse(x, iterates=True))

    value = np.asarray(np.linalg.slogdet(x.value)[1])
    singular_values = np.linalg.svd(x.value, compute_uv=False)
    sensitivity = np.linalg.norm(1 / singular_values, axis=-1)
    # A kernel adds up the logarithms of its pivots, which are about as large as those of the singular values.
    logarithms = TRANSCENDENTAL_ROUNDINGS * np.abs(np.log(singular_values)).sum(-1)
    return _result(x, value, _perturbation(x)[..., 0, 0] * sensitivity + logarithms, pullback)


def cholesky(x: Bounded) -> Bounded:
    """The lower factor of a positive definite matrix."""
    x = symmetrised(x)
    order = x.shape[-1]
    is_lower = np.tri(order, dtype=bool)

    def factor() -> Bounded:
        value = np.linalg.cholesky(x.value)
        return _result(x, value, _perturbation(x) * _norm(np.linalg.inv(value)), pullback).where(is_lower)

    def pullback(grad: Bounded) -> Bounded:
        lower = factor()
        undone = inverse(lower)
        middle = product(transposed(lower), grad) * (is_lower - np.eye(order) / 2)
        return product(product(transposed(undone), middle), undone)

    return factor()


def eigenvalues(x: Bounded) -> Bounded:
    """Those of a symmetric matrix, in ascending order."""
    x = symmetrised(x)

    def pullback(grad: Bounded) -> Bounded:
        vectors = eigenvectors(x)
        return product(vectors * as_row(grad), transposed(vectors))

    return _result(x, np.linalg.eigh(x.value)[0], _perturbation(x, iterates=True)[..., 0], pullback)


def eigenvectors(x: Bounded) -> Bounded:
    """The columns belong to `eigenvalues`, which must all differ. The sign of each column is arbitrary."""
    x = symmetrised(x)
    identity = np.eye(x.shape[-1])

    def pullback(grad: Bounded) -> Bounded:
        vectors = eigenvectors(x)
        row = as_row(eigenvalues(x))
        # The identity keeps a division by zero off the diagonal, which is then left out.
        gaps = (row - transposed(row)).where(identity == 0) + identity
        mixing = (product(transposed(vectors), grad) / gaps).where(identity == 0)
        return product(product(vectors, mixing), transposed(vectors))

    values, vectors = np.linalg.eigh(x.value)
    # A perturbation mixes each vector with every other, and more so the closer their eigenvalues are.
    gaps = values[..., None, :] - values[..., :, None]
    closeness = (1 - identity) / (gaps + identity)
    sensitivity = np.sqrt(np.square(vectors) @ np.square(closeness))
    # The second term is for the loss of orthogonality, which does not depend on the gaps.
    error = _perturbation(x, iterates=True) * sensitivity + _roundings(x, iterates=True)
    return _result(x, vectors, error, pullback)


def singular_values(x: Bounded) -> Bounded:
    """In descending order. `x` may have any shape, and its singular values must all differ."""
    if x.shape[-2] < x.shape[-1]:
        return singular_values(transposed(x))

    def pullback(grad: Bounded) -> Bounded:
        left, right = singular_vectors(x)
        return product(left * as_row(grad), transposed(right))

    values = eigenvalues(transposed(x) @ x)[..., ::-1].sqrt()
    return _result(x, values.value, values.error, pullback)


def singular_vectors(x: Bounded) -> tuple[Bounded, Bounded]:
    """The left and the right ones, as columns. The sign of each pair is arbitrary."""
    if x.shape[-2] < x.shape[-1]:
        right, left = singular_vectors(transposed(x))
        return left, right
    right = eigenvectors(transposed(x) @ x)[..., ::-1]
    return unit_vectors(product(x, right) / as_row(singular_values(x))), right


def exponential(x: Bounded) -> Bounded:
    order = x.shape[-1]

    def pullback(grad: Bounded) -> Bounded:
        # The gradient is the upper right block of exp([[x', grad], [0, x']]). It is linear in `grad`, which is scaled
        # down so that it does not add much to the norm.
        scale = np.maximum(_norm(grad.value), 1)
        upper = concatenate([transposed(x), grad / scale], -1)
        lower = concatenate([Bounded.constant(np.zeros(x.shape)), transposed(x)], -1)
        return exponential(concatenate([upper, lower], -2))[..., :order, order:] * scale

    error = (_perturbation(x) + _roundings(x)) * np.exp(_norm(x.value))
    return _result(x, _exponential_of(x.value), error, pullback)


def _exponential_of(matrices: Array) -> Array:
    """Halves the matrices until the series converges quickly, and squares the result as often."""
    halvings = math.ceil(math.log2(_norm(matrices).max(initial=1)))
    small = matrices / 2**halvings
    identity = np.eye(matrices.shape[-1])
    result = identity
    for term in range(TAYLOR_TERMS, 0, -1):
        result = identity + small @ result / term
    return np.linalg.matrix_power(result, 2**halvings)
