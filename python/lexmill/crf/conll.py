"""Files of labelled tokens: plain columns, and CoNLL-U."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple

from .. import _native, _sources
from .._types import Path

UNIVERSAL = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
Column = int | str


class Layout(NamedTuple):
    """How many columns a file has, those that make a token, and that of the label."""

    width: int
    columns: list[int]
    label: int | None


def _index(column: Column, count: int, is_universal: bool) -> int:
    if isinstance(column, str) and is_universal and column.lower() in UNIVERSAL:
        return UNIVERSAL.index(column.lower())
    if isinstance(column, str) or not -count <= column < count:
        names = f": {', '.join(UNIVERSAL)}" if is_universal else ", numbered from 0"
        raise ValueError(f"there is no column {column!r}; there are {count}{names}")
    return column % count


def read_conll(
    path: Path,
    *,
    columns: Sequence[Column] | None = None,
    label: Column | None = "auto",
    encoding: str | None = None,
) -> tuple[list[list[Any]], list[list[str]]]:
    """The sentences of a file, and their labels. A token is a word, or a tuple of columns.

    From plain columns, the label is the last, and a token is those before it. From CoNLL-U, the
    token is "form" and the label "upos"; multiword tokens and empty nodes are passed over. With
    `label=None` the file has no labels, and their lists are empty.
    """
    return parse_conll(_sources.read_text(path, encoding), path, columns, label)[:2]


def parse_conll(
    text: str,
    path: Path,
    columns: Sequence[Column] | None,
    label: Column | None,
    usual: Layout | None = None,
) -> tuple[list[list[Any]], list[list[str]], Layout]:
    """`path` is for messages. A file as wide as the `usual` layout takes its defaults from it."""
    layouts = []

    def choose(count: int, is_universal: bool) -> tuple[list[int], int | None]:
        # With no labels, a file may lack their column, if that was the last.
        lacks_label = usual and label is None and usual.label == count == usual.width - 1
        like, target = usual if usual and (count == usual.width or lacks_label) else None, None
        if label is not None:
            default: Any = like.label if like else "upos" if is_universal else -1
            target = _index(default if label == "auto" else label, count, is_universal)
        plain = ["form"] if is_universal else range(count)[:target]
        wanted = columns or (like.columns if like and target not in like.columns else plain)
        chosen = [_index(column, count, is_universal) for column in wanted]
        if not chosen:
            raise ValueError(
                "expected a word and then a label on each line, with a tab or spaces "
                "between them; for a file with no labels, pass label=None"
            )
        if target in chosen:
            raise ValueError(f"column {target} is the label, so it cannot be part of the tokens")
        layouts.append(Layout(count, chosen, target))
        return chosen, target

    if isinstance(columns, str | int):
        columns = [columns]
    try:
        return *_native.parse_conll(text, choose), layouts[0]
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def format_conll(
    sentences: Iterable[Sequence[Any]],
    labels: Sequence[Iterable[Sequence[Any]]],
    universal_label: Column | None = None,
) -> str:
    """Tab-separated rows, with a column for each of `labels`; or CoNLL-U, given their column."""
    blocks = []
    if universal_label is not None and _index(universal_label, len(UNIVERSAL), True) < 2:
        raise ValueError(f"the labels cannot go under {universal_label!r}, which the tokens need")
    for number, (tokens, *own) in enumerate(zip(sentences, *labels, strict=True)):
        if any(isinstance(part, str) for part in (tokens, *own)):
            raise TypeError(f"sentence {number} and its labels must be lists, not str")
        if any(len(part) != len(tokens) for part in own):
            raise ValueError(f"sentence {number} has {len(tokens)} tokens but {len(own[0])} labels")
        if not len(tokens):
            continue
        if isinstance(tokens[0], Mapping):
            raise TypeError(f"sentence {number} has feature dicts; a file holds words or columns")
        if not all(
            issubclass(kind, str | Integral) for kind in set(map(type, itertools.chain(*own)))
        ):
            raise TypeError(f"sentence {number} has a partial label; a file holds one str or int")
        cells: list[Any] = [tokens] if isinstance(tokens[0], str) else [*zip(*tokens, strict=True)]
        cells += [list(map(str, part)) for part in own]
        if universal_label is not None:
            given = {1: cells[0], _index(universal_label, 10, True): cells[-1] if own else None}
            given[0] = list(map(str, range(1, len(tokens) + 1)))
            cells = [given.get(at) or ["_"] * len(tokens) for at in range(len(UNIVERSAL))]
        flat = list(itertools.chain.from_iterable(cells))
        joined = "".join(flat)
        if any(mark in joined for mark in "\t\r\n") or not all(map(str.strip, flat)):
            raise ValueError(f"sentence {number} has a blank cell, or one with a tab or line end")
        if len(cells) == 1 and " " in joined:
            raise ValueError(
                f"sentence {number} has a token with a space, which alone on its line would be "
                "read as columns; give labels, or write to a .conllu path"
            )
        blocks.append("\n".join(map("\t".join, zip(*cells, strict=True))) + "\n\n")
    return "".join(blocks)


def write_conll(
    path: Path,
    sentences: Iterable[Sequence[Any]],
    labels: Iterable[Sequence[Any]] | None = None,
    *,
    label: Column = "upos",
) -> None:
    """Writes tab-separated columns, or CoNLL-U to a .conllu path, with the labels under `label`."""
    is_universal = _sources.content_suffix(path) == ".conllu"
    text = format_conll(
        sentences, [] if labels is None else [labels], label if is_universal else None
    )
    _native.save_text(path, text)
