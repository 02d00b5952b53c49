"""Fast, exact BPE tokenizers, word embeddings and CRF taggers."""

import importlib
import os
from typing import TYPE_CHECKING

from . import _native
from ._native import set_simd_level, simd_level, simd_levels

if TYPE_CHECKING:
    from . import chain
    from . import ray as ray
    from . import torch as torch
    from .bpe.tokenizer import Tokenizer
    from .crf.conll import read_conll, write_conll
    from .crf.crf import CRF
    from .crf.hmm import HMM
    from .crf.scores import evaluate_tags
    from .embed.glove import GloVe
    from .embed.keyed_vectors import KeyedVectors
    from .embed.language_model import LanguageModel
    from .embed.lsa import LSA
    from .embed.phrases import Phrases
    from .embed.pmi import PMI
    from .embed.word2vec import FastText, Word2Vec
    from .ragged import Ragged

__version__ = _native.VERSION
__all__ = [
    "CRF",
    "HMM",
    "LSA",
    "PMI",
    "FastText",
    "GloVe",
    "KeyedVectors",
    "LanguageModel",
    "Phrases",
    "Ragged",
    "Tokenizer",
    "Word2Vec",
    "chain",
    "evaluate_tags",
    "read_conll",
    "set_simd_level",
    "simd_level",
    "simd_levels",
    "write_conll",
]
#: Each is imported on first use, so a worker that only tokenizes does not pay for the rest.
_HOMES = {
    "Tokenizer": ".bpe.tokenizer",
    "read_conll": ".crf.conll",
    "write_conll": ".crf.conll",
    "CRF": ".crf.crf",
    "HMM": ".crf.hmm",
    "evaluate_tags": ".crf.scores",
    "GloVe": ".embed.glove",
    "KeyedVectors": ".embed.keyed_vectors",
    "LanguageModel": ".embed.language_model",
    "LSA": ".embed.lsa",
    "Phrases": ".embed.phrases",
    "PMI": ".embed.pmi",
    "FastText": ".embed.word2vec",
    "Word2Vec": ".embed.word2vec",
    "Ragged": ".ragged",
}

if _level := os.environ.get("LEXMILL_SIMD"):
    set_simd_level(_level)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_native.prepare_for_fork)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in _HOMES:
            globals()[name] = getattr(importlib.import_module(_HOMES[name], __name__), name)
            return globals()[name]
        if name in ("chain", "ray", "torch"):
            return importlib.import_module(f".{name}", __name__)
        raise AttributeError(f"module 'lexmill' has no attribute {name!r}")
