"""Turns a CRF's feature settings into the engine's templates."""

import os
import pathlib
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from .. import _native
from .._model_file import to_json
from .._sources import read_text
from .._types import Path
from .data import TrainingData
from .schemes import SpanLabels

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
    if isinstance(entries, str | os.PathLike):
        return read_text(entries).splitlines()
    return [entry if isinstance(entry, str) else " ".join(entry) for entry in entries]


def build(
    templates: Path | Sequence[str],
    columns: int,
    gazetteers: Mapping[str, Path | Collection[str]],
    vectors: "KeyedVectors | None",
    rare_count: int | None,
) -> _native.Templates:
    """Gazetteers and vectors that no template mentions get templates of their own."""
    lines = _lines(templates, columns)
    if rare_count is not None and not any("rare:" in line for line in lines):
        spelling = ("prefix", "suffix", "shape", "longshape")
        is_own = [
            line.startswith(spelling) and line.endswith("[0]") and "|" not in line for line in lines
        ]
        lines = ["rare:" * own + line for own, line in zip(is_own, lines, strict=True)]
    for view in [*(f"gazetteer:{name}" for name in gazetteers), *(["vector"] if vectors else [])]:
        if not any(f"{view}[" in line for line in lines):
            lines += [f"{view}[{offset}]" for offset in (-1, 0, 1)]
    table = None
    if vectors:
        if not hasattr(vectors, "_scales") or vectors._keys.has_items:
            raise TypeError("vectors must be lexmill's KeyedVectors of words, such as model.wv")
        table = (vectors._keys, vectors.vectors * (_VECTOR_LENGTH * vectors._scales[:, None]))
    rare = 4 if rare_count is None else rare_count
    options = to_json({"lines": lines, "gazetteers": list(gazetteers), "rare_count": rare})
    return _native.Templates(options, list(map(_phrases, gazetteers.values())), table)
