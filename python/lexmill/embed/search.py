"""Exact nearest neighbours by cosine."""

import numpy as np

from .. import _native
from .._job import Job
from .._types import Floats, Integers


def inverse_norms(vectors: Floats) -> Floats:
    """1 / length, or 0 for a vector of zeros."""
    norms = np.sqrt(np.einsum("...i,...i", vectors, vectors))
    inverses: Floats = np.divide(1, norms, out=np.zeros_like(norms), where=norms > 0)
    return inverses


def unit(vectors: Floats) -> Floats:
    return vectors * inverse_norms(vectors)[..., None]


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
    rows, cosines = _native.nearest(np.ascontiguousarray(queries), None, candidates, scales, wanted, job)
    if excluded is None:
        return rows, cosines
    is_excluded = (rows[:, :, None] == excluded[:, None, :]).any(axis=2)
    kept = min(count, wanted - int(is_excluded.sum(axis=1).max(initial=0)))
    order = np.argsort(is_excluded, axis=1, kind="stable")[:, :kept]
    return np.take_along_axis(rows, order, 1), np.take_along_axis(cosines, order, 1)
