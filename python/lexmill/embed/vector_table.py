"""Finished vectors, and how they are looked up."""

import functools
import numbers
from collections.abc import Iterable, Iterator
from typing import Any, Literal

import numpy as np

from .. import _native
from .._job import Job
from .._types import Array, Floats, Integers, Key
from .missing import MissingKeyError
from .search import inverse_norms, unit
from .splitting import Splitting, read_distinct
from .subwords import Ngrams, Tokens, mean_rows


def is_one(keys: object) -> bool:
    if type(keys) is list:
        return False
    is_vector = isinstance(keys, np.ndarray) and keys.dtype.kind == "f" and keys.ndim == 1
    return is_vector or isinstance(keys, str) or not isinstance(keys, Iterable)


def listed(terms: Any) -> list[Any]:
    return [] if terms is None else [terms] if is_one(terms) else list(terms)


class VectorTable:
    """The part of `KeyedVectors` that finds and composes vectors."""

    #: That of the model which made the vectors.
    _splitting = Splitting()

    def __init__(
        self, keys: Iterable[Key] | _native.Keys, vectors: Array, counts: Integers | None = None
    ) -> None:
        self._keys = keys if isinstance(keys, _native.Keys) else _native.Keys(list(keys))
        self._subwords: Ngrams | Tokens | None = None
        self.vectors = vectors
        #: How often each key occurred in training, if that is known.
        self.counts = counts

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
        if isinstance(tokens := self._subwords, Tokens):
            self._subwords = Tokens(tokens.tokenizer, tokens.ids, matrix)
        vars(self).pop("_read_only", None)
        self.fill_norms()

    def fill_norms(self) -> None:
        """Makes the next query measure the vectors' lengths afresh."""
        vars(self).pop("_scales", None)

    @functools.cached_property
    def _read_only(self) -> Floats:
        """Its rows are views that `v += ...` cannot change the model through."""
        view = self._vectors.view()
        view.flags.writeable = False
        return view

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
        return dict(zip(self, self._keys.find_all(self._keys).tolist(), strict=True))

    def __setattr__(self, name: str, value: object) -> None:
        if name in ("index_to_key", "key_to_index"):
            raise AttributeError(
                f"setting {name} would do nothing; for other keys, make KeyedVectors(keys, vectors)"
            )
        super().__setattr__(name, value)

    @property
    def vector_size(self) -> int:
        """The length of a vector."""
        return int(self.vectors.shape[1])

    def __len__(self) -> int:
        return len(self._keys)

    def __iter__(self) -> Iterator[Key]:
        return iter(self._keys.tolist())

    def __repr__(self) -> str:
        return f"<KeyedVectors: {len(self):,} keys, {self.vector_size} dimensions>"

    def __getstate__(self) -> dict[str, Any]:
        names = ("_keys", "_vectors", "counts", "_subwords", "_splitting")
        return {name: getattr(self, name) for name in names}

    def __contains__(self, key: object) -> bool:
        """Whether there is a vector for `key`, be it stored or composed from subwords."""
        if self.has_index_for(key):
            return True
        if isinstance(self._subwords, Ngrams) and isinstance(key, str):
            return self._subwords.covers(key)
        return self._composed(key) is not None

    def __getitem__(self, keys: Key | Iterable[Key]) -> Floats:
        """The vector of one key, or a matrix for several."""
        if is_one(keys):
            return self.get_vector(keys)
        wanted = listed(keys)
        if (stored := self._stored(wanted)) is not None:
            return stored
        vectors, found = self._lookup(_native.Keys(wanted), Job(progress=False))
        if not found.all():
            raise MissingKeyError(wanted[found.argmin()], self._keys)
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
        vector = self._composed(key) if index is None else self._read_only[index]
        if vector is None:
            raise MissingKeyError(key, self._keys)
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
        terms = listed(keys)
        if not terms:
            raise ValueError("there are no keys to take the mean of")
        shares = [1.0] * len(terms) if weights is None else list(weights)
        if len(shares) != len(terms):
            raise ValueError(f"there are {len(terms)} keys but {len(shares)} weights")
        total, weight_sum = self._weighted_sum(terms, shares, pre_normalize, ignore_missing)
        return unit(total) if post_normalize else total / float(weight_sum or 1)

    def sentence_vectors(
        self,
        sentences: Iterable[Any],
        *,
        pre_normalize: bool = True,
        lowercase: bool | None = None,
        split: Literal["whitespace", "words"] | None = None,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> Floats:
        """`get_mean_vector` of many lines or word lists. One with no known word gets zeros.

        By default, text is read with the `lowercase`, `split` and `phrases` of training.
        """
        rules = self._splitting
        if lowercase is not None:
            rules = rules._replace(lowercase=lowercase)
        if split is not None:
            rules = rules._replace(split=split)
        with Job(threads, progress) as job:
            words, members = read_distinct(sentences, rules, self._keys, job)
            vectors, found = self._lookup(words, job)
            members = members if found.all() else members.select(found[members.ids])
            vectors = unit(vectors) if pre_normalize else vectors
            return mean_rows(members, vectors, members.lengths, job)

    def _stored(self, terms: list[Any]) -> Floats | None:
        """The terms' rows, if each has one of its own."""
        rows: list[Any] = list(map(self._keys.find, terms))
        return None if None in rows else self._vectors.take(rows, axis=0)

    def _weighted_sum(
        self, terms: list[Any], weights: list[float], norm: bool, ignore_missing: bool
    ) -> tuple[Floats, float]:
        """The sum of the terms that count, and of the sizes of their weights."""
        if (vectors := self._stored(terms)) is not None:
            factors = np.array(weights, np.float32)
            factors = factors * inverse_norms(vectors) if norm else factors
            return factors.dot(vectors), sum(map(abs, weights))
        total, weight_sum = np.zeros(self.vector_size, np.float32), 0.0
        for term, weight in zip(terms, weights, strict=True):
            if isinstance(term, np.ndarray):
                total += weight * self._checked(term)
            elif not ignore_missing or term in self:
                total += weight * self.get_vector(term, norm)
            else:
                continue
            weight_sum += abs(weight)
        kind = numbers.Integral if self._keys.has_items else str
        if not any(isinstance(term, kind | np.ndarray) for term in terms):
            wanted = "integer keys" if self._keys.has_items else "words"
            raise TypeError(f"expected {wanted} or NumPy vectors, not {terms[0]!r:.40}")
        return total, weight_sum

    def _lookup(self, keys: _native.Keys, job: Job) -> tuple[Floats, Array]:
        """A vector for each key, and whether there is one. Those without get zeros."""
        rows = self._keys.find_all(keys)
        found = rows >= 0
        if found.all():
            return self._vectors.take(rows, axis=0), found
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
