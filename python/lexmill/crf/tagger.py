"""What the CRF and the HMM share: everything that follows training."""

import functools
import itertools
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal, cast

import numpy as np

from .. import _native
from .._estimator import Estimator
from .._job import Job
from .._model_file import Entries, Stored
from .._types import Array, Integers
from ..ragged import Ragged
from .answers import Contribution, Explanation, Span, TaggedText, TextSpan
from .conll import Layout
from .data import PartialLabels, Sentences
from .schemes import Constraints, Label, Pair, Scheme, SpanLabels, allowed_scores, scheme_named
from .scores import evaluate_tags
from .text import split_text

#: Attributes that are built on demand, and neither saved nor kept over training.
_DERIVED = ("_decoding", "state_features_", "edge_features_", "attributes_")
_ALONE = Job(threads=1, progress=False)


class Tagger(Estimator):
    """After `fit`, `classes_` lists the labels, and `scheme_` names their scheme, if any."""

    #: The scheme whose invalid sequences are never predicted. "auto" is the training labels'.
    scheme: Scheme | Literal["auto"] | None = "auto"
    #: Transitions that are never predicted. None stands for the start or the end of a sentence.
    forbidden: Collection[Pair] = ()
    threads: int | None = None
    progress: bool | None = None

    _fitted: ClassVar[tuple[str, ...]] = (
        "classes_",
        "scheme_",
        "_engine",
        "_training_columns",
        "losses_",
    )

    #: The columns that `lexmill crf train` was told to read.
    _file_layout = cast("Layout | None", None)

    if TYPE_CHECKING:

        def __post_init__(self) -> None:
            self.scheme_: Scheme | None
            self._engine: _native.Tagger
            self._training_columns: int

    @property
    def classes_(self) -> list[Label]:
        """The labels. It is a copy, since users sort it and take "O" out of it."""
        if not self.__sklearn_is_fitted__():
            raise AttributeError  # for `__getattr__` to explain
        return list(vars(self)["classes_"])

    @property
    def columns_(self) -> int | None:
        """How many columns a token needs, or None if the tagger takes feature dicts."""
        return self._engine.columns

    def predict(self, X: Sentences, *, fixed: PartialLabels | None = None) -> list[list[Label]]:
        """The most probable labels of each sentence, among those that agree with `fixed`."""
        with self._job() as job:
            return self._decoder().predict(self._checked(X), self._fixed(fixed), job)

    def predict_single(self, xseq: Sequence[Any]) -> list[Label]:
        """`predict` for one sentence."""
        # One sentence has no use for threads or a progress bar.
        return self._decoder().predict(self._checked([xseq]), None, _ALONE)[0]

    def predict_marginals(
        self, X: Sentences, *, fixed: PartialLabels | None = None
    ) -> list[list[dict[Label, float]]]:
        """For each token, the probability of each label."""
        with self._job() as job:
            return self._decoder().marginal_dicts(self._checked(X), self._fixed(fixed), job)

    def predict_marginals_single(self, xseq: Sequence[Any]) -> list[dict[Label, float]]:
        """`predict_marginals` for one sentence."""
        return self.predict_marginals([xseq])[0]

    def predict_proba(self, X: Sentences, *, fixed: PartialLabels | None = None) -> Ragged:
        """The marginals as arrays: for each sentence, tokens by `classes_`."""
        with self._job() as job:
            values, offsets = self._decoder().marginals(self._checked(X), self._fixed(fixed), job)
        return Ragged(values.reshape(-1, len(self.classes_)), offsets // len(self.classes_))

    def predict_nbest(
        self, X: Sentences, n: int = 5, *, fixed: PartialLabels | None = None
    ) -> list[list[tuple[list[Label], float]]]:
        """For each sentence, up to `n` label sequences with their probabilities, the best first."""
        if not 1 <= n <= 100_000:
            raise ValueError(f"n must be between 1 and 100000, not {n}")
        with self._job() as job:
            paths, (values, ends) = self._decoder().ranked(
                self._checked(X), n, self._fixed(fixed), job
            )
        ranked = list(zip(paths, values.tolist(), strict=True))
        return [ranked[start:end] for start, end in itertools.pairwise(ends.tolist())]

    def log_probability(self, X: Sentences, y: PartialLabels) -> Array:
        """For each sentence, the natural log-probability of its labels, which may be partial."""
        with self._job() as job:
            return self._decoder().likelihood(self._checked(X), self._labels(y), job)

    def probability(self, X: Sentences, y: PartialLabels) -> Array:
        """exp of `log_probability`."""
        probabilities: Array = np.exp(self.log_probability(X, y))
        return probabilities

    def predict_spans(
        self, X: Sentences, *, fixed: PartialLabels | None = None
    ) -> list[list[Span]]:
        """For each sentence, the spans that its predicted labels mark, such as names or chunks."""
        if not SpanLabels(self.classes_).are_spans:
            raise ValueError("these labels do not mark spans, as B-PER and I-PER do; use predict")
        paths, probabilities = self._confident(X, fixed)
        kinds, first, end, confidence = self._spans(paths, probabilities)
        bases = paths.offsets[np.searchsorted(paths.offsets, first, side="right") - 1]
        starts, ends = (first - bases).tolist(), (end - bases).tolist()
        spans = list(map(Span, kinds, starts, ends, confidence, strict=True))
        cuts = np.searchsorted(first, paths.offsets).tolist()
        return [spans[start:end] for start, end in itertools.pairwise(cuts)]

    def tag_text(self, text: str) -> TaggedText:
        """Splits raw text into sentences and tokens, and tags them. Offsets are in characters."""
        if not isinstance(text, str):
            raise TypeError(
                f"tag_text takes one str, not {type(text).__name__}; for tokens use predict"
            )
        sentences, places = self._split(text)
        paths, probabilities = self._confident(sentences, None)

        def spans(labels: Iterable[Label], starts: Array, ends: Array, sure: list[float]) -> Any:
            bounds = starts.tolist(), ends.tolist()
            texts = map(text.__getitem__, map(slice, *bounds, strict=True))
            return map(TextSpan, texts, labels, *bounds, sure, strict=True)

        labels = map(self.classes_.__getitem__, paths.ids.tolist())
        tagged = TaggedText(spans(labels, places[:, 0], places[:, 1], probabilities[:, 0].tolist()))
        tagged.entities = []
        if SpanLabels(self.classes_).are_spans:
            kinds, first, end, confidence = self._spans(paths, probabilities)
            tagged.entities += spans(kinds, places[first, 0], places[end - 1, 1], confidence)
        return tagged

    def score(self, X: Sentences, y: Iterable[Sequence[Label]]) -> float:
        """The share of tokens that get the right label."""
        return evaluate_tags(y, self.predict(X)).accuracy

    def explain(self, sentence: Sequence[Any] | Iterator[Any]) -> list[Explanation]:
        """Why each token got its label rather than the runner-up, given its neighbours' labels."""
        sentence = list(sentence) if isinstance(sentence, Iterator) else sentence
        path = self._confident([sentence], None)[0].ids.tolist()
        marginals, transitions = self.predict_proba([sentence])[0], self._engine.transitions()
        evidence, explanations = self._engine.evidence([sentence]), []
        for at, attributes in enumerate(evidence):
            others = np.where(np.arange(len(self.classes_)) == path[at], -1, marginals[at])
            pair, previous = [path[at], int(others.argmax())], path[at - 1] if at else None
            scores: dict[str, Array] = {}
            for name, value, features in attributes:
                for before, label, weight in features:
                    if label in pair and before in (None, previous):
                        scores[name] = scores.get(name, 0) + value * weight * np.equal(pair, label)
            if previous is not None:
                scores[f"after {self.classes_[previous]}"] = transitions[previous, pair]
            for following in path[at + 1 : at + 2]:
                scores[f"before {self.classes_[following]}"] = transitions[pair, following]
                for name, value, features in evidence[at + 1]:
                    for before, label, weight in features:
                        if label == following and before in pair:
                            key, part = f"next {name}", value * weight * np.equal(pair, before)
                            scores[key] = scores.get(key, 0) + part
            parts = [Contribution(name, *both.tolist()) for name, both in scores.items()]
            parts.sort(key=lambda part: -abs(part.score - part.rival_score))
            chosen, rival = (self.classes_[index] for index in pair)
            explanations.append(Explanation(chosen, float(marginals[at, path[at]]), rival, parts))
        return explanations

    @property
    def transition_features_(self) -> dict[tuple[Label, Label], float]:
        """The weight of each (from, to) that has one."""
        weights, labels = self._engine.transitions(), self.classes_
        return {(labels[a], labels[b]): float(weights[a, b]) for a, b in np.argwhere(weights)}

    @functools.cached_property
    def state_features_(self) -> dict[tuple[str, Label], float]:
        """The weight of each (attribute, label) that has one."""
        return {(name, label): w for name, before, label, w in self._features() if before is None}

    @functools.cached_property
    def edge_features_(self) -> dict[tuple[str, Label, Label], float]:
        """The weight of each (attribute, from, to) that has one."""
        return {(name, a, b): weight for name, a, b, weight in self._features() if a is not None}

    @functools.cached_property
    def attributes_(self) -> list[str]:
        """The attributes that have a weight."""
        return list(map(self._engine.attribute_name, range(self.num_attributes_)))

    @property
    def num_attributes_(self) -> int:
        """How many attributes have a weight."""
        return self._engine.attribute_count

    @property
    def size_(self) -> int:
        """About the size of the saved model, in bytes."""
        return len(self._engine.__getnewargs__()[0])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in _DERIVED}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """As after `load`, the first call does not pay for setting up."""
        vars(self).update(state)
        if self.__sklearn_is_fitted__():
            self._decoder()

    def _features(self) -> Iterable[tuple[str, Label | None, Label, float]]:
        rows, weights = self._engine.features()
        labels: list[Any] = [*self.classes_, None]
        names = (self.attributes_, labels, labels)
        columns = [
            map(own.__getitem__, ids) for own, ids in zip(names, rows.T.tolist(), strict=True)
        ]
        return zip(*columns, weights.tolist(), strict=True)

    def _adopt(
        self, engine: _native.Tagger, classes: list[Label], scheme: Scheme | None, columns: int
    ) -> None:
        for name in _DERIVED:
            vars(self).pop(name, None)
        self._engine, vars(self)["classes_"], self.scheme_ = engine, classes, scheme
        self._training_columns, self._file_layout = columns, None

    def _constraints(self, classes: list[Label], inferred: Scheme | None) -> Constraints:
        return allowed_scores(
            classes, inferred if self.scheme == "auto" else self.scheme, self.forbidden
        )

    def _decoder(self) -> _native.Decoder:
        """Built on first use, and again if the constraints are changed."""
        settings = (self.scheme, list(self.forbidden))
        if vars(self).get("_decoding", (None,))[0] != settings:
            # Feature dicts get sklearn-crfsuite's answers, unless a scheme is asked for by name.
            inferred = None if self.columns_ is None else self.scheme_
            allowed = self._constraints(self.classes_, inferred)
            self._decoding = (settings, _native.Decoder(self._engine, allowed, self.classes_))
        return self._decoding[1]

    def _checked(self, X: Sentences) -> Sentences:
        if isinstance(X, str):
            raise TypeError("expected a list of sentences, not a str; for raw text use tag_text")
        if type(X) is list and X and type(X[0]) is tuple and all(map(self._is_token, X)):
            raise TypeError("this looks like one sentence of tokens; put it in a list of its own")
        return X

    def _split(self, text: str) -> tuple[list[list[str]], Array]:
        if self.columns_ != 1:
            needs = "feature dicts" if self.columns_ is None else f"{self.columns_} columns"
            raise ValueError(
                f"this tagger needs {needs}, which raw text lacks; train one on words alone, "
                "from read_conll(path, columns=[0])"
            )
        return split_text(text)

    def _is_token(self, value: Any) -> bool:
        """Whether `value` is a tuple of as many strings as the training tokens had columns."""
        is_wide = type(value) is tuple and 1 < len(value) == self._training_columns
        return is_wide and isinstance(value[0], str)

    def _labels(self, y: PartialLabels) -> _native.Labels:
        return _native.Labels(y, {label: id_ for id_, label in enumerate(self.classes_)}, False)

    def _fixed(self, y: PartialLabels | None) -> _native.Labels | None:
        return None if y is None else self._labels(y)

    def _confident(self, X: Sentences, fixed: PartialLabels | None) -> tuple[Ragged, Array]:
        """The paths; and for each token, P(its label) and P(the label before | its label)."""
        with self._job() as job:
            paths, values = self._decoder().confidence(self._checked(X), self._fixed(fixed), job)
        return Ragged(*paths), values.reshape(-1, 2).clip(max=1)

    def _spans(
        self, paths: Ragged, probabilities: Array
    ) -> tuple[list[str], Integers, Integers, list[float]]:
        labels = SpanLabels(self.classes_)
        first, last, kinds = labels.spans(paths.ids.astype(np.int64), paths.offsets)
        # P(span) = P(last label) · Π P(label before | label), over the tokens after its first.
        logs = np.cumsum(np.log(probabilities[:, 1].clip(1e-300)))
        confidence = probabilities[last, 0] * np.exp(logs[last] - logs[first])
        names = list(map(labels.kind_names.__getitem__, kinds.tolist()))
        return names, first, last + 1, confidence.tolist()

    def _summary(self) -> str:
        return f"{len(self.classes_):,} labels, {self.num_attributes_:,} attributes"

    def _export(self) -> tuple[dict[str, Any], Entries]:
        facts = {
            "classes": self.classes_,
            "scheme": self.scheme_,
            "columns": self._training_columns,
            "file_layout": self._file_layout,
        }
        return facts, {"tagger": self._engine}

    def _restore(self, stored: Stored) -> None:
        facts = stored.settings
        scheme = facts["scheme"] and scheme_named(facts["scheme"])
        self._adopt(stored.file.tagger(), list(facts["classes"]), scheme, int(facts["columns"]))
        if layout := facts.get("file_layout"):
            self._file_layout = Layout(int(layout[0]), list(map(int, layout[1])), int(layout[2]))
        self._decoder()
