"""What data loaders use: padding, packing, other inputs, threads and token files."""

import gzip
import itertools
import json
import pickle
import random
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tokenizers

import pipelines
import samples
from lexmill import Ragged, Tokenizer

TEXTS = [*samples.texts()[40:70], *samples.texts()[-30:], "", " " * 3000 + "end", "é" * 4000]
FIELDS = {
    "input_ids": "ids",
    "attention_mask": "attention_mask",
    "token_type_ids": "type_ids",
    "special_tokens_mask": "special_tokens_mask",
}


def fresh(name):
    own, reference = pipelines.both(name)
    return own, tokenizers.Tokenizer.from_str(reference.to_str())


@pytest.mark.parametrize(
    "name", ["gpt2", "roberta", "llama3", "llama2", "mistral", "clip", "flags"]
)
@pytest.mark.parametrize(("cut", "pad"), [*itertools.product(["left", "right"], repeat=2)])
@pytest.mark.parametrize("has_pairs", [False, True])
@pytest.mark.parametrize("length", [8, 33])
def test_cutting_and_padding(name, cut, pad, has_pairs, length):
    own, reference = fresh(name)
    reference.enable_truncation(length, direction=cut)
    reference.enable_padding(direction=pad, pad_id=3, pad_to_multiple_of=8)
    pairs = TEXTS[::-1] if has_pairs else None
    expected = reference.encode_batch(list(zip(TEXTS, pairs, strict=True)) if pairs else TEXTS)
    sides = {"truncation_side": cut, "padding_side": pad, "pad_to_multiple_of": 8, "pad_id": 3}
    batch = own.encode_padded(
        TEXTS, pairs, max_length=length, return_special_tokens_mask=True, **sides
    )
    assert ("token_type_ids" in batch) == has_pairs
    for key, array in batch.items():
        assert array.dtype == np.int64
        assert array.tolist() == [getattr(row, FIELDS[key]) for row in expected], key


@pytest.mark.parametrize("question", [None, "What is it?"])
def test_overflow_windows_with_offsets(question):
    own, reference = fresh("roberta")
    strategy, texts = "only_second" if question else "longest_first", TEXTS[:30]
    reference.enable_truncation(24, stride=5, strategy=strategy)
    inputs = ([question] * len(texts), texts) if question else (texts,)
    batch = own.encode_padded(
        *inputs, max_length=24, stride=5, truncation=strategy, return_offsets=True
    )
    firsts = map(reference.encode, *inputs, strict=True)
    expected = [(at, row) for at, first in enumerate(firsts) for row in (first, *first.overflowing)]
    assert batch["overflow_to_sample_mapping"].tolist() == [at for at, _ in expected]
    for ids, spans, (_, row) in zip(
        batch["input_ids"], batch["offset_mapping"], expected, strict=True
    ):
        assert ids[: len(row)].tolist() == row.ids
        assert list(map(tuple, spans[: len(row)].tolist())) == row.offsets


@pytest.mark.parametrize("name", ["prefix space", "llama2", "mistral", "roberta"])
def test_word_ids_of_split_words(name):
    own, reference = fresh(name)
    reference.enable_truncation(20)
    reference.enable_padding(pad_id=0)
    sentences = [text.split() for text in TEXTS[:40]]
    expected = reference.encode_batch(sentences, is_pretokenized=True)
    batch = own.encode_padded(sentences, is_split_into_words=True, max_length=20, pad_id=0)
    assert batch["input_ids"].tolist() == [row.ids for row in expected]
    assert batch["word_ids"].tolist() == [
        [-1 if w is None else w for w in r.word_ids] for r in expected
    ]
    column = own.encode_padded(
        pa.array(sentences), is_split_into_words=True, max_length=20, pad_id=0
    )
    assert all(np.array_equal(column[field], batch[field]) for field in batch)


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ([["a", "b"], ["c", None]], "word 1 of text 1 is None"),
        ([["a"], "b c"], "text 1 must be a list"),
        ([{"tokens": ["a"]}], "text 0 must be a list"),
        (pa.array([["a"], None]), "text 1 must be a list"),
    ],
)
def test_bad_split_words_are_named(tok, texts, message):
    with pytest.raises(TypeError, match=message):
        tok.encode_padded(texts, is_split_into_words=True)


@pytest.mark.parametrize(
    ("texts", "options", "error", "message"),
    [
        (["a", "b", b"x" * 1000 + b"\xff"], {"max_length": 4}, ValueError, "text 2 is not UTF-8"),
        ([["a", "b"], [b"\xff"]], {"is_split_into_words": True}, ValueError, "word 0 of text 1"),
        (["a", "a b c"], {"max_length": 2, "stride": 2}, ValueError, "text 1: stride=2"),
        (["a"], {"max_length": 4.0}, TypeError, "must be integers"),
        (["a"], {"pad_id": "<pad>"}, TypeError, "must be integers"),
    ],
)
def test_errors_in_padding_name_their_cause(tok, texts, options, error, message):
    with pytest.raises(error, match=message):
        tok.encode_padded(texts, **options)


def test_the_pad_id_and_the_dtype(tok):
    batch = tok.encode_padded(["a", "a b"], max_length=4, padding="max_length", dtype=np.uint16)
    assert batch["input_ids"].dtype == np.uint16
    assert batch["input_ids"][0, 1:].tolist() == [tok.token_to_id(samples.END)] * 3
    bare = Tokenizer.train(["a b"], vocab_size=256)
    with pytest.raises(ValueError, match="pad_id="):
        bare.encode_padded(["a"])
    bare.add_special_tokens(["</s>", "<pad>"])
    assert bare.encode_padded(["", "a"])["input_ids"][0, 0] == 257
    assert bare.encode_padded([])["input_ids"].shape == (0, 0)


@pytest.mark.parametrize("side", ["left", "right"])
def test_a_text_is_not_read_past_the_limit(tok, side):
    words, broken = b"some words " * 1000, b"\xff" * 10**8
    text = words + broken if side == "right" else broken + words
    kept = tok.encode(words)[slice(16) if side == "right" else slice(-16, None)]
    assert (
        tok.encode_padded([text], max_length=16, truncation_side=side)["input_ids"] == kept
    ).all()


def test_packing(tok):
    end = tok.token_to_id(samples.END)
    flat = [id_ for row in tok.encode_batch(TEXTS).tolist() for id_ in (*row, end)]
    packed = tok.pack(iter(TEXTS), length=100, end_token=samples.END)
    assert packed.shape == (-(-len(flat) // 100), 100)
    assert packed.ravel().tolist() == flat + [end] * (-len(flat) % 100)
    assert len(tok.pack(TEXTS, 100, drop_last=True)) == len(flat) // 100


def test_counting(tok):
    texts = [*TEXTS, "word " * 100_000]
    assert tok.count_tokens(texts).tolist() == tok.encode_batch(texts).lengths.tolist()
    assert tok.count_tokens(TEXTS[0]) == len(tok.encode(TEXTS[0]))


def test_dropout_is_seeded_lossless_and_as_strong_as_the_references():
    own, reference = fresh("gpt2")
    texts = samples.texts()[:2000]
    dropped = own.encode_batch(texts, dropout=0.3, seed=1, threads=1)
    assert dropped.tolist() == own.encode_batch(texts, dropout=0.3, seed=1, threads=3).tolist()
    assert dropped.tolist() != own.encode_batch(texts, dropout=0.3, seed=2).tolist()
    assert own.decode_batch(dropped) == texts
    reference.model.dropout = 0.3
    assert len(dropped.ids) == pytest.approx(sum(map(len, reference.encode_batch(texts))), rel=0.01)
    assert len(own.encode("some words", dropout=1.0)) == len("some words")


@pytest.mark.parametrize("seed", range(4))
def test_dropout_is_as_strong_a_text_a_call_as_in_a_batch(seed):
    tok, texts = fresh("gpt2")[0], [f" the {number}" for number in range(3000)]
    in_a_batch = len(tok.encode_batch(texts, dropout=0.2, seed=seed).ids)
    singly = sum(len(tok.encode(text, dropout=0.2, seed=seed)) for text in texts)
    assert singly == pytest.approx(in_a_batch, rel=0.03)


@pytest.mark.parametrize("word", [" international", "a" * 9, "-" * 90])
def test_dropout_gives_each_token_as_often_as_the_reference_does(word, simd):
    own, reference = fresh("gpt2")
    reference.model.dropout, words = 0.4, [word] * 20_000
    ours = np.bincount(own.encode_batch(words, dropout=0.4, seed=0).ids, minlength=own.vocab_size)
    ids = [id_ for row in reference.encode_batch_fast(words) for id_ in row.ids]
    theirs = np.bincount(ids, minlength=own.vocab_size)
    # A token can occur many times in a row, so the spread is wider than a Poisson count's.
    assert (np.abs(ours - theirs) <= 10 * np.sqrt(ours + theirs) + 10).all()


def test_special_tokens_in_users_text(tok):
    text, end = f"a{samples.END}b", tok.token_to_id(samples.END)
    assert end in tok.encode(text)
    assert end not in tok.encode(text, split_special_tokens=True)
    assert tok.decode(tok.encode(text), skip_special_tokens=True) == "ab"


def test_adding_tokens():
    _, reference = fresh("gpt2")
    own = Tokenizer.from_str(reference.to_str())
    assert own.add_tokens(["zorp", "quux", "zorp"], lstrip=True) == 2
    reference.add_tokens([tokenizers.AddedToken(token, lstrip=True) for token in ("zorp", "quux")])
    assert own.encode("a  zorps quux").tolist() == reference.encode("a  zorps quux").ids


@pytest.mark.parametrize(
    "wrap",
    [
        tuple,
        iter,
        np.array,
        lambda texts: [text.encode() for text in texts],
        lambda texts: pd.Series(texts, index=range(len(texts), 0, -1), dtype=object),
        lambda texts: pd.Series(texts, dtype="string[pyarrow]"),
        lambda texts: pa.array(["skipped", *texts])[1:],
        lambda texts: pa.chunked_array([texts[:7], [], texts[7:]], pa.large_string()),
        lambda texts: pa.array(texts).dictionary_encode(),
    ],
)
def test_every_kind_of_batch(tok, wrap):
    texts = [text.replace("\0", "") for text in TEXTS] + ["ü long " * 30_000]
    assert tok.encode_batch(wrap(texts)).tolist() == [tok.encode(text).tolist() for text in texts]
    cut = [tok.encode_padded(own, max_length=9)["input_ids"] for own in (texts, wrap(texts))]
    assert (cut[0] == cut[1]).all()


def test_a_lone_surrogate(tok):
    expected = tok.encode("ok\ufffdbad").tolist()
    assert (
        tok.encode("ok\ud800bad").tolist()
        == tok.encode_batch(["ok\ud800bad"]).tolist()[0]
        == expected
    )


@pytest.mark.parametrize(
    "texts", [["a", "b", None], ["a", "b", float("nan")], pa.array(["a", "b", None])]
)
def test_a_missing_text_is_named(tok, texts):
    for call in (tok.encode_batch, tok.encode_padded, tok.count_tokens, tok.pack):
        with pytest.raises(TypeError, match="index 2"):
            call(texts)


def test_a_text_is_not_a_batch(tok):
    for call in (tok.encode_batch, tok.encode_padded, tok.pack):
        with pytest.raises(TypeError, match="not one str"):
            call("text")
    with pytest.raises(TypeError, match="encode_batch"):
        tok.encode(["text"])


@pytest.mark.parametrize("wrong", [99_999, -100, 2**40])
def test_an_unknown_id_is_named(tok, wrong):
    for call in (
        tok.decode,
        lambda ids: tok.decode_batch(np.array([ids])),
        lambda ids: tok.decode_batch([ids]),
    ):
        with pytest.raises(ValueError, match=str(wrong)):
            call([5, wrong])


def test_threads_share_a_tokenizer_each_with_its_own_options(tok):
    rows = tok.encode_batch(TEXTS).tolist()

    def check(length):
        for _ in range(20):
            batch = tok.encode_padded(TEXTS, max_length=length)
            kept = [ids[mask == 1].tolist() for ids, mask in zip(*batch.values(), strict=True)]
            assert kept == [row[:length] for row in rows]

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(check, range(3, 83, 10)))


def write(path, texts):
    if path.suffix == ".parquet":
        pq.write_table(pa.table({"id": range(len(texts)), "text": texts}), path, row_group_size=99)
    else:
        lines = (
            json.dumps({"id": [1], "text": t}) + "\n" if "jsonl" in path.name else t for t in texts
        )
        path.write_bytes(
            (gzip.compress if path.suffix == ".gz" else bytes)("".join(lines).encode())
        )


@pytest.mark.parametrize("name", ["a.txt", "a.txt.gz", "a.jsonl", "a.jsonl.gz", "a.parquet"])
def test_file_to_file(tok, tmp_path, name):
    rng = random.Random(0)
    texts = [text.replace("\n", " ") + rng.choice(["\n", "\r\n"]) for text in samples.texts()]
    texts.insert(5, "a very long line, " * 20_000 + "\n")
    write(tmp_path / name, texts)
    written = tok.encode_files([tmp_path / name] * 2, tmp_path / "train.bin", end_token=samples.END)
    expected = [[*row, 0] for row in tok.encode_batch(texts).tolist()] * 2
    assert written.tolist() == expected == Ragged.load(tmp_path / "train.bin").tolist()
    assert np.memmap(tmp_path / "train.bin", np.uint16, "r").tolist() == written.ids.tolist()
    assert len(pickle.dumps(written)) < 1000


def test_a_file_as_one_document(tok, tmp_path):
    text = "\n".join(samples.texts())
    write(tmp_path / "a.txt", [text])
    written = tok.encode_files(tmp_path / "a.txt", tmp_path / "ids", document="file", dtype="int64")
    assert (written.ids.dtype, written.tolist()) == (np.int64, [tok.encode(text).tolist()])


def test_a_token_file_is_never_left_damaged(tok, tmp_path):
    good, bad, output = tmp_path / "good.txt", tmp_path / "bad.txt", tmp_path / "ids"
    good.write_text("fine\n")
    bad.write_bytes(b"fine\n" * 50_000 + b"caf\xe9\n")
    before = tok.encode_files(good, output).tolist()
    with pytest.raises(ValueError, match=r"bad.txt, line 50001.*encoding="):
        tok.encode_files(bad, output)
    with pytest.raises(ValueError, match="input too"):
        tok.encode_files(good, good)
    large = Tokenizer.from_str(tok.to_str())
    large.add_tokens([f"<{n}>" for n in range(70_000)])
    with pytest.raises(ValueError, match="uint16"):
        large.encode_files(good, output, dtype=np.uint16)
    assert Ragged.load(output).tolist() == before
    assert len(list(tmp_path.iterdir())) == 4
    assert large.encode_files(good, output).ids.dtype == np.uint32


def test_the_texts_of_a_pair_get_their_own_dropout(tok):
    texts = samples.texts()[:50]
    batch = tok.encode_padded(texts, texts, dropout=0.5, seed=np.int64(1))
    seconds = batch["token_type_ids"].sum(axis=1)
    assert (batch["attention_mask"].sum(axis=1) != 2 * seconds).sum() > 25


@pytest.mark.parametrize("name", ["gpt2", "prefix space", "real llama2", "real mistral", "clip"])
@pytest.mark.parametrize(
    "token", ["New York", "v1.0", "foo", pytest.param("=" * 130 + "x", id="long")]
)
def test_added_tokens_bar_only_the_cuts_that_they_touch(name, token):
    own, reference = (type(each).from_str(each.to_str()) for each in pipelines.both(name))
    own.add_tokens([token])
    reference.add_tokens([token])
    text = f"a {token} is {token.upper()}, {token}. " * (250_000 // (3 * len(token) + 10))
    expected = reference.encode(text, add_special_tokens=False).ids
    assert own.encode_batch([text], False)[0].tolist() == expected
    for length in range(1, 60):
        cut = own.encode_padded(
            [text.encode() + b"\xff"], max_length=length, add_special_tokens=False
        )
        assert cut["input_ids"][0].tolist() == expected[:length]


def test_a_view_of_strings_is_read_again_where_needed(tok):
    texts = ["語" * 3000, "short"]
    batch = tok.encode_padded(pa.array(texts, pa.string_view()), max_length=128)
    assert (batch["input_ids"] == tok.encode_padded(texts, max_length=128)["input_ids"]).all()


def test_decoding_a_field_of_records(tok):
    records = np.zeros(3, [("id", "u4"), ("other", "u2")])
    records["id"] = [300, 70, 301]
    assert tok.decode(records["id"]) == tok.decode([300, 70, 301])


def test_slips_that_would_give_wrong_ids_are_refused(tok):
    with pytest.raises(TypeError, match="encode_padded"):
        tok.encode_batch(["a question"], ["an answer"])
    with pytest.raises(ValueError, match="pad_id"):
        tok.encode_padded(["a"], pad_id=70_000, dtype="uint16")


def test_a_ragged_keeps_its_values_in_files_and_pickles(tmp_path):
    path, ids = tmp_path / "ids", np.arange(10**6).astype(">u4")
    Ragged(ids, [0, len(ids)]).save(path)
    mapped = Ragged.load(path)
    by_path = pickle.dumps(mapped)
    assert len(by_path) < 1000
    if sys.platform != "win32":
        Ragged(ids[:1], [0, 1]).save(path)
    assert (pickle.loads(pickle.dumps(mapped)).ids == ids).all()
    with pytest.raises(ValueError, match="has changed"):
        pickle.loads(by_path)


def test_a_long_text_is_read_whatever_its_class(tok):
    class Odd(str):
        def __getitem__(self, key):
            return "?"

    text = "some words " * 100_000
    assert np.array_equal(tok.encode_batch([Odd(text)]).ids, tok.encode(text))


def test_no_input_files_leave_the_output_alone(tok, tmp_path):
    Ragged([1, 2], [0, 2]).save(tmp_path / "ids")
    with pytest.raises(ValueError, match="no files"):
        tok.encode_files(tmp_path.glob("*.jsonl"), tmp_path / "ids")
    assert Ragged.load(tmp_path / "ids").tolist() == [[1, 2]]


def test_a_mapped_ragged_pickles_as_it_now_is(tmp_path):
    Ragged(np.arange(200_000), [0, 200_000]).save(tmp_path / "ids")
    ragged = Ragged.load(tmp_path / "ids")
    assert len(pickle.dumps(ragged)) < 1000
    ragged.ids = ragged.ids + 1
    assert pickle.loads(pickle.dumps(ragged))[0][0] == 1


def test_transformers_settings_are_not_taken_in_silence(tok, tmp_path):
    with pytest.raises(AttributeError, match="pass padding_side="):
        tok.padding_side = "left"
    with pytest.raises(ValueError, match="need max_length="):
        tok.encode_padded(["a"], truncation=True)
    (tmp_path / "inner").mkdir()
    tok.save(tmp_path / "inner" / "tokenizer.json")
    assert Tokenizer.from_pretrained(tmp_path, subfolder="inner", revision="a").merges == tok.merges
    with pytest.raises(TypeError, match="add_prefix_space"):
        Tokenizer.from_pretrained(tmp_path / "inner", add_prefix_space=True)
