"""Seeded inputs for the tests, and the way to real data where it is at hand."""

import functools
import os
import random
import subprocess
import sys
from pathlib import Path
from pydoc_data.topics import topics as manual

import pytest

END = "<|endoftext|>"
ROOT = Path(__file__).parents[1]
DATA = Path(os.environ.get("LEXMILL_DATA", ROOT.parent / "shared" / "data"))
CORPORA = Path(os.environ.get("LEXMILL_CORPORA", Path.home() / ".cache" / "lexmill-corpora"))
FRAGMENTS = [
    *"aAzZ09_'’.,!?-/<>|#\"\\ \t\r\n\x0b\x1c\x85\xa0\u2003\u3000\x00\x7f\ufeff\ufffd▁Ġ",
    *"éÉßſİıǅʰ中文の한글яЯ٣²Ⅷ\u0301\u0338\u200d😀🏳\U0001e5d0\U00010d50\U000323b0ﬁ。，",
    *[
        "'s",
        "'S",
        "'re",
        "'LL",
        "'ſ",
        " the",
        "The",
        "ing",
        "  ",
        "\n\n",
        "\r\n",
        "12345",
        "e\u0301",
    ],
    *[END, "<s>", "</s>", "<mask>", " <mask> ", "<0x41>", "</w>", "日本語", "naïve", " Привет"],
]


def real(root, name):
    if not (root / name).exists():
        pytest.skip(f"{name} is not at hand; see docs/development.md")
    return root / name


def from_hub(name):
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(name, "tokenizer.json"))
    except Exception as error:
        pytest.skip(f"{name} cannot be downloaded: {error}")


@functools.cache
def texts():
    """Python's own manual, and a jumble of awkward characters."""
    rng = random.Random(0)
    jumble = ["".join(rng.choices(FRAGMENTS, k=rng.randrange(60))) for _ in range(600)]
    return [part for text in manual.values() for part in text.split("\n\n")][:3000] + jumble


@functools.cache
def topics(sentences=3000):
    """Each sentence draws mostly from one of five topics, whose words are such as "fruit3"."""
    rng, names = random.Random(0), ["fruit", "metal", "river", "cloud", "horse"]
    chosen = rng.choices(names, k=sentences)
    mixed = (rng.choices([name] * 40 + names, k=10) for name in chosen)
    return [[f"{name}{rng.randrange(10)}" for name in own] for own in mixed]


def purity(wv, keys=None, topic=lambda key: key[:5]):
    """The share of nearest neighbours that are of a key's own topic."""
    keys = keys or wv.index_to_key
    found = [(key, other) for key in keys for other, _ in wv.most_similar(key, topn=3)]
    return sum(topic(key) == topic(other) for key, other in found) / len(found)


def tagged(count=300, seed=0):
    """Sentences with people and places, whose names are random and so mostly unseen."""
    rng, sentences, labels = random.Random(seed), [], []

    def name(kind, length):
        words = ["".join(rng.choices("bdklmnrstaeiou", k=5)).title() for _ in range(length)]
        return [(word, f"{'I' if at else 'B'}-{kind}") for at, word in enumerate(words)]

    def plain(text):
        return [(word, "O") for word in text.split()]

    for _ in range(count):
        rows = plain(rng.choice(["", "today", "we heard that"])) + name("PER", rng.randint(1, 2))
        rows += plain(rng.choice(["lives in", "flew to", "came back from"]))
        rows += name("LOC", rng.randint(1, 3)) + plain(rng.choice([".", "again .", "last year ."]))
        sentences.append([word for word, _ in rows])
        labels.append([label for _, label in rows])
    return sentences, labels


def as_dicts(sentences):
    def features(words, at):
        before = words[at - 1].lower() if at else "<"
        word = words[at]
        return {"bias": 1.0, "w": word.lower(), "title": word.istitle(), "-1": before, "n": at / 9}

    return [[features(words, at) for at in range(len(words))] for words in sentences]


def run_python(code, *arguments, **options):
    command = [sys.executable, "-W", "error", "-c", code, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def self_emptying_dicts():
    """A sentence whose second dict loses its entries when the first one's key is released."""
    second = {"b": "".join(["sec", "\ud800nd"]), "c": "never read"}

    class Key(str):
        def __del__(self):
            second.clear()

    def tokens():
        yield {Key("a"): "first"}
        yield second

    return [tokens()]
