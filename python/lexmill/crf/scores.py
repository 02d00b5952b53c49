"""Scores of predicted labels."""

import dataclasses
import itertools
import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .. import _figures, _native
from .._text import table
from .._types import Array, Integers, Path
from .schemes import Label, Scheme, SpanLabels, scheme_named

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class LabelScore(NamedTuple):
    precision: float
    recall: float
    f1: float
    #: How many there are in the true labels.
    support: int


def _score(right: int, predicted: int, true: int) -> LabelScore:
    f1 = 2 * right / max(predicted + true, 1)
    return LabelScore(right / max(predicted, 1), right / max(true, 1), f1, true)


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class TagScores:
    """Scores from 0 to 1. Precision, recall and F1 are of spans, or else of tokens."""

    accuracy: float
    precision: float
    recall: float
    f1: float
    support: int
    #: By kind of span or, if the labels do not mark spans, by label.
    per_label: dict[Label, LabelScore]
    #: None unless all the true labels belong to one.
    scheme: Scheme | None
    labels: list[Label]
    #: Counts of tokens by [true label, predicted label].
    confusion: Integers
    #: On the words that training had, and on the others. None if not asked for, or if none.
    known_accuracy: float | None = None
    unknown_accuracy: float | None = None

    def __repr__(self) -> str:
        overall = LabelScore(self.precision, self.recall, self.f1, self.support)
        rows = [
            [name, *(f"{100 * value:.2f}" for value in score[:3]), f"{score.support:,}"]
            for name, score in [*self.per_label.items(), ("overall", overall)]
        ]
        accuracies = {
            "accuracy": self.accuracy,
            "on known words": self.known_accuracy,
            "on unknown words": self.unknown_accuracy,
        }
        footer = (f"{name} {100 * x:.2f}" for name, x in accuracies.items() if x is not None)
        return f"{table([['', *LabelScore._fields], *rows])}\n{', '.join(footer)}"

    def plot_confusion(
        self, limit: int = 25, *, ax: "Axes | None" = None, path: Path | None = None
    ) -> "Axes":
        """Draws the confusion among the `limit` most frequent labels, shaded by row."""
        totals = self.confusion.sum(axis=1)
        shown = np.sort(np.argsort(-totals, kind="stable")[:limit])
        counts = self.confusion[np.ix_(shown, shown)]
        shares = counts / totals[shown, None].clip(1)
        side = 2.5 + 0.42 * len(shown)
        ax = _figures.axes(ax, path, (side, side))
        ax.imshow(np.sqrt(shares), cmap="Blues", vmin=0, vmax=1)
        names = [_figures.label(self.labels[index]) for index in shown]
        ax.set_xticks(range(len(names)), names, rotation=90, **_figures.PLAIN_TEXT)
        ax.set_yticks(range(len(names)), names, **_figures.PLAIN_TEXT)
        ax.set(xlabel="predicted", ylabel="true")
        for row, column in np.argwhere(counts).tolist():
            color = "white" if shares[row, column] > 0.4 else _figures.INK
            ax.text(column, row, counts[row, column], ha="center", va="center", size=7, color=color)
        return _figures.finish(ax, path)


def flat_labels(sentences: Iterable[Any], ids: dict[Label, int]) -> tuple[Integers, Integers]:
    """Each token's label by `ids`, which grows, and where the sentences start."""
    return _native.Labels(sentences, ids, True).flat()


def score_ids(
    labels: list[Label],
    true: Array,
    predicted: Array,
    offsets: Integers,
    strict: bool = False,
    scheme: str | None = None,
) -> TagScores:
    size, span_labels = len(labels), SpanLabels(labels)
    confusion = np.bincount(true * size + predicted, minlength=size * size).reshape(size, size)
    if span_labels.strays:
        span_labels = SpanLabels(labels, [labels[at] for at in confusion.any(axis=1).nonzero()[0]])
    used = scheme_named(scheme) if scheme else span_labels.infer_scheme(true, offsets)
    if strict and span_labels.are_spans and not used:
        if span_labels.strays:
            stray = labels[span_labels.strays[0]]
            raise ValueError(f"the label {stray!r} belongs to no scheme; mend it, or name scheme=")
        raise ValueError("strict scores need labels in BIO, BIOES or IOB1, and these are in IOE")
    names: Sequence[Label] = labels
    counts = [confusion.diagonal(), confusion.sum(axis=0), confusion.sum(axis=1)]
    if scheme or span_labels.are_spans:
        names = span_labels.kind_names
        found, wanted = (
            span_labels.spans(ids, offsets, used if strict else None) for ids in (predicted, true)
        )
        _, left, right = np.intersect1d(found.first, wanted.first, True, return_indices=True)
        is_match = (found.last[left] == wanted.last[right]) & (
            found.kind[left] == wanted.kind[right]
        )
        kinds = (found.kind[left][is_match], found.kind, wanted.kind)
        counts = [np.bincount(kind, minlength=len(names)) for kind in kinds]
    by_name = zip(names, *(column.tolist() for column in counts), strict=True)
    per_label = {name: _score(*row) for name, *row in sorted(by_name, key=str) if any(row)}
    overall = _score(*(int(column.sum()) for column in counts))
    accuracy = float(confusion.trace() / len(true))
    return TagScores(accuracy, *overall, per_label, used, labels, confusion)


def _words(sentences: Iterable[Sequence[Any]]) -> Iterator[Any]:
    tokens = list(itertools.chain.from_iterable(sentences))
    has_columns = tokens and not isinstance(tokens[0], str)
    return map(operator.itemgetter(0), tokens) if has_columns else iter(tokens)


def evaluate_tags(
    y_true: Iterable[Sequence[Label]],
    y_pred: Iterable[Sequence[Label]],
    *,
    strict: bool = False,
    scheme: str | None = None,
    sentences: Iterable[Sequence[Any]] | None = None,
    training: Iterable[Sequence[Any]] | None = None,
) -> TagScores:
    """Token accuracy, and precision, recall and F1 as seqeval computes them. Prints as a table.

    `strict` counts only spans that are well formed in `scheme`, which is inferred from `y_true` if
    not given. With the tagged `sentences` and the `training` ones, known and unknown words are
    scored apart.
    """
    ids: dict[Label, int] = {}
    (true, offsets), (predicted, own_offsets) = flat_labels(y_true, ids), flat_labels(y_pred, ids)
    if len(offsets) != len(own_offsets):
        raise ValueError(f"{len(offsets) - 1} sentences, but {len(own_offsets) - 1} predictions")
    for at in np.flatnonzero(offsets != own_offsets)[:1] - 1:
        lengths = np.diff(offsets)[at], np.diff(own_offsets)[at]
        raise ValueError(f"sentence {at} has {lengths[0]} true labels but {lengths[1]} predicted")
    if not len(true) or min(true.min(), predicted.min()) < 0:
        raise ValueError("there must be tokens to score, each with one label")
    labels = sorted(ids, key=lambda label: str(label).partition("-")[::-1])
    ranks = np.argsort([ids[label] for label in labels])
    scores = score_ids(labels, ranks[true], ranks[predicted], offsets, strict, scheme)
    if sentences is None and training is None:
        return scores
    if sentences is None or training is None:
        raise TypeError("give both sentences= and training=, or neither")
    is_known = np.fromiter(map(set(_words(training)).__contains__, _words(sentences)), bool)
    if len(is_known) != len(true):
        raise ValueError(f"the sentences have {len(is_known)} tokens, and the labels {len(true)}")
    known, unknown = (
        float((true == predicted)[part].mean()) if part.any() else None
        for part in (is_known, ~is_known)
    )
    return dataclasses.replace(scores, known_accuracy=known, unknown_accuracy=unknown)
