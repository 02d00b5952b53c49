"""Type names that the package shares."""

import os
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np

Path: TypeAlias = str | os.PathLike[str]
#: A file, a folder, or the data itself.
Source: TypeAlias = Path | Iterable[Any]
Key: TypeAlias = str | int

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
Floats: TypeAlias = np.ndarray[Any, np.dtype[np.float32]]
Integers: TypeAlias = np.ndarray[Any, np.dtype[np.int64]]
Ids: TypeAlias = np.ndarray[Any, np.dtype[np.uint32]]
