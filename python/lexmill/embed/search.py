"""Exact nearest neighbours by cosine."""

import math

import numpy as np

from .. import _native
from .._job import Job
from .._types import Floats, Integers

_TINY = np.finfo(np.float32).tiny


def inverse_norms(vectors: Floats) -> Floats:
    """1 / length. It is finite for a vector of zeros, which so stays zeros when scaled."""
    inverses: Floats = 1 / np.sqrt(np.einsum("...i,...i", vectors, vectors) + _TINY)
    return inverses


def unit(vectors: Floats) -> Floats:
    if vectors.ndim == 1:
        return vectors / (math.sqrt(vectors.dot(vectors)) or 1)
    return vectors * inverse_norms(vectors)[..., None]


def cosine(first: Floats, second: Floats) -> float:
    lengths = math.sqrt(first.dot(first)) * math.sqrt(second.dot(second))
    return float(first.dot(second)) / (lengths or 1)


def nearest(
    queries: Floats,
    candidates: Floats,
    scales: Floats,
    count: int,
    excluded: Integers | None,
    job: Job,
) -> tuple[Integers, Floats]:
    """The rows and cosines of the best candidates for each unit query.

    `scales` are the candidates' inverse norms. A row of `excluded` lists rows to pass over.
    """
    if count < 1:
        raise ValueError(f"topn must be at least 1, not {count}")
    spare = 0 if excluded is None else excluded.shape[1]
    wanted = min(count + spare, len(candidates))
    rows, cosines = _native.nearest(
        np.ascontiguousarray(queries), None, candidates, scales, wanted, job
    )
    if excluded is None:
        return rows, cosines
    is_excluded = (rows[:, :, None] == excluded[:, None, :]).any(axis=2)
    kept = min(count, wanted - int(is_excluded.sum(axis=1).max(initial=0)))
    order = np.argsort(is_excluded, axis=1, kind="stable")[:, :kept]
    return np.take_along_axis(rows, order, 1), np.take_along_axis(cosines, order, 1)
