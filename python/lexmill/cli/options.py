"""Options that several commands share."""

import os
import pathlib
from collections.abc import Callable, Iterable
from typing import Any

import click

from .. import _sources

threads = click.option("--threads", type=int, help="[default: every usable CPU]")
encoding = click.option("--encoding", help="Of the input, if it is not UTF-8 and has no BOM.")
field = click.option(
    "--field",
    help="The text's field in JSONL, .csv or .parquet. A pipe is then JSONL.  [default: text]",
)
inputs = click.argument("files", nargs=-1, metavar="[FILES]...")
model = click.argument("model")


def output[Command: Callable[..., Any]](
    description: str, required: bool = True
) -> Callable[[Command], Command]:
    return click.option("-o", "--output", metavar="PATH", required=required, help=description)


def input_files(files: Iterable[str]) -> list[pathlib.Path]:
    """With none, standard input."""
    return _sources.list_files(list(files) or ["-"])


def tokenizer_files(name: str | None) -> list[str]:
    """What a tokenizer's name may be read from."""
    return [name, f"{name}/tokenizer.json"] if name else []


def check_output(path: str | None, *sources: Any) -> None:
    """Fails before the work, not after it, if the result could not be written."""
    if path is None:
        return
    if path == "-":
        raise ValueError("the output must be a file; for one named -, write ./-")
    target = pathlib.Path(path)
    if not target.parent.is_dir() or target.is_dir():
        raise ValueError(f"cannot write {path}: give a file's name in a folder that exists")
    _sources.check_output(path, sources)
    reads_stdin = "-" in map(str, sources)
    if reads_stdin and target.exists() and os.path.samestat(target.stat(), os.fstat(0)):
        raise ValueError(f"{path} is an input too; write to another path")


def given(settings: dict[str, Any]) -> dict[str, Any]:
    """The options that were set, so that defaults stay with the library."""
    return {name: value for name, value in settings.items() if value is not None}
