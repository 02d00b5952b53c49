"""Queries, evaluation and files, against gensim."""

import gzip
import pickle
import random

import gensim.models
import numpy as np
import pandas as pd
import pytest
import scipy.stats
from gensim.test.utils import datapath

import samples
from lexmill import KeyedVectors, Word2Vec


def twin(wv):
    theirs = gensim.models.KeyedVectors(wv.vector_size)
    theirs.add_vectors(wv.index_to_key, wv.vectors)
    return theirs


def assert_same_ranking(found, expected):
    assert [key for key, _ in found] == [key for key, _ in expected]
    assert [value for _, value in found] == pytest.approx(
        [value for _, value in expected], abs=1e-4
    )


@pytest.fixture(scope="module")
def noise():
    """Random vectors for the words of the standard test sets, some in two cases."""
    with open(datapath("questions-words.txt")) as a, open(datapath("wordsim353.tsv")) as b:  # noqa: PTH123
        words = sorted({*a.read().split(), *b.read().split()})
    words += [word.upper() for word in words[::7] if word.upper() not in words]
    random.Random(0).shuffle(words)
    return KeyedVectors(words, np.random.default_rng(0).normal(size=(len(words), 3)))


def test_queries(wv):
    theirs, vector = twin(wv), wv["fruit1"] - wv["horse2"] / 3
    for method, args, options in [
        ("most_similar", ["fruit1"], {}),
        ("most_similar", [[["fruit1", 2], "metal2"]], {}),
        (
            "most_similar",
            [],
            {"positive": ["fruit1", "metal2"], "negative": ["fruit3"], "topn": 99},
        ),
        ("most_similar", [[("fruit1", 0.3), vector]], {"restrict_vocab": 20}),
        ("most_similar_cosmul", [["fruit1", "metal2"], ["fruit3"]], {}),
        ("similar_by_vector", [vector], {"topn": 4}),
        ("similar_by_word", ["cloud3"], {}),
    ]:
        assert_same_ranking(
            getattr(wv, method)(*args, **options), getattr(theirs, method)(*args, **options)
        )
    words = ["fruit1", "fruit2", "absent", "metal1", "fruit3"]
    for method, args in [
        ("similarity", ["fruit1", "metal1"]),
        ("n_similarity", [words[:2], words[3:]]),
        ("get_mean_vector", [words]),
        ("get_mean_vector", [words[3:], [2, -1]]),
        ("get_mean_vector", [words, [1, 2, 3, -1, 1], False, True]),
        ("most_similar", ["fruit1", None, None]),
    ]:
        np.testing.assert_allclose(
            getattr(wv, method)(*args), getattr(theirs, method)(*args), atol=1e-5
        )
    assert wv.doesnt_match(words) == "metal1"
    assert_same_ranking(wv.most_similar("fruit1", 3), theirs.most_similar("fruit1", topn=3))


def test_batches_equal_single_queries(noise):
    words = noise.index_to_key[:200]
    for word, found in zip(
        words, noise.most_similar_batch(words, 3, restrict_vocab=150), strict=True
    ):
        assert_same_ranking(found, noise.most_similar(word, topn=3, restrict_vocab=150))
    rows, _ = noise.neighbors(noise[words], topn=1)
    assert rows[:, 0].tolist() == list(range(200))
    sentences = [words[:3], ["absent", words[9]], ["absent"], words * 100]
    expected = [noise.get_mean_vector(own) for own in sentences]
    np.testing.assert_allclose(
        noise.sentence_vectors(map(" ".join, sentences)), expected, atol=1e-5
    )


@pytest.mark.parametrize(
    "options", [{}, {"restrict_vocab": 900, "dummy4unknown": True}, {"case_insensitive": False}]
)
def test_evaluation(noise, options):
    found, expected = (
        own.evaluate_word_analogies(datapath("questions-words.txt"), **options)
        for own in (noise, twin(noise))
    )
    assert found[0] == pytest.approx(expected[0], abs=1e-4)
    assert len(set(found[1][-1]["correct"]) ^ set(expected[1][-1]["correct"])) <= 1
    found, expected = (
        own.evaluate_word_pairs(datapath("wordsim353.tsv"), **options)
        for own in (noise, twin(noise))
    )
    assert [found[0][0], found[1][0], found[2]] == pytest.approx(
        [expected[0][0], expected[1][0], expected[2]], abs=1e-4
    )
    assert found.spearman.pvalue == pytest.approx(expected[1][1], abs=1e-3)


@pytest.mark.parametrize("count", [2, 3, 4, 30, 3000])
@pytest.mark.parametrize("jitter", [0.3, 30])
def test_the_p_value_is_scipys(count, jitter, tmp_path):
    rng = np.random.default_rng(0)
    wv = KeyedVectors([f"w{at}" for at in range(count + 1)], rng.normal(size=(count + 1, 8)))
    cosines = np.array([wv.similarity("w0", key) for key in wv.index_to_key[1:]], np.float64)
    gold = cosines + jitter * rng.normal(size=count)
    (tmp_path / "pairs").write_text("".join(f"w0 w{at + 1} {s}\n" for at, s in enumerate(gold)))
    found = wv.evaluate_word_pairs(tmp_path / "pairs").pearson.pvalue
    assert found == pytest.approx(scipy.stats.pearsonr(gold, cosines).pvalue, rel=1e-3, abs=1e-300)


@pytest.mark.parametrize(("key", "written"), [("\xe9", "e\u0301"), ("e\u0301", "\xe9")])
def test_a_test_set_may_spell_accents_either_way(key, written, tmp_path):
    wv = KeyedVectors(["a", "b", "c", key], np.array([[1, 0], [1, 1], [2, 0.1], [2, 2.1]]))
    (tmp_path / "pairs").write_text(f"a b 1\nb {written} 3\nc b 2\n", "utf-8")
    (tmp_path / "analogies").write_text(f"a b c {written}\n", "utf-8")
    assert wv.evaluate_word_pairs(tmp_path / "pairs").oov_percent == 0
    assert wv.evaluate_word_analogies(tmp_path / "analogies")[0] == 1


def test_a_missing_key_suggests_spellings(wv):
    with pytest.raises(KeyError, match=r"did you mean.*'fruit1'"):
        wv["Fruit1"]


def test_a_vector_cannot_change_the_model(wv):
    vector = wv["fruit1"]
    with pytest.raises(ValueError, match="read-only"):
        vector += 1


@pytest.mark.parametrize("binary", [False, True])
def test_word2vec_files_go_both_ways(wv, tmp_path, binary):
    wv.save_word2vec_format(tmp_path / "own", binary=binary)
    theirs = gensim.models.KeyedVectors.load_word2vec_format(tmp_path / "own", binary=binary)
    theirs.save_word2vec_format(str(tmp_path / "theirs.gz"), binary=binary)
    loaded = KeyedVectors.load(tmp_path / "theirs.gz", limit=30)
    assert loaded.index_to_key == wv.index_to_key[:30]
    assert (loaded.vectors == wv.vectors[:30]).all()


@pytest.mark.parametrize("name", ["a.txt.gz", "a.bin.bz2", "a.txt.xz"])
def test_a_compressed_name_gets_compressed_content(wv, tmp_path, name):
    wv.save_word2vec_format(tmp_path / name, binary="bin" in name)
    theirs = gensim.models.KeyedVectors.load_word2vec_format(
        str(tmp_path / name), binary="bin" in name
    )
    assert (theirs.vectors == wv.vectors).all()


ROWS = np.array([[1, 2.5], [-3, 4e-2]], np.float32)


@pytest.mark.parametrize(
    ("content", "first"),
    [
        (b"a 1 2.5\nb -3 4e-2", "a"),
        (b"2 2\r\na 1 2.5 \r\n\r\nb -3 4e-2 \r\n", "a"),
        ("2 2\nn\xa0y\t1\t2.5\nb\t-3\t.04\n".encode("utf-16"), "n\xa0y"),
        (b"\xef\xbb\xbf. . . 1 2.5\nb -3 4e-2\n", ". . ."),
        (b"2 2\ncaf\xc3 1 2.5\nb -3 4e-2\n", "caf\ufffd"),
        (b"2 2\na " + ROWS[0].tobytes() + b"b " + ROWS[1].tobytes(), "a"),
        (
            gzip.compress(
                b"2 2\nx\xe4\xb8 " + ROWS[0].tobytes() + b"\nb " + ROWS[1].tobytes() + b"\n"
            ),
            "x\ufffd",
        ),
    ],
)
def test_vector_files_as_people_have_them(tmp_path, content, first):
    (tmp_path / "vectors").write_bytes(content)
    loaded = KeyedVectors.load(tmp_path / "vectors")
    assert (loaded.index_to_key, loaded.vectors.tolist()) == ([first, "b"], ROWS.tolist())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not a vector file"),
        (b"3 2\na 1 2\n", "3 rows"),
        (b"a 1 2\nb 1\n", "line 2"),
        (b"a 1 2\nb 1 nan\n", "not finite"),
        (b"a 1 2\ncaf\xe9s 1 2\n", "encoding="),
        (b"99999999999 300\na " + bytes(range(200)), "cut short"),
        (b"1 99999999999\na " + bytes(range(200)), "limit"),
    ],
)
def test_bad_vector_files(tmp_path, content, message):
    (tmp_path / "vectors").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        KeyedVectors.load(tmp_path / "vectors")


@pytest.mark.parametrize(
    "name", ["lee_fasttext.bin", "lee_fasttext_new.bin", "non_ascii_fasttext.bin"]
)
def test_fasttext_models(name, tmp_path):
    KeyedVectors.load(datapath(name)).save(tmp_path / "own")
    own, theirs = (
        KeyedVectors.load(tmp_path / "own"),
        gensim.models.fasttext.load_facebook_vectors(datapath(name)),
    )
    words = [word for word in theirs.index_to_key if word != "</s>"] + [
        "unheardof",
        "který_ž",
        "日本",
    ]
    np.testing.assert_allclose(own[words], theirs[words], atol=1e-5)


def test_glove_files():
    theirs = gensim.models.KeyedVectors.load_word2vec_format(
        datapath("test_glove.txt"), no_header=True
    )
    own = KeyedVectors.load(datapath("test_glove.txt"))
    assert (own.index_to_key, own.vectors.tolist()) == (
        theirs.index_to_key,
        theirs.vectors.tolist(),
    )


def test_a_key_with_a_space(tmp_path):
    own = KeyedVectors(["new york", "b"], ROWS)
    own.save(tmp_path / "own")
    assert pickle.loads(pickle.dumps(KeyedVectors.load(tmp_path / "own"))).index_to_key == [
        "new york",
        "b",
    ]
    with pytest.raises(ValueError, match="new york"):
        own.save_word2vec_format(tmp_path / "exported")
    assert not (tmp_path / "exported").exists()


def test_a_mapped_file_is_copy_on_write_and_can_be_replaced(tmp_path):
    KeyedVectors(range(5000), np.ones((5000, 100))).save(tmp_path / "large")
    mapped = KeyedVectors.load(tmp_path / "large")
    mapped.vectors[7] = 2
    assert KeyedVectors.load(tmp_path / "large")[7][0] == 1
    mapped.save(tmp_path / "large")
    assert (KeyedVectors.load(tmp_path / "large")[7][0], mapped[4999][0]) == (2, 1)


def test_rows_past_two_to_the_31_values():
    """Untouched pages take no memory, so only the rows in use are real."""
    from lexmill import _native
    from lexmill._job import Job

    matrix = np.zeros((2**21 + 8, 1024), np.float32)
    matrix[-1] = 3
    members = np.array([len(matrix) - 1] * 2, np.uint32), np.array([0, 2])
    assert (_native.sum_rows(members, matrix, Job()) == 6).all()


def test_pictures_keep_words_as_text(tmp_path):
    keys = ["$5 or $6", "\\frac", "=SUM(1)", "a\tb\x1b[0m", "plain"]
    own = KeyedVectors(keys, np.random.default_rng(0).normal(size=(5, 4)))
    axes = own.plot(keys[:3], pairs=[keys[3:]], path=tmp_path / "words.png")
    assert [text.get_text() for text in axes.texts if text.get_text()] == [
        *keys[:3],
        r"a\tb\x1b[0m",
        "plain",
    ]
    assert "% of the variance" in axes.get_xlabel()
    assert (tmp_path / "words.png").read_bytes().startswith(b"\x89PNG")
    own.save_projector(tmp_path / "board")
    assert (tmp_path / "board/metadata.tsv").read_text().splitlines()[2:4] == [
        "'=SUM(1)",
        r"a\tb\x1b[0m",
    ]
    assert (np.loadtxt(tmp_path / "board/vectors.tsv", np.float32) == own.vectors).all()
    model = Word2Vec(epochs=3).fit(samples.topics())
    assert list(model.plot_loss(path=tmp_path / "loss.svg").lines[0].get_ydata()) == model.losses


@pytest.mark.parametrize("score", ["nan", "n/a", "", "#DIV/0!", "about 3.5"])
def test_a_bad_first_pair_is_not_taken_for_a_header(wv, score, tmp_path):
    rows = "fruit1\tfruit2\t9\nfruit1\tmetal1\t1\n"
    (tmp_path / "pairs").write_text(f"word 1\tword 2\tHuman (mean)\n{rows}")
    assert wv.evaluate_word_pairs(tmp_path / "pairs").spearman.statistic == pytest.approx(1)
    (tmp_path / "pairs").write_text(f"river1\triver2\t{score}\n{rows}")
    with pytest.raises(ValueError, match="line 1"):
        wv.evaluate_word_pairs(tmp_path / "pairs")


@pytest.mark.parametrize("header", [b"", b"2 2\r"])
def test_lines_may_end_in_cr_alone(header, tmp_path):
    (tmp_path / "vectors").write_bytes(header + b"a 1 2\rb 3 4\r")
    assert KeyedVectors.load(tmp_path / "vectors").vectors.tolist() == [[1, 2], [3, 4]]
    (tmp_path / "vectors").write_bytes(header + b"a 1 2\rb 3 4\n")
    with pytest.raises(ValueError, match=r"CR and LF|cut short"):
        KeyedVectors.load(tmp_path / "vectors")


def test_binary_files_in_another_encoding(tmp_path):
    path = datapath("cp852_fasttext.bin")
    expected = gensim.models.fasttext.load_facebook_vectors(path, encoding="iso-8859-2")
    assert KeyedVectors.load(path, encoding="iso-8859-2").index_to_key == expected.index_to_key
    with pytest.raises(ValueError, match="encoding="):
        KeyedVectors.load(path)
    (tmp_path / "v").write_bytes(b"2 1\ncaf\xe9 \0\0\0\0\ncaf\xe8s \0\0\0\0\n")
    assert KeyedVectors.load(tmp_path / "v", encoding="latin-1").index_to_key == ["café", "cafès"]


def test_a_compressed_model_is_named_as_such(wv, tmp_path):
    wv.save(tmp_path / "wv")
    (tmp_path / "wv.gz").write_bytes(gzip.compress((tmp_path / "wv").read_bytes()))
    with pytest.raises(ValueError, match="decompress"):
        KeyedVectors.load(tmp_path / "wv.gz")


def test_tables_that_are_nearly_vector_files(wv, tmp_path):
    table, path = pd.DataFrame(wv.vectors, wv.index_to_key), tmp_path / "table.tsv"
    for name in ("word", None):
        table.rename_axis(name).to_csv(path, sep="\t")
        loaded = KeyedVectors.load(path)
        assert loaded.index_to_key == wv.index_to_key
        assert np.array_equal(loaded.vectors, wv.vectors)
    np.savetxt(path, wv.vectors)
    with pytest.raises(ValueError, match="no keys"):
        KeyedVectors.load(path)


def test_an_analogy_may_be_of_hashtags(tmp_path):
    (path := tmp_path / "tags.txt").write_text(": tags\n# a short comment\n#a #b #c #d\n")
    vectors = KeyedVectors(["#a", "#b", "#c", "#d"], np.eye(4) + 1)
    assert vectors.evaluate_word_analogies(path, dummy4unknown=True)[0] == 1
