"""GloVe."""

from typing import Any

import numpy as np

from .. import _native
from .._job import Job
from .._model_file import Entries, Stored, to_json
from .._types import Floats
from .iterative import INPUT, OUTPUT, IterativeModel, Trainer, first_rows
from .reading import Counts

#: After its vector, a row has a bias and AdaGrad's two sums.
_EXTRA_COLUMNS = 3
#: The root mean square length of initial vectors. From about 5 on, the first steps diverge.
_LONGEST_START = 4.0


class GloVe(IterativeModel):
    """Vectors whose dot products fit the logarithms of co-occurrence counts.

    `wv` holds the sum of each word's two vectors, as the authors recommend.
    """

    window: int = 10
    epochs: int = 15
    #: The learning rate at the start.
    alpha: float = 0.05
    #: A count x has the weight min(1, x / x_max) ** power.
    x_max: float = 10.0
    power: float = 0.75

    _ranges = IterativeModel._ranges | {"x_max": (1e-6, 1e30), "power": (0.0, 10.0)}

    @property
    def output_vectors(self) -> Floats:
        """The context vectors."""
        return self._rows[OUTPUT][:, : self.wv.vector_size]

    def _trainer(
        self, corpus: _native.Corpus, vocabulary: Counts, job: Job
    ) -> _native.EmbeddingTrainer:
        corpus.restrict(vocabulary, None, job)
        return _native.EmbeddingTrainer.glove(to_json(self._saved_params()), corpus, job)

    def _as_start(self, vectors: Floats) -> Floats:
        length = np.linalg.norm(vectors) / len(vectors) ** 0.5
        return vectors * np.float32(_LONGEST_START / max(length, _LONGEST_START))

    def _put_weights(self, trainer: Trainer, keys: _native.Keys) -> None:
        for which in (INPUT, OUTPUT):
            trainer.set_rows(which, *first_rows(self._rows[which]))

    def _take_weights(self, vocabulary: Counts, inputs: Floats, outputs: Floats, job: Job) -> None:
        vectors = inputs[:, :-_EXTRA_COLUMNS] + outputs[:, :-_EXTRA_COLUMNS]
        self._set_vectors(vocabulary[0], vectors, vocabulary[1])
        self._rows = (inputs, outputs)

    def _export(self) -> tuple[dict[str, Any], Entries]:
        facts, entries = super()._export()
        return facts, {**entries, "word_rows": self._rows[0], "context_rows": self._rows[1]}

    def _restore(self, stored: Stored) -> None:
        super()._restore(stored)
        shape = (len(self.wv), self.wv.vector_size + _EXTRA_COLUMNS)
        self._rows = (
            stored.array("word_rows", np.float32, *shape),
            stored.array("context_rows", np.float32, *shape),
        )
