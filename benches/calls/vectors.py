"""Beside gensim and scikit-learn, on a slice of the `europe` corpus."""

import functools
from typing import Any

import gensim
import matplotlib.pyplot as plt
import numpy as np
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline

import lexmill
from embedding import VECTORS, test_set
from harness import texts
from lexmill import KeyedVectors

from . import Calls


def calls(is_large: bool) -> Calls:
    yield from training(is_large)
    yield from querying(is_large)


def training(is_large: bool) -> Calls:
    lines = texts("europe")[::8] if is_large else [text[:200] for text in texts("europe")[:12]]
    lists, size = [line.split() for line in lines], 64 if is_large else 8
    settings: dict[str, Any] = {"vector_size": size, "min_count": 2, "epochs": 2, "sample": 1e-4}
    theirs = settings | {"workers": 2, "sg": 1}
    word2vec = lexmill.Word2Vec(**settings).fit(lists)
    peer = gensim.models.Word2Vec(lists, **theirs)
    lexmill.Word2Vec(**settings).fit(lists, checkpoint="half.lexmill", callback=lambda _: True)
    word2vec.save("model.lexmill")
    peer.save("model.gensim")

    def peer_goes_on() -> None:
        peer.build_vocab(lists, update=True)
        peer.train(lists, total_examples=len(lists), epochs=2)

    yield (
        "IterativeModel.fit, Word2Vec",
        lambda: lexmill.Word2Vec(**settings).fit(lists),
        lambda: gensim.models.Word2Vec(lists, **theirs),
    )
    yield (
        "IterativeModel.fit, FastText",
        lambda: lexmill.FastText(bucket=100_000, **settings).fit(lists),
        lambda: gensim.models.FastText(lists, bucket=100_000, **theirs),
    )
    yield (
        "IterativeModel.fit, GloVe",
        lambda: lexmill.GloVe(vector_size=size, min_count=2).fit(lists),
    )
    yield "IterativeModel.partial_fit", lambda: word2vec.partial_fit(lists), peer_goes_on
    yield "IterativeModel.resume", lambda: lexmill.Word2Vec.load("half.lexmill").resume(lists)
    yield "IterativeModel.plot_loss", lambda: plt.close(word2vec.plot_loss().get_figure(True))
    yield "Estimator.save", lambda: word2vec.save("saved"), lambda: peer.save("saved")
    yield (
        "Estimator.load",
        lambda: lexmill.Word2Vec.load("model.lexmill"),
        lambda: gensim.models.Word2Vec.load("model.gensim"),
    )
    yield "Estimator.get_params", word2vec.get_params
    yield "Estimator.set_params", lambda: word2vec.set_params(seed=1)
    yield "PMI.fit", lambda: lexmill.PMI(vector_size=size, min_count=2).fit(lists)

    lsa = lexmill.LSA(vector_size=size, min_count=1).fit(lines)
    pipeline = make_pipeline(TfidfVectorizer(analyzer=str.split), TruncatedSVD(size)).fit(lines)
    for method in ("fit", "fit_transform", "transform"):
        pair = [functools.partial(getattr(model, method), lines) for model in (lsa, pipeline)]
        yield f"LSA.{method}", pair[0], pair[1]
    yield "LSA.nearest_documents", lambda: lsa.nearest_documents(lines[0])

    phrases, peer_phrases = lexmill.Phrases().fit(lists), gensim.models.Phrases(lists)
    frozen = peer_phrases.freeze()
    yield "Phrases.fit", lambda: phrases.fit(lists), lambda: gensim.models.Phrases(lists)
    yield "Phrases.transform", lambda: list(phrases.transform(lists)), lambda: list(frozen[lists])
    yield "Phrases.export_phrases", phrases.export_phrases, peer_phrases.export_phrases

    model = lexmill.LanguageModel(vector_size=size, min_count=2, epochs=1).fit(lists)
    yield "IterativeModel.fit, LanguageModel", lambda: model.fit(lists)
    yield "LanguageModel.log_probs", lambda: model.log_probs(lists[:10])
    yield "LanguageModel.perplexity", lambda: model.perplexity(lists[:10])
    yield "LanguageModel.next_log_probs", lambda: model.next_log_probs(lists[0][:3])
    yield "LanguageModel.sample", lambda: model.sample(seed=0)


def querying(is_large: bool) -> Calls:
    own = KeyedVectors.load(VECTORS, limit=None if is_large else 1000)
    own.save_word2vec_format("v.bin", binary=True)
    own.save("v.lexmill")
    load = gensim.models.KeyedVectors.load_word2vec_format
    peer, keys = load("v.bin", binary=True), own.index_to_key
    peer.save("v.gensim")
    peer.fill_norms()
    a, b, c = keys[100:103]
    many = keys[: 1000 if is_large else 3]
    sentences = [many[at : at + 20] for at in range(len(many))]

    for method, args in {
        "has_index_for": [a],
        "get_index": [a],
        "get_vector": [a],
        "get_mean_vector": [many],
        "similarity": [a, b],
        "distance": [a, b],
        "n_similarity": [many, [a, b]],
        "doesnt_match": [many],
        "most_similar": [[a, b], [c]],
        "most_similar_cosmul": [[a, b], [c]],
        "similar_by_key": [a],
        "similar_by_word": [a],
        "similar_by_vector": [np.array(own[a])],
        "evaluate_word_pairs": [test_set("wordsim353.tsv")],
        "evaluate_word_analogies": [test_set("questions-words.txt"), 10_000],
        "save_word2vec_format": ["saved.txt"],
        "save": ["saved"],
    }.items():
        pair = [functools.partial(getattr(vectors, method), *args) for vectors in (own, peer)]
        yield f"KeyedVectors.{method}", pair[0], pair[1]
    yield "KeyedVectors.fill_norms", own.fill_norms
    yield "KeyedVectors.neighbors", lambda: own.neighbors(many)
    yield (
        "KeyedVectors.most_similar_batch",
        lambda: own.most_similar_batch(many),
        lambda: list(map(peer.most_similar, many)),
    )
    yield (
        "KeyedVectors.sentence_vectors",
        lambda: own.sentence_vectors(sentences),
        lambda: list(map(peer.get_mean_vector, sentences)),
    )
    yield "KeyedVectors.load", lambda: own.load("v.lexmill"), lambda: peer.load("v.gensim")
    yield (
        "KeyedVectors.load_word2vec_format",
        lambda: own.load_word2vec_format("v.bin"),
        lambda: load("v.bin", binary=True),
    )
    yield "KeyedVectors.plot", lambda: plt.close(own.plot(many[:50]).get_figure(True))
    yield "KeyedVectors.save_projector", lambda: own.save_projector("projector")
