"""From texts to ids and back, in the forms that loaders need."""

import operator
import os
from collections.abc import Collection, Iterable, Sequence
from typing import Any, Literal, TypedDict, Unpack

import numpy as np

from .. import _native, _sources
from .._job import Job
from .._types import Array, Ids, Integers, Path
from ..ragged import Ragged, index_path
from .padding import Side, Strategy, flatten_words, layout, readable
from .training import string_list

type Texts = Iterable[str | bytes]
_PLAIN = {adds: _native.EncodeOptions(adds, None, None, None) for adds in (False, True)}


class Options(TypedDict, total=False):
    """What every `encode*` method, `count_tokens` and `pack` take."""

    #: Keep text that spells a special token as text.
    split_special_tokens: bool
    #: The special tokens to recognise. The default is all, and none after `from_tiktoken`.
    allowed_special: Collection[str] | Literal["all"]
    #: BPE-dropout: the probability of skipping each merge.
    dropout: float
    #: Makes dropout repeatable. Without it, each call draws afresh.
    seed: int
    threads: int
    progress: bool


class Encoder(_native.Tokenizer):
    """The part of `Tokenizer` that encodes and decodes."""

    @property
    def special_tokens(self) -> dict[str, int]:
        """The special tokens and their ids."""
        return {token: id_ for token, id_, is_special in self._added_tokens() if is_special}

    def tokenize(self, text: str, **options: Unpack[Options]) -> list[str]:
        """The tokens of a text as the vocabulary spells them, without added special tokens."""
        return [self.id_to_token(id_) or "" for id_ in self.encode(text, False, **options).tolist()]

    def encode_batch(
        self, texts: Texts, add_special_tokens: bool = True, **options: Unpack[Options]
    ) -> Ragged:
        """The ids of many texts: a list, an iterator, or a NumPy, pandas or Arrow column."""
        engine_options, job = self._prepare(add_special_tokens, None, **options)
        with job:
            ids, _ = self._encode_batch(_sources.data_parts(texts), engine_options, False, job)
        return Ragged(*ids)

    def encode_with_offsets(
        self, text: str | bytes, add_special_tokens: bool = True, **options: Unpack[Options]
    ) -> tuple[Ids, Array]:
        """The ids, and for each the start and end of its characters, as an (n, 2) array."""
        ids, spans = self.encode_batch_with_offsets([text], add_special_tokens, **options)
        return ids.ids, spans.ids

    def encode_batch_with_offsets(
        self, texts: Texts, add_special_tokens: bool = True, **options: Unpack[Options]
    ) -> tuple[Ragged, Ragged]:
        """The ids of many texts, and their character spans in rows of the same lengths."""
        engine_options, job = self._prepare(add_special_tokens, None, **options)
        with job:
            ids, spans = self._encode_batch(_sources.data_parts(texts), engine_options, True, job)
        return Ragged(*ids), Ragged(spans, ids[1])

    def count_tokens(
        self, texts: str | Texts, add_special_tokens: bool = True, **options: Unpack[Options]
    ) -> Any:
        """The number of tokens in one text, or an array with that of each of many."""
        is_one = isinstance(texts, str | bytes)
        parts = _sources.data_parts([texts] if is_one else texts)
        counts = self._count_parts(parts, add_special_tokens, **options)
        return int(counts[0]) if is_one else counts

    def encode_padded(
        self,
        texts: Iterable[Any],
        pairs: Iterable[Any] | None = None,
        *,
        max_length: int | None = None,
        truncation: Strategy = "longest_first",
        truncation_side: Side = "right",
        stride: int | None = None,
        padding: Literal["longest", "max_length"] = "longest",
        padding_side: Side = "right",
        pad_to_multiple_of: int | None = None,
        pad_id: int | None = None,
        dtype: Any = "int64",
        is_split_into_words: bool = False,
        return_offsets: bool = False,
        return_special_tokens_mask: bool = False,
        add_special_tokens: bool = True,
        **options: Unpack[Options],
    ) -> dict[str, Array]:
        """Cuts and pads texts into "input_ids" and "attention_mask", reading little more.

        `pairs` adds "token_type_ids". With a `stride`, what is cut off goes to further rows that
        overlap by that many tokens, and "overflow_to_sample_mapping" gives each row's text. With
        `is_split_into_words`, each text is a list of words, and "word_ids" gives each token's
        word, or -1. `return_offsets` adds "offset_mapping".
        """
        batches = [texts] if pairs is None else [texts, pairs]
        lengths = None
        if is_split_into_words:
            flat = list(map(flatten_words, batches))
            batches, lengths = [words for words, _ in flat], [counts for _, counts in flat]
        extras = {
            "token_type_ids": pairs is not None,
            "overflow_to_sample_mapping": stride is not None,
            "word_ids": is_split_into_words,
            "offset_mapping": return_offsets,
            "special_tokens_mask": return_special_tokens_mask,
        }
        cutting = (max_length, truncation, truncation_side, stride)
        filling = (padding, padding_side, pad_to_multiple_of, pad_id)
        rows = (*layout(*cutting, *filling), _dtype_name(dtype), _wanted(extras), lengths)
        engine_options, job = self._prepare(add_special_tokens, None, **options)
        with job:
            return self._encode_padded(list(map(readable, batches)), engine_options, rows, job)

    def pack(
        self,
        texts: Texts,
        length: int = 1024,
        end_token: str | int | None = None,
        *,
        drop_last: bool = False,
        dtype: Any = "int64",
        add_special_tokens: bool = True,
        **options: Unpack[Options],
    ) -> Array:
        """Joins documents, each followed by `end_token`, and cuts them into rows of `length`.

        The last row is filled up with the end token, unless `drop_last` leaves it out. An end
        token that the tokenizer adds itself is not repeated, but one in the text is.
        """
        end = self._default_end_id() if end_token is None else self._id(end_token)
        if end is None:
            raise ValueError("this tokenizer has no end token that lexmill knows; pass end_token=")
        if length < 1:
            raise ValueError(f"length must be at least 1, not {length}")
        if np.dtype(dtype).kind not in "iu":
            raise ValueError(f"dtype must be an integer type, not {np.dtype(dtype)}")
        if np.iinfo(dtype).max < self.vocab_size - 1:
            raise ValueError(f"the {self.vocab_size} ids do not fit in {np.dtype(dtype)}")
        engine_options, job = self._prepare(add_special_tokens, end, **options)
        with job:
            (ids, _), _ = self._encode_batch(_sources.data_parts(texts), engine_options, False, job)
        rows = len(ids) // length if drop_last else -(-len(ids) // length)
        packed = np.empty(rows * length, dtype)
        packed[: len(ids)], packed[len(ids) :] = ids[: len(packed)], end
        return packed.reshape(rows, length)

    def encode_files(
        self,
        paths: Path | Iterable[Path],
        output: Path,
        *,
        document: Literal["line", "file"] = "line",
        end_token: str | int | None = None,
        dtype: Any = None,
        field: str | None = None,
        encoding: str | None = None,
        add_special_tokens: bool = True,
        **options: Unpack[Options],
    ) -> Ragged:
        """Streams text, JSONL, CSV or Parquet to one flat file of ids, and returns it mapped.

        A document is a line with its line end, or a whole text file, or always a record. `dtype`
        defaults to the smallest that fits. Offsets and dtype go to `output` + ".index".
        """
        if document not in ("line", "file"):
            raise ValueError(f'document must be "line" or "file", not {document!r}')
        files, outputs = _sources.list_files(paths), (output, index_path(output))
        if not files:
            raise ValueError("there are no files to encode; check the paths")
        for path in outputs:
            _sources.check_output(path, files)
        smallest = "uint16" if self.vocab_size <= 1 << 16 else "uint32"
        name = smallest if dtype is None else _dtype_name(dtype)
        end = None if end_token is None else self._id(end_token)
        engine_options, job = self._prepare(add_special_tokens, end, **options)
        parts = _sources.file_parts(files, field, encoding, whole=document == "file")
        with job:
            self._encode_to_file(parts, outputs, name, engine_options, job)
        return Ragged.load(output)

    def decode_batch(
        self,
        rows: Ragged | Array | Iterable[Sequence[int]],
        skip_special_tokens: bool = False,
        *,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> list[str]:
        """The text of each row of a `Ragged`, a 2-D array or a list of lists."""
        if isinstance(rows, np.ndarray) and rows.ndim == 2:
            rows = Ragged.from_matrix(rows)
        if isinstance(rows, Ragged):
            ids = np.ascontiguousarray(rows.ids).astype(np.uint32, casting="unsafe", copy=False)
            if rows.ids.dtype != ids.dtype and (wrong := rows.ids[rows.ids != ids]).size:
                raise ValueError(f"the id {wrong[0]} is not in the vocabulary")
            flat = (ids, np.ascontiguousarray(rows.offsets))
        else:
            flat = self._gather(rows)
        with Job(threads, progress) as job:
            return self._decode_batch(flat, skip_special_tokens, job)

    def _encode_with_options(self, text: Any, adds: bool, **options: Unpack[Options]) -> Ids:
        """The rest of `encode`: options, long texts for all threads, and wrong types."""
        if not isinstance(text, str | bytes):
            raise TypeError(
                f"the text must be one str or bytes, not {type(text).__name__}; "
                "for several, use encode_batch"
            )
        return self.encode_batch([text], adds, **options).ids

    def _count_parts(
        self, parts: Iterable[Any], adds: bool, **options: Unpack[Options]
    ) -> Integers:
        engine_options, job = self._prepare(adds, None, **options)
        with job:
            return self._count_tokens(parts, engine_options, job)

    def _id(self, token: str | int) -> int:
        id_ = self.token_to_id(token) if isinstance(token, str) else int(token)
        if id_ is None or self.id_to_token(id_) is None:
            raise ValueError(
                f"the token {token!r} is not in the vocabulary; add it with add_tokens"
            )
        return id_

    def _prepare(
        self,
        add_special_tokens: bool,
        end_id: int | None,
        split_special_tokens: bool | None = None,
        allowed_special: Collection[str] | None = None,
        dropout: float | None = None,
        seed: int | None = None,
        threads: int | None = None,
        progress: bool | None = None,
        **unknown: Any,
    ) -> tuple[_native.EncodeOptions, Job]:
        if unknown:
            raise TypeError(
                f"there is no option {next(iter(unknown))!r} here; the shared ones are "
                f"{', '.join(Options.__annotations__)}, and encode_padded cuts and pads"
            )
        if hasattr(add_special_tokens, "__iter__"):
            raise TypeError("add_special_tokens must be a bool; for pairs, use encode_padded")
        job = Job(threads, progress)
        if not (dropout or split_special_tokens) and allowed_special is None and end_id is None:
            return _PLAIN[bool(add_special_tokens)], job
        specials = None
        if split_special_tokens:
            specials = []
        elif allowed_special == "all":
            specials = sorted(self.special_tokens.values())
        elif allowed_special is not None:
            specials = sorted(map(self._id, string_list(allowed_special, "allowed_special")))
        drawn = (
            int.from_bytes(os.urandom(8), "little")
            if seed is None
            else operator.index(seed) % 2**64
        )
        drops = (dropout, drawn) if dropout else None
        return _native.EncodeOptions(bool(add_special_tokens), specials, drops, end_id), job


def _wanted(outputs: dict[str, bool]) -> list[str]:
    return [name for name, is_wanted in outputs.items() if is_wanted]


def _dtype_name(dtype: Any) -> str:
    return "int64" if isinstance(dtype, str) and dtype == "int64" else np.dtype(dtype).name
