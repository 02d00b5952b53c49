"""Analogy and word-similarity test sets, scored as gensim scores them."""

import csv
import functools
import itertools
import math
import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from .. import _native
from .._job import Job
from .._sources import read_text
from .._types import Array, Path
from .search import unit
from .vector_table import VectorTable

type Sections = list[tuple[str, list[list[str]]]]


class Correlation(NamedTuple):
    statistic: float
    #: Two-sided, by Student's t, as SciPy's is.
    pvalue: float


class PairScores(NamedTuple):
    pearson: Correlation
    spearman: Correlation
    oov_percent: float


class Words:
    """The first keys of some vectors. If case is ignored, the most frequent spelling counts."""

    def __init__(self, vectors: VectorTable, limit: int, ignores_case: bool) -> None:
        self.fold = str.upper if ignores_case else str
        self.vectors, self.scales = vectors.vectors[:limit], vectors._scales[:limit]
        self.names = list(map(self.fold, map(str, vectors._keys.tolist(len(self.vectors)))))
        self.rows = dict(zip(self.names[::-1], range(len(self.names))[::-1], strict=True))

    def match_accents(self, written: Iterable[str]) -> None:
        """Lets a word find its key if only one of the two has its accents as separate marks."""
        for name in map(self.fold, set(itertools.filterfalse(str.isascii, written))):
            for spelling in (unicodedata.normalize(form, name) for form in ("NFC", "NFD")):
                if spelling in self.rows:
                    self.rows.setdefault(name, self.rows[spelling])


def _rows(path: Path, encoding: str | None) -> Iterator[tuple[int, str]]:
    lines = enumerate(read_text(path, encoding).splitlines(), 1)
    return ((number, line.strip()) for number, line in lines if line.strip(" \t\xa0,;"))


def read_analogies(path: Path, encoding: str | None) -> Sections:
    sections: Sections = []
    for number, line in _rows(path, encoding):
        if line.startswith(":"):
            sections.append((line.lstrip(": \t"), []))
        elif len(words := line.split()) == 4 and words[0].strip("#"):
            sections = sections or [("", [])]
            sections[-1][1].append(words)
        elif not line.startswith("#"):
            raise ValueError(f'{path}, line {number}: expected four words, or ": section"')
    return sections


def score_analogies(
    words: Words, sections: Sections, counts_unknown: bool, job: Job
) -> tuple[float, list[dict[str, Any]]]:
    """a is to b as c is to the word nearest to b − a + c, other than those three."""
    results: list[dict[str, Any]] = []
    asked, rows = [], []
    for name, questions in sections:
        words.match_accents(itertools.chain.from_iterable(questions))
        results.append({"section": name, "correct": [], "incorrect": []})
        for written in questions:
            if not counts_unknown and words.fold(written[0]) not in words.rows:
                continue
            question = tuple(map(words.fold, written))
            found = list(map(words.rows.get, question))
            if None not in found:
                asked.append((results[-1], question))
                rows.append(found)
            elif counts_unknown:
                results[-1]["incorrect"].append(question)
    if not asked:
        raise ValueError("no question has all four of its words among the vectors")
    given, expected = np.hsplit(np.array(rows), [3])
    used, analogies = np.unique(given, return_inverse=True)
    # As in gensim, the answer is among the five best that are not given.
    best, _ = _native.nearest(
        unit(words.vectors[used]),
        analogies.reshape(-1, 3).astype(np.uint32),
        words.vectors,
        words.scales,
        min(5 + 3, len(words.vectors)),
        job,
    )
    # Other spellings of the three are passed over too.
    best = np.array([words.rows[name] for name in words.names])[best]
    is_allowed = (best[:, :, None] != given[:, None, :]).all(axis=2)
    answers = best[np.arange(len(best)), is_allowed.argmax(axis=1)]
    for (result, question), is_right in zip(
        asked, (answers == expected[:, 0]).tolist(), strict=True
    ):
        result["correct" if is_right else "incorrect"].append(question)
    total = {
        verdict: [question for result in results for question in result[verdict]]
        for verdict in ("correct", "incorrect")
    }
    accuracy = len(total["correct"]) / sum(map(len, total.values()))
    return accuracy, [*results, {"section": "Total accuracy", **total}]


def read_pairs(
    path: Path, delimiter: str | None, encoding: str | None
) -> list[tuple[str, str, float]]:
    """Rows of two words and a score. Comments and one header row are passed over."""
    pairs: list[tuple[str, str, float]] = []
    lines = [row for row in _rows(path, encoding) if not row[1].startswith("#")]
    for index, (number, line) in enumerate(lines):
        mark = delimiter or next((mark for mark in "\t;," if line.count(mark) >= 2), None)
        fields = (
            next(csv.reader([line], delimiter=mark)) if mark and '"' in line else line.split(mark)
        )
        try:
            first, second, score = filter(None, map(str.strip, fields))
            if not math.isfinite(value := float(score.replace(",", "."))):
                raise ValueError(score)
            pairs.append((first, second, value))
        except ValueError:
            lacks_score = mark is None and "\t" in line
            if index > 0 or lacks_score or not _is_heading(fields[-1]):
                raise ValueError(f"{path}, line {number}: expected two words and a score") from None
    return pairs


def _is_heading(cell: str) -> bool:
    """Whether a first row's last cell names the column, rather than being a bad score."""
    name = cell.strip().lower()
    is_missing = name in ("nan", "inf", "infinity", "n/a", "na", "null", "none")
    return name[:1].isalpha() and not is_missing and not re.search(r"\d[.,]\d", name)


def score_pairs(
    words: Words, pairs: list[tuple[str, str, float]], counts_unknown: bool
) -> PairScores:
    words.match_accents(word for pair in pairs for word in pair[:2])
    found = [[words.rows.get(words.fold(word), -1) for word in pair[:2]] for pair in pairs]
    rows, gold = np.array(found, np.int64).reshape(-1, 2), np.array([pair[2] for pair in pairs])
    is_known = (rows >= 0).all(axis=1)
    if is_known.sum() < 2:
        raise ValueError("fewer than two pairs have both of their words among the vectors")
    first, second = (unit(words.vectors[column]) for column in rows.T)
    cosines = (first * second).sum(axis=1) * is_known
    scored = is_known | counts_unknown
    gold, cosines = gold[scored], cosines[scored]
    return PairScores(
        _correlation(gold, cosines),
        _correlation(_ranks(gold), _ranks(cosines)),
        100 * float(1 - is_known.mean()),
    )


def _ranks(values: Array) -> Array:
    """Equal values share the mean of their ranks."""
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    ranks: Array = (np.cumsum(counts) - (counts - 1) / 2)[inverse]
    return ranks


def _correlation(first: Array, second: Array) -> Correlation:
    r = float(np.corrcoef(first, second)[0, 1])
    if len(first) == 2:
        return Correlation(r, 1.0)
    # By chance, the angle θ = arccos r of n pairs has a density in proportion to sinⁿ⁻³ θ.
    (nodes, weights), ends = _quadrature(), np.array([math.acos(abs(r)), math.pi / 2])
    tail, half = ends * (np.sin(np.outer(ends, (nodes + 1) / 2)) ** (len(first) - 3) @ weights)
    return Correlation(r, float(tail / half))


@functools.cache
def _quadrature() -> tuple[Array, Array]:
    return np.polynomial.legendre.leggauss(100)
