"""Word vectors: training, loading and querying."""

import functools
import importlib.metadata
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from harness import CORPORA, SCRATCH, THREADS, Case, Trial, texts, unjudged

WORDS, VECTORS = CORPORA / "words.txt", SCRATCH / "vectors.txt"
SETTINGS = {"window": 5, "negative": 5, "sample": 1e-4, "min_count": 5, "epochs": 5}
TOP_WORDS = 30_000


def prepare() -> None:
    from lexmill import Word2Vec

    if not VECTORS.exists():
        SCRATCH.mkdir(parents=True, exist_ok=True)
        Word2Vec(epochs=1).fit(WORDS).wv.save_word2vec_format(VECTORS)


def test_set(name: str) -> str:
    return str(
        importlib.metadata.distribution("gensim").locate_file(f"gensim/test/test_data/{name}")
    )


def quality(keys: list[Any], vectors: Any) -> str:
    """Analogies, WS353 and SimLex. gensim scores every contender."""
    from gensim.models import KeyedVectors

    judged = KeyedVectors(vectors.shape[1])
    judged.add_vectors(keys, vectors)
    analogies = judged.evaluate_word_analogies(test_set("questions-words.txt"), TOP_WORDS)[0]
    pairs = [
        judged.evaluate_word_pairs(test_set(n))[1][0] for n in ("wordsim353.tsv", "simlex999.txt")
    ]
    return f"{100 * analogies:.1f}, {pairs[0]:.3f}, {pairs[1]:.3f}"


def model_quality(model: Any) -> str:
    return quality(model.wv.index_to_key, model.wv.vectors)


def corpus(as_lists: bool) -> Any:
    return [line.split() for line in WORDS.read_text().splitlines()] if as_lists else str(WORDS)


def own(method: str, as_lists: bool = False, **settings: Any) -> Trial:
    import lexmill

    model, source = getattr(lexmill, method)(**{"threads": THREADS} | settings), corpus(as_lists)
    return lambda: model.fit(source), model_quality


def gensim(as_lists: bool = False, **settings: Any) -> Trial:
    from gensim.models import Word2Vec

    source = {"sentences" if as_lists else "corpus_file": corpus(as_lists)}
    return lambda: Word2Vec(workers=THREADS, **source, **settings), model_quality


def fasttext() -> Trial:
    import fasttext

    def judge(model: Any) -> str:
        return quality(model.words, np.stack([model[word] for word in model.words]))

    return lambda: fasttext.train_unsupervised(str(WORDS), thread=THREADS, verbose=0), judge


def lsa(library: str) -> Trial:
    """The same words, weights and rank. The result is the share of the variance that is kept."""
    documents = texts("prose")

    def judge(vectors: Any) -> str:
        return f"{np.square(vectors).sum() / len(vectors):.4f}"

    if library == "lexmill":
        from lexmill import LSA

        model = LSA(lowercase=True, split="words", min_count=1, threads=THREADS)
        return lambda: model.fit_transform(documents), judge
    from sklearn.decomposition import TruncatedSVD
    from sklearn.feature_extraction.text import TfidfVectorizer

    weigh = TfidfVectorizer(token_pattern=r"\w+", dtype=np.float32).fit_transform
    return lambda: TruncatedSVD(100, random_state=0).fit_transform(weigh(documents)), judge


def query(library: str, task: str) -> Trial:
    if library == "lexmill":
        from lexmill import KeyedVectors
    else:
        from gensim.models import KeyedVectors
    load = functools.partial(KeyedVectors.load_word2vec_format, str(VECTORS))
    if task == "load":
        return load, unjudged
    vectors = load()
    if task == "analogies":
        evaluate = vectors.evaluate_word_analogies
        return lambda: evaluate(
            test_set("questions-words.txt"), TOP_WORDS
        ), lambda out: f"{out[0]:.4f}"
    words = vectors.index_to_key[:5000]
    search = getattr(
        vectors, "most_similar_batch", lambda words: list(map(vectors.most_similar, words))
    )
    return lambda: search(words), lambda found: f"{np.mean([row[0][1] for row in found]):.4f}"


def both(trial: Callable[..., Trial], peer: str, *args: Any) -> dict[str, Callable[[], Trial]]:
    return {library: functools.partial(trial, library, *args) for library in ("lexmill", peer)}


def cases() -> Iterator[Case]:
    for name, target, settings in [
        ("skip-gram, d=100", 12, {"sg": 1}),
        ("skip-gram, d=300", 8, {"sg": 1, "vector_size": 300}),
        ("skip-gram from lists", 12, {"sg": 1, "as_lists": True}),
        ("CBOW", 4, {"sg": 0}),
    ]:
        contenders = {
            "lexmill": functools.partial(own, "Word2Vec", **SETTINGS, **settings),
            "gensim": functools.partial(gensim, **SETTINGS, **settings),
        }
        yield Case(name, contenders, target)
    yield Case(
        "FastText", {"lexmill": lambda: own("FastText", **SETTINGS), "fasttext": fasttext}, 8, 1
    )
    crowded = functools.partial(own, "Word2Vec", threads=32, **SETTINGS)
    yield Case("skip-gram on 32 threads", {"lexmill": crowded}, repeats=1)
    for method in ("GloVe", "PMI"):
        yield Case(method, {"lexmill": functools.partial(own, method)}, repeats=1)
    yield Case("LSA, prose", both(lsa, "scikit-learn"), 3)
    yield Case("load text vectors", both(query, "gensim", "load"), 20)
    yield Case("analogy evaluation", both(query, "gensim", "analogies"), 8)
    yield Case("neighbours of 5,000 words", both(query, "gensim", "neighbours"), 8)
