"""A CRF from the gradients of shards. The driver chooses the features and runs L-BFGS."""

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from .. import _native
from .._job import Job
from .._types import Floats
from ..crf.conll import read_conll
from ..crf.crf import CRF, Objective
from ..crf.data import Sentences, TrainingData
from ..crf.schemes import Label
from .cluster import Cluster


class _Shard:
    def __init__(self, threads: int) -> None:
        self._job = Job(threads, False)

    def read(
        self, own: tuple[Any, Any, Any], tagger: _native.Tagger, ids: dict[Label, int]
    ) -> None:
        sentences, labels, weights = own
        gold = _native.Labels(labels, ids, False)
        self._examples = _native.CrfShard(tagger, sentences, gold, weights, self._job)

    def gradient(self, weights: Floats) -> tuple[float, Floats]:
        return self._examples.gradient(weights, self._job)


def fit_crf(
    model: CRF,
    source: Any,
    workers: int,
    X_dev: Sentences | None = None,
    y_dev: Iterable[Sequence[Label]] | None = None,
    sample_weight: Iterable[float] | None = None,
) -> CRF:
    """`source` is a CoNLL file, or the pair (X, y)."""
    if model.algorithm not in (None, "lbfgs"):
        raise ValueError(f'only algorithm="lbfgs" can be shared out, not {model.algorithm!r}')
    is_path = isinstance(source, str | os.PathLike)
    if not is_path and not (isinstance(source, tuple) and len(source) == 2):
        raise TypeError("the source of a CRF is a CoNLL file, or the pair (X, y)")
    X, y = read_conll(source) if is_path else source
    labels, traffic = [list(own) if isinstance(own, Iterator) else own for own in y], []

    with Cluster(_Shard, workers, model.threads) as cluster:

        def distribute(
            tagger: _native.Tagger, data: TrainingData, weights: Floats | None
        ) -> Objective:
            def shard(own: slice) -> tuple[Any, ...]:
                return (
                    data.sentences[own],
                    labels[own],
                    None if weights is None else weights[own].copy(),
                )

            shards = (shard(slice(index, None, workers)) for index in range(workers))
            list(cluster.call("read", tagger, data.ids, each=shards))
            return objective

        def objective(weights: Floats) -> tuple[float, Floats]:
            total, gradient = 0.0, np.zeros_like(weights)
            for loss, own in cluster.call("gradient", weights):
                total += loss
                gradient += own
            traffic.append(2 * workers * weights.nbytes)
            return total, gradient

        model._fit(X, labels, X_dev, y_dev, sample_weight, distribute)
    vars(model)["traffic_"] = traffic
    return model
