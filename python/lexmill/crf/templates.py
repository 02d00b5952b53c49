"""Turns a CRF's feature settings into the engine's templates."""

import os
import pathlib
import string
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from .. import _native
from .._model_file import to_json
from .._sources import read_text
from .._types import Path
from .data import TrainingData
from .schemes import SpanLabels
from .text import split_phrase

if TYPE_CHECKING:
    from ..embed.keyed_vectors import KeyedVectors

#: The length that word vectors are given, so that they weigh about as much as a few other features.
_VECTOR_LENGTH = np.float32(2)


def default_preset(data: TrainingData) -> str:
    """The preset that suits these labels."""
    labels = SpanLabels(data.classes)
    if not labels.are_spans:
        return "pos"
    return "chunk" if "NP" in labels.kind_names and data.columns > 1 else "ner"


def _lines(templates: Path | Sequence[str], columns: int) -> list[str]:
    if isinstance(templates, str) and (preset := _native.Templates.preset(templates, columns)):
        if templates == "chunk" and columns < 2:
            raise ValueError('the "chunk" preset needs (word, part of speech) tokens; use "ner"')
        return preset
    if isinstance(templates, str) and "[" in templates and not os.path.exists(templates):  # noqa: PTH110
        return templates.splitlines()
    if isinstance(templates, str | os.PathLike):
        if isinstance(templates, str) and not pathlib.Path(templates).exists():
            raise ValueError(f'templates={templates!r} is not "pos", "ner", "chunk" or a file')
        return read_text(templates).splitlines()
    if not all(isinstance(line, str) for line in templates):
        raise TypeError("templates must be a preset's name, a file, or a list of str")
    return [own for line in templates for own in _native.Templates.preset(line, columns) or [line]]


def _phrases(entries: Path | Collection[str | Sequence[str]]) -> list[str]:
    """Each phrase as it is given and, if it has punctuation, as raw text would be split."""
    if isinstance(entries, str | os.PathLike):
        entries = _read_phrases(entries)
    phrases = [entry if isinstance(entry, str) else " ".join(entry) for entry in entries]
    marked = (phrase for phrase in phrases if not phrase.replace(" ", "").isalnum())
    # "St." and "'s" are split by their case, which a list may have lost.
    cased = dict.fromkeys(own for phrase in marked for own in (phrase, string.capwords(phrase)))
    return [*phrases, *(" ".join(split_phrase(phrase)) for phrase in cased)]


def _read_phrases(path: Path) -> list[str]:
    lines = [line.strip() for line in read_text(path).splitlines()]
    if not any(lines):
        raise ValueError(f"{path}: the gazetteer file is empty")
    for number, line in enumerate(lines, 1):
        if "\t" in line:
            raise ValueError(
                f"{path}, line {number}: a gazetteer has a phrase on each line and no other "
                "columns, but this line has a tab"
            )
    # Spreadsheets quote some cells, or all.
    return [
        line[1:-1].replace('""', '"') if line[:1] == line[-1:] == '"' else line for line in lines
    ]


def spell_out(
    templates: Path | Sequence[str],
    columns: int,
    gazetteers: Collection[str],
    has_vectors: bool,
    rare_count: int | None,
) -> list[str]:
    """Gazetteers and vectors that no template mentions get templates of their own."""
    lines = _lines(templates, columns)
    used = "\n".join(line for line in lines if not line.lstrip().startswith("#"))
    if rare_count is not None and "rare:" not in used:
        spelling = ("prefix", "suffix", "shape", "longshape")
        is_own = [
            line.startswith(spelling) and line.endswith("[0]") and "|" not in line for line in lines
        ]
        lines = ["rare:" * own + line for own, line in zip(is_own, lines, strict=True)]
    for view in [*(f"gazetteer:{name}" for name in gazetteers), *["vector"] * has_vectors]:
        if f"{view}[" not in used:
            lines += [f"{view}[{offset}]" for offset in (-1, 0, 1)]
    return lines


def build(
    lines: list[str],
    gazetteers: Mapping[str, Path | Collection[str]],
    vectors: "KeyedVectors | None",
    rare_count: int | None,
) -> _native.Templates:
    table = None
    if vectors:
        if not hasattr(vectors, "_scales") or vectors._keys.has_items:
            raise TypeError("vectors must be lexmill's KeyedVectors of words, such as model.wv")
        table = (vectors._keys, vectors.vectors * (_VECTOR_LENGTH * vectors._scales[:, None]))
    rare = 4 if rare_count is None else rare_count
    options = to_json({"lines": lines, "gazetteers": list(gazetteers), "rare_count": rare})
    return _native.Templates(options, list(map(_phrases, gazetteers.values())), table)
