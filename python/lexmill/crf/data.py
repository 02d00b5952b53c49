"""What a tagger takes."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

from .. import _native
from .schemes import Label, Scheme, SpanLabels

#: Each token is a word, a tuple of columns, or a dict or list of features.
type Sentences = Iterable[Sequence[Any]]
#: For each token a label, a set of possible labels, or None for any.
type PartialLabels = Iterable[Sequence[Label | Collection[Label] | None]]


class TrainingData:
    """Sentences with their labels as numbers, and what can be told about them before training."""

    def __init__(
        self,
        X: Sentences,
        y: PartialLabels,
        known: Sequence[Label] = (),
        scheme: Scheme | None = None,
    ) -> None:
        if isinstance(X, str):
            raise TypeError("expected a list of sentences, not a str; read a file with read_conll")
        self.sentences = [s if hasattr(s, "__len__") else list(s) for s in X]
        self.ids = {label: id_ for id_, label in enumerate(known)}
        self.labels = _native.Labels(y, self.ids, True)
        self.classes: list[Label] = [
            str(label) if isinstance(label, str) else int(label) for label in self.ids
        ]
        span_labels, flat = SpanLabels(self.classes), self.labels.flat()
        inferred = span_labels.infer_scheme(*flat)
        # A few new sentences cannot speak for all that a warm tagger has learnt.
        scheme = inferred and (scheme if known else inferred)
        # Constraints that the labels break would forbid what the tagger learns.
        self.scheme = scheme if scheme and span_labels.keep_to(scheme, *flat) else None
        token = next((next(iter(sentence)) for sentence in self.sentences if len(sentence)), "")
        #: Of the first token, or 0 if that is not a word or a tuple.
        self.columns = 1 if isinstance(token, str) else len(token) * isinstance(token, tuple)
        self.first_token = token
