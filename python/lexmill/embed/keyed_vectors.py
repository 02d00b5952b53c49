"""Finished vectors, with their files, test sets and pictures."""

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _model_file, _native, _sources
from .._job import Job
from .._model_file import Entries, Stored
from .._types import Key, Path
from . import evaluation, plots
from .search import unit
from .similarity import SimilarityQueries
from .splitting import Splitting
from .subwords import Ngrams, Tokens
from .vector_table import listed

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class KeyedVectors(SimilarityQueries):
    """A vector for each key. Keys are all words or all integers, and never row numbers."""

    def evaluate_word_analogies(
        self,
        analogies: Path,
        restrict_vocab: int = 300_000,
        case_insensitive: bool = True,
        dummy4unknown: bool = False,
        *,
        encoding: str | None = None,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> tuple[float, list[dict[str, Any]]]:
        """Accuracy on a file like word2vec's questions-words.txt, and each section's answers."""
        sections = evaluation.read_analogies(analogies, encoding)
        words = evaluation.Words(self, restrict_vocab, case_insensitive)
        with Job(threads, progress) as job:
            return evaluation.score_analogies(words, sections, dummy4unknown, job)

    def evaluate_word_pairs(
        self,
        pairs: Path,
        delimiter: str | None = None,
        encoding: str | None = None,
        restrict_vocab: int = 300_000,
        case_insensitive: bool = True,
        dummy4unknown: bool = False,
    ) -> evaluation.PairScores:
        """Pearson's and Spearman's correlation with a file of "word word score" rows."""
        words = evaluation.Words(self, restrict_vocab, case_insensitive)
        rated = evaluation.read_pairs(pairs, delimiter, encoding)
        return evaluation.score_pairs(words, rated, dummy4unknown)

    def plot(
        self,
        words: Iterable[Key] = (),
        pairs: Iterable[tuple[Key, Key]] = (),
        *,
        ax: "Axes | None" = None,
        path: Path | None = None,
    ) -> "Axes":
        """Draws a 2-D PCA of words, with an arrow for each pair, and saves it if given a path."""
        arrows = list(pairs)
        keys = list(dict.fromkeys([*listed(words), *(key for pair in arrows for key in pair)]))
        return plots.words(keys, unit(self[keys]), arrows, ax, path)

    @classmethod
    def load(
        cls,
        path: Path,
        *,
        limit: int | None = None,
        encoding: str | None = None,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> KeyedVectors:
        """Reads the vectors of any lexmill model, or a word2vec, GloVe or fastText file.

        The format is told from the content, and other tools' files may be compressed. `limit` takes
        only that many of the first keys.
        """
        if limit is not None and limit < 1:
            raise ValueError(f"limit must be at least 1, not {limit}")
        if os.fspath(path) != "-" and _native.ModelFile.is_at(path):
            with _model_file.load(path, None) as stored:
                if "vectors" not in stored:
                    raise ValueError(f"the file holds a {stored.kind}, which has no word vectors")
                return cls._restore(stored)._head(limit)
        with Job(threads, progress) as job:
            label = _sources.encoding_label(encoding)
            keys, matrix, ngrams = _native.read_vectors(path, limit, label, job)
        vectors = cls(keys, matrix)
        if ngrams:
            min_n, max_n, rows = ngrams
            vectors._subwords = Ngrams((min_n, max_n, len(rows)), None, rows)
        return vectors

    @classmethod
    def load_word2vec_format(
        cls, fname: Path, *, binary: bool = False, no_header: bool = False, **options: Any
    ) -> KeyedVectors:
        """gensim's name for `load`, which sees `binary` and `no_header` for itself."""
        return cls.load(fname, **options)

    def save(self, path: Path) -> None:
        """Writes lexmill's own format, which opens memory-mapped and keeps subwords."""
        _model_file.save(path, "KeyedVectors", *self._export())

    def save_word2vec_format(
        self, fname: Path, *, binary: bool = False, threads: int | None = None
    ) -> None:
        """Writes word2vec's text or binary format. Integer keys are written as their digits."""
        keys = _native.Keys(list(map(str, self))) if self._keys.has_items else self._keys
        with Job(threads) as job:
            _native.write_word2vec(fname, keys, self.vectors, binary, job)

    def save_projector(self, folder: Path, limit: int | None = None) -> None:
        """Writes a folder that `tensorboard --logdir` and the online projector open."""
        head = self._head(limit)
        plots.projector(folder, list(head), head.vectors)

    def _head(self, limit: int | None) -> KeyedVectors:
        if limit is None or limit >= len(self):
            return self
        counts = None if self.counts is None else self.counts[:limit]
        head = KeyedVectors(self._keys.tolist(limit), self.vectors[:limit], counts)
        head._subwords, head._splitting = self._subwords, self._splitting
        if isinstance(tokens := self._subwords, Tokens):
            head._subwords = Tokens(tokens.tokenizer, tokens.ids[:limit], head.vectors)
        return head

    def _export(self) -> tuple[dict[str, Any], Entries]:
        facts, entries = self._subwords.export() if self._subwords else ({}, {})
        if self.counts is not None:
            entries["counts"] = np.asarray(self.counts, np.int64)
        more_facts, more_entries = self._splitting.export()
        return facts | more_facts, {
            **more_entries,
            **entries,
            "keys": self._keys,
            "vectors": self.vectors,
        }

    @classmethod
    def _restore(cls, stored: Stored) -> KeyedVectors:
        keys = stored.keys("keys")
        counts = stored.array("counts", np.int64, len(keys)) if "counts" in stored else None
        vectors = cls(keys, stored.array("vectors", np.float32, len(keys), None), counts)
        vectors._splitting = Splitting.restore(stored)
        if "ngram_vectors" in stored:
            vectors._subwords = Ngrams.restore(stored, vectors.vector_size)
        elif "tokenizer" in stored:
            vectors._subwords = Tokens.restore(stored, vectors.vectors)
        return vectors
