"""Word vectors from many workers, each training a copy and exchanging the rows that changed."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import numpy as np

from .. import _native, _sources
from .._job import Job
from .._types import Floats, Integers, Path, Source
from ..embed.iterative import INPUT, OUTPUT, Callback, Trainer
from ..embed.reading import Counts, Files
from ..embed.word2vec import FastText, WindowModel, Word2Vec
from .cluster import Cluster, Shard, shards

if TYPE_CHECKING:
    from typing_extensions import Unpack

Combiner = Literal["orthogonal", "sum", "mean"]
#: Some rows of a matrix, and their values or changes.
Rows = tuple[Integers, Floats]
_Model = TypeVar("_Model", Word2Vec, FastText)


class _Worker:
    def __init__(self, threads: int) -> None:
        self._job = Job(threads, False)

    def count(self, own: tuple[int, Shard], model: WindowModel) -> Counts:
        index, shard = own
        self._model = model.set_params(seed=(model.seed + index) % 2**64)
        self._corpus = model._read_units(shard.parts(takes_items=True), self._job)
        return self._corpus.counts()

    def start(self, vocabulary: Counts) -> None:
        self._trainer = self._model._trainer(self._corpus, vocabulary, self._job)
        self._agreed = [self._trainer.copy_matrix(which) for which in (INPUT, OUTPUT)]

    def train(self, news: list[Rows], epoch: int, part: tuple[float, float]) -> tuple[Any, ...]:
        """Takes the agreed rows, trains a round, and returns its loss and its changes."""
        for which, (rows, values) in enumerate(news):
            self._agreed[which][rows] = values
            self._trainer.set_rows(which, rows, values)
        loss = self._trainer.train(epoch, part, self._job)
        return *loss, [self._trainer.changed_rows(*own) for own in enumerate(self._agreed)]


class _Total:
    """The workers' changes to one matrix, combined row by row."""

    def __init__(self, shape: tuple[int, ...], combiner: Combiner) -> None:
        self._sums, self._counts = np.zeros(shape, np.float32), np.zeros(shape[0], np.float32)
        self._combiner = combiner

    def add(self, rows: Integers, changes: Floats) -> None:
        sums = self._sums[rows]
        if self._combiner == "orthogonal":
            # Gill et al. (2019): a change counts but for its part along the earlier ones.
            overlap = np.einsum("ij,ij->i", sums, changes)
            sums *= 1 - (overlap / np.einsum("ij,ij->i", sums, sums).clip(1e-30))[:, None]
        self._sums[rows] = sums + changes
        self._counts[rows] += 1

    def apply(self, matrix: Floats) -> Rows:
        """Adds the total to `matrix`, forgets it, and returns the rows that changed."""
        rows = np.flatnonzero(self._counts)
        divisor = self._counts[rows, None] if self._combiner == "mean" else 1
        values = matrix[rows] + self._sums[rows] / divisor
        matrix[rows], self._sums[rows], self._counts[rows] = values, 0, 0
        return rows, values


class _Rounds:
    """Trains as the engine's trainer does, with the work done by a cluster."""

    def __init__(self, cluster: Cluster, start: Trainer, rounds: int, combiner: Combiner) -> None:
        self._cluster, self._rounds, self._matrices = cluster, rounds, start.finish()
        self._totals = [_Total(matrix.shape, combiner) for matrix in self._matrices]
        self._news = [(np.arange(len(matrix)), matrix) for matrix in self._matrices]
        self.traffic: list[int] = []

    def train(self, epoch: int, part: tuple[float, float], job: Job) -> tuple[float, int]:
        loss, predictions = 0.0, 0
        for done in range(self._rounds):
            job.report(f"epoch {epoch + 1}", "rounds", done, self._rounds)
            own = (done / self._rounds, (done + 1) / self._rounds)
            moved = len(self._cluster.actors) * _size(self._news)
            for own_loss, count, changes in self._cluster.call("train", self._news, epoch, own):
                loss, predictions, moved = (
                    loss + own_loss,
                    predictions + count,
                    moved + _size(changes),
                )
                for total, rows in zip(self._totals, changes, strict=True):
                    total.add(*rows)
            self._news = list(map(_Total.apply, self._totals, self._matrices))
            self.traffic.append(moved)
        return loss, predictions

    def set_rows(self, which: int, rows: Integers, values: Floats) -> None:
        self._matrices[which][rows] = values

    def copy_matrix(self, which: int) -> Floats:
        return self._matrices[which].copy()

    def finish(self) -> tuple[Floats, Floats]:
        return self._matrices


def _size(changes: Iterable[Rows]) -> int:
    return sum(rows.nbytes + values.nbytes for rows, values in changes)


def fit_vectors(
    model: _Model,
    source: Source | None,
    workers: int,
    rounds: int | None = None,
    combiner: Combiner = "orthogonal",
    checkpoint: Path | None = None,
    callback: Callback | None = None,
    resume: bool = False,
    **files: "Unpack[Files]",
) -> _Model:
    """Workers exchange their changes `rounds` times an epoch, by default twice for each worker.

    `checkpoint` and `callback` are as for `fit`, and `resume` finishes a model that was stopped.
    """
    if combiner not in ("orthogonal", "sum", "mean"):
        raise ValueError(f'combiner must be "orthogonal", "sum" or "mean", not {combiner!r}')
    if rounds is not None and rounds < 1:
        raise ValueError(f"rounds must be at least 1, not {rounds}")
    model._check_values()
    own = shards(source, max(workers, 1), **files)
    if checkpoint is not None:
        _sources.refuse_overwrite(checkpoint, (path for shard in own for path in shard.files))
    blank = type(model)(**model.get_params())
    with Cluster(_Worker, workers, model.threads) as cluster, model._job() as job:

        def new_trainer(vocabulary: Counts) -> _Rounds:
            started = cluster.call("start", vocabulary)
            start = model._trainer(model._read((), job), vocabulary, job)
            list(started)
            trainer = _Rounds(cluster, start, rounds or 2 * workers, combiner)
            vars(model)["traffic_"] = trainer.traffic
            return trainer

        counts = _native.Keys.merge_counts(list(cluster.call("count", blank, each=enumerate(own))))
        model._run(counts, new_trainer, "resumed" if resume else "fresh", callback, checkpoint, job)
    return model
