"""Input that would otherwise give useless vectors, or misleading scores, with no sign of it."""

import random

import numpy as np
import pytest
from sklearn.base import clone

import samples
from lexmill import LSA, PMI, FastText, GloVe, KeyedVectors, LanguageModel, Phrases, Word2Vec

TOPICS = samples.topics()


@pytest.mark.parametrize("kind", [Word2Vec, FastText, GloVe, PMI])
def test_a_flat_list_of_words(kind):
    words = [word for sentence in TOPICS for word in sentence]
    with pytest.raises(ValueError, match="almost no two"):
        kind(vector_size=8).fit([*words, " ".join(TOPICS[0])])
    assert len(kind(vector_size=8).fit([*words, *map(" ".join, TOPICS[:200])]).wv) > 8


@pytest.mark.parametrize("kind", [Word2Vec, LSA, LanguageModel])
def test_chinese_with_no_spaces(kind):
    rng = random.Random(0)
    lines = ["".join(rng.choices("我们在北京学习中文和数", k=30)) + " ok" for _ in range(200)]
    with pytest.raises(ValueError, match="Chinese"):
        kind(vector_size=4).fit(lines)
    assert "京" in kind(vector_size=4).fit(map(" ".join, lines)).wv


def test_small_updates_and_long_known_words_are_taken():
    names = [["東京スカイツリー展望台", "ユニバーサルスタジオ"]]
    model = Word2Vec(vector_size=4).fit(names * 9).partial_fit(names).partial_fit([names[0][:1]])
    assert sorted(model.wv.counts) == [10, 11]


def test_runs_of_one_word_do_not_derail_training():
    rng = np.random.default_rng(0)
    rows = [*rng.zipf(1.2, (3000, 25)).tolist(), *[[0] * 200] * 10]
    model = Word2Vec(threads=1).fit(rows)
    assert max(model.losses) < 4.2  # 6 ln 2, the loss of knowing nothing
    assert np.linalg.norm(model.wv.vectors, axis=1).max() < 10


@pytest.mark.parametrize("row", ["w, 0.5, 0.25, 1", "w\t0.5, 0.25", "the 1000"])
def test_a_vector_file_with_commas_or_counts(tmp_path, row):
    (tmp_path / "vectors").write_text(f"a{row}\nb{row}\n")
    with pytest.raises(ValueError, match="single number"):
        KeyedVectors.load(tmp_path / "vectors")


def test_perplexity_of_unknown_words():
    model = LanguageModel(vector_size=8, epochs=1).fit(TOPICS)
    assert model.perplexity(["xq zzk"]) > 1
    with pytest.raises(ValueError, match="300 of the 300 tokens are unknown"):
        model.perplexity(["xq zzk qqw"] * 100)


def test_sentences_of_the_wrong_kind(wv):
    with pytest.raises(TypeError, match="hold integers, but the keys are text"):
        wv.sentence_vectors([[1, 2, 3]])
    with pytest.raises(TypeError, match="hold text, but the keys are integers"):
        LSA(vector_size=2).fit([[1, 2, 3], [2, 3, 4], [4, 1]]).transform(["1 2"])
    with pytest.raises(ValueError, match="one word"):
        wv.sentence_vectors(np.array([["a whole text"], ["and another"]], object))
    with pytest.raises(TypeError, match="are for files"):
        Word2Vec().fit(['{"text": "a b"}'], field="text")


def test_a_zero_vector_has_no_neighbours():
    wv = KeyedVectors(["a", "b", "pad"], np.eye(3, 2))
    assert wv.most_similar("pad") == wv.most_similar_cosmul("pad") == []
    assert wv.most_similar_batch(iter(["pad", "a"]), 1) == [[], wv.most_similar("a", topn=1)]
    assert list(map(len, wv.most_similar_batch(wv.vectors, 1))) == [1, 1, 0]


@pytest.mark.parametrize("kind", [Word2Vec, LanguageModel])
def test_resuming_on_a_part_of_the_corpus(kind, tmp_path):
    kind(vector_size=4).fit(TOPICS, checkpoint=tmp_path / "run", callback=lambda _: True)
    with pytest.raises(ValueError, match="same corpus"):
        kind.load(tmp_path / "run").resume(TOPICS[:-1])
    assert kind.load(tmp_path / "run").resume(TOPICS).epochs_done == 5


def test_a_checkpoint_with_no_folder_leaves_the_corpus_unread(tmp_path):
    corpus = iter(TOPICS)
    with pytest.raises(FileNotFoundError):
        Word2Vec().fit(corpus, checkpoint=tmp_path / "missing" / "run")
    assert list(corpus) == TOPICS


def test_terms_of_the_wrong_form(wv):
    with pytest.raises(TypeError, match="pairs"):
        wv.most_similar({"fruit1": 1.0, "fruit2": -1.0})
    for terms in ([0, 1], [["fruit1", "fruit2"]]):
        with pytest.raises(TypeError, match="expected words"):
            wv.n_similarity(terms, ["fruit3"])
    assert not wv.get_mean_vector(["no such word", None]).any()


def test_the_lists_of_keys_do_not_steer_queries():
    wv = KeyedVectors(["b", "a"], np.eye(2))
    wv.index_to_key.sort()
    assert (list(wv), wv.key_to_index) == (["b", "a"], {"b": 0, "a": 1})
    with pytest.raises(AttributeError, match="KeyedVectors"):
        wv.index_to_key = ["B", "A"]


def test_a_matrix_of_counts_is_not_taken_for_items():
    with pytest.raises(ValueError, match="matrix of counts"):
        LSA(vector_size=2).fit(np.eye(30, dtype=int))


def test_later_settings_leave_a_trained_model_as_it_is(tmp_path):
    texts, query = ["New York is big", "Old towns are small", "New York"] * 9, ["NEW YORK"]
    phrases = Phrases(min_count=1, threshold=0.1, lowercase=True).fit(texts)
    model = LSA(vector_size=2, lowercase=True, phrases=phrases).fit(texts)
    expected = model.transform(query)
    assert expected.any()
    phrases.set_params(delimiter="-", lowercase=False).save(tmp_path / "phrases")
    assert phrases[query[0]] == Phrases.load(tmp_path / "phrases")[query[0]] == ["new_york"]
    assert clone(phrases) is not phrases
    phrases.fit(["other words"])
    model.set_params(lowercase=False).save(tmp_path / "model")
    for own in (model, LSA.load(tmp_path / "model")):
        np.testing.assert_array_equal(own.transform(query), expected)
