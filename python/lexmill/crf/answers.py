"""What a tagger gives, beyond lists of labels."""

from typing import NamedTuple

from .schemes import Label


class Span(NamedTuple):
    """Tokens of a sentence, from `start` up to `end`."""

    label: Label
    start: int
    end: int
    #: The probability that all its tokens have the labels that they were given.
    confidence: float


class TextSpan(NamedTuple):
    """Characters of a text, from `start` up to `end`."""

    text: str
    label: Label
    start: int
    end: int
    confidence: float


class TaggedText(list[TextSpan]):
    """The tokens of a text with their labels. `entities` has the spans that those labels mark."""

    entities: list[TextSpan]


class Contribution(NamedTuple):
    """What one feature adds to the score of a token's label, and to that of the runner-up."""

    feature: str
    score: float
    rival_score: float


class Explanation(NamedTuple):
    label: Label
    probability: float
    #: The most probable of the other labels.
    rival: Label
    #: The most decisive first.
    contributions: list[Contribution]
