"""lexmill's own file, for the models whose arrays live in NumPy."""

import contextlib
import json
import mmap
import pathlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from . import _native
from ._types import Array, Path

type Entries = dict[str, Array | _native.Keys | _native.Tagger]
_DTYPES = {"U8": "u1", "U32": "u4", "U64": "u8", "I64": "i8", "F32": "f4", "F64": "f8"}


def to_json(settings: object) -> str:
    def plain(value: Any) -> Any:
        if isinstance(value, np.generic | np.ndarray):
            return value.tolist()
        if isinstance(value, set | frozenset):
            return sorted(value, key=repr)
        raise TypeError(f"{value!r} is not valid as a setting")

    return json.dumps(settings, default=plain, allow_nan=False)


def save(path: Path, kind: str, settings: Mapping[str, Any], entries: Entries) -> None:
    item_keys = [
        name for name, keys in entries.items() if isinstance(keys, _native.Keys) and keys.has_items
    ]
    contiguous = {
        name: np.ascontiguousarray(entry) if isinstance(entry, np.ndarray) else entry
        for name, entry in entries.items()
    }
    _native.save_model(path, kind, to_json({**settings, "item_keys": item_keys}), contiguous)


class Stored:
    """An open model file. A large one is mapped copy-on-write, and a small one is read."""

    def __init__(self, path: Path, kind: str | None) -> None:
        self.file = _native.ModelFile(path)
        self.kind = kind or self.file.kind()
        self.settings: dict[str, Any] = json.loads(self.file.settings(self.kind))
        self._places = {name: place for name, *place in self.file.layout()}
        self._bytes: mmap.mmap | bytearray
        size = pathlib.Path(path).stat().st_size
        with pathlib.Path(path).open("rb") as file:
            if _native.MODELS_STAY_MAPPED and size >= _native.MAP_FROM_BYTES:
                self._bytes = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
            else:
                self._bytes = bytearray(size)
                file.readinto(self._bytes)

    def __contains__(self, name: str) -> bool:
        return name in self._places

    def array(self, name: str, dtype: Any, *shape: int | None) -> Array:
        """The array of this name, type and shape. `None` stands for any length."""
        place: list[Any] = self._places[name]
        stored, stored_shape, start, end = place
        fits = len(shape) == len(stored_shape) and all(
            wanted in (None, found) for wanted, found in zip(shape, stored_shape, strict=True)
        )
        if not fits or np.dtype(dtype) != _DTYPES[stored]:
            raise ValueError(f"the file is damaged: {name!r} has the wrong type or shape")
        return np.frombuffer(memoryview(self._bytes)[start:end], dtype).reshape(stored_shape)

    def keys(self, name: str) -> _native.Keys:
        return self.file.keys(name, name in self.settings["item_keys"])


@contextlib.contextmanager
def load(path: Path, kind: str | None) -> Iterator[Stored]:
    """Whatever goes wrong while a model is built from the file is reported as the file's fault."""
    try:
        yield Stored(path, kind)
    except (LookupError, TypeError, AttributeError, OverflowError) as error:
        raise ValueError(f"{path}: the file is damaged ({error!r})") from error
    except ValueError as error:
        raise ValueError(f"{path}: {str(error).removeprefix(f'{path}: ')}") from error
