"""What a tagger takes."""

import itertools
import re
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


def check_words_come_first(sentences: Sequence[Sequence[Any]]) -> None:
    """Refuses a first column that numbers the tokens, or names their sentence or document."""
    starts = (itertools.islice(own, 50) for own in sentences[:20])
    rows = [[token for token in own if type(token) is tuple and token[1:]] for own in starts]
    are_ids = [_may_follow(a[0], b[0]) for own in rows for a, b in itertools.pairwise(own)]
    # Not all, for the sake of rows such as CoNLL-U's "3-4".
    if len(are_ids) >= 25 and sum(are_ids) >= 0.9 * len(are_ids):
        raise ValueError(
            f"the first column of {next(filter(None, rows))[0]!r:.80} holds an id, not the word; "
            "choose the columns with read_conll(path, columns=[1]) (--columns)"
        )


def _may_follow(first: object, second: object) -> bool:
    """Whether two cells are the same but for a number that rises by one, if any differs."""
    parts = (re.split(r"([0-9]{1,18})", str(cell)) for cell in (first, second))
    changes = [two for two in itertools.zip_longest(*parts, fillvalue="") if two[0] != two[1]]
    return all(a.isdecimal() and b == str(int(a) + 1).zfill(len(a)) for a, b in changes)
