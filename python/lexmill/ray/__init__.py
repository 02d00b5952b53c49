"""Training and tokenizing on a Ray cluster.

A source is a path or `files=` that every machine can read, a Ray Data set, or data in memory.
"""

from typing import Any

from .._types import Source
from ..crf.crf import CRF
from ..embed.word2vec import FastText, Word2Vec
from .bpe import encode, train_tokenizer
from .cluster import WorkerLostError
from .crf import fit_crf
from .embed import fit_vectors

__all__ = ["WorkerLostError", "encode", "fit", "train_tokenizer"]


def fit[Model: (Word2Vec, FastText, CRF)](
    estimator: Model, source: Source | None = None, *, workers: int, **options: Any
) -> Model:
    """Trains a `Word2Vec`, `FastText` or `CRF` on `workers` actors, and returns it.

    The estimator's `threads` is for each worker. See `fit_vectors` and `fit_crf` for the options.
    Afterwards, `traffic_` lists the bytes moved in each round.
    """
    if isinstance(estimator, CRF):
        return fit_crf(estimator, source, workers, **options)
    if isinstance(estimator, Word2Vec | FastText):
        return fit_vectors(estimator, source, workers, **options)
    raise TypeError(f"Ray trains Word2Vec, FastText and CRF, not {type(estimator).__name__}")
