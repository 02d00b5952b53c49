"""Word vectors from positive pointwise mutual information."""

from typing import Self, Unpack

from .._types import Source
from .factorized import FactorizedModel
from .reading import Files
from .svd import truncated_svd


class PMI(FactorizedModel):
    """The truncated SVD of max(0, PMI − log shift), after Levy, Goldberg and Dagan (2015)."""

    window: int = 10
    #: Whether a neighbour at distance d counts 1/d rather than 1.
    harmonic: bool = False
    #: The number of noise words with which negative sampling would learn the same matrix.
    shift: float = 1.0
    #: Context counts are raised to this power.
    smoothing: float = 0.75
    #: The vectors are U·S ** singular_power.
    singular_power: float = 0.5

    _ranges = FactorizedModel._ranges | {
        "window": (1, 10_000),
        "shift": (1e-6, 1e6),
        "smoothing": (0.0, 1.0),
        "singular_power": (0.0, 1.0),
    }

    def fit(self, source: Source | None = None, **files: Unpack[Files]) -> Self:
        """Counts a file, a folder, `files=` or an iterable of sentences, and factorizes."""
        with self._job() as job:
            corpus, (keys, counts) = self._read_frequent(source, files, job)
            by_context = corpus.positive_pmi(
                self.window, bool(self.harmonic), self.shift, self.smoothing, job
            ).transposed()
            values, vectors = truncated_svd(
                by_context, self.vector_size, self.iterations, self.seed, job
            )
        if not values[0] > 0:
            raise ValueError("no two words occur together more than by chance; lower shift")
        vectors *= values**self.singular_power
        self._set_vectors(keys, vectors, counts)
        self.singular_values = values
        return self
