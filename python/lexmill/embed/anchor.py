"""Keeps a little new text from undoing what a model learnt from much more."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from .._types import Array

if TYPE_CHECKING:
    from .iterative import Trainer

#: At 1, many small texts in turn teach too little. At 0.5, one of them costs accuracy.
_POWER = 0.75
_NOISE_TOTAL = 2.0**48


def noise_counts(new: Array, whole: Array) -> Array:
    """What noise words are drawn by: the new text as far as it is novel, else all the text.

    Noise from the new text alone would push apart known words that it often has together. Noise
    from all the text would seldom set new words against each other.
    """
    novel = new * (new / whole.clip(1))
    mixed = novel / new.sum() + (1 - novel.sum() / new.sum()) * whole / whole.sum()
    counts: Array = np.rint(mixed * _NOISE_TOTAL).astype(np.uint64)
    return counts


class Anchor:
    """Lets each row keep (new count / whole count) ** 0.75 of the change that an epoch makes.

    So new words learn at the full rate, and words that the new text lacks stay as they are.
    """

    def __init__(self, trainer: Trainer, new: Sequence[Array], whole: Sequence[Array]) -> None:
        """`new` and `whole` have the counts of the input rows, then those of the output rows."""
        self._trainer = trainer
        self._matrices = [trainer.copy_matrix(which) for which in range(len(new))]
        self._shares = [
            np.power(own / total.clip(1), _POWER, dtype=np.float32)
            for own, total in zip(new, whole, strict=True)
        ]

    def pull_back(self) -> None:
        for which, (matrix, shares) in enumerate(zip(self._matrices, self._shares, strict=True)):
            rows, changes = self._trainer.changed_rows(which, matrix)
            changes *= shares[rows, None]
            changes += matrix[rows]
            matrix[rows] = changes
            self._trainer.set_rows(which, rows, changes)
