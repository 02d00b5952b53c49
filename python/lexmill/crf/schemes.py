"""Span labels such as B-PER: which scheme they follow, what it forbids, and the spans they mark."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np

from .._types import Array, Floats, Integers

type Label = str | int
type Scheme = Literal["BIO", "BIOES", "IOB1"]
#: A transition. None stands for the start of a sentence on the left, and for its end on the right.
type Pair = tuple[Label | None, Label | None]

OUTSIDE, BEGIN, INSIDE, END, SINGLE = range(5)
_ROLES = {"O": OUTSIDE, "B": BEGIN, "I": INSIDE, "E": END, "S": SINGLE}
_ROLES |= {"M": INSIDE, "L": END, "U": SINGLE}
#: The share of spans that may break a scheme by mistake.
_SLIPS = 0.1
_NAMES: dict[str, Scheme] = {"BIO": "BIO", "IOB2": "BIO", "IOB1": "IOB1"}
_NAMES |= dict.fromkeys(["BIOES", "IOBES", "BILOU", "BMES"], "BIOES")


class Constraints(NamedTuple):
    """Scores to add: 0 where a transition, first label or last label is allowed, else -inf."""

    transitions: Floats
    start: Floats
    end: Floats


class Spans(NamedTuple):
    """Places in the flat row of all tokens. `last` is inclusive."""

    first: Integers
    last: Integers
    kind: Integers


def scheme_named(name: str) -> Scheme:
    if (scheme := _NAMES.get(str(name).upper())) is None:
        raise ValueError(f'scheme must be "BIO", "BIOES" or "IOB1", not {name!r}')
    return scheme


def _following(flags: Array, after_last: bool) -> Array:
    """For each token, the flag of the next."""
    return np.concatenate([flags, [after_last]])[1:]


#: Bare letters could be any classes, so they count only in these sets.
_BARE_SETS = [set(own) for own in ("BIO", "BI", "BO", "IO", "O", "BMES", "BIES")]
_BARE_SETS += [set(own) for own in ("BIOE", "BIOES", "BILO", "BILOU", "BMEO", "BMEOS")]


#: As `PER-B` or `per_b`, and as `b-per`, `b_per`, `B.PER` or `B:PER`.
_OTHER_SPELLINGS = [
    "(?i)(?P<kind>.+)[-_](?P<role>[BIESMLU])",
    "(?i)(?P<role>[BIESMLU])[-_.:](?P<kind>.+)",
]


def _respelt(names: list[str]) -> list[str]:
    """The names in the form `B-PER`, if most have one other spelling of it."""
    if any(name.startswith(("B-", "I-", "B_", "I_")) for name in names):
        return names
    marked = [name for name in names if name not in ("O", "o")]
    for spelling in _OTHER_SPELLINGS:
        found = [own for name in marked if (own := re.fullmatch(spelling, name))]
        roles = {own["role"].upper() for own in found}
        if 2 * len(found) > len(marked) and "B" in roles and ("I" in roles or marked != names):
            usual = {own.string: f"{own['role'].upper()}-{own['kind']}" for own in found}
            return [usual.get(name, "O" if name == "o" else name) for name in names]
    return names


class SpanLabels:
    """The role and the kind of each label. Index -1 is a label outside every span."""

    def __init__(self, labels: Sequence[Label], true: Collection[Label] = ()) -> None:
        """If the `true` labels among them mark spans, the others cannot change that."""
        names = _respelt(list(map(str, labels)))
        takes_underscores = any(name.startswith(("B_", "I_")) for name in names)
        parts = [
            name.partition("_" if takes_underscores and name[1:2] == "_" else "-") for name in names
        ]
        marked = [(role, kind) for role, _, kind in parts if _ROLES.get(role, OUTSIDE) != OUTSIDE]
        self.kind_names = list(dict.fromkeys(kind for _, kind in marked))
        numbers = {name: number for number, name in enumerate(self.kind_names)}
        self.roles = np.array([_ROLES.get(role, OUTSIDE) for role, _, _ in parts] + [OUTSIDE])
        self.kinds = np.array([numbers.get(kind, -1) for _, _, kind in parts] + [-1])
        self.kinds[self.roles == OUTSIDE] = -1
        is_bare = set(names) in _BARE_SETS or set(true) in _BARE_SETS
        #: The labels that belong to no scheme, such as "[PAD]" or a slip of the keyboard.
        self.strays = [
            number
            for number, (role, _, kind) in enumerate(parts)
            if not (role in _ROLES and (kind or is_bare or role == "O"))
        ]
        named = [role for role, kind in marked if kind]
        outnumber_strays = len(named) + ("O" in names) > len(self.strays)
        begun, continued = ({kind for own, kind in marked if own == role} for role in "BI")
        self.are_spans: bool = (
            is_bare
            or ("O" in names and any(begun & continued))
            or bool(named and not self.strays)
            or (outnumber_strays and not {"B", "I"}.isdisjoint(named))
            or bool(true and SpanLabels(list(true)).are_spans)
        )

    def _with_previous(self, ids: Array, offsets: Integers) -> tuple[Array, Array, Array]:
        """Each token's role, the role before it, and whether the two are of one kind."""
        before = np.concatenate([[-1], ids])
        before[offsets] = -1
        before = before[:-1]
        return self.roles[ids], self.roles[before], self.kinds[ids] == self.kinds[before]

    def infer_scheme(self, ids: Integers, offsets: Integers) -> Scheme | None:
        """The scheme that these labels come nearest to. -1 is an unknown label."""
        if not self.are_spans or (self.strays and np.isin(self.strays, ids).any()):
            return None
        role, _, is_same = self._with_previous(ids, offsets)
        ends_are_slips = np.isin(role, (END, SINGLE)).sum() < _SLIPS * (role == BEGIN).sum()
        if {END, SINGLE} & set(self.roles) and not ends_are_slips:
            return "BIOES" if {BEGIN, SINGLE} & set(self.roles) else None
        follows_unknown = np.roll(ids, 1) < 0
        opens = role[~is_same & ~follows_unknown]
        return "IOB1" if (opens == INSIDE).sum() > (opens == BEGIN).sum() else "BIO"

    def keep_to(self, scheme: Scheme, ids: Integers, offsets: Integers) -> bool:
        """Whether few spans break the scheme, and of no kind most. -1 is an unknown label."""
        boundary = len(self.roles) - 1
        marked = np.insert(ids.astype(np.int64), offsets, boundary)
        before, after = marked[:-1], marked[1:]
        is_breach = ~self.allowed(scheme)[before, after] & (before >= 0) & (after >= 0)
        kinds = np.where(self.kinds[after] < 0, self.kinds[before], self.kinds[after])
        breaches, spans = (
            np.bincount(own, minlength=len(self.kind_names))
            for own in (kinds[is_breach], self.spans(ids, offsets).kind)
        )
        return bool(breaches.sum() <= _SLIPS * spans.sum() and (2 * breaches <= spans + 1).all())

    def spans(self, ids: Array, offsets: Integers, strict: Scheme | None = None) -> Spans:
        """The spans, read leniently as conlleval does, or only those that `strict` allows."""
        role, before, is_same = self._with_previous(ids, offsets)
        opens = (role == BEGIN) | (role == SINGLE) | (before == END) | (before == SINGLE) | ~is_same
        is_stray = (role == BEGIN) & ~is_same & (strict == "IOB1")
        opens[1:] |= is_stray[:-1]
        is_within = role != OUTSIDE
        first = np.flatnonzero(is_within & opens)
        last = np.flatnonzero(is_within & _following(opens | ~is_within, True))
        if strict == "BIO":
            is_valid = role[first] == BEGIN
        elif strict == "BIOES":
            is_valid = (role[first] == SINGLE) | ((role[first] == BEGIN) & (role[last] == END))
        else:
            # As in seqeval, a B that a stray B follows has no proper end.
            is_cut = _following(is_stray & (before == BEGIN), False)[last]
            is_valid = ~is_stray[first] & ~is_cut
        return Spans(first[is_valid], last[is_valid], self.kinds[ids[first[is_valid]]])

    def allowed(self, scheme: Scheme) -> Array:
        """`[from, to]`, with the sentence boundary as the last label."""
        before, role = self.roles[:, None], self.roles[None, :]
        is_same = self.kinds[:, None] == self.kinds[None, :]
        if scheme == "BIOES":
            is_open, continues = np.isin(before, (BEGIN, INSIDE)), np.isin(role, (INSIDE, END))
            return np.where(is_open, continues & is_same, ~continues)
        allowed: Array = is_same | (role != (INSIDE if scheme == "BIO" else BEGIN))
        return allowed


def constraints(
    labels: Sequence[Label], scheme: str | None = None, forbidden: Iterable[Pair] = ()
) -> Constraints:
    """What a scheme ("BIO", "BIOES" or "IOB1") and some `forbidden` pairs leave allowed.

    In a pair, None is the start of a sentence on the left, and its end on the right.
    """
    if isinstance(labels, Mapping):
        raise TypeError("labels must be a list in the order of their ids, not a dict")
    if scheme is not None and (SpanLabels(labels).roles == OUTSIDE).all() and set(labels) != {"O"}:
        raise ValueError(f"none of the labels fits {scheme}, as B-PER and I-PER do: {labels}")
    return allowed_scores(labels, scheme, forbidden)


def allowed_scores(
    labels: Sequence[Label], scheme: str | None, forbidden: Iterable[Pair]
) -> Constraints:
    allowed = np.ones((len(labels) + 1,) * 2, bool)
    if scheme is not None:
        allowed &= SpanLabels(labels).allowed(scheme_named(scheme))
    index = {label: number for number, label in enumerate([*labels, None])}
    for pair in forbidden:
        if isinstance(pair, str) or len(pair) != 2 or not all(label in index for label in pair):
            raise ValueError(f"{pair!r} is not a pair of labels or None; the labels are {labels}")
        allowed[index[pair[0]], index[pair[1]]] = False
    scores = np.where(allowed, np.float32(0), np.float32("-inf"))
    return Constraints(scores[:-1, :-1].copy(), scores[-1, :-1].copy(), scores[:-1, -1].copy())
