"""Turns what users pass as input into the parts that the engine reads."""

import codecs
import itertools
import os
import pathlib
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from . import _native
from ._extras import require
from ._types import Path, Source
from .ragged import Ragged

_COMPRESSED = {".gz", ".gzip", ".bz2", ".xz", ".zst", ".zstd"}
_RECORDS = {".jsonl", ".jsonlines", ".ndjson", ".json"}
#: Python's names for encodings that the WHATWG standard, and so the engine, spells otherwise.
_ENCODINGS = {
    "utf-8-sig": "utf-8",
    "utf-16-le": "utf-16le",
    "utf-16-be": "utf-16be",
    "mac-roman": "macintosh",
    "cp932": "shift_jis",
    "cp949": "euc-kr",
    "cp950": "big5",
    "cp874": "windows-874",
    "euc_jp": "euc-jp",
    "euc_kr": "euc-kr",
}


def encoding_label(encoding: str | None) -> str | None:
    if encoding is None:
        return None
    try:
        name = codecs.lookup(encoding).name
    except LookupError as error:
        raise ValueError(error) from None
    return _ENCODINGS.get(name, name)


def read_text(path: Path, encoding: str | None = None) -> str:
    return _native.read_text(path, encoding_label(encoding))


def content_suffix(path: Path) -> str:
    """The suffix that says what a file holds: ".jsonl" for "a.jsonl.gz"."""
    name = pathlib.PurePath(os.fspath(path).lower())
    return (name.with_suffix("") if name.suffix in _COMPRESSED else name).suffix


def list_files(paths: Path | Iterable[Path]) -> list[pathlib.Path]:
    """Opens folders, in order of name and without hidden entries. Every path must exist."""
    files = []
    for path in map(pathlib.Path, [paths] if isinstance(paths, str | os.PathLike) else paths):
        if path.is_dir():
            visible = sorted(entry for entry in path.iterdir() if not entry.name.startswith("."))
            files += list_files(visible)
        else:
            if str(path) != "-":
                path.stat()
            files.append(path)
    return files


def check_output(output: Path, inputs: Iterable[Path | None]) -> None:
    """Fails before the work if the result has no folder, or would replace an input."""
    target = pathlib.Path(output)
    target.parent.stat()
    for path in inputs if target.exists() else ():
        if path is not None and pathlib.Path(path).exists() and target.samefile(path):
            raise ValueError(f"{output} is an input too; write to another path")


def _shares(
    files: Sequence[pathlib.Path], index: int, count: int
) -> Iterable[tuple[pathlib.Path, tuple[int, int]]]:
    """What one of `count` readers takes: whole files if there are many, or else a part of each."""
    if len(files) >= 8 * count:
        return ((path, (0, 1)) for path in files[index::count])
    # In rotation, or one reader would get every file that is a single block.
    return ((path, ((index + at) % count, count)) for at, path in enumerate(files))


def parts_by_file(
    files: Sequence[pathlib.Path],
    field: str | None,
    encoding: str | None,
    whole: bool = False,
    share: tuple[int, int] = (0, 1),
) -> Iterator[Iterable[Any]]:
    """With a `share` of (i, n), only the i-th of n parts of the files is taken."""
    name, label = "text" if field is None else field, encoding_label(encoding)
    # Where no name marks a file as records, a field can only be meant for them all.
    suffixes = map(content_suffix, files)
    all_are_records = field is not None and {*_RECORDS, ".parquet"}.isdisjoint(suffixes)
    for path, part in _shares(files, *share):
        suffix, is_piped_records = content_suffix(path), field is not None and not path.is_file()
        if suffix == ".parquet":
            yield _parquet_parts(path, name, part)
        elif suffix == ".csv" and (field is not None or not whole):
            yield [_native.TextFile(path, "table", name, label, part)]
        elif suffix == ".tsv" and all_are_records:
            raise ValueError(
                f"{path}: a TSV file does not say whether its quotes are text; read it with "
                "pandas or csv, and pass its column"
            )
        elif suffix in _RECORDS or is_piped_records or all_are_records:
            yield [_native.TextFile(path, "records", name, label, part)]
        else:
            yield [_native.TextFile(path, "whole" if whole else "lines", name, label, part)]


def file_parts(
    files: Sequence[pathlib.Path],
    field: str | None,
    encoding: str | None,
    whole: bool = False,
    share: tuple[int, int] = (0, 1),
) -> Iterator[Any]:
    return itertools.chain.from_iterable(parts_by_file(files, field, encoding, whole, share))


def _parquet_parts(path: pathlib.Path, field: str, share: tuple[int, int]) -> Iterator[Any]:
    parquet = require("pyarrow.parquet", "arrow")
    try:
        with parquet.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
            if field not in (names := file.schema_arrow.names):
                raise ValueError(
                    f"no field {field!r} among {names}; name one with field= (--field)"
                )
            batches = file.iter_batches(batch_size=1024, columns=[field], use_threads=False)
            index, count = share
            yield from _arrow_parts(
                own.column(0)[len(own) * index // count : len(own) * (index + 1) // count]
                for own in batches
            )
    except (TypeError, ValueError) as error:
        raise ValueError(f"{path}: {error}") from error


def _arrow_parts(arrays: Iterable[Any]) -> Iterator[Any]:
    import pyarrow as pa

    done = 0
    for array in filter(len, arrays):
        if array.null_count:
            index = done + array.is_null().index(True).as_py()
            raise TypeError(f"the text at index {index} must be str or bytes, not null")
        done += len(array)
        is_narrow = array.type in (pa.string(), pa.binary())
        if is_narrow or array.type in (pa.large_string(), pa.large_binary()):
            _, offsets, data = array.buffers()
            ends = np.frombuffer(offsets, np.int32 if is_narrow else np.int64)
            ends = ends[array.offset : array.offset + len(array) + 1].astype(np.int64, copy=False)
            yield _native.ArrowStrings(np.frombuffer(data or b"", np.uint8), ends)
        else:
            yield array.to_pylist()


def arrow_column(data: Any) -> Any:
    """`data` as a chunked Arrow array, if that is how it is stored."""
    pa = sys.modules.get("pyarrow")
    if pa and getattr(getattr(data, "dtype", None), "storage", None) == "pyarrow":
        data = pa.array(data)
    if pa and isinstance(data, pa.Array):
        return pa.chunked_array([data])
    return data if pa and isinstance(data, pa.ChunkedArray) else None


def data_parts(data: Iterable[Any]) -> Iterable[Any]:
    """The parts of a batch that is in memory."""
    if type(data) is list:
        return (data,)
    if isinstance(data, str | bytes | os.PathLike):
        raise TypeError(
            f"expected several texts, not one {type(data).__name__}; put one text in a list"
        )
    if isinstance(data, Mapping) or hasattr(data, "columns"):
        raise TypeError(f"expected texts, not a {type(data).__name__}; pass one of its columns")
    column = arrow_column(data)
    return (data,) if column is None else _arrow_parts(column.chunks)


def read_texts(parts: Iterable[Any]) -> Iterator[str]:
    """The texts of some parts, one by one."""
    return itertools.chain.from_iterable(_native.TextBatches(parts))


def sentence_parts(data: Iterable[Any]) -> Iterable[Any]:
    """As `data_parts`, but rows of integers are taken too."""
    if isinstance(data, np.ndarray) and data.dtype.kind in "iu":
        if data.ndim != 2:
            raise ValueError(f"an array of items needs a row for each sequence, not {data.shape}")
        data = Ragged.from_matrix(data)
    if isinstance(data, np.ndarray) and data.shape[1:] == (1,):
        raise ValueError("each row of this array would be one word; for its texts, pass data[:, 0]")
    if not isinstance(data, Ragged):
        return data_parts(data)
    if data.ids.dtype == np.uint64 and data.ids.max(initial=0) >= 2**63:
        raise ValueError("items must be below 2**63; for larger ones, use view(np.int64)")
    return (
        _native.IntegerRows(np.ascontiguousarray(block.ids, np.int64), block.offsets)
        for block in data.blocks()
    )


def _looks_like_paths(data: object) -> bool:
    def is_path(item: object) -> bool:
        return isinstance(item, str) and len(item) < 1024 and "\n" not in item

    def exists(item: str) -> bool:
        # A bare word such as "docs" may well be text; a name with a dot or a slash is not.
        is_marked = item.strip(" ./\\") and any(mark in item for mark in "./\\")
        return os.path.isfile(item) or (bool(is_marked) and os.path.isdir(item))  # noqa: PTH112, PTH113

    if not isinstance(data, list | tuple) or not 0 < len(data) <= 10_000:
        return False
    return isinstance(data[0], os.PathLike) or (
        all(map(is_path, data))
        and all(" " not in item or "/" in item or "." in item[-8:-1] for item in data)
        and any(map(exists, data[:1000]))
    )


def corpus_files(source: Source | None, files: Iterable[Path] | None) -> list[pathlib.Path]:
    """The files that a trainer's input names, if it names any."""
    if source is not None and files is not None:
        raise TypeError("give either a source or files=, not both")
    return list_files(source if isinstance(source, str | os.PathLike) else files or ())


def corpus_parts(
    source: Source | None,
    files: Iterable[Path] | None = None,
    field: str | None = None,
    encoding: str | None = None,
    *,
    takes_items: bool = True,
) -> Iterable[Any]:
    """The parts of a trainer's input: one path, `files`, or data."""
    if isinstance(source, str | os.PathLike) or files is not None:
        return file_parts(corpus_files(source, files), field, encoding)
    if source is None:
        raise TypeError("give a path, an iterable of texts, or files=[...]")
    if field is not None or encoding is not None:
        raise TypeError(
            "field= and encoding= are for files; pass the path, or else the texts alone"
        )
    if _looks_like_paths(source):
        raise ValueError(
            "a list is taken as the text itself; to read these files, pass files=[...]"
        )
    return sentence_parts(source) if takes_items else data_parts(source)
