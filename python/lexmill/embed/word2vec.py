"""Word2Vec and FastText."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, Literal

import numpy as np

from .. import _native
from .._job import Job
from .._model_file import Entries, Stored, to_json
from .._types import Array, Floats, Integers
from ..bpe.tokenizer import Tokenizer
from ..ragged import Ragged
from .iterative import INPUT, OUTPUT, IterativeModel, Trainer, first_rows
from .keyed_vectors import KeyedVectors
from .reading import Counts
from .subwords import Ngrams, Tokens, mean_rows, split_words, token_keys


class WindowModel(IterativeModel):
    """Predicts words from the words around them, by Hogwild SGD."""

    #: 1 for skip-gram, 0 for CBOW.
    sg: int = 1
    objective: Literal["negative", "nce", "softmax"] = "negative"
    #: The reach on each side. None is the whole sentence or basket.
    window: int | None = 5
    #: Whether each window's reach is drawn between 1 and `window`.
    shrink_windows: bool = True
    negative: int = 5
    #: Noise words are drawn in proportion to their count to this power.
    ns_exponent: float = 0.75
    #: The threshold for thinning frequent words. None is 1e-4, but spares counts under 1,000.
    sample: float | None = None
    #: The learning rate at the start. None is 0.045, and less for long vectors and for FastText.
    alpha: float | None = None
    #: The learning rate at the end.
    min_alpha: float = 0.0001

    _ranges = IterativeModel._ranges | {
        "negative": (1, 10_000),
        "ns_exponent": (-10.0, 10.0),
        "sample": (0.0, 1.0),
        "min_alpha": (0.0, 1e30),
    }
    _choices = IterativeModel._choices | {"sg": (0, 1), "objective": ("negative", "nce", "softmax")}

    def _options(self) -> str:
        options = {**self._saved_params(), "architecture": "skip_gram" if self.sg else "cbow"}
        return to_json(options | {"alpha": self._first_alpha()})

    def _first_alpha(self) -> float:
        return self.alpha or self._default_alpha()

    def _default_alpha(self) -> float:
        # A step moves a score by the squared length of a vector, which grows with its size.
        return min(0.045, max(0.025, 0.05 * math.pow(100 / self.vector_size, 1 / 3)))

    def _export(self) -> tuple[dict[str, Any], Entries]:
        facts, entries = super()._export()
        return facts, {**entries, "output_vectors": self.output_vectors}

    def _restore(self, stored: Stored) -> None:
        super()._restore(stored)
        self.output_vectors: Floats = stored.array(
            "output_vectors", np.float32, *self.wv.vectors.shape
        )


class Word2Vec(WindowModel):
    """Skip-gram or CBOW vectors for words, BPE tokens or integer items.

    After `fit`, `wv` holds the input vectors, and `output_vectors` the matching context vectors.
    """

    #: Trains vectors for this tokenizer's tokens, from which `wv` composes any word's vector.
    tokenizer: Tokenizer | None = None

    def _read_units(self, parts: Iterable[Any], job: Job) -> _native.Corpus:
        corpus = self._read(parts, job)
        if self.tokenizer is not None:
            tokens = split_words(self.tokenizer, corpus.counts()[0], job)
            corpus.expand((tokens.ids, tokens.offsets), job)
        return corpus

    def _units(self) -> _native.Keys:
        tokens = self.wv._subwords
        if not isinstance(tokens, Tokens):
            return self.wv._keys
        own, trained = self.tokenizer, tokens.tokenizer
        if own is not trained and (own is None or own.merges != trained.merges):
            raise ValueError("the tokenizer has changed since training; use fit to start afresh")
        return _native.Keys(tokens.ids.tolist())

    def _names(self, units: _native.Keys) -> _native.Keys:
        if self.tokenizer is None:
            return units
        return token_keys(self.tokenizer, np.array(units.tolist()))

    def _trainer(
        self, corpus: _native.Corpus, vocabulary: Counts, job: Job
    ) -> _native.EmbeddingTrainer:
        corpus.restrict(vocabulary, None, job)
        return _native.EmbeddingTrainer.sampled(self._options(), corpus, None, job)

    def _put_initial(
        self, trainer: Trainer, keys: _native.Keys, initial: KeyedVectors, job: Job
    ) -> None:
        super()._put_initial(trainer, self._names(keys), initial, job)

    def _put_weights(self, trainer: Trainer, keys: _native.Keys) -> None:
        trainer.set_rows(INPUT, *first_rows(self.wv.vectors))
        trainer.set_rows(OUTPUT, *first_rows(self.output_vectors))

    def _take_weights(self, vocabulary: Counts, inputs: Floats, outputs: Floats, job: Job) -> None:
        units, counts = vocabulary
        self._set_vectors(self._names(units), inputs, counts)
        self.output_vectors = outputs
        if self.tokenizer is not None:
            self.wv._subwords = Tokens(self.tokenizer, np.array(units.tolist()), inputs)

    def _restore(self, stored: Stored) -> None:
        super()._restore(stored)
        if isinstance(self.wv._subwords, Tokens):
            self.tokenizer = self.wv._subwords.tokenizer


class FastText(WindowModel):
    """Word2Vec in which a word is the mean of its own row and those of its character n-grams.

    `wv` then has a vector for any word, seen or not.
    """

    min_n: int = 3
    max_n: int = 6
    #: N-grams are hashed to this many buckets. Only those that occur take memory.
    bucket: int = 2_000_000

    _ranges = WindowModel._ranges | {"min_n": (1, 100), "max_n": (0, 100), "bucket": (1, 2**31)}

    def _default_alpha(self) -> float:
        return 0.85 * super()._default_alpha()

    def _shape(self) -> tuple[int, int, int]:
        return self.min_n, self.max_n, self.bucket

    def _parts(self, words: _native.Keys) -> tuple[Ragged, Integers]:
        """The input rows of each word, and the buckets whose rows follow those of the words."""
        if words.has_items:
            raise ValueError("FastText needs words, not integers; use Word2Vec")
        buckets, offsets = words.ngram_buckets(*self._shape())
        is_used = np.zeros(self.bucket, bool)
        is_used[buckets] = True
        rows = np.cumsum(is_used, dtype=np.uint32)[buckets] + np.uint32(len(words) - 1)
        own = np.arange(len(offsets))
        parts = Ragged(np.insert(rows, offsets[:-1], own[:-1]), offsets + own)
        return parts, np.flatnonzero(is_used)

    def _input_counts(self, keys: _native.Keys, *counts: Integers) -> Sequence[Array]:
        parts, _ = self._parts(keys)
        return [np.bincount(parts.ids, np.repeat(own, parts.lengths)) for own in counts]

    def _trainer(
        self, corpus: _native.Corpus, vocabulary: Counts, job: Job
    ) -> _native.EmbeddingTrainer:
        parts, _ = self._parts(vocabulary[0])
        corpus.restrict(vocabulary, None, job)
        subwords = (parts.ids, parts.offsets)
        return _native.EmbeddingTrainer.sampled(self._options(), corpus, subwords, job)

    def _put_initial(
        self, trainer: Trainer, keys: _native.Keys, initial: KeyedVectors, job: Job
    ) -> None:
        # The word's own row makes up for its n-grams, which start near zero.
        vectors, found = initial._lookup(keys, job)
        vectors *= self._parts(keys)[0].lengths[:, None]
        scaled = KeyedVectors([keys[row] for row in np.flatnonzero(found).tolist()], vectors[found])
        super()._put_initial(trainer, keys, scaled, job)

    def _put_weights(self, trainer: Trainer, keys: _native.Keys) -> None:
        ngrams = self.wv._subwords
        if not isinstance(ngrams, Ngrams) or ngrams.used is None or ngrams.shape != self._shape():
            raise ValueError("min_n, max_n or bucket has changed; use fit to start afresh")
        rows = len(keys) + np.searchsorted(self._parts(keys)[1], ngrams.used)
        trainer.set_rows(INPUT, *first_rows(self._word_rows))
        trainer.set_rows(INPUT, rows, ngrams.rows)
        trainer.set_rows(OUTPUT, *first_rows(self.output_vectors))

    def _take_weights(self, vocabulary: Counts, inputs: Floats, outputs: Floats, job: Job) -> None:
        words, counts = vocabulary
        parts, used = self._parts(words)
        self._set_vectors(words, mean_rows(parts, inputs, parts.lengths, job), counts)
        self.wv._subwords = Ngrams(self._shape(), used, inputs[len(words) :])
        self._word_rows, self.output_vectors = inputs[: len(words)], outputs

    def _export(self) -> tuple[dict[str, Any], Entries]:
        facts, entries = super()._export()
        return facts, {**entries, "word_rows": self._word_rows}

    def _restore(self, stored: Stored) -> None:
        super()._restore(stored)
        self._word_rows = stored.array("word_rows", np.float32, *self.wv.vectors.shape)
