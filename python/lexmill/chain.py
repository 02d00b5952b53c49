"""Linear-chain inference on batches of NumPy scores.

`emissions` is (batch, steps, tags), and `transitions` is [from, to]. `lengths`, or a boolean `mask`
of (batch, steps), says which steps count; the others are skipped, and hold -1 in paths and 0 in
marginals. A score of -inf excludes the paths through it. Scores are computed as float32.
"""

import os
from typing import Any, TypedDict, Unpack

import numpy as np

from . import _native
from ._job import Job
from ._types import Array, Floats, Integers
from .crf.schemes import Constraints, constraints

__all__ = ["Constraints", "constraints", "forward_backward", "nbest", "sample", "viterbi"]


class Options(TypedDict, total=False):
    """What every function here takes."""

    #: Scores of the first and of the last tag.
    start: Array | None
    end: Array | None
    mask: Array | None
    constraints: Constraints | None
    threads: int | None


def viterbi(
    emissions: Array, transitions: Array, lengths: Array | None = None, **options: Unpack[Options]
) -> tuple[Integers, Array]:
    """The best path of each sequence, as (batch, steps), and its score."""
    paths, scores = nbest(emissions, transitions, lengths, 1, **options)
    return paths[:, 0], scores[:, 0]


def nbest(
    emissions: Array,
    transitions: Array,
    lengths: Array | None = None,
    n: int = 5,
    **options: Unpack[Options],
) -> tuple[Integers, Array]:
    """The `n` best paths, as (batch, n, steps), and their scores. Missing ones score -inf."""
    scores, job = _prepare(emissions, transitions, lengths, **options)
    paths, values = _native.Chains.best_paths(scores, _count(n), job)
    batch, steps = scores[1].shape
    return paths.reshape(batch, n, steps), values.reshape(batch, n)


def forward_backward(
    emissions: Array, transitions: Array, lengths: Array | None = None, **options: Unpack[Options]
) -> tuple[Array, Floats]:
    """Each sequence's log Z, and the probability of each tag at each step."""
    scores, job = _prepare(emissions, transitions, lengths, **options)
    log_z, (marginals, _, _) = _native.Chains.expectations(scores, None, job)
    return log_z, marginals.reshape(scores[0].shape)


def sample(
    emissions: Array,
    transitions: Array,
    lengths: Array | None = None,
    n: int = 1,
    *,
    seed: int | None = None,
    **options: Unpack[Options],
) -> Integers:
    """`n` paths drawn from each sequence's distribution, as (batch, n, steps)."""
    scores, job = _prepare(emissions, transitions, lengths, **options)
    drawn = int.from_bytes(os.urandom(8), "little") if seed is None else seed % 2**64
    batch, steps = scores[1].shape
    return _native.Chains.sample(scores, _count(n), drawn, job).reshape(batch, n, steps)


def _count(n: int) -> int:
    if not 1 <= n < 2**31:
        raise ValueError(f"n must be at least 1 and below 2**31, not {n}")
    return n


def _shaped(name: str, values: Any, dtype: Any, shape: tuple[int, ...]) -> Array:
    array = np.ascontiguousarray(values, dtype)
    if array.shape != shape:
        raise ValueError(f"{name} must have the shape {shape}, not {array.shape}")
    return array


def _prepare(
    emissions: Array,
    transitions: Array,
    lengths: Array | None,
    start: Array | None = None,
    end: Array | None = None,
    mask: Array | None = None,
    constraints: Constraints | None = None,
    threads: int | None = None,
) -> tuple[tuple[Array, ...], Job]:
    emissions = np.ascontiguousarray(emissions, np.float32)
    if emissions.ndim != 3:
        raise ValueError(f"emissions must be (batch, steps, tags), not {emissions.shape}")
    batch, steps, tags = emissions.shape
    if mask is not None and np.less(mask, 0).any():
        raise ValueError("mask has negative values; give 1 for a step to keep and 0 to skip")
    kept = (
        np.ones((batch, steps), bool)
        if mask is None
        else _shaped("mask", mask, bool, (batch, steps))
    )
    if lengths is not None:
        ends = _shaped("lengths", lengths, np.int64, (batch,))
        if ((ends < 0) | (ends > steps)).any():
            raise ValueError(f"lengths must be between 0 and the {steps} steps")
        kept = kept & (np.arange(steps) < ends[:, None])
    scores = [_shaped("transitions", transitions, np.float32, (tags, tags))] + [
        np.zeros(tags, np.float32) if own is None else _shaped(name, own, np.float32, (tags,))
        for name, own in (("start", start), ("end", end))
    ]
    for at, own in enumerate(constraints or ()):
        scores[at] = scores[at] + _shaped("constraints", own, np.float32, scores[at].shape)
    return (emissions, kept, *scores), Job(threads, False)
