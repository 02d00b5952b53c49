"""Finished vectors, and the questions that can be asked of them."""

import functools
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from .. import _model_file, _native, _sources
from .._job import Job
from .._model_file import Entries, Stored
from .._types import Array, Floats, Integers, Key, Path
from . import evaluation, plots
from .missing import MissingKeyError
from .reading import read_distinct
from .search import inverse_norms, nearest, unit
from .subwords import Ngrams, Tokens, mean_rows

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: A key or a vector, alone or with a weight.
Term = Key | Array | tuple[Key | Array, float]
Ranking = list[tuple[Key, float]]


def _is_one(keys: object) -> bool:
    is_vector = isinstance(keys, np.ndarray) and keys.dtype.kind == "f" and keys.ndim == 1
    return is_vector or isinstance(keys, str) or not isinstance(keys, Iterable)


def _listed(terms: Any) -> list[Any]:
    return [] if terms is None else [terms] if _is_one(terms) else list(terms)


class KeyedVectors:
    """A vector for each key. Keys are all words or all integers, and never row numbers."""

    def __init__(
        self, keys: Iterable[Key] | _native.Keys, vectors: Array, counts: Integers | None = None
    ) -> None:
        self._keys = keys if isinstance(keys, _native.Keys) else _native.Keys(list(keys))
        self.vectors = vectors
        #: How often each key occurred in training, if that is known.
        self.counts = counts
        self._subwords: Ngrams | Tokens | None = None

    @property
    def vectors(self) -> Floats:
        """A row for each key. Call `fill_norms` after changing it in place."""
        return self._vectors

    @vectors.setter
    def vectors(self, vectors: Array) -> None:
        matrix = np.ascontiguousarray(vectors, np.float32)
        if matrix.ndim != 2 or len(matrix) != len(self) or not matrix.shape[1]:
            raise ValueError(f"{len(self)} keys need a row each, not an array of {matrix.shape}")
        self._vectors = matrix
        self.fill_norms()

    def fill_norms(self) -> None:
        """Makes the next query measure the vectors' lengths afresh."""
        vars(self).pop("_scales", None)

    @functools.cached_property
    def _scales(self) -> Floats:
        return inverse_norms(self.vectors)

    @functools.cached_property
    def index_to_key(self) -> list[Key]:
        """The keys in the order of the rows: after training, the most frequent first."""
        return self._keys.tolist()

    @functools.cached_property
    def key_to_index(self) -> dict[Key, int]:
        """Each key's row."""
        rows = self._keys.find_all(self._keys).tolist()
        return dict(zip(self.index_to_key, rows, strict=True))

    @property
    def vector_size(self) -> int:
        """The length of a vector."""
        return int(self.vectors.shape[1])

    def __len__(self) -> int:
        return len(self._keys)

    def __iter__(self) -> Iterator[Key]:
        return iter(self.index_to_key)

    def __repr__(self) -> str:
        return f"<KeyedVectors: {len(self):,} keys, {self.vector_size} dimensions>"

    def __getstate__(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in ("_keys", "_vectors", "counts", "_subwords")}

    def __contains__(self, key: object) -> bool:
        """Whether there is a vector for `key`, be it stored or composed from subwords."""
        return self.has_index_for(key) or self._composed(key) is not None

    def __getitem__(self, keys: Key | Iterable[Key]) -> Floats:
        """The vector of one key, or a matrix for several."""
        if _is_one(keys):
            return self.get_vector(keys)
        listed = _listed(keys)
        vectors, found = self._lookup(_native.Keys(listed), Job(progress=False))
        if not found.all():
            raise MissingKeyError(listed[found.argmin()], self._keys)
        return vectors

    def has_index_for(self, key: object) -> bool:
        """Whether `key` has a row of its own."""
        return self._keys.find(key) is not None

    def get_index(self, key: Key, default: int | None = None) -> int:
        """The row of `key`."""
        index = self._keys.find(key)
        if index is not None:
            return index
        if default is None:
            raise MissingKeyError(key, self._keys)
        return default

    def get_vector(self, key: Any, norm: bool = False) -> Floats:
        """The vector of `key`, of length 1 if `norm`."""
        index = self._keys.find(key)
        vector = self._composed(key) if index is None else self._vectors[index]
        if vector is None:
            raise MissingKeyError(key, self._keys)
        # A view, which `v += ...` must not be able to change the model through.
        vector.flags.writeable = index is None
        return unit(vector) if norm else vector

    def get_mean_vector(
        self,
        keys: Iterable[Key | Array],
        weights: Iterable[float] | None = None,
        pre_normalize: bool = True,
        post_normalize: bool = False,
        ignore_missing: bool = True,
    ) -> Floats:
        """The weighted mean of keys and vectors. `pre_normalize` applies to the keys."""
        terms = _listed(keys)
        if not terms:
            raise ValueError("there are no keys to take the mean of")
        total, weight_sum = np.zeros(self.vector_size, np.float32), 0.0
        for term, weight in zip(
            terms, [1] * len(terms) if weights is None else weights, strict=True
        ):
            if isinstance(term, np.ndarray):
                total += weight * self._checked(term)
            elif not ignore_missing or term in self:
                total += weight * self.get_vector(term, pre_normalize)
            else:
                continue
            weight_sum += abs(weight)
        total /= weight_sum or 1
        return unit(total) if post_normalize else total

    def sentence_vectors(
        self,
        sentences: Iterable[Any],
        *,
        pre_normalize: bool = True,
        lowercase: bool = False,
        split: Literal["whitespace", "words"] = "whitespace",
        threads: int | None = None,
        progress: bool | None = None,
    ) -> Floats:
        """`get_mean_vector` of many lines or word lists. One with no known word gets zeros."""
        with Job(threads, progress) as job:
            splitting = _native.Splitting(lowercase, split == "words", None)
            words, members = read_distinct(sentences, splitting, job)
            vectors, found = self._lookup(words, job)
            members = members.select(found[members.ids])
            vectors = unit(vectors) if pre_normalize else vectors
            return mean_rows(members, vectors, members.lengths, job)

    def similarity(self, w1: Key, w2: Key) -> float:
        """The cosine of two keys."""
        return float(self.get_vector(w1, norm=True) @ self.get_vector(w2, norm=True))

    def distance(self, w1: Key, w2: Key) -> float:
        """1 − `similarity`."""
        return 1 - self.similarity(w1, w2)

    def n_similarity(self, ws1: Sequence[Key], ws2: Sequence[Key]) -> float:
        """The cosine of the means of two sets of keys."""
        first, second = (self.get_mean_vector(keys, None, False, True) for keys in (ws1, ws2))
        return float(first @ second)

    def most_similar(
        self,
        positive: Term | Iterable[Term] | None = None,
        negative: Term | Iterable[Term] | None = None,
        topn: int | None = 10,
        *,
        restrict_vocab: int | None = None,
    ) -> Any:
        """The keys nearest by cosine to the `positive` terms minus the `negative` ones.

        Gives (key, cosine) pairs without the query's own keys, or all cosines if `topn` is None.
        `restrict_vocab` searches only that many of the first keys.
        """
        if isinstance(negative, int) and not self._keys.has_items:
            negative, topn = None, negative  # gensim takes most_similar("word", 5)
        weighted = [
            term if isinstance(term, tuple) else (term, sign)
            for terms, sign in ((positive, 1.0), (negative, -1.0))
            for term in _listed(terms)
        ]
        terms, weights = [term for term, _ in weighted], [weight for _, weight in weighted]
        query = self.get_mean_vector(terms, weights, post_normalize=True, ignore_missing=False)
        scores = self.vectors[:restrict_vocab] @ query
        return self._ranking(scores, self._scales[:restrict_vocab], topn, terms)

    def most_similar_cosmul(
        self,
        positive: Key | Array | Iterable[Key | Array] | None = None,
        negative: Key | Array | Iterable[Key | Array] | None = None,
        topn: int | None = 10,
        restrict_vocab: int | None = None,
    ) -> Any:
        """As `most_similar`, by Levy and Goldberg's (2014) product of shifted cosines."""
        positive, negative = _listed(positive), _listed(negative)
        if not positive:
            raise ValueError("give at least one positive key")
        terms = [*positive, *negative]
        queries = [self._checked(t) if isinstance(t, np.ndarray) else unit(self[t]) for t in terms]
        cosines = (
            np.stack(queries) @ self.vectors[:restrict_vocab].T * self._scales[:restrict_vocab]
        )
        liked, disliked = np.split((1 + cosines) / 2, [len(positive)])
        scores = liked.prod(axis=0) / (disliked.prod(axis=0) + np.float32(1e-6))
        return self._ranking(scores, np.ones_like(scores), topn, terms)

    def similar_by_vector(
        self, vector: Array, topn: int | None = 10, restrict_vocab: int | None = None
    ) -> Any:
        """The keys nearest to a vector."""
        query = np.asarray(vector, np.float32)
        return self.most_similar([query], topn=topn, restrict_vocab=restrict_vocab)

    def similar_by_key(
        self, key: Key, topn: int | None = 10, restrict_vocab: int | None = None
    ) -> Any:
        """The keys nearest to one key."""
        return self.most_similar([key], topn=topn, restrict_vocab=restrict_vocab)

    similar_by_word = similar_by_key

    def neighbors(
        self,
        queries: Iterable[Key] | Array,
        topn: int = 10,
        *,
        restrict_vocab: int | None = None,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> tuple[Integers, Floats]:
        """The rows and cosines of the `topn` nearest keys to each of many keys or vectors."""
        excluded = None
        if isinstance(queries, np.ndarray) and queries.ndim == 2:
            vectors = self._checked(queries, ndim=2)
        else:
            keys = _listed(queries)
            vectors, excluded = self[keys], self._keys.find_all(_native.Keys(keys))[:, None]
        candidates, scales = self.vectors[:restrict_vocab], self._scales[:restrict_vocab]
        with Job(threads, progress) as job:
            return nearest(unit(vectors), candidates, scales, topn, excluded, job)

    def most_similar_batch(
        self, queries: Iterable[Key] | Array, topn: int = 10, **options: Any
    ) -> list[Ranking]:
        """`most_similar` for each of many keys or vectors, with the options of `neighbors`."""
        rows, cosines = self.neighbors(queries, topn, **options)
        key_at = self._keys.__getitem__
        return [
            list(zip(map(key_at, found), values, strict=True))
            for found, values in zip(rows.tolist(), cosines.tolist(), strict=True)
        ]

    def doesnt_match(self, words: Iterable[Key]) -> Key:
        """The key that is furthest from the mean of them all. Unknown ones are ignored."""
        known: list[Key] = [word for word in _listed(words) if word in self]
        if not known:
            raise ValueError("none of these words has a vector")
        vectors = unit(self[known])
        return known[int(np.argmin(vectors @ vectors.mean(axis=0)))]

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
        keys = list(dict.fromkeys([*_listed(words), *(key for pair in arrows for key in pair)]))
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
    ) -> "KeyedVectors":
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
    ) -> "KeyedVectors":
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
        plots.projector(folder, head.index_to_key, head.vectors)

    def _head(self, limit: int | None) -> "KeyedVectors":
        if limit is None or limit >= len(self):
            return self
        counts = None if self.counts is None else self.counts[:limit]
        head = KeyedVectors(map(self._keys.__getitem__, range(limit)), self.vectors[:limit], counts)
        head._subwords = self._subwords
        if isinstance(tokens := self._subwords, Tokens):
            head._subwords = Tokens(tokens.tokenizer, tokens.ids[:limit], head.vectors)
        return head

    def _export(self) -> tuple[dict[str, Any], Entries]:
        facts, entries = self._subwords.export() if self._subwords else ({}, {})
        if self.counts is not None:
            entries["counts"] = np.asarray(self.counts, np.int64)
        return facts, {**entries, "keys": self._keys, "vectors": self.vectors}

    @classmethod
    def _restore(cls, stored: Stored) -> "KeyedVectors":
        keys = stored.keys("keys")
        counts = stored.array("counts", np.int64, len(keys)) if "counts" in stored else None
        vectors = cls(keys, stored.array("vectors", np.float32, len(keys), None), counts)
        if "ngram_vectors" in stored:
            vectors._subwords = Ngrams.restore(stored, vectors.vector_size)
        elif "tokenizer" in stored:
            vectors._subwords = Tokens.restore(stored, vectors.vectors)
        return vectors

    def _lookup(self, keys: _native.Keys, job: Job) -> tuple[Floats, Array]:
        """A vector for each key, and whether there is one. Those without get zeros."""
        rows = self._keys.find_all(keys)
        found = rows >= 0
        if found.all():
            return self.vectors[rows], found
        vectors = np.zeros((len(keys), self.vector_size), np.float32)
        vectors[found] = self.vectors[rows[found]]
        if self._subwords and not keys.has_items:
            missing = np.flatnonzero(~found)
            words = _native.Keys([keys[index] for index in missing.tolist()])
            vectors[missing], parts = self._subwords.compose(words, job)
            found[missing] = parts > 0
        return vectors, found

    def _composed(self, key: object) -> Floats | None:
        if self._subwords is None or not isinstance(key, str):
            return None
        vectors, parts = self._subwords.compose(_native.Keys([key]), Job(1, False))
        return vectors[0] if parts[0] else None

    def _checked(self, vectors: Array, ndim: int = 1) -> Floats:
        if vectors.ndim != ndim or vectors.shape[-1] != self.vector_size:
            raise ValueError(f"expected {self.vector_size} dimensions, not shape {vectors.shape}")
        return vectors.astype(np.float32, copy=False)

    def _ranking(self, scores: Floats, scales: Floats, topn: int | None, terms: list[Any]) -> Any:
        if topn is None:
            return scores * scales
        own = {self._keys.find(term) for term in terms if not isinstance(term, np.ndarray)}
        if topn < 1 or not len(scores):
            return []
        found = _native.top_k(scores, scales, min(topn + len(own), len(scores)))
        return [(self._keys[row], value) for row, value in found if row not in own][:topn]
