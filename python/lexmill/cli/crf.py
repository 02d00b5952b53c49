"""`lexmill crf`"""

import collections
import heapq
import itertools
import re
import sys
from typing import Any

import click

from .. import _native
from .._sources import content_suffix, read_text
from .._text import printable, table
from ..crf.conll import Column, Layout, format_conll, parse_conll
from ..crf.crf import CRF
from ..crf.data import check_words_come_first
from ..crf.hmm import HMM
from ..crf.scores import evaluate_tags
from ..crf.tagger import Tagger
from ..crf.text import split_text
from ..embed.keyed_vectors import KeyedVectors
from . import options


def _column(text: str) -> Column:
    return int(text) if text.lstrip("-").isdigit() else text


_columns = click.option(
    "--columns",
    type=lambda text: list(map(_column, text.split(","))),
    metavar="LIST",
    help="The tokens' columns, such as 0,1 or form,xpos.",
)
_label = click.option(
    "--label", type=_column, metavar="COLUMN", help="[default: the last, or upos in CoNLL-U]"
)


def _load(path: str, threads: int | None = None) -> Tagger:
    is_hmm = _native.ModelFile.is_at(path) and _native.ModelFile(path).kind() == "HMM"
    tagger: Tagger = HMM.load(path) if is_hmm else CRF.load(path)
    return tagger.set_params(threads=threads)


def _load_for_words(path: str, threads: int | None = None) -> Tagger:
    tagger = _load(path, threads)
    if tagger.columns_ is None:
        raise ValueError(f"{path} takes feature dicts, which only its own Python code can make")
    return tagger


def _check_columns(tagger: Tagger, sentences: list[Any]) -> None:
    # A tagger on several columns may have templates that expect an id.
    if tagger.columns_ == 1:
        check_words_come_first(sentences)


def _read(
    path: str,
    usual: Layout | None,
    columns: list[Column] | None,
    label: Column | None,
    encoding: str | None,
) -> tuple[list[list[Any]], list[list[str]], Layout]:
    wanted = "auto" if label is None else label
    return parse_conll(read_text(path, encoding), path, columns, wanted, usual)


@click.group()
def crf() -> None:
    """Train and run taggers.

    A labelled file has a token on each line and a blank line between sentences, or is CoNLL-U.
    """


@crf.command()
@click.argument("file")
@options.output("The model.")
@click.option("--templates", help="pos, ner, chunk or a file.  [default: to suit the labels]")
@click.option("--algorithm", type=click.Choice(["lbfgs", "sgd", "perceptron", "hmm"]))
@click.option("--c1", type=float, help="The L1 penalty.")
@click.option("--c2", type=float, help="The L2 penalty.")
@click.option("--min-freq", type=float, help="Leave out rarer features.")
@click.option("--max-iterations", type=int)
@click.option("--dev", metavar="PATH", help="Labelled sentences to stop early by.")
@click.option("--vectors", metavar="PATH", help="Word vectors to use as features.")
@click.option("--gazetteer", "gazetteers", metavar="PATH", multiple=True, help="A phrase a line.")
@click.option(
    "--warm-start", metavar="PATH", help="A model to start from. FILE needs its data too."
)
@click.option("--seed", type=int)
@_columns
@_label
@options.encoding
@options.threads
def train(
    file: str,
    output: str,
    dev: str | None,
    vectors: str | None,
    gazetteers: tuple[str, ...],
    warm_start: str | None,
    **settings: Any,
) -> None:
    """Train a tagger on a labelled FILE."""
    features = [vectors, settings["templates"], *gazetteers]
    options.check_output(output, file, dev, warm_start, *features)
    if warm_start and any(features):
        raise click.UsageError("--warm-start keeps the model's templates, vectors and gazetteers")
    reading = {name: settings.pop(name) for name in ("columns", "label", "encoding")}
    settings["vectors"] = vectors and KeyedVectors.load(vectors)
    settings["gazetteers"] = {str(at): path for at, path in enumerate(gazetteers, 1)} or None
    start = CRF.load(warm_start).set_params(warm_start=True) if warm_start else CRF()
    usual = start._file_layout
    sentences, labels, layout = _read(file, usual, **reading)
    tagger: Tagger
    if settings["algorithm"] != "hmm":
        development = _read(dev, usual, **reading)[:2] if dev else (None, None)
        tagger = start.set_params(**options.given(settings)).fit(sentences, labels, *development)
        tagger.set_params(warm_start=False)
    elif dev or warm_start:
        raise click.UsageError("an HMM is counted in one pass: it takes no --dev or --warm-start")
    else:
        tagger = HMM(**options.given(settings | {"algorithm": None})).fit(sentences, labels)
    if usual or reading["columns"] or reading["label"] is not None:
        tagger._file_layout = layout
    tagger.save(output)
    click.echo(f"{output}: {tagger._summary()}", err=True)


@crf.command()
@options.model
@click.argument("file", default="-")
@click.option("--text", help="Tag this raw text instead of a file.")
@click.option(
    "--input",
    "form",
    type=click.Choice(["conll", "text"]),
    help="Columns or raw text.  [default: conll if the lines look like columns]",
)
@click.option(
    "--entities", is_flag=True, help="List raw text's spans, with offsets and confidence."
)
@click.option(
    "--nbest", type=click.IntRange(1, 1000), help="Give this many columns of labels, best first."
)
@click.option("--confidence", is_flag=True, help="Follow each label with its probability.")
@options.output("Write here instead of printing.", required=False)
@_columns
@options.encoding
@options.threads
def tag(
    model: str,
    file: str,
    text: str | None,
    form: str | None,
    entities: bool,
    nbest: int | None,
    confidence: bool,
    output: str | None,
    columns: list[Column] | None,
    encoding: str | None,
    threads: int | None,
) -> None:
    """Print each token of FILE, or of standard input, with its label."""
    if entities and (nbest or form == "conll"):
        raise click.UsageError("--entities takes raw text, and lists only its best spans")
    is_universal = output is not None and content_suffix(output) == ".conllu"
    if is_universal and (entities or nbest or confidence):
        raise click.UsageError("CoNLL-U holds one label for each token; write to a .conll file")
    options.check_output(output, model, file if text is None else None)
    tagger = _load_for_words(model, threads)
    content = read_text(file, encoding) if text is None else text
    is_raw = form == "text" if form else text is not None or not _has_columns(file, content, tagger)
    if entities and not is_raw:
        raise click.UsageError(
            "--entities takes raw text, but this looks like columns; see --input"
        )
    if entities:
        result = _list_entities(tagger, content)
    else:
        if is_raw:
            sentences: list[Any] = tagger._split(content)[0]
        else:
            # A tagger on the first columns ignores the others, which can so be printed too.
            usual = tagger._file_layout
            is_first = usual is None or usual.columns == list(range(len(usual.columns)))
            sentences = parse_conll(content, file, columns, None, None if is_first else usual)[0]
            _check_columns(tagger, sentences)
        labels = _label_columns(tagger, sentences, nbest, confidence)
        result = format_conll(sentences, labels, "upos" if is_universal else None)
    if output:
        _native.save_text(output, result)
    elif sys.stdout.isatty():
        for line in result.splitlines():
            click.echo("\t".join(map(printable, line.split("\t"))))
    else:
        sys.stdout.write(result)


#: A line that ends as a sentence does, or has five words with no tab between them.
_SENTENCE = re.compile(r"""(?: \S*\w\w[.!?]|\w\w[。！？])["”」]?\s*$|\S(?: \S+){4}""")


def _has_columns(path: str, content: str, tagger: Tagger) -> bool:
    """Prose has neither tabs throughout, nor nearly the same few words on every line."""
    if content_suffix(path) in (".conll", ".conllu", ".iob", ".bio"):
        return True
    every = content[:100_000].lstrip().splitlines()
    lines = [line.strip() for line in every if line.strip() and line[0] != "#"]
    widths = collections.Counter(len(line.split()) if "\t" not in line else 0 for line in lines)
    width, count = (widths.most_common(1) or [(5, 0)])[0]
    if width >= 5 or count < max(0.9 * len(lines), 2):
        return False
    if 2 * sum(map(bool, map(_SENTENCE.search, lines))) > len(lines):
        if width == 0:
            raise click.UsageError(
                "the cells hold sentences, not tokens; pass that column alone, or see --input"
            )
        return False
    labels = set(map(str, tagger.classes_))
    are_labelled = 2 * sum(line.split()[-1] in labels for line in lines) > len(lines)
    if width <= (tagger.columns_ or 1) or are_labelled or not all(map(str.strip, every)):
        return True
    raise click.UsageError("these lines may be columns or short texts; say which with --input")


def _list_entities(tagger: Tagger, text: str) -> str:
    return "".join(
        f"{span.start}\t{span.end}\t{span.label}\t{span.confidence:.3f}\t{printable(span.text)}\n"
        for span in tagger.tag_text(text).entities
    )


def _label_columns(
    tagger: Tagger, sentences: list[Any], nbest: int | None, confidence: bool
) -> list[list[Any]]:
    """Each column has a list for each sentence. One with too few labellings gets underscores."""
    if nbest is None:
        columns = [tagger.predict(sentences)]
    else:
        ranked = tagger.predict_nbest(sentences, nbest)
        columns = [
            [own[rank][0] if rank < len(own) else ["_"] * len(own[0][0]) for own in ranked]
            for rank in range(nbest)
        ]
    if not confidence:
        return columns
    marginals = tagger.predict_marginals(sentences)

    def chances(labels: list[Any], tokens: list[dict[Any, float]]) -> list[str]:
        return [f"{own.get(label, 0):.3f}" for label, own in zip(labels, tokens, strict=True)]

    pairs = ((own, list(map(chances, own, marginals, strict=True))) for own in columns)
    return [column for pair in pairs for column in pair]


@crf.command()
@options.model
@click.argument("file")
@click.option("--strict", is_flag=True, help="Count only well-formed spans.")
@click.option("--training", metavar="PATH", help="Score its words and unknown ones apart.")
@click.option("--plot", metavar="PATH", help="Draw the confusion matrix.")
@_columns
@_label
@options.encoding
@options.threads
def evaluate(
    model: str,
    file: str,
    strict: bool,
    training: str | None,
    plot: str | None,
    threads: int | None,
    **reading: Any,
) -> None:
    """Score a tagger on a labelled FILE."""
    options.check_output(plot, model, file, training)
    tagger = _load_for_words(model, threads)
    sentences, labels, _ = _read(file, tagger._file_layout, **reading)
    _check_columns(tagger, sentences)
    words: dict[str, Any] = {}
    if training:
        words = {
            "sentences": sentences,
            "training": _read(training, tagger._file_layout, **reading)[0],
        }
    scores = evaluate_tags(labels, tagger.predict(sentences), strict=strict, **words)
    click.echo(scores)
    if plot:
        scores.plot_confusion(path=plot)


@crf.command()
@options.model
@click.option("-n", "--top", default=10, help="How many features to show.")
@click.option("--label", help="Show only this label's features.")
@click.option("--text", help="Explain the labels of these tokens. Join columns with /.")
def inspect(model: str, top: int, label: str | None, text: str | None) -> None:
    """Show the strongest features and transitions, or why tokens get their labels."""
    if text is not None:
        _explain(_load_for_words(model), text, top)
        return
    tagger = _load(model)
    if label is not None and label not in map(str, tagger.classes_):
        raise ValueError(f"there is no label {label!r}; there are {tagger.classes_}")
    click.echo(tagger._summary())
    transitions = tagger.transition_features_
    groups: list[tuple[str, dict[Any, float], int]] = [
        ("likeliest transitions", transitions, -1),
        ("unlikeliest transitions", transitions, 1),
        ("strongest features", tagger.state_features_, -1),
        ("strongest edge features", tagger.edge_features_, -1),
    ]
    for title, weights, sign in groups:
        rows = [(sign * w, key) for key, w in weights.items() if label in (None, str(key[-1]))]
        if shown := [(*key, f"{sign * w:+.3f}") for w, key in heapq.nsmallest(top, rows)]:
            click.echo(f"\n{title}\n{table(shown, left=len(shown[0]) - 1)}")


def _explain(tagger: Tagger, text: str, top: int) -> None:
    columns = tagger.columns_ or 1
    if columns == 1:
        words = list(itertools.chain.from_iterable(split_text(text)[0]))
    else:
        words = text.split()
    tokens = [tuple(word.rsplit("/", columns - 1)) for word in words]
    for word, why in zip(words, tagger.explain(tokens), strict=True):
        rows = [(f"  {n}", f"{a:+.3f}", f"{b:+.3f}") for n, a, b in why.contributions[:top]]
        heading = (f"{word}: {why.label}, probability {why.probability:.3f}", why.label, why.rival)
        click.echo(f"{table([heading, *rows])}\n")
