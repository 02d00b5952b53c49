"""`lexmill demo`"""

import contextlib
import pathlib
import re
import sysconfig
import time
from collections.abc import Iterator

import click

from .._text import table
from ..bpe.tokenizer import Tokenizer
from ..crf.conll import read_conll
from ..crf.crf import CRF
from ..embed.word2vec import Word2Vec
from .bpe import coloured

_SAMPLE = pathlib.Path(__file__).with_name("sample.conll")
_SKIPPED = {"site-packages", "dist-packages", "test", "tests", "encodings", "idle_test"}
_PROSE = re.compile(r'"""(.*?)"""|((?:^ *#.*?\n)+)', re.DOTALL | re.MULTILINE)


def _standard_library_prose() -> list[str]:
    root = pathlib.Path(sysconfig.get_path("stdlib"))
    paragraphs = []
    for path in sorted([*root.glob("*.py"), *root.glob("*/*.py")]):
        if path.parent.name not in _SKIPPED:
            for docstring, comment in _PROSE.findall(path.read_text("utf-8", "replace")):
                paragraphs.append(" ".join((docstring or comment.replace("#", "")).split()))
    return paragraphs


@contextlib.contextmanager
def _step(title: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    click.secho(f"\n{title} in {time.perf_counter() - start:.2f} s", bold=True)


@click.command()
def demo() -> None:
    """Train a tokenizer, word vectors and a tagger, with no downloads."""
    prose = _standard_library_prose()
    size = sum(map(len, prose)) / 1e6
    click.echo(f"Read {size:.1f} MB of comments and docstrings from Python's standard library.")

    with _step("Learnt a BPE vocabulary of 4,000 tokens"):
        tokenizer = Tokenizer.train(prose, vocab_size=4000)
    click.echo(coloured(tokenizer, "Unpicklable subprocesses raise exceptions asynchronously."))

    with _step("Trained skip-gram vectors"):
        wv = Word2Vec(vector_size=64, epochs=15, lowercase=True, split="words").fit(prose).wv
    words = [word for word in ("file", "socket", "integer", "thread", "raise") if word in wv]
    click.echo(table(([w, *(key for key, _ in wv.most_similar(w, topn=5))] for w in words), left=6))

    sentences, labels = read_conll(_SAMPLE)
    with _step(f"Trained a CRF on {len(sentences)} model-labelled sentences"):
        tagger = CRF(templates="ner").fit(sentences, labels)
    text = "Last spring Nadia Farrow left Copperline Systems and moved to Valencia."
    entities = tagger.tag_text(text).entities
    click.echo(f"{text}\n{table(((e.text, e.label, f'{e.confidence:.2f}') for e in entities), 2)}")
