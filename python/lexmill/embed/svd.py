"""Randomized truncated SVD of a sparse matrix (Halko, Martinsson and Tropp, 2011)."""

import numpy as np

from .. import _native
from .._job import Job
from .._types import Array, Floats

_LEAST_OVERSAMPLING = 10
#: The engine works on whole vectors of this many columns.
_LANES = 16
#: Directions this much weaker than the strongest are rounding noise.
_NOISE = 1e-6


def _spectrum(matrix: Floats) -> tuple[Array, Array]:
    """The singular values and right singular vectors of a tall matrix, from its Gram matrix."""
    gram = np.zeros((matrix.shape[1],) * 2)
    for start in range(0, len(matrix), 4096):
        block = matrix[start : start + 4096].astype(np.float64)
        gram += block.T @ block
    squares, vectors = np.linalg.eigh(gram)
    return np.sqrt(squares[::-1].clip(0)), vectors[:, ::-1]


def _inverse(values: Array) -> Array:
    return np.divide(1, values, out=np.zeros_like(values), where=values > _NOISE * values[0])


def _orthonormalize(matrix: Floats) -> Floats:
    values, vectors = _spectrum(matrix)
    return _times(matrix, vectors * _inverse(values))


def _times(matrix: Floats, square: Array) -> Floats:
    """The product, in the matrix's own memory."""
    factor = square.astype(np.float32)
    for start in range(0, len(matrix), 4096):
        matrix[start : start + 4096] = matrix[start : start + 4096] @ factor
    return matrix


def truncated_svd(
    matrix: _native.Sparse, rank: int, iterations: int, seed: int, job: Job
) -> tuple[Floats, Floats]:
    """The `rank` largest singular values, and the right singular vectors as columns."""
    rows, columns = matrix.shape
    if rank > min(rows, columns):
        raise ValueError(
            f"vector_size={rank} is more than the {min(rows, columns)} dimensions that this corpus "
            "has; lower it or min_count"
        )
    width = -(-(rank + _LEAST_OVERSAMPLING) // _LANES) * _LANES
    transposed = matrix.transposed()
    # The basis is kept on the shorter side, where making it orthonormal costs less.
    first, second = (matrix, transposed) if columns <= rows else (transposed, matrix)
    basis = np.random.default_rng(seed).random((min(rows, columns), width), np.float32)
    basis -= 0.5
    for step in range(iterations + 1):
        job.report("factorizing", "passes", step, iterations + 1)
        moved = _orthonormalize(second.multiply(first.multiply(basis, job), job))
        if not moved[:, min(moved.shape) - 1].any():
            # Two products square the range of the values, which can drown the weak ones in noise.
            image = _orthonormalize(first.multiply(basis, job))
            moved = _orthonormalize(second.multiply(image, job))
        basis = moved
    image = first.multiply(basis, job)
    values, rotation = _spectrum(image)
    if columns <= rows:
        vectors = basis @ rotation[:, :rank].astype(np.float32)
    else:
        vectors = image @ (rotation * _inverse(values))[:, :rank].astype(np.float32)
    # A sign is arbitrary, so each vector's largest entry is made positive.
    vectors *= np.where(vectors.max(axis=0) >= -vectors.min(axis=0), 1, -1).astype(np.float32)
    return values[:rank].astype(np.float32), vectors
