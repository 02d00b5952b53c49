import functools
import pickle

import numpy as np
import pytest

import samples
from lexmill import (
    LSA,
    PMI,
    FastText,
    GloVe,
    KeyedVectors,
    LanguageModel,
    Phrases,
    Ragged,
    Tokenizer,
    Word2Vec,
)

TOPICS = samples.topics()
METHODS = {
    "skip-gram": Word2Vec,
    "cbow": functools.partial(Word2Vec, sg=0),
    "nce": functools.partial(Word2Vec, objective="nce"),
    "softmax": functools.partial(Word2Vec, objective="softmax"),
    "fasttext": functools.partial(FastText, bucket=5000),
    "fasttext cbow": functools.partial(FastText, sg=0),
    "glove": GloVe,
    "lm": LanguageModel,
}
ITERATIVE = list(METHODS)
METHODS |= {"pmi": PMI, "lsa": LSA}
WORDS = sorted({word for sentence in TOPICS for word in sentence})


@pytest.mark.parametrize("method", METHODS)
def test_every_method_finds_the_topics(method, simd):
    model = METHODS[method](vector_size=5 if method in ("pmi", "lsa") else 20).fit(TOPICS)
    assert samples.purity(model.wv, WORDS) > 0.95


@pytest.mark.parametrize(
    "settings",
    [
        *({"vector_size": size} for size in (3, 17, 129)),
        *({"window": window} for window in (1, 30, None)),
        *({"negative": negative} for negative in (1, 2, 4, 21)),
        {"shrink_windows": False},
        {"ns_exponent": -0.5},
        {"threads": 32},
        {"memory_budget": 0},
    ],
    ids=str,
)
def test_any_shape_of_training(settings):
    model = Word2Vec(**settings).fit(TOPICS)
    assert samples.purity(model.wv) > 0.9
    assert len(model.losses) == 5
    assert model.losses[-1] < model.losses[0]


@pytest.mark.parametrize("method", METHODS)
def test_one_thread_is_repeatable_and_the_file_is_whole(method, tmp_path):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        model = METHODS[method](vector_size=8, threads=1, seed=seed).fit(TOPICS[:500])
        model.save(tmp_path / name)
    assert (
        (tmp_path / "a").read_bytes()
        == (tmp_path / "b").read_bytes()
        != (tmp_path / "c").read_bytes()
    )
    for copy in (type(model).load(tmp_path / "c"), pickle.loads(pickle.dumps(model))):
        copy.save(tmp_path / "d")
        assert (tmp_path / "d").read_bytes() == (tmp_path / "c").read_bytes()
    assert (KeyedVectors.load(tmp_path / "c").vectors == model.wv.vectors).all()


def test_every_form_of_a_corpus_gives_the_same_counts(tmp_path):
    lines = [" ".join(sentence) for sentence in TOPICS]
    (tmp_path / "a.txt").write_text("\n".join(lines[:99]))
    (tmp_path / "b.txt").write_text("\r\n".join(lines[99:]), "utf-16")
    expected = Word2Vec().fit(TOPICS).wv
    for source in (
        lines,
        map(str.split, lines),
        map(iter, TOPICS),
        [*lines[:9], *TOPICS[9:]],
        tmp_path,
    ):
        wv = Word2Vec().fit(source).wv
        assert (wv.index_to_key, wv.counts.tolist()) == (
            expected.index_to_key,
            expected.counts.tolist(),
        )
        assert samples.purity(wv) > 0.95


@pytest.mark.parametrize("form", ["line", "file", "list"])
def test_every_token_of_one_huge_sentence_is_trained(form, tmp_path):
    words = [f"w{n}" for n in range(100_000)]
    (tmp_path / "a.txt").write_text(" ".join(words))
    source = {"line": [" ".join(words)], "file": tmp_path / "a.txt", "list": [words]}[form]
    model = Word2Vec(min_count=1, vector_size=4, epochs=1).fit(source)
    assert sorted(model.wv) == sorted(words)
    assert model.output_vectors.any(axis=1).all()


def test_raw_text_can_be_lowered_and_split():
    text = ["The CAT, the Café; 42 cat_s! ΟΔΟΣ\xa0the"]
    wv = Word2Vec(min_count=1, lowercase=True, split="words").fit(text).wv
    assert wv.index_to_key == ["the", "42", "café", "cat", "cat_s", "οδος"]


@pytest.mark.parametrize("wrap", [np.array, lambda rows: Ragged.from_matrix(np.array(rows)), list])
def test_items(wrap, tmp_path):
    baskets = [[1000 * WORDS.index(word) - 7 for word in sentence] for sentence in TOPICS]
    Word2Vec(window=None).fit(wrap(baskets)).save(tmp_path / "model")
    wv = Word2Vec.load(tmp_path / "model").wv
    assert sorted(wv) == [1000 * index - 7 for index in range(50)]
    assert samples.purity(wv, topic=lambda item: (item + 7) // 10_000) > 0.95
    for key in (1, "993"):
        with pytest.raises(KeyError):
            wv[key]


@pytest.mark.parametrize("method", ITERATIVE)
def test_a_stopped_run_resumes_to_the_same_weights(method, tmp_path):
    new = functools.partial(METHODS[method], vector_size=8, epochs=4, threads=1)
    stopped = new().fit(
        TOPICS, checkpoint=tmp_path / "saved", callback=lambda m: m.epochs_done == 2
    )
    assert len(stopped.losses) == 2
    resumed = type(stopped).load(tmp_path / "saved").set_params(threads=1).resume(TOPICS)
    whole = new().fit(TOPICS)
    np.testing.assert_allclose(resumed.wv.vectors, whole.wv.vectors, atol=1e-3)
    np.testing.assert_allclose(resumed.losses, whole.losses, rtol=1e-4)


@pytest.mark.parametrize("method", ITERATIVE)
def test_going_on_with_new_words(method):
    model = METHODS[method](vector_size=20).fit(TOPICS)
    before = model.wv.index_to_key
    model.partial_fit([[word.replace("fruit9", "fruitX") for word in own] for own in TOPICS])
    assert model.wv.index_to_key == [*before, "fruitX"]
    assert samples.purity(model.wv, ["fruitX", "metal1"]) == 1


@pytest.mark.parametrize("method", ITERATIVE)
def test_a_little_new_text_teaches_new_words_and_undoes_little(method):
    model = METHODS[method](vector_size=20, threads=1).fit(TOPICS)
    before = model.wv[WORDS]
    model.partial_fit([["fruit1", "fruit2", "novelty", "fruit3", "fruit4"]] * 30)
    moves = np.linalg.norm(model.wv[WORDS] - before, axis=1) / np.linalg.norm(before, axis=1)
    assert 0 < moves.max() < 0.3
    assert samples.purity(model.wv, WORDS) > 0.95
    model.partial_fit([[word.replace("river9", "riverX") for word in own] for own in TOPICS[:200]])
    assert model.wv.most_similar("riverX")[0][0].startswith("river")


@pytest.mark.parametrize("method", ["skip-gram", "cbow", "nce"])
def test_new_topics_stay_apart(method):
    model = METHODS[method](vector_size=20, threads=1).fit(TOPICS)
    model.partial_fit([[word.upper() for word in own] for own in TOPICS[:300]])
    similarity = model.wv.similarity
    assert similarity("FRUIT1", "METAL1") < 0.6 < similarity("FRUIT1", "FRUIT2")


def test_without_its_counts_a_model_follows_new_text():
    model = Word2Vec(vector_size=20, threads=1).fit(TOPICS)
    model.wv.counts = 0 * model.wv.counts
    swap = {"fruit1": "metal1", "metal1": "fruit1"}
    model.partial_fit([[swap.get(word, word) for word in own] for own in TOPICS[:300]])
    assert model.wv.most_similar("fruit1")[0][0].startswith("metal")
    assert sorted(model.wv.index_to_key) == WORDS


def test_a_little_text_does_not_make_its_words_likely_everywhere():
    model = LanguageModel(vector_size=20, threads=1).fit(TOPICS)
    before = model.perplexity(TOPICS[:100])
    model.partial_fit([["zorp", "blick"]] * 10)
    assert np.exp(model.next_log_probs("metal1 metal2")[model.wv.get_index("zorp")]) < 0.01
    assert model.perplexity(TOPICS[:100]) < 1.02 * before


@pytest.mark.parametrize("method", ITERATIVE)
def test_going_on_can_be_stopped_and_resumed(method):
    first, more = METHODS[method](vector_size=20, epochs=4, threads=1).fit(TOPICS), TOPICS[:300]
    whole, stopped = (pickle.loads(pickle.dumps(first)).set_params(threads=1) for _ in range(2))
    stopped.partial_fit(more, callback=lambda model: model.epochs_done == 2).resume(more)
    np.testing.assert_allclose(stopped.wv.vectors, whole.partial_fit(more).wv.vectors, atol=1e-3)
    assert (stopped.wv.counts == whole.wv.counts).all()


@pytest.mark.parametrize("model", [Word2Vec, FastText, GloVe])
def test_starting_from_pretrained_vectors(model, wv):
    still = {"alpha": 1e-9} | ({} if model is GloVe else {"min_alpha": 0})
    trained = model(vector_size=24, epochs=1, **still).fit(TOPICS, initial=wv).wv
    np.testing.assert_allclose(trained[WORDS], wv[WORDS], atol=0.05)


def test_glove_starts_from_long_vectors(wv):
    long = KeyedVectors(wv.index_to_key, 20 * wv.vectors)
    assert samples.purity(GloVe(vector_size=24).fit(TOPICS, initial=long).wv) > 0.95


def test_unseen_words_from_ngrams_and_from_tokens(tok, tmp_path):
    for model in (FastText(), Word2Vec(tokenizer=tok)):
        model.fit(TOPICS).wv.save(tmp_path / "wv")
        loaded = KeyedVectors.load(tmp_path / "wv")
        assert ("horse77" in loaded, loaded.has_index_for("horse77")) == (True, False)
        assert (loaded["horse77"] == model.wv["horse77"]).all()
        assert loaded.similarity("horse77", "horse1") > loaded.similarity("horse77", "metal1")


def test_token_vectors_follow_their_matrix_and_keep_their_tokenizer(tok):
    model = Word2Vec(tokenizer=tok, epochs=1).fit(TOPICS)
    before = model.wv["horse77"]
    model.wv.vectors = 2 * model.wv.vectors
    np.testing.assert_allclose(model.wv["horse77"], 2 * before)
    with pytest.raises(ValueError, match="tokenizer has changed"):
        model.set_params(tokenizer=Tokenizer.train(["other"], vocab_size=258)).partial_fit(TOPICS)


def test_phrases_bring_their_way_of_reading():
    lines = [f"In New York, word{number}" for number in range(50)]
    phrases = Phrases(lowercase=True, split="words", threshold=1, connector_words=["in"]).fit(lines)
    assert set(Word2Vec(phrases=phrases).fit(lines).wv) == {"in", "new_york"}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("source", "message"), [([], "empty"), (["a b c"], "min_count")])
def test_nothing_to_train_on(method, source, message):
    with pytest.raises(ValueError, match=message):
        METHODS[method]().fit(source)


@pytest.mark.parametrize("method", ITERATIVE)
def test_divergence_is_an_error(method):
    model = METHODS[method](alpha=1e4)
    with pytest.raises(ValueError, match="alpha"):
        model.fit(TOPICS)
    assert not hasattr(model, "wv")


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: Word2Vec(TOPICS), TypeError, "fit"),
        (lambda: Word2Vec(workers=2), TypeError, "threads="),
        (lambda: Word2Vec(windw=2), TypeError, "window="),
        (lambda: Word2Vec(window=0).fit(TOPICS), ValueError, "window"),
        (lambda: Word2Vec(epochs=1.5).fit(TOPICS), TypeError, "epochs"),
        (lambda: Word2Vec(alpha=float("nan")).fit(TOPICS), ValueError, "alpha"),
        (lambda: Word2Vec().fit([["a", 1]]), TypeError, "sentence 0"),
        (lambda: Word2Vec().fit([["a"], None]), TypeError, "index 1"),
        (lambda: Word2Vec(max_distinct_words=9).fit(TOPICS), ValueError, "max_distinct_words"),
        (lambda: Word2Vec().fit([{"text": "a b"}]), TypeError, "index 0.*dict"),
        (lambda: Word2Vec().fit(np.full((9, 9), 2**63, np.uint64)), ValueError, "below 2"),
        (lambda: Word2Vec(max_vocab_size=5).fit(TOPICS).partial_fit(["z"] * 9), ValueError, "room"),
        (lambda: KeyedVectors("a", [[1]]).sentence_vectors([], split="word"), ValueError, "split"),
        (lambda: Word2Vec().wv, ValueError, "fit"),
        (lambda: GloVe().output_vectors, ValueError, "fit"),
    ],
)
def test_mistakes_name_their_remedy(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("method", [Word2Vec, PMI])
def test_sentence_vectors_read_text_as_training_did(method, tmp_path):
    lines = [f"New York, {' '.join(words)}." for words in TOPICS[:300]]
    phrases = Phrases(lowercase=True, split="words", scoring="npmi", threshold=0.9).fit(lines)
    model = method(vector_size=4, phrases=phrases).fit(lines)
    model.save(tmp_path / "model")
    model.wv.save(tmp_path / "wv")
    copies = [KeyedVectors.load(tmp_path / name, limit=9) for name in ("model", "wv")]
    for wv in (model.wv, pickle.loads(pickle.dumps(model.wv)), *copies):
        found = wv.sentence_vectors(["NEW YORK!"], pre_normalize=False)
        assert found.tolist() == [model.wv["new_york"].tolist()]
    wv = method(vector_size=4, lowercase=True).fit(lines).wv
    assert wv.sentence_vectors(["NEW"]).any()
    assert not wv.sentence_vectors(["NEW"], lowercase=False).any()
