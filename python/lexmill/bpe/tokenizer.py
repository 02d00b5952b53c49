"""The tokenizer: where it comes from, its vocabulary, and its files."""

import os
import pathlib
from collections.abc import Iterable, Mapping
from typing import Any, Self, Unpack

from .. import _native, _sources
from .._extras import require
from .._job import Job
from .._model_file import to_json
from .._types import Path, Source
from .encoding import Encoder
from .training import TrainSettings, new_trainer, string_list

#: Options of a download, which a local path has no use for.
_HUB_ONLY = {"revision", "token", "cache_dir", "local_dir", "local_files_only", "force_download"}
#: transformers' attributes, which would do nothing here, and what to do instead.
_HABITS = {
    "padding_side": "pass padding_side= to encode_padded",
    "truncation_side": "pass truncation_side= to encode_padded",
    "model_max_length": "pass max_length= to encode_padded",
    "pad_token": "pass pad_id= to encode_padded",
    "pad_token_id": "pass pad_id= to encode_padded",
    "add_prefix_space": "put the space before the text",
    "add_bos_token": "pass add_special_tokens= to each call",
    "add_eos_token": "pass end_token= to pack or encode_files",
}


class Tokenizer(Encoder):
    """A BPE tokenizer with the results of Hugging Face's `tokenizers` 0.23.

    Get one from `train`, `load`, `from_pretrained`, `from_tiktoken` or `from_vocab_merges`. Options
    belong to each call, so threads and forked workers can share one.
    """

    def __new__(cls, engine: _native.Tokenizer | None = None) -> Self:
        if not isinstance(engine, _native.Tokenizer):
            raise TypeError(
                "use Tokenizer.load(path), Tokenizer.from_pretrained or Tokenizer.train"
            )
        return super().__new__(cls, engine)

    @classmethod
    def train(
        cls,
        source: Source | None = None,
        *,
        files: Iterable[Path] | None = None,
        field: str | None = None,
        encoding: str | None = None,
        threads: int | None = None,
        progress: bool | None = None,
        **settings: Unpack[TrainSettings],
    ) -> Self:
        """Learns a vocabulary from a file, a folder, `files` or an iterable of texts.

        See `TrainSettings` for `vocab_size`, `special_tokens` and the rest.
        """
        trainer = new_trainer(**settings)
        parts = _sources.corpus_parts(source, files, field, encoding, takes_items=False)
        with Job(threads, progress) as job:
            trainer.count(parts, job)
            return cls(trainer.learn(job))

    @classmethod
    def load(cls, path: Path) -> Self:
        """Reads a tokenizer.json, a folder that holds one, or lexmill's own file."""
        file = pathlib.Path(path)
        return cls(cls._load(file / "tokenizer.json" if file.is_dir() else file))

    @classmethod
    def from_pretrained(cls, name: Path, **hub_options: Any) -> Self:
        """Loads from a local path or the Hugging Face Hub, which takes `revision=` and `token=`."""
        if pathlib.Path(name).exists():
            if unknown := hub_options.keys() - _HUB_ONLY - {"subfolder"}:
                raise TypeError(f"from_pretrained has no option {min(unknown)!r} for a local path")
            return cls.load(pathlib.Path(name, hub_options.get("subfolder") or ""))
        hub = require("huggingface_hub", "hub")
        return cls.load(hub.hf_hub_download(os.fspath(name), "tokenizer.json", **hub_options))

    @classmethod
    def from_str(cls, json: str) -> Self:
        """Parses the content of a tokenizer.json."""
        return cls(cls._from_json(json))

    @classmethod
    def from_tiktoken(
        cls, path: Path, pattern: str, special_tokens: Mapping[str, int] | None = None
    ) -> Self:
        """Reads a rank file. `pattern` is a regex or a name, such as "cl100k" or "o200k"."""
        return cls(cls._from_tiktoken(path, pattern, list((special_tokens or {}).items())))

    @classmethod
    def from_vocab_merges(
        cls, vocab: Path, merges: Path, pattern: str = "gpt2", special_tokens: Iterable[str] = ()
    ) -> Self:
        """Reads the vocab.json and merges.txt of a byte-level model."""
        specials = string_list(special_tokens, "special_tokens")
        return cls(cls._from_vocab_merges(vocab, merges, pattern, specials))

    def save(self, path: Path) -> None:
        """Writes Hugging Face's format to a .json path, and lexmill's mapped one to any other."""
        if _sources.content_suffix(path) == ".json":
            _native.save_text(path, self.to_str(pretty=True))
        else:
            self._save(path)

    def to_str(self, pretty: bool = False) -> str:
        """The content of a tokenizer.json."""
        return self._to_json(pretty)

    def save_tiktoken(self, path: Path) -> dict[str, Any]:
        """Writes a rank file. Returns the `pattern` and `special_tokens` that go with it."""
        ranks, pattern = self._to_tiktoken()
        _native.save_text(path, ranks)
        return {"pattern": pattern, "special_tokens": self.special_tokens}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self)._unpickle, (self._to_bytes(),)

    @classmethod
    def _unpickle(cls, content: bytes) -> Self:
        return cls(cls._from_bytes(content))

    def __setattr__(self, name: str, value: object) -> None:
        if name in _HABITS:
            raise AttributeError(f"a Tokenizer has no setting {name!r}; {_HABITS[name]}")
        super().__setattr__(name, value)

    def __len__(self) -> int:
        return self.vocab_size

    def __repr__(self) -> str:
        return f"<Tokenizer: {self.vocab_size:,} tokens, {len(self.special_tokens):,} special>"

    def add_tokens(
        self,
        tokens: Iterable[str],
        *,
        special: bool = False,
        single_word: bool = False,
        lstrip: bool = False,
        rstrip: bool = False,
        normalized: bool | None = None,
    ) -> int:
        """Adds strings that always become one id. Returns how many new ids there are."""
        flags = {"special": special, "single_word": single_word, "lstrip": lstrip, "rstrip": rstrip}
        flags["normalized"] = not special if normalized is None else normalized
        before = self.vocab_size
        self._add_tokens(to_json([{"content": t, **flags} for t in string_list(tokens, "tokens")]))
        return self.vocab_size - before

    def add_special_tokens(self, tokens: Iterable[str]) -> int:
        """`add_tokens` with `special=True`."""
        return self.add_tokens(tokens, special=True)
