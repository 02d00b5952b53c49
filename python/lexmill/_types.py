"""Type names that the package shares."""

import os
from collections.abc import Iterable
from typing import Any

import numpy as np

type Path = str | os.PathLike[str]
#: A file, a folder, or the data itself.
type Source = Path | Iterable[Any]
type Key = str | int

type Array = np.ndarray[Any, np.dtype[Any]]
type Floats = np.ndarray[Any, np.dtype[np.float32]]
type Integers = np.ndarray[Any, np.dtype[np.int64]]
type Ids = np.ndarray[Any, np.dtype[np.uint32]]
