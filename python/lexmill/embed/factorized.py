"""What the methods that factorize a matrix of counts share."""

from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from .._model_file import Entries, Stored
from .._types import Floats
from .reading import CorpusModel


class FactorizedModel(CorpusModel):
    """After `fit`, `wv` holds the word vectors, and `singular_values` the spectrum."""

    #: Power iterations of the randomized SVD. More give more exact trailing vectors.
    iterations: int = 5

    _ranges = CorpusModel._ranges | {"iterations": (0, 1000)}
    _fitted: ClassVar[tuple[str, ...]] = ("wv", "singular_values")

    if TYPE_CHECKING:

        def __post_init__(self) -> None:
            self.singular_values: Floats

    def _summary(self) -> str:
        return f"{len(self.wv):,} keys"

    def _export(self) -> tuple[dict[str, Any], Entries]:
        facts, entries = super()._export()
        return facts, {**entries, "singular_values": self.singular_values}

    def _restore(self, stored: Stored) -> None:
        super()._restore(stored)
        self.singular_values = stored.array("singular_values", np.float32, self.wv.vector_size)
