"""The generative baseline."""

from typing import Self

from .. import _native
from .._model_file import to_json
from .data import PartialLabels, Sentences, TrainingData, check_words_come_first
from .tagger import Tagger


class HMM(Tagger):
    """A first-order hidden Markov model over words, which scores unknown ones by their suffixes."""

    #: Added to the count of every transition.
    smoothing: float = 0.1
    #: The longest suffix, in characters.
    max_suffix: int = 5
    #: Words that occur at most this often stand in for the unknown ones.
    rare_count: int = 10

    _habits = Tagger._habits | {"seed": "it draws nothing at random"}
    _ranges = {"smoothing": (1e-12, 1e12), "max_suffix": (0, 100), "rare_count": (0, 2**62)}

    def fit(self, X: Sentences, y: PartialLabels) -> Self:
        """Counts sentences of words, or of tuples that start with the word, and their labels."""
        self._check_values()
        data = TrainingData(X, y)
        check_words_come_first(data.sentences)
        self._constraints(data.classes, data.scheme)
        with self._job() as job:
            settings = to_json(self._saved_params())
            engine = _native.train_hmm(
                data.sentences, data.labels, len(data.classes), settings, job
            )
        self._adopt(engine, data.classes, data.scheme, data.columns)
        return self
