"""For each engine, `calls(is_large)` yields a name, our call and, if there is one, the peer's."""

from collections.abc import Callable, Iterator
from typing import Any

type Call = Callable[[], Any]
type Calls = Iterator[tuple[str, Call] | tuple[str, Call, Call]]
