"""The corpus reader and the vocabulary that every embedding method shares."""

import copy
from collections.abc import Iterable
from typing import Any, ClassVar, Literal, TypedDict

from .. import _native, _sources
from .._estimator import Estimator
from .._job import Job
from .._model_file import Entries, Stored
from .._types import Floats, Integers, Path, Source
from .keyed_vectors import KeyedVectors
from .splitting import LARGE, Splitting

type Counts = tuple[_native.Keys, Integers]
MAX_VECTOR_SIZE = 2**20 - 4


class Files(TypedDict, total=False):
    """What `fit` takes beside, or in place of, its source."""

    files: Iterable[Path]
    #: The text's field in JSONL, CSV and Parquet files. The default is "text".
    field: str
    encoding: str | None


class Reader(Estimator):
    """A model that reads sentences: lines of text, lists of words, or rows of integers."""

    lowercase: bool = False
    #: "words" keeps only runs of letters, digits and `_`, which drops punctuation.
    split: Literal["whitespace", "words"] = "whitespace"
    min_count: int = 5
    threads: int | None = None
    progress: bool | None = None

    _habits = Estimator._habits | {
        "sentences": "pass them to fit(sentences)",
        "corpus_file": "pass it to fit(path)",
        "size": "use vector_size=",
        "dim": "use vector_size=",
        "iter": "use epochs=",
        "lr": "use alpha=",
        "hs": 'there is no hierarchical softmax; objective="softmax" is the exact one',
        "max_final_vocab": "use max_vocab_size=",
        "callbacks": "pass callback= to fit",
        "compute_loss": "the loss is always kept, in model.losses",
    }
    _ranges = Estimator._ranges | {"min_count": (0, LARGE)}
    _choices: ClassVar[dict[str, tuple[Any, ...]]] = {"split": ("whitespace", "words")}


class CorpusModel(Reader):
    """A model of the words of a corpus, which is read once and kept as ids."""

    vector_size: int = 100
    #: Keeps only this many of the most frequent words.
    max_vocab_size: int | None = None
    #: A trained `Phrases`, whose collocations are read as single words. Its `lowercase` and
    #: `split` apply too.
    phrases: Any = None
    #: Ids and co-occurrences past this many bytes go to a temporary file.
    memory_budget: int = 128 << 20
    #: A corpus with more distinct words than this is refused. Each takes about 100 bytes.
    max_distinct_words: int = 50_000_000
    seed: int = 0

    _ranges = Reader._ranges | {
        "vector_size": (1, MAX_VECTOR_SIZE),
        "max_vocab_size": (1, LARGE),
        "memory_budget": (0, LARGE),
        "max_distinct_words": (1, LARGE),
    }
    _unsaved = (*Reader._unsaved, "phrases", "tokenizer")

    def _splitting(self) -> Splitting:
        return Splitting(self.lowercase, self.split, self.phrases)

    def _read(
        self, parts: Iterable[Any], job: Job, splitting: Splitting | None = None
    ) -> _native.Corpus:
        self._check_values()
        rules = (splitting or self._splitting()).engine()
        return _native.Corpus(parts, rules, self.memory_budget, self.max_distinct_words, job)

    def _select(self, counts: Counts, known: _native.Keys | None = None) -> Counts:
        return _native.Keys.select(counts, self.min_count, self.max_vocab_size, known)

    def _read_frequent(
        self, source: Source | None, files: Files, job: Job
    ) -> tuple[_native.Corpus, Counts]:
        """The corpus without its rare words, and the words that are left."""
        corpus = self._read(_sources.corpus_parts(source, **files), job)
        vocabulary = self._select(corpus.counts())
        corpus.restrict(vocabulary, None, job)
        return corpus, vocabulary

    def _set_vectors(self, keys: _native.Keys, vectors: Floats, counts: Integers) -> None:
        self.wv = KeyedVectors(keys, vectors, counts)
        # A copy, since the caller may train those phrases again.
        self.wv._splitting = self._splitting()._replace(phrases=copy.copy(self.phrases))

    def _export(self) -> tuple[dict[str, Any], Entries]:
        return self.wv._export()

    def _restore(self, stored: Stored) -> None:
        self.wv = KeyedVectors._restore(stored)
        self.phrases = copy.copy(self.wv._splitting.phrases)
