"""What all plots share."""

import io
import pathlib
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _native
from ._extras import require
from ._text import printable
from ._types import Path

if TYPE_CHECKING:
    from matplotlib.axes import Axes

INK, ACCENT, FAINT = "#1f2933", "#2563a8", "#9aa5b1"
#: Keeps matplotlib from reading users' text, such as "$5", as a formula.
PLAIN_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}


def axes(ax: "Axes | None", path: Path | None, size: tuple[float, float]) -> "Axes":
    """The caller's axes, or new ones. A figure that only goes to a file stays out of pyplot."""
    if ax is None:
        figures = require("matplotlib.figure" if path else "matplotlib.pyplot", "plot")
        create = figures.Figure if path else figures.figure
        ax = create(figsize=size, layout="constrained").add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def finish(ax: "Axes", path: Path | None) -> "Axes":
    if path is not None:
        content = io.BytesIO()
        figure: Any = ax.figure
        figure.figure.savefig(content, format=pathlib.Path(path).suffix[1:] or "png", dpi=130)
        _native.save_bytes(path, np.frombuffer(content.getvalue(), np.uint8))
    return ax


def label(text: object) -> str:
    return printable(str(text))


def losses(values: list[float], step: str, ax: "Axes | None", path: Path | None) -> "Axes":
    ax = axes(ax, path, (6, 3.6))
    ax.plot(range(1, len(values) + 1), values, color=ACCENT, marker="o", markersize=3)
    ax.set(xlabel=step, ylabel="loss")
    ax.locator_params(axis="x", integer=True)
    return finish(ax, path)
