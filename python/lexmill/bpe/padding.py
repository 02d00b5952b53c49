"""The arguments of `Tokenizer.encode_padded`, checked and put as the engine takes them."""

import itertools
from collections.abc import Callable, Iterable, Sized
from typing import Any, Literal

from .. import _sources

type Side = Literal["left", "right"]
type Strategy = Literal["longest_first", "only_first", "only_second"]
_IS_LEFT = {"left": True, "right": False}
_LARGEST = 2**31
_NUMBERS = "max_length, stride, pad_to_multiple_of and pad_id"


def layout(
    max_length: int | None,
    truncation: Strategy | bool,
    truncation_side: Side,
    stride: int | None,
    padding: str,
    padding_side: Side,
    multiple: int | None,
    pad_id: int | None,
) -> tuple[tuple[Any, ...] | None, tuple[Any, ...]]:
    if truncation_side not in _IS_LEFT or padding_side not in _IS_LEFT:
        raise ValueError('truncation_side and padding_side must be "left" or "right"')
    # transformers' `padding=True` and `truncation=True` mean what the defaults here do.
    if padding not in ("longest", "max_length", True):
        raise ValueError(f'padding must be "longest" or "max_length", not {padding!r}')
    if max_length is None and (padding == "max_length" or stride is not None or truncation is True):
        raise ValueError('padding="max_length", truncation=True and stride= need max_length=')
    for value in (max_length, stride, multiple, pad_id):
        if value is None:
            continue
        if not hasattr(value, "__index__"):
            raise TypeError(f"{_NUMBERS} must be integers, not {value!r}")
        if not 0 <= value < _LARGEST:
            raise ValueError(f"{_NUMBERS} must be between 0 and {_LARGEST - 1}, not {value}")
    width = max_length if padding == "max_length" else 0
    filling = (pad_id, _IS_LEFT[padding_side], width, multiple or 1)
    if max_length is None:
        return None, filling
    strategy = {"True": "longest_first"}.get(str(truncation), str(truncation))
    return (max_length, strategy, _IS_LEFT[truncation_side], stride), filling


def readable(texts: Iterable[Any]) -> Callable[[list[int] | None], Iterable[Any]]:
    """A function that gives all the texts, or again those of which more is needed."""
    if type(texts) is not list:
        _sources.data_parts(texts)
        if (column := _sources.arrow_column(texts)) is not None:
            return lambda rows: _sources.data_parts(
                column if rows is None else [column[row].as_py() for row in rows]
            )
    items = texts if type(texts) is list else list(texts)
    return lambda rows: (items if rows is None else [items[row] for row in rows],)


def flatten_words(texts: Iterable[Any]) -> tuple[list[Any], list[int]]:
    """The words of all the texts, and how many each has."""
    column = _sources.arrow_column(texts)
    sentences = list(texts) if column is None else column.to_pylist()
    for index, sentence in enumerate(sentences):
        if isinstance(sentence, str | bytes | dict) or not isinstance(sentence, Sized):
            raise TypeError(f"with is_split_into_words, text {index} must be a list of words")
    words = list(itertools.chain.from_iterable(sentences))
    if not all(issubclass(kind, str) for kind in set(map(type, words))):
        for index, sentence in enumerate(sentences):
            for place, word in enumerate(sentence):
                if not isinstance(word, str | bytes):
                    raise TypeError(f"word {place} of text {index} is {word!r:.40}, not a str")
                if isinstance(word, bytes) and word.decode(errors="ignore").encode() != word:
                    raise ValueError(f"word {place} of text {index} is not UTF-8; decode it first")
    return words, list(map(len, sentences))
