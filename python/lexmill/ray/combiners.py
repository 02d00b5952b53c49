"""Ways to turn the workers' changes to a matrix into one change."""

from typing import Literal

import numpy as np

from .._types import Array, Floats, Integers

type Combiner = Literal["curvature", "orthogonal", "sum", "mean"]
#: Some rows of a matrix, and their values or changes.
type Rows = tuple[Integers, Floats]


class Total:
    """The changes to one matrix, gathered row by row."""

    def __init__(self, shape: tuple[int, ...], combiner: Combiner) -> None:
        self._sums, self._counts = np.zeros(shape, np.float32), np.zeros(shape[0], np.float32)
        self._combiner = combiner

    def add(self, rows: Integers, changes: Floats) -> None:
        sums = self._sums[rows]
        if self._combiner == "orthogonal":
            # GraphWord2Vec (Gill et al., 2019): a change loses its part along the earlier ones.
            overlap = np.einsum("ij,ij->i", sums, changes)
            sums *= 1 - (overlap / np.einsum("ij,ij->i", sums, sums).clip(1e-30))[:, None]
        self._sums[rows] = sums + changes
        self._counts[rows] += 1

    def take(self, doses: Floats, partners: Floats) -> Rows:
        """The combined change, after which the total starts again.

        `doses` has, for each row, the summed rate of one worker's steps on it. `partners` is a
        sample of the rows that those steps multiply it with.
        """
        rows = np.flatnonzero(self._counts)
        sums, workers = self._sums[rows], self._counts[rows, None]
        self._sums[rows], self._counts[rows] = 0, 0
        if self._combiner == "curvature":
            return rows, _as_if_in_turn(sums, workers, doses[rows, None], partners)
        return rows, sums / workers if self._combiner == "mean" else sums


def _as_if_in_turn(sums: Floats, workers: Floats, doses: Floats, partners: Floats) -> Array:
    """Estimates what the workers would have done one after another, if the loss were quadratic.

    Along a direction of curvature c, a worker closes the share 1 − e⁻ʰ of the gap to the optimum,
    where h = c · dose, and n workers in turn close 1 − e⁻ⁿʰ. So the changes of a rare word add up,
    those of a frequent word are averaged, and most words get each in some directions.
    """
    curvatures, directions = np.linalg.eigh(partners.T @ partners / len(partners))
    exponents = -(doses * curvatures).clip(1e-6)
    shares = np.expm1(workers * exponents) / (workers * np.expm1(exponents))
    combined: Array = (sums @ directions * shares) @ directions.T
    return combined
