"""Fast, exact BPE tokenizers, word embeddings and CRF taggers."""

import importlib
import os
from types import ModuleType

from . import _native, chain
from ._native import set_simd_level, simd_level, simd_levels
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

if _level := os.environ.get("LEXMILL_SIMD"):
    set_simd_level(_level)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_native.prepare_for_fork)


def __getattr__(name: str) -> ModuleType:
    """Imports the adapters on first use, because each needs a heavy extra."""
    if name in ("ray", "torch"):
        return importlib.import_module(f".{name}", __name__)
    raise AttributeError(f"module 'lexmill' has no attribute {name!r}")
