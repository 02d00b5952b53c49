"""`lexmill bpe`"""

import itertools
import pathlib
import sys
from collections.abc import Iterator
from typing import Any

import click

from .. import _sources
from .._text import printable, table
from ..bpe.tokenizer import Tokenizer
from ..ragged import Ragged, index_path
from . import options

_COLOURS = (153, 223, 157, 218, 189, 229)
_tokenizer = click.argument("tokenizer")
_document = click.option(
    "--document",
    type=click.Choice(["line", "file"]),
    default="line",
    help="What is encoded as one text. A record or a row always is.",
)
_specials = click.option(
    "--special/--no-special", "adds", default=True, help="Add tokens such as <s> to each text."
)


def _open(name: str) -> Tokenizer:
    is_hub_name = name.count("/") == 1 and not name.startswith((".", "/")) and ".json" not in name
    return Tokenizer.from_pretrained(name) if is_hub_name else Tokenizer.load(name)


def coloured(tokenizer: Tokenizer, text: str) -> str:
    """The text with each token on a colour of its own or, in a pipe, with | between tokens."""
    starts = tokenizer.encode_with_offsets(text, False)[1][1:, 0].tolist()
    cuts = itertools.pairwise(sorted({0, *starts, len(text)}))
    pieces = [printable(text[start:end]) for start, end in cuts]
    if not sys.stdout.isatty():
        return "|".join(pieces)
    colours = itertools.cycle(_COLOURS)
    return "".join(click.style(piece, fg=16, bg=next(colours)) for piece in pieces)


@click.group()
def bpe() -> None:
    """Learn and apply BPE tokenizers.

    TOKENIZER is a tokenizer.json, a lexmill file or a Hugging Face name. With no FILES, standard
    input is read.
    """


@bpe.command()
@options.inputs
@options.output("tokenizer.json, or any other name for lexmill's format.")
@click.option("--vocab-size", type=int, default=32_000)
@click.option("--special-token", "special_tokens", multiple=True, help="May be repeated.")
@click.option("--pattern", help="A regex, or gpt2, cl100k, o200k, qwen or tekken.")
@click.option("--min-frequency", type=int, help="Do not merge rarer pairs.")
@click.option("--max-token-length", type=int, help="Keep merged tokens shorter than this.")
@click.option("--end-of-word-suffix", help="Train on characters, and end words with this mark.")
@click.option("--base", metavar="TOKENIZER", help="Extend this vocabulary.")
@options.field
@options.encoding
@options.threads
def train(files: tuple[str, ...], output: str, base: str | None, **settings: Any) -> None:
    """Learn a vocabulary from text, JSONL, CSV or Parquet files."""
    paths = options.input_files(files)
    options.check_output(output, *paths, *options.tokenizer_files(base))
    settings["base"] = base and _open(base)
    tokenizer = Tokenizer.train(files=paths, **options.given(settings))
    tokenizer.save(output)
    click.echo(f"{output}: {tokenizer.vocab_size:,} tokens", err=True)


@bpe.command()
@_tokenizer
@options.inputs
@click.option("--text", help="Encode this instead of files.")
@click.option("--show", is_flag=True, help="Show how the text splits, in colour.")
@options.output("Write a flat token file, with its .index, instead of printing.", required=False)
@click.option("--dtype", help="Of the token file.  [default: the smallest that fits]")
@click.option("--end-token", help="Put this token after each document.")
@_document
@_specials
@options.field
@options.encoding
@options.threads
def encode(
    tokenizer: str,
    files: tuple[str, ...],
    text: str | None,
    show: bool,
    output: str | None,
    dtype: str | None,
    end_token: str | None,
    adds: bool,
    threads: int | None,
    **reading: Any,
) -> None:
    """Print a line of ids for each document. A line keeps its line end."""
    if (text is not None and files) or (output and (show or text is not None)):
        raise click.UsageError("--text takes the place of FILES, and --output goes with FILES only")
    model, paths = _open(tokenizer), options.input_files(files)
    shared: Any = options.given({"threads": threads})
    if output:
        for path in (output, index_path(output)):
            options.check_output(path, *paths, *options.tokenizer_files(tokenizer))
        shared |= {"end_token": end_token, "dtype": dtype, "add_special_tokens": adds}
        ragged = model.encode_files(paths, output, **reading, **shared)
        click.echo(f"{output}: {len(ragged):,} documents, {len(ragged.ids):,} tokens", err=True)
        return
    parts = _parts(paths, **reading) if text is None else ([text],)
    if show:
        for own in _sources.read_texts(parts):
            for line in own.splitlines():
                click.echo(coloured(model, line))
        return
    end = None if end_token is None else model._id(end_token)
    engine_options, job = model._prepare(adds, end, progress=False, **shared)
    model._encode_to_lines(parts, engine_options, sys.stdout.buffer.write, job)


def _parts(
    paths: list[pathlib.Path], document: str, field: str | None, encoding: str | None
) -> Any:
    return _sources.file_parts(paths, field, encoding, whole=document == "file")


def _printed_ids(path: pathlib.Path) -> Iterator[Ragged]:
    lines, done = _sources.read_texts(_parts([path], "line", None, None)), 0
    while batch := list(itertools.islice(lines, 4096)):
        rows = Ragged(*Tokenizer._parse_lines(batch))
        done += len(rows)
        if len(rows) < len(batch):
            raise ValueError(f"{path}, line {done + 1}: expected ids, as encode prints")
        yield rows


@bpe.command()
@_tokenizer
@options.inputs
@click.option("--skip-special", is_flag=True, help="Leave special tokens out.")
def decode(tokenizer: str, files: tuple[str, ...], skip_special: bool) -> None:
    """Print the text of lines of ids, or of token files. Each document starts a line."""
    model, is_mid_line = _open(tokenizer), False
    for path in options.input_files(files):
        is_token_file = str(path) != "-" and pathlib.Path(index_path(path)).exists()
        for rows in Ragged.load(path).blocks() if is_token_file else _printed_ids(path):
            texts = model.decode_batch(rows, skip_special, progress=False)
            are_open = [is_mid_line, *(not own.endswith(("\n", "\r")) for own in texts)]
            is_mid_line = are_open.pop() and not sys.stdout.isatty()
            text = "".join("\n" * before + own for before, own in zip(are_open, texts, strict=True))
            if sys.stdout.isatty():
                text = "\n".join(map(printable, text.expandtabs().splitlines())) + "\n"
            sys.stdout.write(text)


@bpe.command()
@_tokenizer
@options.inputs
@_document
@_specials
@options.field
@options.encoding
@options.threads
def count(
    tokenizer: str,
    files: tuple[str, ...],
    adds: bool,
    threads: int | None,
    document: str,
    **reading: Any,
) -> None:
    """Count the tokens of each file."""
    model, paths = _open(tokenizer), options.input_files(files)
    shared: Any = options.given({"threads": threads})
    by_file = _sources.parts_by_file(paths, **reading, whole=document == "file")
    counts = [model._count_parts(parts, adds, **shared).sum() for parts in by_file]
    rows = [*zip(paths, counts, strict=True), ("total", sum(counts))]
    click.echo(counts[0] if len(paths) == 1 else table(rows))
