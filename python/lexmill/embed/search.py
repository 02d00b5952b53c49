"""Exact nearest neighbours by cosine."""

import numpy as np

from .. import _native
from .._job import Job
from .._types import Floats, Integers

#: Scores computed at a time: enough rows for BLAS to be efficient, in bounded memory.
_BLOCK_SCORES = 1 << 23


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
    rows = np.empty((len(queries), wanted), np.int64)
    cosines = np.empty(rows.shape, np.float32)
    step = max(64, _BLOCK_SCORES // max(1, len(candidates)))
    scores = np.empty((min(step, len(queries)), len(candidates)), np.float32)
    for start in range(0, len(queries) if wanted else 0, step):
        block = slice(start, start + step)
        products = np.matmul(queries[block], candidates.T, out=scores[: len(queries[block])])
        rows[block], cosines[block] = _native.top_k(products, scales, wanted, job)
        job.report("searching", "queries", start, len(queries))
    if excluded is None:
        return rows, cosines
    is_excluded = (rows[:, :, None] == excluded[:, None, :]).any(axis=2)
    kept = min(count, wanted - int(is_excluded.sum(axis=1).max(initial=0)))
    order = np.argsort(is_excluded, axis=1, kind="stable")[:, :kept]
    return np.take_along_axis(rows, order, 1), np.take_along_axis(cosines, order, 1)
