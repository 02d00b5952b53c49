"""Beside sklearn-crfsuite, seqeval and pytorch-crf, on a slice of the `ner` corpus."""

import functools
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import seqeval.metrics
import sklearn_crfsuite
import torch
import torchcrf

import lexmill
import lexmill.torch
from tagging import features, read

from . import Calls


def calls(is_large: bool) -> Calls:
    words, y = (part[3000 : 5000 if is_large else 3003] for part in read("ner", "train"))
    words = [[token[0] for token in sentence] for sentence in words]
    X, text = list(map(features, words)), " ".join(map(" ".join, words))
    settings = {"algorithm": "lbfgs", "max_iterations": 20}
    own, peer = (kind(**settings).fit(X, y) for kind in (lexmill.CRF, sklearn_crfsuite.CRF))
    tagger, predicted = lexmill.CRF(templates="ner").fit(words, y), own.predict(X)
    own.save("crf.lexmill")
    lexmill.write_conll("train.conll", words, y)

    for method, args in {
        "CRF.fit": [X, y],
        "Tagger.predict": [X],
        "Tagger.predict_single": [X[0]],
        "Tagger.predict_marginals": [X],
        "Tagger.predict_marginals_single": [X[0]],
        "Tagger.score": [X, y],
    }.items():
        pair = [functools.partial(getattr(m, method.split(".")[1]), *args) for m in (own, peer)]
        yield method, pair[0], pair[1]
    for method in ("predict_proba", "predict_nbest", "predict_spans"):
        yield f"Tagger.{method}", functools.partial(getattr(tagger, method), words)
    for method in ("probability", "log_probability"):
        yield f"Tagger.{method}", functools.partial(getattr(tagger, method), words, y)
    yield "Tagger.tag_text", lambda: tagger.tag_text(text)
    yield "Tagger.explain", lambda: tagger.explain(words[0])
    yield "CRF.load", lambda: lexmill.CRF.load("crf.lexmill")
    yield "CRF.plot_loss", lambda: plt.close(own.plot_loss().get_figure(True))
    yield "HMM.fit", lambda: lexmill.HMM().fit(words, y)
    yield "read_conll", lambda: lexmill.read_conll("train.conll")
    yield "write_conll", lambda: lexmill.write_conll("saved.conll", words, y)
    yield (
        "evaluate_tags",
        lambda: lexmill.evaluate_tags(y, predicted),
        lambda: seqeval.metrics.f1_score(y, predicted),
    )
    yield from chains((256, 200, 17) if is_large else (1, 4, 3))


def chains(shape: tuple[int, int, int]) -> Calls:
    rng, labels = np.random.default_rng(0), shape[2]
    scores = [rng.standard_normal(own, np.float32) for own in (shape, (labels, labels))]
    for name in ("viterbi", "nbest", "forward_backward", "sample"):
        yield f"chain.{name}", functools.partial(getattr(lexmill.chain, name), *scores)
    names = [f"{'BI'[index % 2]}-{index // 2}" for index in range(labels)]
    yield "chain.constraints", lambda: lexmill.chain.constraints(names, "BIO")
    emissions, tags = torch.tensor(scores[0], requires_grad=True), torch.randint(labels, shape[:2])
    own, peer = (kind(labels, batch_first=True) for kind in (lexmill.torch.CRF, torchcrf.CRF))

    def learn(layer: Any) -> None:
        layer(emissions, tags).backward()

    yield "torch.CRF.forward", lambda: learn(own), lambda: learn(peer)
    yield "torch.CRF.decode", lambda: own.decode(emissions), lambda: peer.decode(emissions)
