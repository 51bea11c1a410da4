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


def _roundings(x: Bounded) -> float:
    return LEAST_ROUNDINGS + math.sqrt(x.shape[-1])


def _perturbation(x: Bounded) -> Array:
    """The norm of the change to `x` that its own errors and the roundings of a stable algorithm amount to."""
    # The errors have mixed signs, so the norm of their matrix is about the length of one column.
    inherited = np.linalg.norm(x.error, axis=-2, keepdims=True).max(-1, keepdims=True)
    return inherited + _roundings(x) * _norm(x.value)


def _result(x: Bounded, value: Array, error: Array, pullback: Pullback) -> Bounded:
    return Bounded(value, np.broadcast_to(error, value.shape), parents=[(x, pullback)])


def inverse(x: Bounded) -> Bounded:
    def pullback(grad: Bounded) -> Bounded:
        factor = transposed(inverse(x))
        return -(factor @ grad @ factor)

    value = np.linalg.inv(x.value)
    return _result(x, value, _perturbation(x) * _norm(value) ** 2, pullback)


def pseudoinverse(x: Bounded) -> Bounded:
    """`x` may have any shape, and must have full rank."""
    if x.shape[-2] < x.shape[-1]:
        return transposed(pseudoinverse(transposed(x)))
    return inverse(transposed(x) @ x) @ transposed(x)


def log_determinant(x: Bounded) -> Bounded:
    """The logarithm of the determinant's absolute value."""

    def pullback(grad: Bounded) -> Bounded:
        return grad.reshape((*grad.shape, 1, 1)) * transposed(inverse(x))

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
        middle = (transposed(lower) @ grad) * (is_lower - np.eye(order) / 2)
        return transposed(undone) @ middle @ undone

    return factor()


def eigenvalues(x: Bounded) -> Bounded:
    """Those of a symmetric matrix, in ascending order."""
    x = symmetrised(x)

    def pullback(grad: Bounded) -> Bounded:
        vectors = eigenvectors(x)
        return (vectors * as_row(grad)) @ transposed(vectors)

    return _result(x, np.linalg.eigh(x.value)[0], _perturbation(x)[..., 0], pullback)


def eigenvectors(x: Bounded) -> Bounded:
    """The columns belong to `eigenvalues`, which must all differ. The sign of each column is arbitrary."""
    x = symmetrised(x)
    identity = np.eye(x.shape[-1])

    def pullback(grad: Bounded) -> Bounded:
        vectors = eigenvectors(x)
        row = as_row(eigenvalues(x))
        # The identity keeps a division by zero off the diagonal, which is then left out.
        gaps = (row - transposed(row)).where(identity == 0) + identity
        mixing = (transposed(vectors) @ grad / gaps).where(identity == 0)
        return vectors @ mixing @ transposed(vectors)

    values, vectors = np.linalg.eigh(x.value)
    # A perturbation mixes each vector with every other, and more so the closer their eigenvalues are.
    gaps = values[..., None, :] - values[..., :, None]
    closeness = (1 - identity) / (gaps + identity)
    sensitivity = np.sqrt(np.square(vectors) @ np.square(closeness))
    return _result(x, vectors, _perturbation(x) * sensitivity + _roundings(x), pullback)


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
