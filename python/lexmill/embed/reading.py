"""The corpus reader and the vocabulary that every embedding method shares."""

from collections.abc import Iterable
from typing import Any, ClassVar, Literal, TypedDict

from .. import _native, _sources
from .._estimator import Estimator
from .._job import Job
from .._model_file import Entries, Stored
from .._types import Integers, Path, Source
from ..ragged import Ragged

type Counts = tuple[_native.Keys, Integers]
LARGE = 2**62
MAX_VECTOR_SIZE = 2**20 - 4


def splitting(lowercase: bool, split: str, phrases: _native.Phrases | None) -> _native.Splitting:
    if split not in ("whitespace", "words"):
        raise ValueError(f'split must be "whitespace" or "words", not {split!r}')
    return _native.Splitting(bool(lowercase), split == "words", phrases)


class Files(TypedDict, total=False):
    """What `fit` takes beside, or in place of, its source."""

    files: Iterable[Path]
    #: The text's field in JSONL and Parquet files. The default is "text".
    field: str
    encoding: str | None


class Reader(Estimator):
    """A model that reads sentences: lines of text, lists of words, or rows of integers."""

    lowercase: bool = False
    #: "words" keeps only runs of letters, digits and `_`, which drops punctuation.
    split: Literal["whitespace", "words"] = "whitespace"
    min_count: int = 5
    threads: int | None = None
    progress: bool | None = None

    _habits = Estimator._habits | {
        "sentences": "pass them to fit(sentences)",
        "corpus_file": "pass it to fit(path)",
        "size": "use vector_size=",
        "dim": "use vector_size=",
        "iter": "use epochs=",
        "lr": "use alpha=",
        "hs": 'there is no hierarchical softmax; objective="softmax" is the exact one',
        "max_final_vocab": "use max_vocab_size=",
        "callbacks": "pass callback= to fit",
        "compute_loss": "the loss is always kept, in model.losses",
    }
    _ranges = Estimator._ranges | {"min_count": (0, LARGE)}
    _choices: ClassVar[dict[str, tuple[Any, ...]]] = {"split": ("whitespace", "words")}

    def _splitting(self, phrases: _native.Phrases | None = None) -> _native.Splitting:
        return splitting(self.lowercase, self.split, phrases)


class CorpusModel(Reader):
    """A model of the words of a corpus, which is read once and kept as ids."""

    vector_size: int = 100
    #: Keeps only this many of the most frequent words.
    max_vocab_size: int | None = None
    #: A trained `Phrases`, whose collocations are read as single words. Its `lowercase` and
    #: `split` apply too.
    phrases: Any = None
    #: Ids and co-occurrences past this many bytes go to a temporary file.
    memory_budget: int = 128 << 20
    #: A corpus with more distinct words than this is refused. Each takes about 100 bytes.
    max_distinct_words: int = 50_000_000
    seed: int = 0

    _ranges = Reader._ranges | {
        "vector_size": (1, MAX_VECTOR_SIZE),
        "max_vocab_size": (1, LARGE),
        "memory_budget": (0, LARGE),
        "max_distinct_words": (1, LARGE),
    }
    _unsaved = (*Reader._unsaved, "phrases", "tokenizer")

    def _corpus_splitting(self) -> _native.Splitting:
        if self.phrases is None:
            return self._splitting()
        # Phrases are only found in words that are read as theirs were.
        split = self.phrases.split if self.split == "whitespace" else self.split
        return splitting(self.lowercase or self.phrases.lowercase, split, self.phrases._engine())

    def _read(self, parts: Iterable[Any], job: Job) -> _native.Corpus:
        self._check_values()
        rules = self._corpus_splitting()
        return _native.Corpus(parts, rules, self.memory_budget, self.max_distinct_words, job)

    def _select(self, counts: Counts, known: _native.Keys | None = None) -> Counts:
        return _native.Keys.select(counts, self.min_count, self.max_vocab_size, known)

    def _read_frequent(
        self, source: Source | None, files: Files, job: Job
    ) -> tuple[_native.Corpus, Counts]:
        """The corpus without its rare words, and the words that are left."""
        corpus = self._read(_sources.corpus_parts(source, **files), job)
        vocabulary = self._select(corpus.counts())
        corpus.restrict(vocabulary, None, job)
        return corpus, vocabulary

    def _export(self) -> tuple[dict[str, Any], Entries]:
        if self.phrases is None:
            return {}, {}
        return {"phrases": self.phrases._saved_params()}, self.phrases._export()[1]

    def _restore(self, stored: Stored) -> None:
        from .phrases import Phrases

        if "phrases" in stored.settings:
            self.phrases = Phrases(**stored.settings["phrases"])
            self.phrases._restore(stored)


def read_distinct(
    sentences: Iterable[Any], rules: _native.Splitting, job: Job
) -> tuple[_native.Keys, Ragged]:
    """The distinct words of some sentences, and the sentences as indices into them."""
    corpus = _native.Corpus(_sources.sentence_parts(sentences), rules, LARGE, LARGE, job)
    return corpus.counts()[0], Ragged(*corpus.ids(job))
