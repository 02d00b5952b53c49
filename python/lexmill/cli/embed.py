"""`lexmill embed`"""

import functools
import pathlib
from collections.abc import Callable
from typing import Any

import click

from .._sources import content_suffix, read_text
from .._text import table
from .._types import Key
from ..bpe.tokenizer import Tokenizer
from ..embed.glove import GloVe
from ..embed.iterative import IterativeModel
from ..embed.keyed_vectors import KeyedVectors
from ..embed.language_model import LanguageModel
from ..embed.lsa import LSA
from ..embed.phrases import Phrases
from ..embed.pmi import PMI
from ..embed.word2vec import FastText, Word2Vec
from . import options

_METHODS: dict[str, Callable[..., Any]] = {
    "skipgram": Word2Vec,
    "cbow": functools.partial(Word2Vec, sg=0),
    "fasttext": FastText,
    "glove": GloVe,
    "pmi": PMI,
    "lsa": LSA,
    "lm": LanguageModel,
}
#: Whether each of word2vec's suffixes is binary.
_EXCHANGE = {".bin": True, ".txt": False, ".vec": False}
_OUTPUT = "word2vec's format for .txt, .vec and .bin; lexmill's for any other name."
_vectors = click.argument("vectors")
_limit = click.option("--limit", type=int, help="Read only this many of the first keys.")
_topn = click.option("-n", "--topn", default=10, help="How many to show.")


def _save(model: Any, vectors: KeyedVectors, path: str) -> None:
    if (suffix := content_suffix(path)) in _EXCHANGE:
        vectors.save_word2vec_format(path, binary=_EXCHANGE[suffix])
        form = "word2vec's format" + ", which leaves out the subwords" * bool(vectors._subwords)
    else:
        model.save(path)
        form = "lexmill's format"
    size = f"{len(vectors):,} keys, {vectors.vector_size} dimensions"
    click.echo(f"{path}: {size}, in {form}", err=True)


def _keys(vectors: KeyedVectors, *words: str) -> list[Key]:
    return list(map(int, words) if vectors._keys.has_items else words)


def _show(ranking: list[tuple[Key, float]]) -> None:
    click.echo(table((key, f"{cosine:.3f}") for key, cosine in ranking))


@click.group()
def embed() -> None:
    """Train and query word vectors.

    VECTORS is a lexmill model, or a word2vec, GloVe or fastText file.
    """


@embed.command()
@options.inputs
@options.output(_OUTPUT)
@click.option("--method", type=click.Choice(list(_METHODS)), default="skipgram")
@click.option("--vector-size", "--dim", type=int, help="[default: 100]")
@click.option("--window", type=int)
@click.option("--epochs", type=int)
@click.option("--min-count", type=int, help="Leave out rarer words.")
@click.option("--max-vocab-size", type=int)
@click.option("--negative", type=int, help="Noise words for each prediction.")
@click.option("--sample", type=float, help="The threshold for thinning frequent words.")
@click.option("--alpha", type=float, help="The learning rate.")
@click.option("--objective", type=click.Choice(["negative", "nce", "softmax"]))
@click.option("--lowercase", is_flag=True)
@click.option(
    "--split", type=click.Choice(["whitespace", "words"]), help="words drops punctuation."
)
@click.option("--phrases", is_flag=True, help="Join collocations first. Reads the files twice.")
@click.option("--tokenizer", metavar="PATH", help="Train vectors for this tokenizer's tokens.")
@click.option("--checkpoint", metavar="PATH", help="Save the model here after each epoch.")
@click.option("--resume", is_flag=True, help="Finish the run in --checkpoint, with its settings.")
@click.option("--seed", type=int)
@options.field
@options.encoding
@options.threads
def train(
    files: tuple[str, ...],
    output: str,
    method: str,
    phrases: bool,
    tokenizer: str | None,
    checkpoint: str | None,
    resume: bool,
    field: str | None,
    encoding: str | None,
    **settings: Any,
) -> None:
    """Train vectors on files with a sentence or document on each line."""
    paths = options.input_files(files)
    for path in (output, checkpoint):
        options.check_output(path, *paths, *options.tokenizer_files(tokenizer))
    is_shared = checkpoint and pathlib.Path(checkpoint).resolve() == pathlib.Path(output).resolve()
    if is_shared and content_suffix(output) in _EXCHANGE:
        raise click.UsageError("the vectors would replace the checkpoint; give it another name")
    reading: Any = {"files": paths, "field": field, "encoding": encoding}
    settings["tokenizer"] = tokenizer and Tokenizer.load(tokenizer)
    model = _METHODS[method](**options.given(settings))
    if (resume and not checkpoint) or (checkpoint and not isinstance(model, IterativeModel)):
        raise click.UsageError("--resume needs --checkpoint, which needs a method with epochs")
    if phrases and "-" in map(str, paths):
        raise click.UsageError("--phrases reads its input twice, so it needs files")
    if phrases and not resume:
        shared = {name: getattr(model, name) for name in ("lowercase", "split", "threads")}
        model.phrases = Phrases(**shared).fit(**reading)
    reading |= options.given({"checkpoint": checkpoint})
    if resume:
        model = type(model).load(checkpoint).set_params(threads=model.threads).resume(**reading)
    else:
        model.fit(**reading)
    _save(model, model.wv, output)


@embed.command()
@_vectors
@click.argument("words", nargs=-1, required=True)
@_topn
@_limit
@options.encoding
def similar(vectors: str, words: tuple[str, ...], topn: int, **reading: Any) -> None:
    """Show the nearest neighbours of a word, or of the mean of several."""
    wv = KeyedVectors.load(vectors, **reading)
    _show(wv.most_similar(_keys(wv, *words), topn=topn))


@embed.command()
@_vectors
@click.argument("a")
@click.argument("b")
@click.argument("c")
@_topn
@_limit
@options.encoding
def analogy(vectors: str, a: str, b: str, c: str, topn: int, **reading: Any) -> None:
    """A is to B as C is to what? For example: man king woman."""
    wv = KeyedVectors.load(vectors, **reading)
    _show(wv.most_similar(_keys(wv, b, c), _keys(wv, a), topn))


@embed.command()
@_vectors
@click.option("--analogies", metavar="PATH", multiple=True, help="Four words on each line.")
@click.option("--pairs", metavar="PATH", multiple=True, help="Two words and a score on each line.")
@click.option("--restrict-vocab", default=300_000, help="Use only this many of the first keys.")
@options.encoding
def evaluate(
    vectors: str, analogies: tuple[str, ...], pairs: tuple[str, ...], **scoring: Any
) -> None:
    """Score vectors on analogy and word-similarity sets."""
    if not analogies and not pairs:
        raise click.UsageError("give --analogies or --pairs")
    wv = KeyedVectors.load(vectors)
    for path in analogies:
        rows = [("section", "accuracy", "questions")]
        for section in wv.evaluate_word_analogies(path, **scoring)[1]:
            right = len(section["correct"])
            if asked := right + len(section["incorrect"]):
                rows.append((section["section"], f"{100 * right / asked:.1f}", f"{asked:,}"))
        click.echo(table(rows))
    for path in pairs:
        pearson, spearman, unknown = wv.evaluate_word_pairs(path, **scoring)
        click.echo(
            f"{path}: Spearman {spearman.statistic:.3f}, Pearson {pearson.statistic:.3f}, "
            f"{unknown:.1f}% of pairs unknown"
        )


@embed.command()
@_vectors
@click.argument("words", nargs=-1)
@click.option("--pair", "pairs", nargs=2, multiple=True, help="Two words to join with an arrow.")
@click.option("--words-from", metavar="PATH", help="A file of more words.")
@options.output("A .png, .svg or .pdf.")
@_limit
@options.encoding
def plot(
    vectors: str,
    words: tuple[str, ...],
    pairs: tuple[tuple[str, str], ...],
    words_from: str | None,
    output: str,
    **reading: Any,
) -> None:
    """Draw words in two dimensions."""
    options.check_output(output, vectors, words_from)
    wv = KeyedVectors.load(vectors, **reading)
    listed = read_text(words_from, reading["encoding"]).split() if words_from else []
    arrows = [(a, b) for a, b in (_keys(wv, *pair) for pair in pairs)]
    wv.plot(_keys(wv, *words, *listed), arrows, path=output)


@embed.command()
@_vectors
@click.argument("output")
@click.option("--projector", is_flag=True, help="Write a folder for TensorBoard's projector.")
@_limit
@options.encoding
def convert(vectors: str, output: str, projector: bool, **reading: Any) -> None:
    """Write VECTORS to OUTPUT: in word2vec's format for .txt, .vec and .bin, else in lexmill's."""
    if not projector:
        options.check_output(output, vectors)
    elif pathlib.Path(output).is_dir():
        for name in ("vectors.tsv", "metadata.tsv"):
            options.check_output(f"{output}/{name}", vectors)
    wv = KeyedVectors.load(vectors, **reading)
    if projector:
        wv.save_projector(output)
    else:
        _save(wv, wv, output)
