"""The settings of BPE training."""

from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any, TypedDict

from .. import _native
from .._model_file import to_json

_DEFAULTS = {"vocab_size": 32_000, "min_frequency": 0, "max_distinct_words": 50_000_000}


class TrainSettings(TypedDict, total=False):
    """What `Tokenizer.train` takes beside its input."""

    #: With the special tokens and the alphabet. The default is 32,000.
    vocab_size: int
    special_tokens: Iterable[str]
    #: A regex, or "gpt2" (the default), "cl100k", "o200k", "qwen" or "tekken".
    pattern: str | None
    #: Pairs that occur less often are not merged.
    min_frequency: int
    #: Merged tokens stay shorter than this, in bytes or, with a suffix, in characters.
    max_token_length: int | None
    #: Such as "</w>": trains on characters, and marks the end of each word.
    end_of_word_suffix: str | None
    #: A corpus with more distinct words is refused. The default is 50 million.
    max_distinct_words: int
    #: A tokenizer to extend. Its ids stay as they are.
    base: _native.Tokenizer | None


def string_list(strings: Iterable[str], setting: str) -> list[str]:
    if isinstance(strings, str):
        raise TypeError(f"{setting} must be a list of strings, not one str")
    # One that gives tokens their ids, as `Tokenizer.special_tokens` does, has them as its keys.
    if isinstance(strings, Mapping) and not all(isinstance(v, Integral) for v in strings.values()):
        raise TypeError(f"{setting} must be a list of the tokens, not a dict of their roles")
    return list(strings)


def new_trainer(
    special_tokens: Iterable[str] = (), base: _native.Tokenizer | None = None, **settings: Any
) -> _native.BpeTrainer:
    for name in settings.keys() - TrainSettings.__annotations__.keys():
        known = ", ".join(TrainSettings.__annotations__)
        raise TypeError(f"training has no setting {name!r}; it has {known}")
    settings["special_tokens"] = string_list(special_tokens, "special_tokens")
    return _native.BpeTrainer(to_json(_DEFAULTS | settings), base)
