"""Ids, offsets and decoded text against `tokenizers` 0.23."""

import base64
import json
import random

import pytest
import tokenizers
from hypothesis import given, settings
from hypothesis import strategies as st

import pipelines
import samples
from lexmill import Tokenizer

TEXTS = st.lists(st.sampled_from(samples.FRAGMENTS) | st.characters(exclude_categories=["Cs"]))
every_model = pytest.mark.parametrize("name", pipelines.ALL)


def assert_same(name, texts, offsets=True):
    own, reference = pipelines.both(name)
    expected = (reference.encode_batch if offsets else reference.encode_batch_fast)(texts)
    ids = own.encode_batch(texts)
    for text, row, wanted in zip(texts, ids.tolist(), expected, strict=True):
        assert row == wanted.ids, text[:200]
    if offsets:
        again, spans = own.encode_batch_with_offsets(texts)
        assert again.tolist() == ids.tolist()
        for text, row, wanted in zip(texts, spans.tolist(), expected, strict=True):
            assert list(map(tuple, row)) == wanted.offsets, text[:200]
    for skip in (False, True):
        assert own.decode_batch(ids, skip) == reference.decode_batch(ids.tolist(), skip)


@every_model
def test_sample_texts(name, simd):
    assert_same(name, samples.texts()[2600:])


@every_model
def test_new_words_in_one_short_text_at_a_time(name, simd):
    reference, rng = pipelines.both(name)[1], random.Random(simd)
    own = Tokenizer.from_str(reference.to_str())
    for _ in range(150):
        letters = rng.choice(["etaoinsh", "eT=-", "aé😀", "ab語"])
        lengths = rng.choices([1, 3, 6, 7, 14, 15, 16, 31, 62, 63, 64], k=rng.choice([1, 3, 8, 10]))
        text = " ".join("".join(rng.choices(letters, k=length)) for length in lengths)
        assert own.encode(text).tolist() == own.encode(text).tolist() == reference.encode(text).ids


@every_model
@settings(max_examples=150)
@given(TEXTS.map("".join))
def test_any_text(name, text):
    own, reference = pipelines.both(name)
    assert own.encode(text, False).tolist() == reference.encode(text, add_special_tokens=False).ids
    assert_same(name, [text])


@pytest.mark.parametrize(
    "name",
    ["gpt2", "llama3", "gpt-oss", "smollm2", "deepseek", "flags", "clip", "classes", "whitespace"],
)
def test_every_code_point(name):
    points = [*range(0xD800), *range(0xE000, 0x34000), *range(0xE0000, 0xE0200), 0x10FFFF]
    blocks = [map(chr, points[start : start + 500]) for start in range(0, len(points), 500)]
    assert_same(name, ["".join(f"a{c}1{c}.{c} {c}A" for c in block) for block in blocks], False)


@pytest.mark.parametrize("name", ["qwen", "flags", "metaspace", "words", "clip", "deepseek"])
def test_characters_that_combine_among_those_that_do_not(name):
    rng = random.Random(0)
    parts = [
        *"aE é中かア・İΣ가ᄀ\u1161\u11a8\u0301\u0323\u0344\u0f73\u3099\u09c7\u09be\u212bﬁ㈱\xa0\n!"
    ]
    parts += ["x" * 40, "文" * 20, "<|EndOfText|>", "'s"]
    assert_same(name, ["".join(rng.choices(parts, k=rng.randrange(12))) for _ in range(3000)])


def test_digits_are_the_references_in_every_script():
    """A letter merges with any first byte, so the ids show each cut after it."""
    alphabet = sorted(pipelines.BARE_BYTES.alphabet())
    merges = [("a", char) for char in alphabet]
    vocab = {token: id_ for id_, token in enumerate([*alphabet, *map("".join, merges)])}
    reference = tokenizers.Tokenizer(tokenizers.models.BPE(vocab, merges))
    steps = [tokenizers.pre_tokenizers.Digits(individual_digits=True), pipelines.BARE_BYTES]
    reference.pre_tokenizer = tokenizers.pre_tokenizers.Sequence(steps)
    texts = [f"a{point:c}" for point in [*range(0xD800), *range(0xE000, 0x20000)]]
    expected = [row.ids for row in reference.encode_batch_fast(texts)]
    assert Tokenizer.from_str(reference.to_str()).encode_batch(texts).tolist() == expected


@every_model
def test_one_long_text_is_cut_without_a_trace(name):
    assert_same(name, ["\n".join(samples.texts())], offsets=False)


@pytest.mark.parametrize("name", [name for name in pipelines.ALL if name != "look-behind"])
def test_long_runs(name):
    rng, size = random.Random(0), 40_000
    noise = [
        base64.b64encode(rng.randbytes(size)).decode(),
        "".join(rng.choices("0123456789", k=size)),
    ]
    assert_same(name, [unit * size for unit in ("a", "^", " ", "\n", "中", "ab")] + noise, False)


def test_a_pattern_that_backtracks_is_exact_on_long_runs_or_refuses_them():
    assert_same("look-behind", [unit * 40_000 for unit in "^ \n"] + ["ab" * 500], False)
    with pytest.raises(ValueError, match="backtracks too much"):
        pipelines.both("look-behind")[0].encode("a" * 40_000)


@pytest.mark.parametrize("name", ["gpt2", "llama3", "llama2"])
def test_pieces_around_the_lengths_of_the_caches_keys(name):
    runs = [unit * size for unit in ("\0", "e", "é", "的", " ") for size in range(1, 36)]
    assert_same(name, [*runs, " ".join(runs), "\n".join(runs[::-1]), *runs], False)


def test_one_thread_keeps_the_frequent_long_pieces_of_two_models_apart():
    rng = random.Random(0)
    pieces = [f"\n{unit * size}" for unit in " =é" for size in (7, 15, 16, 29, 30, 31, 32)]
    texts = ["x".join(rng.choices(pieces, k=50)) for _ in range(20)]
    for name in ["gpt2", "llama3", "llama2"] * 2:
        own, reference = pipelines.both(name)
        for text in texts:
            assert own.encode(text).tolist() == reference.encode(text).ids


@pytest.mark.parametrize("name", ["gpt2", "llama3", "gpt-oss", "deepseek", "llama2", "clip"])
@pytest.mark.parametrize("unit", ["a", "^", " ", "7"])
def test_ten_million_of_one_character(name, unit):
    own, _ = pipelines.both(name)
    decoded = own.decode(own.encode(unit * 10**7, False))
    assert decoded.count(unit) == (0 if (name, unit) == ("clip", " ") else 10**7)


@pytest.mark.parametrize("name", ["gpt2", "llama3", "llama2", "real gpt2", "real llama2"])
def test_long_runs_that_start_and_end_anywhere(name):
    rng = random.Random(0)

    def runs():
        units = rng.choice([["=", "-", "*", "=-"], ["a", "e", "ab", "語"], [" ", "\n", "\t"]])
        return "".join(rng.choice(units) * rng.choice([1, 3, rng.randrange(900)]) for _ in range(4))

    assert_same(name, [runs() for _ in range(40)])


@every_model
def test_decoding_any_ids_at_once_and_as_a_stream(name):
    own, reference = pipelines.both(name)
    rng = random.Random(1)
    for _ in range(200):
        ids = [rng.randrange(rng.choice([400, own.vocab_size])) for _ in range(rng.randrange(9))]
        assert own.decode(ids) == reference.decode(ids, skip_special_tokens=False)
    for text in [" an emoji 😀 and  spaces", *samples.texts()[-40:]]:
        ids, stream = own.encode(text).tolist(), own.decode_stream()
        assert "".join(map(stream.step, ids)) + stream.finish() == own.decode(ids)


@pytest.mark.parametrize("name", pipelines.REAL)
@pytest.mark.parametrize("corpus", ["prose", "code", "europe", "cjk", "short"])
def test_corpora(name, corpus, request):
    lines = samples.real(samples.CORPORA, f"{corpus}.jsonl").read_text("utf-8").split("\n")[:-1]
    kept = lines if request.config.getoption("--whole-corpora") else lines[:60]
    for start in range(0, len(kept), 500):
        assert_same(name, [json.loads(line)["text"] for line in kept[start : start + 500]])


@pytest.mark.parametrize("chars", [" aéЖ中丮文あ😀", "中丮文席あぁ席ก각a"])
@pytest.mark.parametrize("seed", range(40))
def test_merges_that_take_characters_apart(seed, chars):
    """Random merges of bytes, in any order, are the hardest on folding and on dividing pieces."""
    rng = random.Random(seed)
    spell = pipelines.BARE_BYTES.pre_tokenize_str
    texts = ["".join(rng.choices(chars, k=rng.randrange(1, 12))) for _ in range(400)]
    vocab = {char: id_ for id_, char in enumerate(sorted(pipelines.BARE_BYTES.alphabet()))}
    rows, merges = [list(spell(text)[0][0]) for text in texts[:20]], []
    for _ in range(rng.randrange(10, 60)):
        row = rng.choice([row for row in rows if len(row) > 1])
        at = rng.randrange(len(row) - 1)
        merges.append((row[at], row[at + 1]))
        row[at : at + 2] = [row[at] + row[at + 1]]
        vocab.setdefault(row[at], len(vocab))
    merges = list(dict.fromkeys(merges))
    if seed % 2:
        rng.shuffle(merges)
    # Tokens that no merge builds count only as whole pieces, and only with `ignore_merges`.
    for text in texts[20 : 20 + seed % 4]:
        vocab.setdefault(spell(text[:2])[0][0], len(vocab))
    model = tokenizers.models.BPE(vocab, merges, ignore_merges=seed % 3 > 0)
    reference = tokenizers.Tokenizer(model)
    reference.pre_tokenizer = pipelines.BARE_BYTES
    own = Tokenizer.from_str(reference.to_str())
    assert own.encode_batch(texts).tolist() == [row.ids for row in reference.encode_batch(texts)]


@pytest.mark.parametrize("fuses", [False, True])
def test_offsets_where_the_unknown_token_is_part_of_another(fuses):
    vocab = {token: id_ for id_, token in enumerate(["<unk>", "a", "b", "<unk>a", "b<unk>"])}
    merges = [("<unk>", "a"), ("b", "<unk>")]
    model = tokenizers.models.BPE(vocab, merges, unk_token="<unk>", fuse_unk=fuses)
    reference = tokenizers.Tokenizer(model)
    own = Tokenizer.from_str(reference.to_str())
    for text in ["?abbbb", "béé?aab?", "??", "a語ab語語b"]:
        assert list(map(tuple, own.encode_with_offsets(text)[1])) == reference.encode(text).offsets


def test_a_token_with_a_byte_that_has_none_counts_only_as_a_whole_piece():
    spelt = pipelines.BARE_BYTES.pre_tokenize_str("中")[0][0]
    merges = [(spelt[0], spelt[1]), (spelt[:2], spelt[2])]
    tokens = [*sorted(set(pipelines.BARE_BYTES.alphabet()) - {"a"}), spelt[:2], spelt, f"a{spelt}"]
    vocab = {token: id_ for id_, token in enumerate(tokens)}
    reference = tokenizers.Tokenizer(tokenizers.models.BPE(vocab, merges, ignore_merges=True))
    reference.pre_tokenizer = pipelines.BARE_BYTES
    own = Tokenizer.from_str(reference.to_str())
    assert all(own.encode(text).tolist() == reference.encode(text).ids for text in ("a中文", "a中"))


def test_a_character_whose_first_byte_has_no_token_leaves_the_rest_to_merge():
    lead, last, absent, orphan = pipelines.BARE_BYTES.pre_tokenize_str("éЖ")[0][0]
    merges = [(last, orphan), (lead, last)]
    tokens = [*sorted(set(pipelines.BARE_BYTES.alphabet()) - {absent}), *map("".join, merges)]
    vocab = {token: id_ for id_, token in enumerate(tokens)}
    reference = tokenizers.Tokenizer(tokenizers.models.BPE(vocab, merges))
    reference.pre_tokenizer = pipelines.BARE_BYTES
    own = Tokenizer.from_str(reference.to_str())
    assert own.encode("éЖ").tolist() == reference.encode("éЖ").ids


@pytest.mark.parametrize("seed", range(20))
def test_runs_of_characters_that_are_in_no_merge(seed):
    """Some characters merge, some are tokens that do not, and the rest fall back to bytes."""
    rng, chars = random.Random(seed), "▁a\né中文あいก😀"
    known = ["▁", *rng.sample(chars[1:], 6)]
    merges = list(dict.fromkeys(tuple(rng.choices(known[:4], k=2)) for _ in range(seed % 5)))
    tokens = [*known, *map("".join, merges), *(f"<0x{byte:02X}>" for byte in range(256))]
    vocab = {token: id_ for id_, token in enumerate(tokens)}
    reference = tokenizers.Tokenizer(tokenizers.models.BPE(vocab, merges, byte_fallback=True))
    reference.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace(split=False)
    runs = ["".join(rng.choices(rng.sample(chars + " ", 2), k=2**n)) for n in [*range(9)] * 9]
    texts = ["".join(rng.choices(runs, k=rng.randrange(1, 9))) for _ in range(200)]
    own = Tokenizer.from_str(reference.to_str())
    assert own.encode_batch(texts).tolist() == [row.ids for row in reference.encode_batch(texts)]
