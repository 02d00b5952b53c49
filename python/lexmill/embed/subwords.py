"""Vectors for words that are not keys: from character n-grams, or from BPE tokens."""

import functools
from typing import Any

import numpy as np

from .. import _native
from .._job import Job
from .._model_file import Entries, Stored
from .._types import Floats, Integers
from ..bpe.tokenizer import Tokenizer
from ..ragged import Ragged

#: Marks the tokens that continue a word, so that a token which starts one is keyed as that word.
CONTINUATION = "##"


def mean_rows(members: Ragged, matrix: Floats, counts: Integers, job: Job) -> Floats:
    """For each row of `members`, the sum of those rows of `matrix`, divided by its count."""
    rows = (np.ascontiguousarray(members.ids, np.uint32), members.offsets)
    sums = _native.sum_rows(rows, matrix, job)
    sums /= np.maximum(counts, 1, dtype=np.float32)[:, None]
    return sums


class Ngrams:
    """fastText's hashed n-grams. Only the buckets that training used have a row."""

    def __init__(self, shape: tuple[int, int, int], used: Integers | None, rows: Floats) -> None:
        self.shape = shape  # min_n, max_n, bucket
        self.used = used  # sorted; None if every bucket has a row
        self.rows = rows

    def covers(self, word: str) -> bool:
        """Whether the word has an n-gram."""
        return len(_native.Keys([word]).ngram_buckets(*self.shape)[0]) > 0

    def compose(self, words: _native.Keys, job: Job) -> tuple[Floats, Integers]:
        """Each word's vector, and how many trained parts it is made of."""
        members = Ragged(*words.ngram_buckets(*self.shape))
        counts = members.lengths
        if self.used is not None:
            places = self.used.searchsorted(members.ids)
            is_used = (
                self.used.take(places, mode="clip") == members.ids if len(self.used) else places < 0
            )
            members = Ragged(places, members.offsets).select(is_used)
        return mean_rows(members, self.rows, counts, job), counts

    def export(self) -> tuple[dict[str, Any], Entries]:
        used: Entries = {} if self.used is None else {"ngram_buckets": self.used}
        return {"ngrams": self.shape}, {"ngram_vectors": self.rows, **used}

    @classmethod
    def restore(cls, stored: Stored, size: int) -> Ngrams:
        min_n, max_n, bucket = stored.settings["ngrams"]
        used = stored.array("ngram_buckets", np.int64, None) if "ngram_buckets" in stored else None
        rows = stored.array(
            "ngram_vectors", np.float32, bucket if used is None else len(used), size
        )
        return cls((min_n, max_n, bucket), used, rows)


class Tokens:
    """A word is the mean of the vectors of its BPE tokens."""

    def __init__(self, tokenizer: Tokenizer, ids: Integers, rows: Floats) -> None:
        self.tokenizer = tokenizer
        self.ids = ids  # the token of each row, as `split_words` numbers them
        self.rows = rows

    @functools.cached_property
    def _row_of(self) -> Integers:
        """Each token's row, or -1. The last stands for all later tokens."""
        row_of = np.full(self.ids.max(initial=0) + 2, -1)
        row_of[self.ids] = np.arange(len(self.ids))
        return row_of

    def compose(self, words: _native.Keys, job: Job) -> tuple[Floats, Integers]:
        """Each word's vector, and how many trained parts it is made of."""
        tokens = split_words(self.tokenizer, words, job)
        rows = self._row_of.take(tokens.ids, mode="clip")
        members = Ragged(rows, tokens.offsets).select(rows >= 0)
        return mean_rows(members, self.rows, members.lengths, job), members.lengths

    def export(self) -> tuple[dict[str, Any], Entries]:
        tokenizer = np.frombuffer(self.tokenizer._to_bytes(), np.uint8)
        return {}, {"tokenizer": tokenizer, "token_ids": self.ids}

    @classmethod
    def restore(cls, stored: Stored, rows: Floats) -> Tokens:
        tokenizer = Tokenizer._unpickle(stored.array("tokenizer", np.uint8, None).tobytes())
        ids = stored.array("token_ids", np.int64, len(rows))
        if ((ids < 0) | (ids >= 2 * tokenizer.vocab_size)).any():
            raise ValueError("the file is damaged: its keys do not fit its tokenizer")
        return cls(tokenizer, ids, rows)


def split_words(tokenizer: Tokenizer, words: _native.Keys, job: Job) -> Ragged:
    """Each word's tokens, as they would be in running text: 2·id, plus 1 if it continues a word."""
    if words.has_items:
        raise ValueError("tokenizer= needs a corpus of text, not of integers")
    # Byte-level models need the space before a word; the others supply or ignore it.
    has_own_space = len(tokenizer.encode(" a", False)) > len(tokenizer.encode("a", False))
    texts = words.tolist() if has_own_space else [f" {word}" for word in words.tolist()]
    options: Any = {"threads": job.threads, "progress": False, "split_special_tokens": True}
    tokens = tokenizer.encode_batch(texts, False, **options)
    numbered = 2 * tokens.ids + 1
    numbered[tokens.offsets[:-1][tokens.lengths > 0]] -= 1
    return Ragged(numbered, tokens.offsets)


def token_keys(tokenizer: Tokenizer, ids: Integers) -> _native.Keys:
    """Readable, distinct keys for tokens that `split_words` numbered."""
    texts = tokenizer.decode_batch((ids // 2)[:, None], progress=False)
    keys: dict[str, None] = {}
    for id_, text in zip(ids.tolist(), map(str.strip, texts), strict=True):
        key = CONTINUATION * (id_ % 2) + text
        if not text or "\ufffd" in text or key in keys:
            key = f"{CONTINUATION * (id_ % 2)}<{id_ // 2}:{tokenizer.id_to_token(id_ // 2)}>"
        keys[key] = None
    return _native.Keys(list(keys))
