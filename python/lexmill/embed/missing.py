"""The error for a key with no vector."""

from typing import Any

from .. import _native
from .._text import near_spellings


class MissingKeyError(KeyError):
    """Looks for near spellings only when it is shown, so `except KeyError` stays cheap."""

    #: The most frequent keys are searched, which bounds the time.
    _SEARCHED = 200_000

    def __init__(self, key: object, keys: _native.Keys | None = None) -> None:
        super().__init__(key)
        self._keys = keys

    def __reduce__(self) -> tuple[Any, ...]:
        return MissingKeyError, self.args

    def __str__(self) -> str:
        key, keys = self.args[0], self._keys
        message = f"{key!r} has no vector"
        if keys is None or keys.has_items:
            return message
        if not isinstance(key, str):
            return f"{message}: the keys are words; for a row, use vectors[index]"
        words = keys.tolist(self._SEARCHED)
        near = [word for word in words if word.lower() == key.lower()]
        near += near_spellings(key[:100], words, count=3, cutoff=0.7)
        if not near:
            return message
        return f"{message}; did you mean {', '.join(map(repr, dict.fromkeys(near)))}?"
