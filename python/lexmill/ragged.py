"""Rows of unequal length."""

import contextlib
import itertools
import operator
import os
import pathlib
from collections.abc import Iterator
from typing import Any, NamedTuple, overload

import numpy as np

from . import _model_file, _native
from ._types import Array, Integers, Path


def index_path(path: Path) -> str:
    """Where the offsets and the dtype of a token file are kept."""
    return f"{os.fspath(path)}.index"


def _version(path: pathlib.Path) -> tuple[int, int] | None:
    """Changes when the file is replaced or deleted."""
    with contextlib.suppress(FileNotFoundError):
        return (status := path.stat()).st_ino, status.st_mtime_ns
    return None


def _map_again(path: pathlib.Path, modified: int) -> Ragged:
    if path.stat().st_mtime_ns != modified:
        raise ValueError(f"{path} has changed since its ids were pickled; open it with Ragged.load")
    return Ragged.load(path)


class _Mapping(NamedTuple):
    file: pathlib.Path
    version: tuple[int, int] | None
    ids: Array
    offsets: Integers


class Ragged:
    """Rows of ids in one flat array: row `i` is `ids[offsets[i]:offsets[i + 1]]`."""

    __slots__ = ("_mapped_from", "ids", "offsets")

    def __init__(self, ids: Array, offsets: Integers) -> None:
        self.ids = np.asanyarray(ids)
        self.offsets = np.asarray(offsets, np.int64)
        self._mapped_from: _Mapping | None = None

    @classmethod
    def from_matrix(cls, matrix: Array) -> Ragged:
        """The rows of a 2-D array."""
        return cls(matrix.reshape(-1), np.arange(len(matrix) + 1) * matrix.shape[1])

    @classmethod
    def load(cls, path: Path) -> Ragged:
        """Maps a token file that `Tokenizer.encode_files` or `save` wrote."""
        size = pathlib.Path(path).stat().st_size
        with _model_file.load(index_path(path), "Ragged") as stored:
            dtype = np.dtype(stored.settings["dtype"])
            offsets = stored.array("offsets", np.int64, None)
            if dtype.kind not in "iu" or int(offsets[-1]) * dtype.itemsize != size:
                raise ValueError(f"it does not match {path}; one of the two is cut short or stale")
        if size < _native.MAP_FROM_BYTES:
            return cls(np.fromfile(path, dtype), offsets)
        ragged = cls(np.memmap(path, dtype, mode="r"), offsets)
        file = pathlib.Path(path).resolve()
        ragged._mapped_from = _Mapping(file, _version(file), ragged.ids, ragged.offsets)
        return ragged

    def save(self, path: Path) -> None:
        """Writes the ids to `path`, and the offsets and dtype to `path` + ".index"."""
        whole = self[:]
        if whole.ids.ndim != 1 or whole.ids.dtype.kind not in "iu":
            raise ValueError("a token file holds one integer for each token; use numpy.savez")
        ids = np.ascontiguousarray(whole.ids, whole.ids.dtype.name)
        _native.save_bytes(path, ids.view(np.uint8))
        settings = {"dtype": whole.ids.dtype.name}
        _model_file.save(index_path(path), "Ragged", settings, {"offsets": whole.offsets})

    def __reduce__(self) -> tuple[Any, ...]:
        # A worker process maps the file again instead of receiving a copy.
        if (
            (mapped := self._mapped_from)
            and mapped.ids is self.ids
            and mapped.offsets is self.offsets
            and mapped.version
            and mapped.version == _version(mapped.file)
        ):
            return _map_again, (mapped.file, mapped.version[1])
        return Ragged, (np.asarray(self.ids), self.offsets)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @overload
    def __getitem__(self, index: int) -> Array: ...
    @overload
    def __getitem__(self, index: slice) -> Ragged: ...
    def __getitem__(self, index: int | slice) -> Array | Ragged:
        if not isinstance(index, slice):
            row = range(len(self))[operator.index(index)]
            return self.ids[self.offsets[row] : self.offsets[row + 1]]
        rows = range(len(self))[index]
        if rows.step != 1:
            return self.take(np.array(rows, np.int64))
        offsets = self.offsets[rows.start : rows.start + len(rows) + 1]
        return Ragged(self.ids[offsets[0] : offsets[-1]], offsets - offsets[0])

    def __iter__(self) -> Iterator[Array]:
        return (self.ids[start:end] for start, end in itertools.pairwise(self.offsets))

    def __repr__(self) -> str:
        return f"<Ragged: {len(self):,} rows, {len(self.ids):,} {self.ids.dtype} values>"

    @property
    def lengths(self) -> Integers:
        """The length of each row."""
        lengths: Integers = self.offsets[1:] - self.offsets[:-1]
        return lengths

    def tolist(self) -> list[list[Any]]:
        """The rows as lists."""
        values = self.ids.tolist()
        return [values[start:end] for start, end in itertools.pairwise(self.offsets.tolist())]

    def take(self, rows: Integers) -> Ragged:
        """A copy of these rows, in this order."""
        starts = self.offsets[:-1][rows]
        lengths = self.offsets[1:][rows] - starts
        offsets = np.concatenate([[0], np.cumsum(lengths)])
        places = np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], lengths)
        return Ragged(self.ids[places], offsets)

    def select(self, wanted: Array) -> Ragged:
        """The same rows, with only the values where the flat mask `wanted` is true."""
        mask = np.asarray(wanted, bool)
        return Ragged(self.ids[mask], np.concatenate([[0], np.cumsum(mask)])[self.offsets])

    def blocks(self, size: int = 1 << 20) -> Iterator[Ragged]:
        """Views of consecutive rows, of about `size` values each."""
        cuts = np.searchsorted(self.offsets, np.arange(size, self.offsets[-1], size))
        for start, end in itertools.pairwise(np.unique([0, *cuts, len(self)])):
            yield self[start:end]
