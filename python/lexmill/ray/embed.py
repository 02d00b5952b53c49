"""Word vectors from many workers, each training a copy and exchanging the rows that changed."""

from collections.abc import Iterable
from typing import Any, Unpack, get_args

import numpy as np

from .. import _native, _sources
from .._job import Job
from .._types import Array, Floats, Integers, Path, Source
from ..embed.iterative import INPUT, OUTPUT, Callback, Start
from ..embed.keyed_vectors import KeyedVectors
from ..embed.reading import Counts, Files
from ..embed.word2vec import FastText, WindowModel, Word2Vec
from .cluster import Cluster, Shard, shards
from .combiners import Combiner, Rows, Total

#: The curvature that one prediction adds, for partners of length 1. Chosen by measurement.
_SLOPE = 2.0
_LEAST_ROUNDS = 24
#: Words, drawn by frequency, from whose vectors the curvature is estimated.
_SAMPLE = 4096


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

    def set_noise(self, counts: Array) -> None:
        self._trainer.set_noise(counts)

    def train(self, news: list[Rows], epoch: int, part: tuple[float, float]) -> tuple[Any, ...]:
        """Takes the agreed rows, trains a round, and returns its loss, rate and changes."""
        for which, (rows, values) in enumerate(news):
            self._agreed[which][rows] = values
            self._trainer.set_rows(which, rows, values)
        loss = self._trainer.train(epoch, part, self._job)
        changes = [self._trainer.changed_rows(*own) for own in enumerate(self._agreed)]
        return *loss, self._trainer.rate(epoch + sum(part) / 2), changes


class _Rounds:
    """Trains as the engine's trainer does, with the work done by a cluster."""

    def __init__(
        self,
        cluster: Cluster,
        model: WindowModel,
        vocabulary: Counts,
        rounds: int,
        combiner: Combiner,
        job: Job,
    ) -> None:
        self._cluster, self._rounds = cluster, rounds
        start = model._trainer(model._read((), job), vocabulary, job)
        self._shares, self._matrices = start.row_shares(), start.finish()
        bounds = np.cumsum(self._shares[: len(self._matrices[OUTPUT])], dtype=np.float64)
        self._sample = np.searchsorted(bounds, np.linspace(0, bounds[-1], _SAMPLE, endpoint=False))
        self._totals = [Total(matrix.shape, combiner) for matrix in self._matrices]
        self._unsent = [np.arange(len(matrix)) for matrix in self._matrices]
        self.traffic: list[int] = []

    def train(self, epoch: int, part: tuple[float, float], job: Job) -> tuple[float, int]:
        loss, predictions = 0.0, 0
        for done in range(self._rounds):
            job.report(f"epoch {epoch + 1}", "rounds", done, self._rounds)
            own = (done / self._rounds, (done + 1) / self._rounds)
            news = [(rows, self._matrices[which][rows]) for which, rows in enumerate(self._unsent)]
            moved, dose = len(self._cluster.actors) * _size(news), 0.0
            results = self._cluster.call("train", news, epoch, own)
            for own_loss, count, rate, changes in results:
                loss, predictions, dose = loss + own_loss, predictions + count, dose + rate * count
                moved += _size(changes)
                for total, rows in zip(self._totals, changes, strict=True):
                    total.add(*rows)
            self._combine(dose)
            self.traffic.append(moved)
        return loss, predictions

    def _combine(self, dose: float) -> None:
        """`dose` is the summed rate of all the predictions of a round."""
        doses = self._shares * np.float32(_SLOPE * dose / len(self._cluster.actors))
        partners = [matrix[self._sample] for matrix in self._matrices[::-1]]
        self._unsent = []
        for total, matrix, sample in zip(self._totals, self._matrices, partners, strict=True):
            rows, changes = total.take(doses, sample)
            matrix[rows] += changes
            self._unsent.append(rows)

    def set_rows(self, which: int, rows: Integers, values: Floats) -> None:
        self._matrices[which][rows] = values
        self._unsent[which] = np.union1d(self._unsent[which], rows)

    def set_noise(self, counts: Array) -> None:
        list(self._cluster.call("set_noise", counts))

    def changed_rows(self, which: int, base: Floats) -> Rows:
        changes = self._matrices[which] - base
        rows = np.flatnonzero(changes.any(axis=1))
        return rows, changes[rows]

    def copy_matrix(self, which: int) -> Floats:
        return self._matrices[which].copy()

    def finish(self) -> tuple[Floats, Floats]:
        return self._matrices


def _size(changes: Iterable[Rows]) -> int:
    return sum(rows.nbytes + values.nbytes for rows, values in changes)


def fit_vectors[Model: (Word2Vec, FastText)](
    model: Model,
    source: Source | None,
    workers: int,
    rounds: int | None = None,
    combiner: Combiner = "curvature",
    checkpoint: Path | None = None,
    callback: Callback | None = None,
    resume: bool = False,
    initial: KeyedVectors | None = None,
    **files: Unpack[Files],
) -> Model:
    """Workers exchange their changes `rounds` times an epoch: by default 24, or two a worker.

    `checkpoint`, `callback` and `initial` are as for `fit`. `resume` finishes a stopped model.
    """
    if combiner not in (known := get_args(Combiner.__value__)):
        raise ValueError(f"combiner must be one of {known}, not {combiner!r}")
    if rounds is not None and rounds < 1:
        raise ValueError(f"rounds must be at least 1, not {rounds}")
    model._check_values()
    model._check_initial(initial)
    own = shards(source, workers, **files)
    if checkpoint is not None:
        _sources.check_output(checkpoint, (path for shard in own for path in shard.files))
    blank = type(model)(**model.get_params())
    with Cluster(_Worker, workers, model.threads) as cluster, model._job() as job:

        def new_trainer(vocabulary: Counts) -> _Rounds:
            started = cluster.call("start", vocabulary)
            trainer = _Rounds(
                cluster, model, vocabulary, rounds or max(_LEAST_ROUNDS, 2 * workers), combiner, job
            )
            list(started)
            vars(model)["traffic_"] = trainer.traffic
            return trainer

        counts = _native.Keys.merge_counts(list(cluster.call("count", blank, each=enumerate(own))))
        start: Start = "resumed" if resume else "fresh"
        counts = model._select(counts, model._known(start))
        model._run(counts, new_trainer, start, initial, callback, checkpoint, job)
    return model
