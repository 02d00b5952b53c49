"""The linear-chain conditional random field."""

import copy
import pathlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence, Sized
from typing import TYPE_CHECKING, Any, Literal, Self, cast

import numpy as np

from .. import _figures, _native
from .._model_file import Entries, Stored, to_json
from .._types import Array, Floats, Path
from . import templates
from .data import PartialLabels, Sentences, TrainingData, check_words_come_first
from .schemes import Label
from .scores import flat_labels, score_ids
from .tagger import Tagger

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from ..embed.keyed_vectors import KeyedVectors

_PRESETS = (None, "pos", "ner", "chunk")
_ALGORITHMS = {None: "lbfgs", "l2sgd": "sgd", "ap": "perceptron"}
_ALGORITHMS |= {name: name for name in _ALGORITHMS.values()}
#: The defaults of each algorithm. They are CRFsuite's, but for the number of epochs.
_DEFAULTS: dict[str, dict[str, float]] = {
    "lbfgs": {"max_iterations": 10_000, "delta": 1e-5},
    "sgd": {"max_iterations": 50, "delta": 1e-6},
    "perceptron": {"max_iterations": 20, "delta": 0},
}
_SHARED_DEFAULTS = {
    "c1": 0,
    "c2": 1,
    "min_freq": 0,
    "num_memories": 6,
    "epsilon": 1e-5,
    "period": 10,
    "max_linesearch": 20,
}
#: With templates, defaults serve accuracy rather than agreement with CRFsuite.
_TEMPLATE_DEFAULTS = {"c2": 0.1, "all_possible_transitions": True}
_FEATURE_DEFAULTS = {"all_possible_states": False, "all_possible_transitions": False}
#: With no algorithm named, training stops once the labels have settled.
_QUICK_DEFAULTS = {"period": 5, "delta": 0.02}

#: From the weights to the loss of all the sentences, and its gradient.
type Objective = Callable[[Floats], tuple[float, Floats]]


class CRF(Tagger):
    """Minimises Σ −log P(labels | sentence) + c1·‖w‖₁ + c2·‖w‖². A setting of None is its default.

    After `fit`, `losses_` has the loss of each iteration.
    """

    #: "pos", "ner", "chunk", a template file, or a list of templates and presets. None takes
    #: feature dicts as they are, and for words picks the preset that suits the labels.
    templates: Path | Sequence[str] | None = None
    #: Lists of phrases, or files with one on each line, by name.
    gazetteers: Mapping[str, Path | Collection[str]] | None = None
    #: Word vectors, as dense features. They are saved with the tagger.
    vectors: "KeyedVectors | None" = None
    #: If set, only words that occur at most this often get shape, prefix and suffix features.
    rare_count: int | None = None
    algorithm: Literal["lbfgs", "sgd", "perceptron", "l2sgd", "ap"] | None = None
    c1: float | None = None
    c2: float | None = None
    #: Features that occur less often are left out.
    min_freq: float | None = None
    #: Whether attributes and labels, or two labels, that never occur together get a weight.
    all_possible_states: bool | None = None
    all_possible_transitions: bool | None = None
    max_iterations: int | None = None
    #: Training ends when `period` iterations improve the loss by less than the share `delta`.
    period: int | None = None
    delta: float | None = None
    #: It also ends when the gradient is shorter than this share of the weights.
    epsilon: float | None = None
    num_memories: int | None = None
    max_linesearch: int | None = None
    #: With a development set, training ends after this many iterations without a better score.
    patience: int = 20
    #: Whether `fit` starts from the current weights, with the current templates. The optimum is
    #: still that of the data that it is given.
    warm_start: bool = False
    seed: int = 0
    #: Prints each iteration's loss.
    verbose: bool = False

    _habits = Tagger._habits | {
        "model_filename": "use CRF.load(path) and save(path)",
        "linesearch": "the line search always backtracks",
        "max_iter": "use max_iterations=",
    }
    _ranges = Tagger._ranges | {
        **dict.fromkeys(["c1", "c2", "min_freq", "delta", "epsilon"], (0.0, 1e30)),
        **dict.fromkeys(["max_iterations", "period", "max_linesearch", "patience"], (1, 2**62)),
        "num_memories": (1, 100),
        "rare_count": (0, 2**62),
    }
    _choices = {"algorithm": tuple(_ALGORITHMS)}
    _fitted = (*Tagger._fitted, "dev_scores_")
    _unsaved = (*Tagger._unsaved, "gazetteers", "vectors")

    #: The `templates` setting at the last `fit`.
    _trained_templates = cast("Path | Sequence[str] | None", None)

    def fit(
        self,
        X: Sentences,
        y: PartialLabels,
        X_dev: Sentences | None = None,
        y_dev: Iterable[Sequence[Label]] | None = None,
        *,
        sample_weight: Iterable[float] | None = None,
    ) -> Self:
        """Learns from sentences of words, column tuples or feature dicts, and their labels.

        A label may be None where it is unknown, or a set of those that are possible. With a
        development set, the weights that score best on it are kept, and `dev_scores_` has each
        iteration's span F1 or accuracy.
        """
        return self._fit(X, y, X_dev, y_dev, sample_weight, None)

    @property
    def templates_(self) -> list[str] | None:
        """The templates in use, with presets and files spelt out."""
        return self._engine.template_lines()

    def plot_loss(self, *, ax: "Axes | None" = None, path: Path | None = None) -> "Axes":
        """Draws `losses_`, and saves the picture if given a path."""
        return _figures.losses(self.losses_, "iteration", ax, path)

    @classmethod
    def load(cls, path: Path) -> Self:
        """Reads what `save` wrote, or a CRFsuite model."""
        with pathlib.Path(path).open("rb") as file:
            if file.read(4) != b"lCRF":
                return super().load(path)
        model, (engine, classes) = cls(), _native.Tagger.read_crfsuite(path)
        model._adopt(engine, list(classes), None, 0)
        model.losses_, model.dev_scores_ = [], []
        return model

    def _fit(
        self,
        X: Sentences,
        y: PartialLabels,
        X_dev: Sentences | None,
        y_dev: Iterable[Sequence[Label]] | None,
        sample_weight: Iterable[float] | None,
        distribute: Callable[[_native.Tagger, TrainingData, Floats | None], Objective] | None,
    ) -> Self:
        self._check_values()
        if (X_dev is None) != (y_dev is None):
            raise ValueError("give both X_dev and y_dev, or neither")
        base = self._engine if self.warm_start and self.__sklearn_is_fitted__() else None
        data = TrainingData(X, y, self.classes_, self.scheme_) if base else TrainingData(X, y)
        rules = self._warm_templates() if base else self._templates(data)
        allowed = self._constraints(data.classes, data.scheme if rules else None)
        weights = None if sample_weight is None else np.fromiter(sample_weight, np.float32)
        with self._job() as job:
            gold, options = (data.labels, len(data.classes), weights), self._options(rules)
            trainer = _native.CrfTrainer(data.sentences, gold, rules, base, options, job)
            history = _History(self, data, y_dev)
            if X_dev is not None:
                trainer.set_development(history.checked(X_dev), allowed, job)
            objective = distribute and distribute(trainer.start(), data, weights)
            engine = trainer.train(history, objective, job)
        self._adopt(engine, data.classes, data.scheme, data.columns)
        self._trained_templates = copy.copy(self.templates)
        self.losses_: list[float] = history.losses
        self.dev_scores_: list[float] = history.scores
        return self

    def _templates(self, data: TrainingData) -> _native.Templates | None:
        chosen, columns = self.templates, data.columns
        if chosen is None and not columns:
            if self.gazetteers or self.vectors:
                raise ValueError("gazetteers and vectors need words as tokens, not feature dicts")
            return None
        columns = columns or (len(data.first_token) if isinstance(data.first_token, list) else 0)
        if not columns:
            raise TypeError("templates need words or tuples as tokens; for feature dicts, set none")
        if chosen in _PRESETS:
            check_words_come_first(data.sentences)
        chosen = templates.default_preset(data) if chosen is None else chosen
        lines = self._spell_out(chosen, columns)
        return templates.build(lines, self.gazetteers or {}, self.vectors, self.rare_count)

    def _warm_templates(self) -> _native.Templates | None:
        current = self.templates_ or []
        is_changed = self.templates not in (None, self._trained_templates)
        wanted = self._spell_out((is_changed and self.templates) or current, self.columns_ or 1)
        if new := [line for line in wanted if line not in current]:
            raise ValueError(
                f"a warm start keeps the tagger's templates, which lack {new[0]!r}; "
                "for other features, set warm_start=False"
            )
        return self._engine.templates()

    def _spell_out(self, chosen: Path | Sequence[str], columns: int) -> list[str]:
        names, has_vectors = self.gazetteers or {}, bool(self.vectors)
        return templates.spell_out(chosen, columns, names, has_vectors, self.rare_count)

    def _options(self, rules: _native.Templates | None) -> str:
        algorithm = _ALGORITHMS[self.algorithm]
        if self.c1 and algorithm != "lbfgs":
            raise ValueError(f'c1 needs algorithm="lbfgs"; {self.algorithm!r} has no L1 penalty')
        options: dict[str, Any] = _SHARED_DEFAULTS | _DEFAULTS[algorithm]
        options |= _TEMPLATE_DEFAULTS if rules else _FEATURE_DEFAULTS
        settings = {*options, "all_possible_states", "seed"}
        given = {name: value for name in settings if (value := getattr(self, name)) is not None}
        if self.algorithm is None and self.max_iterations is None:
            quick = _QUICK_DEFAULTS | given
            options["quick_stop"] = (quick["period"], quick["delta"])
        return to_json(options | given | {"algorithm": algorithm})

    def _saved_params(self) -> dict[str, Any]:
        # A file's templates are saved in place of its path.
        is_preset = self.templates in _PRESETS
        return super()._saved_params() | ({} if is_preset else {"templates": self.templates_})

    def _export(self) -> tuple[dict[str, Any], Entries]:
        facts, entries = super()._export()
        return facts | {"losses": self.losses_, "dev_scores": self.dev_scores_}, entries

    def _restore(self, stored: Stored) -> None:
        super()._restore(stored)
        self._trained_templates = copy.copy(self.templates)
        self.losses_ = list(map(float, stored.settings["losses"]))
        self.dev_scores_ = list(map(float, stored.settings["dev_scores"]))


class _History:
    """Hears of each iteration, and tells the engine which weights to keep and when to stop."""

    def __init__(
        self, model: CRF, data: TrainingData, y_dev: Iterable[Sequence[Label]] | None
    ) -> None:
        self._model, self._ids = model, dict(data.ids)
        self._true, self._offsets = flat_labels(() if y_dev is None else y_dev, self._ids)
        self.losses: list[float] = []
        self.scores: list[float] = []

    def checked(self, X_dev: Sentences) -> Iterator[Sequence[Any]]:
        """The development sentences, each of which must be as long as its labels."""
        lengths = iter(np.diff(self._offsets).tolist())
        for number, sentence in enumerate(X_dev):
            labels = next(lengths, 0)
            if isinstance(sentence, Sized) and len(sentence) != labels:
                raise ValueError(
                    f"development sentence {number} has {len(sentence)} tokens but {labels} labels"
                )
            yield sentence

    def __call__(self, loss: float, predicted: Array | None) -> str | None:
        self.losses.append(loss)
        if predicted is not None:
            if (
                len(predicted) != len(self._true)
                or self._true.min(initial=0) < 0
                or not len(predicted)
            ):
                raise ValueError("the development set needs tokens, each with one label")
            self.scores.append(score_ids(list(self._ids), self._true, predicted, self._offsets).f1)
        if self._model.verbose:
            score = "".join(f"  development {100 * score:.2f}" for score in self.scores[-1:])
            print(f"iteration {len(self.losses)}  loss {loss:.2f}{score}")
        if not self.scores:
            return None
        # Of equal scores the latest counts, as early ones are often all zero.
        since_best = int(np.argmax(self.scores[::-1]))
        return "keep" if since_best == 0 else "stop" if since_best >= self._model.patience else None
