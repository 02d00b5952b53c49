"""Users' text on its way to a terminal, a plot or a table."""

from collections.abc import Iterable, Sequence


def printable(text: str) -> str:
    """Writes control characters, which a terminal would obey, as escapes."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def table(rows: Iterable[Sequence[object]], left: int = 1) -> str:
    """Aligned columns: the first `left` to the left, and the others to the right."""
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    aligned = (
        [f"{cell:{'<' if at < left else '>'}{widths[at]}}" for at, cell in enumerate(row)]
        for row in cells
    )
    return "\n".join("  ".join(row).rstrip() for row in aligned)


def near_spellings(word: str, words: Iterable[str], count: int, cutoff: float) -> list[str]:
    # Only errors need it, and it would add a tenth to the time of `import lexmill`.
    import difflib

    return difflib.get_close_matches(word, words, count, cutoff)
