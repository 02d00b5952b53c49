"""What each method should converge to, worked out independently."""

import collections
import itertools
import math
import random

import numpy as np
import pytest
import scipy.linalg
from gensim.models.phrases import Phrases as GensimPhrases
from scipy.special import logsumexp
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.pipeline import make_pipeline

import samples
from lexmill import LSA, PMI, GloVe, LanguageModel, Phrases, Word2Vec

EXACT = {"vector_size": 16, "window": 1, "sample": 0, "ns_exponent": 1, "epochs": 10, "threads": 1}


def walks(count, words=8, seed=0):
    """Sentences from a Markov chain."""
    chain, rng = np.random.default_rng(0).dirichlet([2] * words, words), random.Random(seed)

    def step(word, _):
        return rng.choices(range(words), chain[word])[0]

    return [
        list(itertools.accumulate(range(19), step, initial=rng.randrange(words)))
        for _ in range(count)
    ]


def cooccurrences(sentences, keys, window, weight=lambda _: 1):
    index, counts = {key: at for at, key in enumerate(keys)}, np.zeros((len(keys),) * 2)
    for sentence, distance in itertools.product(sentences, range(1, window + 1)):
        for a, b in zip(sentence, sentence[distance:], strict=False):
            counts[index[a], index[b]] += weight(distance)
    return counts + counts.T


def trained(objective):
    sentences = walks(4000)
    model = Word2Vec(objective=objective, alpha=0.02, **EXACT).fit(sentences)
    return model.wv.vectors @ model.output_vectors.T, cooccurrences(sentences, model.wv, 1)


def test_negative_sampling_learns_pmi_minus_log_k():
    dots, counts = trained("negative")
    pmi = np.log(counts * counts.sum() / np.outer(counts.sum(1), counts.sum(0)))
    assert pmi.std() > 0.3
    assert np.abs(dots - (pmi - math.log(5))).max() < 0.08


def test_nce_is_nearly_normalised_and_near_the_softmax():
    (nce, counts), (softmax, _) = trained("nce"), trained("softmax")
    softmax -= logsumexp(softmax, axis=1, keepdims=True)
    assert np.abs(softmax - np.log(counts / counts.sum(1, keepdims=True))).max() < 0.08
    assert np.abs(logsumexp(nce, axis=1)).max() < 0.03
    assert np.abs(nce - softmax).max() < 0.1


@pytest.mark.parametrize("budget", [0, 1 << 27])
def test_glove_fits_the_log_counts(budget):
    sentences = walks(8000)
    model = GloVe(vector_size=8, window=3, epochs=1500, memory_budget=budget, threads=1).fit(
        sentences
    )
    words, contexts = model._rows
    fitted = words[:, :8] @ contexts[:, :8].T + words[:, 8:9] + contexts[:, 8]
    counts = cooccurrences(sentences, model.wv, 3, lambda distance: 1 / distance)
    assert np.abs(fitted - np.log(counts)).max() < 0.05


def assert_same_subspace(found, expected):
    np.testing.assert_allclose(
        found @ found.T, expected @ expected.T, atol=2e-3 * np.abs(expected).max() ** 2
    )


@pytest.mark.parametrize("budget", [0, 1 << 27])
@pytest.mark.parametrize(("shift", "harmonic"), [(1, False), (1.2, True)])
def test_pmi_agrees_with_scipy(budget, shift, harmonic):
    sentences = walks(8000, words=60)
    settings = {"shift": shift, "harmonic": harmonic, "memory_budget": budget, "iterations": 30}
    model = PMI(vector_size=6, window=2, **settings).fit(sentences)
    counts = cooccurrences(sentences, model.wv, 2, lambda distance: 1 / distance if harmonic else 1)
    contexts = counts.sum(0) ** 0.75 / (counts.sum(0) ** 0.75).sum()
    ratios = counts / counts.sum(1, keepdims=True) / contexts / shift
    left, values, _ = scipy.linalg.svd(np.log(ratios.clip(1)))
    np.testing.assert_allclose(model.singular_values, values[:6], rtol=1e-4)
    assert_same_subspace(model.wv.vectors, left[:, :6] * values[:6] ** 0.5)


@pytest.mark.parametrize(
    ("weighting", "vectorizer"), [("tfidf", TfidfVectorizer), ("count", CountVectorizer)]
)
@pytest.mark.parametrize(
    "documents", [samples.texts()[:200], [" ".join(own) for own in samples.topics()[:400]]]
)
def test_lsa_agrees_with_scipy(weighting, vectorizer, documents):
    model = LSA(vector_size=5, weighting=weighting, min_count=1, iterations=30).fit(documents)
    matrix = vectorizer(analyzer=str.split).fit_transform(documents).toarray()
    left, values, _ = scipy.linalg.svd(matrix, full_matrices=False)
    np.testing.assert_allclose(model.singular_values, values[:5], rtol=1e-4)
    assert_same_subspace(model.document_vectors, left[:, :5] * values[:5])
    again = model.transform([f"{document} unheard-of" for document in documents])
    np.testing.assert_allclose(again, model.document_vectors, atol=1e-3)


def test_lsa_finds_documents_of_the_querys_topic():
    model = LSA(vector_size=5).fit(samples.topics())
    found = model.nearest_documents("river1 river2", topn=20)
    assert {samples.topics()[index][0][:5] for index, _ in found} == {"river"}


def bigram_perplexity(train, test, known):
    """With the interpolation that is best on the test text itself."""

    def pairs(sentences):
        marked = (
            ["</s>", *(w if w in known else "<unk>" for w in own), "</s>"] for own in sentences
        )
        return [pair for own in marked for pair in itertools.pairwise(own)]

    seen = pairs(train)
    both, words = collections.Counter(seen), collections.Counter(word for _, word in seen)
    estimates = np.array([(both[a, b] / words[a], words[b] / len(seen)) for a, b in pairs(test)])
    return min(np.exp(-np.log(estimates @ [w, 1 - w]).mean()) for w in np.arange(0.05, 1, 0.05))


def test_the_language_model_beats_an_interpolated_bigram():
    sentences = [
        own for text in dict.fromkeys(samples.texts()[:3000]) if (own := text.lower().split())
    ]
    random.Random(0).shuffle(sentences)
    train, test = sentences[200:], sentences[:200]
    model = LanguageModel().fit(train)
    assert model.perplexity(test) < bigram_perplexity(train, test, model.wv)


def test_the_language_models_probabilities_and_samples():
    model = LanguageModel(vector_size=16, window=3).fit(samples.topics())
    sentence = ["metal1", "metal2", "unheard", "metal3", "metal4"]
    stepwise = [model.next_log_probs(sentence[:at]) for at in range(6)]
    np.testing.assert_allclose(np.exp(stepwise).sum(axis=1), 1)
    rows = [model.wv.get_index(word, default=1) for word in [*sentence, "</s>"]]
    scored = model.log_probs([["fruit1"], [], sentence])
    assert scored.lengths.tolist() == [2, 1, 6]
    np.testing.assert_allclose(scored[2], np.array(stepwise)[range(6), rows], atol=1e-4)
    drawn = [model.sample("metal1 metal2", 3, seed=seed) for seed in range(300)]
    assert drawn[0] == model.sample("metal1 metal2", 3, seed=0)
    assert len(set(map(tuple, drawn))) > 10
    # Four words in five are of another topic, and sampling follows the model's own probabilities.
    is_metal = [word.startswith("metal") for word in model.wv]
    on_topic = np.exp(stepwise[2])[is_metal].sum()
    assert on_topic > 0.75
    assert np.mean(["metal" in "".join(own[:1]) for own in drawn]) == pytest.approx(
        on_topic, abs=0.06
    )


@pytest.mark.parametrize(
    "settings", [{}, {"scoring": "npmi", "threshold": 0.4}, {"connector_words": {"of", "the"}}]
)
def test_phrases_are_gensims(settings, tmp_path):
    sentences = [
        [word for word in text.split() if "_" not in word] for text in samples.texts()[:3000]
    ]
    theirs = GensimPhrases(sentences, **settings)
    Phrases(**settings).fit(sentences).save(tmp_path / "phrases")
    own = Phrases.load(tmp_path / "phrases")
    assert len(own.export_phrases()) > 50
    assert own.export_phrases() == pytest.approx(theirs.export_phrases())
    assert own.transform(sentences) == [theirs[sentence] for sentence in sentences]
    Word2Vec(phrases=own, epochs=1).fit(sentences).save(tmp_path / "model")
    model = Word2Vec.load(tmp_path / "model")
    assert model.phrases.export_phrases() == own.export_phrases()
    assert len(own.export_phrases().keys() & set(model.wv)) > 50


@pytest.mark.parametrize("repeats", [5000, 100_000])
def test_one_long_document_hides_no_dimension_from_lsa(repeats):
    documents = [*map(" ".join, samples.topics()[:300]), "river1 river2 " * repeats]
    model = LSA(vector_size=5, weighting="count", min_count=1, iterations=20).fit(documents)
    matrix = CountVectorizer(analyzer=str.split).fit_transform(documents).toarray()
    np.testing.assert_allclose(model.singular_values, scipy.linalg.svdvals(matrix)[:5], rtol=1e-3)


def test_lsa_can_end_a_pipeline():
    pipeline = make_pipeline(LSA(vector_size=5)).fit(samples.topics())
    found = pipeline.transform(samples.topics())
    np.testing.assert_allclose(found, pipeline[0].document_vectors, atol=1e-3)
