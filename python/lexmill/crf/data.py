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

    def check_words_come_first(self) -> None:
        """Refuses a first column that numbers the tokens, or names their sentence or document."""
        if self.columns < 2:
            return
        tokens = ([token for token in own if type(token) is tuple] for own in self.sentences[:20])
        firsts = [[token[:1] for token in own] for own in tokens if len(own) > 2]
        if sum(map(len, firsts)) >= 30 and all(map(_is_numbering, firsts)):
            raise ValueError(
                f"the first column of {self.first_token!r:.80} holds an id, not the word; "
                "choose the columns with read_conll(path, columns=[1]) (--columns)"
            )


def _is_numbering(cells: list[tuple[Any, ...]]) -> bool:
    counts = [(str(number),) for number in range(len(cells) + 1)]
    return cells in (counts[1:], counts[:-1], cells[:1] * len(cells))
