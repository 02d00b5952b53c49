"""The life of a model that is trained by epochs: starting, checkpoints, resuming and going on."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal, Protocol, Self, Unpack, cast

import numpy as np

from .. import _figures, _native, _sources
from .._job import Job
from .._model_file import Entries, Stored
from .._types import Array, Floats, Integers, Path, Source
from .anchor import Anchor, noise_counts
from .keyed_vectors import KeyedVectors
from .reading import CorpusModel, Counts, Files

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: Called with the model after each epoch. Returning True stops the run.
type Callback = Callable[[Any], object]
INPUT, OUTPUT = 0, 1
WHOLE_EPOCH = (0.0, 1.0)
type Start = Literal["fresh", "more", "resumed"]


class Trainer(Protocol):
    """The engine's trainer, or a cluster of them."""

    def train(self, epoch: int, part: tuple[float, float], job: Job) -> tuple[float, int]: ...
    def set_rows(self, which: int, rows: Integers, values: Floats) -> None: ...
    def set_noise(self, counts: Array) -> None: ...
    def copy_matrix(self, which: int) -> Floats: ...
    def changed_rows(self, which: int, base: Floats) -> tuple[Integers, Floats]: ...
    def finish(self) -> tuple[Floats, Floats]: ...


class IterativeModel(CorpusModel):
    """After `fit`, `wv` holds the vectors and `losses` the mean loss of each epoch."""

    epochs: int = 5

    _ranges = CorpusModel._ranges | {
        "epochs": (1, 10**6),
        "alpha": (1e-12, 1e30),
        "window": (1, 2**31),
    }
    _fitted = ("wv", "losses", "epochs_done", "output_vectors")
    #: The units in the last run's corpus, by which `resume` knows it.
    _corpus_size = cast("int | None", None)

    if TYPE_CHECKING:

        def __post_init__(self) -> None:
            self.losses: list[float]
            self.epochs_done: int

    def fit(
        self,
        source: Source | None = None,
        *,
        initial: KeyedVectors | None = None,
        callback: Callback | None = None,
        checkpoint: Path | None = None,
        **files: Unpack[Files],
    ) -> Self:
        """Trains from the start, on a file, a folder, `files=` or an iterable that is read once.

        Words that `initial` has start from those vectors. After each epoch the model is saved to
        `checkpoint` and passed to `callback`, which stops the run by returning True.
        """
        self._check_initial(initial)
        return self._train(source, files, "fresh", callback, checkpoint, initial)

    def partial_fit(
        self,
        source: Source | None = None,
        *,
        callback: Callback | None = None,
        checkpoint: Path | None = None,
        **files: Unpack[Files],
    ) -> Self:
        """Goes on for `epochs` more epochs on new text. Its new words join the vocabulary.

        The more of a word's occurrences are in the new text, the further its vector moves.
        """
        start: Start = "more" if self.__sklearn_is_fitted__() else "fresh"
        return self._train(source, files, start, callback, checkpoint)

    def resume(
        self,
        source: Source | None = None,
        *,
        callback: Callback | None = None,
        checkpoint: Path | None = None,
        **files: Unpack[Files],
    ) -> Self:
        """Finishes a run that was stopped, or loaded from its checkpoint, on the same corpus."""
        if self.epochs_done >= self.epochs:
            return self
        return self._train(source, files, "resumed", callback, checkpoint)

    def plot_loss(self, *, ax: "Axes | None" = None, path: Path | None = None) -> "Axes":
        """Draws `losses`, and saves the picture if given a path."""
        return _figures.losses(self.losses, "epoch", ax, path)

    def _check_initial(self, initial: KeyedVectors | None) -> None:
        if initial is not None and initial.vector_size != self.vector_size:
            raise ValueError(
                f"the initial vectors have {initial.vector_size} dimensions; "
                f"set vector_size={initial.vector_size}"
            )

    def _train(
        self,
        source: Source | None,
        files: Files,
        start: Start,
        callback: Callback | None,
        checkpoint: Path | None,
        initial: KeyedVectors | None = None,
    ) -> Self:
        if checkpoint is not None:
            inputs = _sources.corpus_files(source, files.get("files"))
            _sources.check_output(checkpoint, inputs)
            files = {**files, "files": inputs} if "files" in files else files
        with self._job() as job:
            corpus = self._read_units(_sources.corpus_parts(source, **files), job)
            new_trainer = functools.partial(self._trainer, corpus, job=job)
            vocabulary = self._vocabulary(corpus, self._known(start), job)
            self._run(vocabulary, new_trainer, start, initial, callback, checkpoint, job)
        return self

    def _known(self, start: Start) -> _native.Keys | None:
        """The keys that keep their rows."""
        return None if start == "fresh" else self._units()

    def _run(
        self,
        vocabulary: Counts,
        new_trainer: Callable[[Counts], Trainer],
        start: Start,
        initial: KeyedVectors | None,
        callback: Callback | None,
        checkpoint: Path | None,
        job: Job,
    ) -> None:
        """Trains on a corpus with these counts. The model changes only after a whole epoch."""
        (keys, counts), losses, size = vocabulary, [], int(vocabulary[1].sum())
        if start != "fresh":
            if self.wv.vector_size != self.vector_size:
                raise ValueError("vector_size has changed since training; use fit to start afresh")
            earlier = np.pad(np.asarray(self.wv.counts), (0, len(keys) - len(self.wv)))
            is_same = self._corpus_size in (size, None) and (counts <= earlier).all()
            if start == "resumed" and not is_same:
                raise ValueError("resume needs the same corpus; for new text use partial_fit")
            counts, losses = earlier + (counts if start == "more" else 0), self.losses
        trainer = new_trainer((keys, counts))
        if initial is not None:
            self._put_initial(trainer, keys, initial, job)
        if start != "fresh":
            self._put_weights(trainer, keys)
        anchor = None
        if (counts != vocabulary[1]).any():
            new, whole = self._input_counts(keys, vocabulary[1], counts)
            anchor = Anchor(trainer, (new, vocabulary[1]), (whole, counts))
            trainer.set_noise(noise_counts(vocabulary[1], counts))
        for epoch in range(self.epochs_done if start == "resumed" else 0, self.epochs):
            loss, predictions = trainer.train(epoch, WHOLE_EPOCH, job)
            if anchor is not None:
                anchor.pull_back()
            losses = [*losses, loss / max(predictions, 1)]
            if epoch + 1 == self.epochs:
                matrices = trainer.finish()
            elif callback or checkpoint:
                matrices = (trainer.copy_matrix(INPUT), trainer.copy_matrix(OUTPUT))
            else:
                continue
            self._take_weights((keys, counts), *matrices, job)
            self.losses, self.epochs_done, self._corpus_size = losses, epoch + 1, size
            if checkpoint is not None:
                self.save(checkpoint)
            if callback and callback(self):
                break

    def _read_units(self, parts: Iterable[Any], job: Job) -> _native.Corpus:
        """The corpus in the units that get vectors."""
        return self._read(parts, job)

    def _vocabulary(self, corpus: _native.Corpus, known: _native.Keys | None, job: Job) -> Counts:
        """The units that get vectors, `known` ones first, and how often the corpus has each."""
        return self._select(corpus.counts(), known)

    def _input_counts(self, keys: _native.Keys, *counts: Integers) -> Sequence[Array]:
        """For each set of the keys' counts, how often each input row is used."""
        return counts

    def _units(self) -> _native.Keys:
        """The keys as the corpus names them."""
        return self.wv._keys

    def _put_initial(
        self, trainer: Trainer, keys: _native.Keys, initial: KeyedVectors, job: Job
    ) -> None:
        vectors, found = initial._lookup(keys, job)
        if not found.any():
            raise ValueError("the initial vectors have none of the corpus's words")
        trainer.set_rows(INPUT, np.flatnonzero(found), self._as_start(vectors[found]))

    def _as_start(self, vectors: Floats) -> Floats:
        return vectors

    def _trainer(
        self, corpus: _native.Corpus, vocabulary: Counts, job: Job
    ) -> _native.EmbeddingTrainer:
        """Restricts the corpus to `vocabulary`, and readies it for training from random weights."""
        raise NotImplementedError

    def _put_weights(self, trainer: Trainer, keys: _native.Keys) -> None:
        """Copies this model's weights to a trainer whose first words are this model's."""
        raise NotImplementedError

    def _take_weights(self, vocabulary: Counts, inputs: Floats, outputs: Floats, job: Job) -> None:
        raise NotImplementedError

    def _summary(self) -> str:
        return f"{len(self.wv):,} keys, {self.epochs_done} epochs done"

    def _export(self) -> tuple[dict[str, Any], Entries]:
        facts, entries = super()._export()
        facts |= {"losses": self.losses, "epochs_done": self.epochs_done}
        return facts | {"corpus_size": self._corpus_size}, entries

    def _restore(self, stored: Stored) -> None:
        super()._restore(stored)
        self.losses = list(map(float, stored.settings["losses"]))
        self.epochs_done = int(stored.settings["epochs_done"])
        self._corpus_size = stored.settings.get("corpus_size")


def first_rows(matrix: Floats) -> tuple[Integers, Floats]:
    """Arguments for `set_rows` that put `matrix` at the top."""
    return np.arange(len(matrix)), np.ascontiguousarray(matrix)
