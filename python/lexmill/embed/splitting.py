"""How text becomes words, for a model and for the vectors that it leaves."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from .. import _native, _sources
from .._job import Job
from .._model_file import Entries, Stored
from ..ragged import Ragged

LARGE = 2**62


class Splitting(NamedTuple):
    lowercase: bool = False
    split: str = "whitespace"
    #: A trained `Phrases`.
    phrases: Any = None

    def engine(self) -> _native.Splitting:
        if self.split not in ("whitespace", "words"):
            raise ValueError(f'split must be "whitespace" or "words", not {self.split!r}')
        lowercase, by_words = bool(self.lowercase), self.split == "words"
        if (phrases := self.phrases) is None:
            return _native.Splitting(lowercase, by_words, None)
        # Phrases are only found in words that are read as theirs were.
        theirs = phrases._saved_params()
        lowercase |= bool(theirs["lowercase"])
        by_words |= theirs["split"] == "words"
        return _native.Splitting(lowercase, by_words, phrases._engine())

    def export(self) -> tuple[dict[str, Any], Entries]:
        """In the places that a model's file has for them."""
        facts = {"params": {"lowercase": self.lowercase, "split": self.split}}
        if self.phrases is None:
            return facts, {}
        return facts | {"phrases": self.phrases._saved_params()}, self.phrases._export()[1]

    @classmethod
    def restore(cls, stored: Stored) -> Splitting:
        phrases, params = None, stored.settings.get("params", {})
        if "phrases" in stored.settings:
            from .phrases import Phrases

            phrases = Phrases(**stored.settings["phrases"])
            phrases._restore(stored)
        return cls(params.get("lowercase", False), params.get("split", "whitespace"), phrases)


def read_distinct(
    sentences: Iterable[Any], rules: Splitting, known: _native.Keys, job: Job
) -> tuple[_native.Keys, Ragged]:
    """The distinct words of some sentences, and the sentences as indices into them."""
    corpus = _native.Corpus(_sources.sentence_parts(sentences), rules.engine(), LARGE, LARGE, job)
    words = corpus.counts()[0]
    check_kind(words, known)
    return words, Ragged(*corpus.ids(job))


def check_kind(words: _native.Keys, known: _native.Keys) -> None:
    """Words of the other kind would all be unknown, and give zeros."""
    if len(words) and words.has_items != known.has_items:
        kinds = ["integers" if own.has_items else "text" for own in (words, known)]
        raise TypeError("the sentences hold {}, but the keys are {}".format(*kinds))
