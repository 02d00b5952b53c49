"""Collocations such as new_york."""

import copy
from collections.abc import Collection, Iterable, Sequence
from typing import Any, Literal, Self, Unpack

import numpy as np

from .. import _native, _sources
from .._model_file import Entries, Stored, to_json
from .._types import Array, Source
from .reading import Files, Reader
from .splitting import Splitting


def _options(params: dict[str, Any]) -> str:
    return to_json({**params, "npmi": params["scoring"] == "npmi"})


class Phrases(Reader):
    """Finds pairs of words that occur together unusually often, with gensim's scores.

    Pass the trained model as `phrases=` to an embedding method, or use `transform`.
    """

    threshold: float = 10.0
    #: "default" is Mikolov et al.'s (2013) score. "npmi" lies between -1 and 1.
    scoring: Literal["default", "npmi"] = "default"
    delimiter: str = "_"
    #: Words such as "of", which may stand inside a phrase but not at its ends.
    connector_words: Collection[str] = ()

    _ranges = Reader._ranges | {"threshold": (-1.0, 1e300)}
    _choices = Reader._choices | {"scoring": ("default", "npmi")}
    _fitted = ("_phrases", "_scores")

    def fit(self, source: Source | None = None, **files: Unpack[Files]) -> Self:
        """Counts a file, a folder, `files=` or an iterable of sentences."""
        self._check_values()
        if self.scoring == "npmi" and self.threshold >= 1:
            raise ValueError('with scoring="npmi", threshold must be below 1; try 0.5')
        parts, rules = _sources.corpus_parts(source, **files), Splitting(self.lowercase, self.split)
        params = super()._saved_params()
        with self._job() as job:
            learnt = _native.Phrases.learn(parts, rules.engine(), _options(params), job)
        self._trained_params = params
        self._phrases: _native.Keys = learnt[0]
        self._scores: Array = learnt[1]
        vars(self).pop("_joiner", None)
        return self

    def export_phrases(self) -> dict[str, float]:
        """Each phrase and its score, the best first."""
        return dict(zip(map(str, self._phrases.tolist()), self._scores.tolist(), strict=True))

    def transform(self, sentences: Iterable[Any]) -> list[list[str]]:
        """The words of each line or word list, with phrases joined."""
        rules = Splitting(phrases=self).engine()
        with self._job() as job:
            return rules.split(_sources.data_parts(sentences), job)

    def __getitem__(self, sentence: str | Sequence[str]) -> list[str]:
        """`transform` for one sentence."""
        return self.transform([sentence])[0]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_joiner"}

    def __sklearn_clone__(self) -> Self:
        # As another model's setting, it must stay trained.
        return copy.copy(self)

    def _engine(self) -> _native.Phrases:
        if "_joiner" not in vars(self):
            self._joiner = _native.Phrases(self._phrases, _options(self._saved_params()))
        return self._joiner

    def _saved_params(self) -> dict[str, Any]:
        """Those of training, with which alone the phrases are found again."""
        return vars(self).get("_trained_params") or super()._saved_params()

    def _summary(self) -> str:
        return f"{len(self._phrases):,} phrases"

    def _export(self) -> tuple[dict[str, Any], Entries]:
        return {}, {"phrases": self._phrases, "phrase_scores": self._scores}

    def _restore(self, stored: Stored) -> None:
        self._trained_params = super()._saved_params()
        self._phrases = stored.keys("phrases")
        self._scores = stored.array("phrase_scores", np.float64, len(self._phrases))
