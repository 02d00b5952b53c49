"""A small model of each kind. Run this once for a new format version: python models.py v2"""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import lexmill

FOLDER = Path(__file__).parent
LINES = ["Ada mills grain in Bath", "Bo grinds corn in York", "Ada grinds grain in York"] * 10
SENTENCES = [line.split() for line in LINES]
LABELS = [["B-PER", "O", "O", "O", "B-LOC"]] * len(LINES)
SMALL = {"vector_size": 2, "threads": 1}


class Kind(NamedTuple):
    type: Any
    make: Callable[[], Any]
    ask: Callable[[Any], Any]


def tokenizer():
    return lexmill.Tokenizer.train(LINES, vocab_size=280, special_tokens=["<e>"])


def vectors(method, word="grain", **settings):
    return Kind(method, lambda: method(**SMALL, **settings).fit(LINES), lambda own: own.wv[word])


def tagger(method, **settings):
    def ask(own):
        return own.predict_proba([["Cy", "mills", "in", "York"]]).ids

    return Kind(method, lambda: method(**settings).fit(SENTENCES, LABELS), ask)


WV = lexmill.KeyedVectors(["in", "york"], np.eye(2))
KINDS = {
    "tokenizer": Kind(lexmill.Tokenizer, tokenizer, lambda own: own.encode("Ada grinds rye<e>")),
    "ragged": Kind(lexmill.Ragged, lambda: tokenizer().encode_batch(LINES[:3]), lambda own: own[1]),
    "keyed_vectors": Kind(
        lexmill.KeyedVectors, lambda: lexmill.KeyedVectors([7, 3], np.eye(2)), lambda own: own[3]
    ),
    "word2vec": vectors(lexmill.Word2Vec),
    "word2vec_tokens": vectors(lexmill.Word2Vec, "ingrain", tokenizer=tokenizer(), min_count=1),
    "fasttext": vectors(lexmill.FastText, "grains", bucket=100),
    "glove": vectors(lexmill.GloVe),
    "pmi": vectors(lexmill.PMI),
    "lsa": vectors(lexmill.LSA)._replace(ask=lambda own: own.transform(["grain in York"])),
    "language_model": vectors(lexmill.LanguageModel)._replace(
        ask=lambda own: own.log_probs(LINES[:1]).ids
    ),
    "phrases": Kind(
        lexmill.Phrases,
        lambda: lexmill.Phrases(threshold=0.3).fit(LINES),
        lambda own: list(map(len, own["Ada mills grain in York"])),
    ),
    "crf": tagger(
        lexmill.CRF,
        templates=["word[0]", "rare:shape[0]", "edge:suffix1[0]"],
        gazetteers={"towns": ["York"]},
        vectors=WV,
    ),
    "crf_dicts": Kind(
        lexmill.CRF,
        lambda: lexmill.CRF().fit([[{"w": word} for word in own] for own in SENTENCES], LABELS),
        lambda own: own.predict_proba([[{"w": "Ada"}, {"w": "York"}]]).ids,
    ),
    "hmm": tagger(lexmill.HMM),
}

if __name__ == "__main__":
    folder, answers = FOLDER / sys.argv[1], {}
    folder.mkdir()
    for name, kind in KINDS.items():
        model = kind.make()
        model.save(folder / name)
        answers[name] = np.asarray(kind.ask(model)).tolist()
    (folder / "answers.json").write_text(json.dumps(answers) + "\n")
