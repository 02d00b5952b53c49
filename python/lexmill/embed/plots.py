"""Pictures of word vectors."""

import pathlib
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _figures, _native
from .._figures import ACCENT, FAINT, INK
from .._job import Job
from .._types import Array, Floats, Key, Path

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FONT_POINTS = 10
#: Where a label may go, as directions from its point, the best first.
_DIRECTIONS = np.array([(1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (-1, 1), (1, -1), (-1, -1)])


def words(
    keys: list[Key],
    vectors: Floats,
    pairs: list[tuple[Key, Key]],
    ax: "Axes | None",
    path: Path | None,
) -> "Axes":
    if len(keys) < 3 or vectors.shape[1] < 2:
        raise ValueError("a plot needs at least three words and two dimensions")
    left, singular, _ = np.linalg.svd(vectors - vectors.mean(axis=0), full_matrices=False)
    points, shares = left[:, :2] * singular[:2], singular**2 / ((singular**2).sum() or 1)
    ax = _figures.axes(ax, path, (8, 5.6))
    ax.scatter(points[:, 0], points[:, 1], s=18, color=ACCENT, zorder=3)
    arrow = {"arrowstyle": "-|>", "color": FAINT, "shrinkA": 4, "shrinkB": 4}
    for start, end in pairs:
        ax.annotate("", points[keys.index(end)], points[keys.index(start)], arrowprops=arrow)
    ax.margins(0.14)
    ax.set_xlabel(f"component 1 ({shares[0]:.0%} of the variance)")
    ax.set_ylabel(f"component 2 ({shares[1]:.0%} of the variance)")
    figure: Any = ax.figure
    figure.figure.draw_without_rendering()
    names = list(map(_figures.label, keys))
    places = ax.transData.transform(points) * 72 / figure.dpi
    shafts = [np.linspace(places[keys.index(a)], places[keys.index(b)], 60) for a, b in pairs]
    offsets = _label_offsets(places, names, np.vstack([places, *shafts]))
    style = {"ha": "center", "va": "center", "size": _FONT_POINTS, **_figures.PLAIN_TEXT}
    for name, point, offset in zip(names, points, offsets, strict=True):
        ax.annotate(name, point, offset, textcoords="offset points", color=INK, **style)
    return _figures.finish(ax, path)


def _label_offsets(points: Array, names: list[str], marks: Array) -> list[Any]:
    """Puts each label where it covers the least of the marks and of the labels before it."""
    centres, halves, offsets = marks, np.full(marks.shape, 2.0), []
    for point, name in zip(points, names, strict=True):
        half = np.array([0.32 * len(name), 0.55]) * _FONT_POINTS
        options = np.concatenate([_DIRECTIONS * (half + gap) for gap in (4, 12)])
        overlap = half + halves - np.abs((point + options)[:, None] - centres)
        offsets.append(options[overlap.clip(0).prod(axis=2).sum(axis=1).argmin()])
        centres, halves = np.vstack([centres, point + offsets[-1]]), np.vstack([halves, half])
    return offsets


def projector(folder: Path, keys: list[Key], vectors: Floats) -> None:
    def name(key: Key) -> str:
        # The projector skips blank rows, and a spreadsheet would run what looks like a formula.
        text = _figures.label(key)
        is_risky = isinstance(key, str) and (text[:1] in ("", " ", '"') or text[0] in "=+-@")
        return f"'{text}" if is_risky else text

    files = {
        "metadata.tsv": "".join(f"{name(key)}\n" for key in keys),
        "projector_config.pbtxt": (
            'embeddings {\n  tensor_name: "vectors"\n  tensor_path: "vectors.tsv"\n'
            '  metadata_path: "metadata.tsv"\n}\n'
        ),
    }
    pathlib.Path(folder).mkdir(parents=True, exist_ok=True)
    _native.write_table(pathlib.Path(folder, "vectors.tsv"), np.ascontiguousarray(vectors), Job())
    for file, content in files.items():
        _native.save_text(pathlib.Path(folder, file), content)
