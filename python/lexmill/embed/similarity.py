"""Questions about which vectors are near each other."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from .. import _native
from .._job import Job
from .._types import Array, Floats, Integers, Key
from .search import cosine, nearest, unit
from .vector_table import VectorTable, listed

#: A key or a vector, alone or with a weight.
type Term = Key | Array | tuple[Key | Array, float]
type Ranking = list[tuple[Key, float]]


class SimilarityQueries(VectorTable):
    """The part of `KeyedVectors` that compares vectors, under gensim's names."""

    def similarity(self, w1: Key, w2: Key) -> float:
        """The cosine of two keys."""
        return cosine(self.get_vector(w1), self.get_vector(w2))

    def distance(self, w1: Key, w2: Key) -> float:
        """1 − `similarity`."""
        return 1 - self.similarity(w1, w2)

    def n_similarity(self, ws1: Sequence[Key], ws2: Sequence[Key]) -> float:
        """The cosine of the means of two sets of keys."""
        return cosine(*(self.get_mean_vector(keys, pre_normalize=False) for keys in (ws1, ws2)))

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
        `restrict_vocab` searches only that many of the first keys. A zero vector has no neighbours.
        """
        if isinstance(negative, int) and not self._keys.has_items:
            negative, topn = None, negative  # as in most_similar("word", 5)
        if isinstance(positive, dict) or isinstance(negative, dict):
            raise TypeError("for weights, pass (key, weight) pairs, such as list(weights.items())")
        weighted = [
            term if isinstance(term, tuple | list) else (term, sign)
            for terms, sign in ((positive, 1.0), (negative, -1.0))
            for term in listed(terms)
        ]
        terms, weights = [term for term, _ in weighted], [weight for _, weight in weighted]
        query = self.get_mean_vector(terms, weights, post_normalize=True, ignore_missing=False)
        if topn is not None and not query.any():
            return []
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
        positive, negative = listed(positive), listed(negative)
        if not positive:
            raise ValueError("give at least one positive key")
        terms = [*positive, *negative]
        queries = [self._checked(t) if isinstance(t, np.ndarray) else unit(self[t]) for t in terms]
        if topn is not None and not any(map(np.any, queries)):
            return []
        candidates, halves = self.vectors[:restrict_vocab], self._scales[:restrict_vocab] / 2
        shifted = [candidates.dot(query) * halves + 0.5 for query in queries]
        liked, disliked = math.prod(shifted[: len(positive)]), math.prod(shifted[len(positive) :])
        scores = np.asarray(liked / (disliked + 1e-6))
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
            keys = listed(queries)
            vectors, excluded = self[keys], self._keys.find_all(_native.Keys(keys))[:, None]
        candidates, scales = self.vectors[:restrict_vocab], self._scales[:restrict_vocab]
        with Job(threads, progress) as job:
            return nearest(unit(vectors), candidates, scales, topn, excluded, job)

    def most_similar_batch(
        self, queries: Iterable[Key] | Array, topn: int = 10, **options: Any
    ) -> list[Ranking]:
        """`most_similar` for each of many keys or vectors, with the options of `neighbors`."""
        terms = queries if getattr(queries, "ndim", 1) == 2 else listed(queries)
        rows, cosines = self.neighbors(terms, topn, **options)
        key_at = self._keys.__getitem__
        return [
            list(zip(map(key_at, found), values, strict=True))
            if any(values) or self.get_mean_vector([term]).any()
            else []
            for term, found, values in zip(terms, rows.tolist(), cosines.tolist(), strict=True)
        ]

    def doesnt_match(self, words: Iterable[Key]) -> Key:
        """The key that is furthest from the mean of them all. Unknown ones are ignored."""
        known: list[Key] = [word for word in listed(words) if word in self]
        if not known:
            raise ValueError("none of these words has a vector")
        vectors = unit(self[known])
        return known[int(vectors.dot(vectors.sum(axis=0)).argmin())]

    def _ranking(self, scores: Floats, scales: Floats, topn: int | None, terms: list[Any]) -> Any:
        if topn is None:
            return scores * scales
        own = {self._keys.find(term) for term in terms if not isinstance(term, np.ndarray)}
        if topn < 1 or not len(scores):
            return []
        found = _native.top_k(scores, scales, min(topn + len(own), len(scores)))
        return [(self._keys[row], value) for row, value in found if row not in own][:topn]
