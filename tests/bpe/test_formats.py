import base64
import gzip
import importlib.metadata
import json
import pickle

import pytest
import tiktoken
import tokenizers

import pipelines
import samples
from lexmill import Tokenizer

TEXTS = samples.texts()[2800:]


@pytest.mark.parametrize("name", pipelines.SHAPES)
def test_every_way_of_saving_keeps_the_ids(name, tmp_path):
    own, _ = pipelines.both(name)
    expected = own.encode_batch(TEXTS).tolist()
    for file in ("tokenizer.json", "tokenizer.lexmill"):
        own.save(tmp_path / file)
        assert Tokenizer.load(tmp_path / file).encode_batch(TEXTS).tolist() == expected
    assert pickle.loads(pickle.dumps(own)).encode_batch(TEXTS).tolist() == expected
    theirs = tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
    assert [row.ids for row in theirs.encode_batch(TEXTS)] == expected


def test_a_format_is_told_by_its_content(tok, tmp_path):
    (tmp_path / "packed.bin").write_bytes(gzip.compress(tok.to_str().encode("utf-16")))
    tok.save(tmp_path / "own")
    (tmp_path / "own").rename(tmp_path / "tokenizer.json")
    for path in (tmp_path / "packed.bin", tmp_path):
        assert Tokenizer.load(path).merges == tok.merges


def test_a_hub_name():
    samples.from_hub("openai-community/gpt2")
    assert Tokenizer.from_pretrained("openai-community/gpt2").encode("Hello world").tolist() == [
        15496,
        995,
    ]


def test_vocab_and_merges(tok, tmp_path):
    tokenizers.Tokenizer.from_str(tok.to_str()).model.save(str(tmp_path))
    files = tmp_path / "vocab.json", tmp_path / "merges.txt"
    loaded = Tokenizer.from_vocab_merges(*files, special_tokens=[samples.END])
    assert loaded.encode_batch(TEXTS).tolist() == tok.encode_batch(TEXTS).tolist()


@pytest.mark.parametrize(
    ("settings", "is_bytes"), [({"end_of_word_suffix": "</w>"}, False), ({"pattern": r"\S+"}, True)]
)
def test_merges_with_an_end_of_word_mark(settings, is_bytes, tmp_path):
    trained = Tokenizer.train(["<w>a</w> <w>low</w> b</w>"], **settings)
    files = tokenizers.Tokenizer.from_str(trained.to_str()).model.save(str(tmp_path))
    if is_bytes:
        assert Tokenizer.from_vocab_merges(*files).merges == trained.merges
    else:
        with pytest.raises(ValueError, match="not of bytes"):
            Tokenizer.from_vocab_merges(*files)


def test_a_dict_of_roles_is_not_taken_for_its_keys(tok):
    with pytest.raises(TypeError, match="dict of their roles"):
        Tokenizer.from_str(tok.to_str()).add_special_tokens({"pad_token": "[PAD]"})
    again = Tokenizer.train(["a"], special_tokens=tok.special_tokens)
    assert list(again.special_tokens) == list(tok.special_tokens)


def assert_like_tiktoken(path, pattern, special_tokens):
    own = Tokenizer.from_tiktoken(path, pattern=pattern, special_tokens=special_tokens)
    ranks = {
        base64.b64decode(token): int(rank)
        for token, rank in map(bytes.split, path.read_bytes().splitlines())
    }
    theirs = tiktoken.Encoding(
        "", pat_str=pattern, mergeable_ranks=ranks, special_tokens=special_tokens
    )
    assert own.encode_batch(TEXTS).tolist() == theirs.encode_ordinary_batch(TEXTS)
    allowed = theirs.encode_batch(TEXTS, allowed_special="all")
    assert own.encode_batch(TEXTS, allowed_special="all").tolist() == allowed
    assert own.encode_batch(TEXTS, allowed_special={samples.END}).tolist() == allowed
    return allowed


@pytest.mark.parametrize(
    "pattern", ["gpt2", "cl100k", "o200k", r"\w+|\s+|[^\w\s]", r"^\s+|\d{2}+|\<\w|\w+$|\S|\s"]
)
def test_export_to_tiktoken(pattern, tmp_path):
    own = Tokenizer.train(
        samples.texts(), vocab_size=1500, pattern=pattern, special_tokens=[samples.END]
    )
    settings = own.save_tiktoken(tmp_path / "ranks")
    assert assert_like_tiktoken(tmp_path / "ranks", **settings) == own.encode_batch(TEXTS).tolist()


@pytest.mark.parametrize(
    "pattern",
    [
        r"\p{N}{1,2}+|(?:\pL|[_(]){1,3}+|\PN",
        r"^\w+|\w+$|[^$]",
        r"(?m)^\w+|\w+$|\W",
        r"(?im)^\w+|\S",
        r"(?m:^\w+)|\w+$|\S",
        r"[^]$ ]+|[]$]+| {1,2}+",
        r"(?s)e.|(?-s:t.)|(?si:A.)|(?P<w>\p{Script=Latin}+)|\u{20}+|\P{gc=L}",
        r"((?s)e.)|t.|(?P<c>\S)(?P=c)|\(?P<|\S",
        r"((?m)^x)|^\w+|\S",
        r"(?x) \x65{1,2}+ | \d {1,3}+ | .",
        r"\<\w\w|\w\w\>|e\w{2}?|t\w{2}?+|.",
    ],
)
def test_a_rank_files_pattern_means_what_it_does_in_tiktoken(pattern, tmp_path):
    own = Tokenizer.train(samples.texts(), vocab_size=1500, special_tokens=[samples.END])
    specials = own.save_tiktoken(tmp_path / "ranks")["special_tokens"]
    assert_like_tiktoken(tmp_path / "ranks", pattern, specials)


def test_a_pattern_in_rusts_syntax_is_saved_so_that_the_reference_reads_it():
    pattern = r"(?s)e.|(?-s:t.)|\U00000061+|\\(?P<w>n)|\p{sc: Latin}+|\u{20}+|\U{2e}+|\pN+"
    own = Tokenizer.train(samples.texts(), vocab_size=600, pattern=pattern)
    texts = [*samples.texts()[:50], "e\nt\n 12"]
    expected = tokenizers.Tokenizer.from_str(own.to_str()).encode_batch(texts)
    assert own.encode_batch(texts).tolist() == [row.ids for row in expected]


def test_a_patterns_name_is_never_taken_for_a_regex(tok, tmp_path):
    tok.save_tiktoken(ranks := tmp_path / "ranks")
    for name, alias in {"gpt2": "r50k_base", "o200k": "o200k_base"}.items():
        files = {Tokenizer.from_tiktoken(ranks, own).to_str() for own in (name, alias)}
        assert len(files) == 1
    with pytest.raises(ValueError, match="no pattern is named"):
        Tokenizer.from_tiktoken(ranks, "gpt4")
    with pytest.raises(ValueError, match="no pattern is named"):
        Tokenizer.train(["text"], pattern="gpt4")


def test_a_named_word_edge_is_refused(tok, tmp_path):
    tok.save_tiktoken(ranks := tmp_path / "ranks")
    with pytest.raises(ValueError, match="not supported"):
        Tokenizer.from_tiktoken(ranks, r"\b{start}\w|.")


@pytest.mark.parametrize("pattern", [r"\w+", r"\w*|\W", r"(a)\1|\s"])
def test_tiktoken_would_drop_what_a_pattern_leaves(pattern, tmp_path):
    with pytest.raises(ValueError, match="matches every character"):
        Tokenizer.train(["some text"], pattern=pattern).save_tiktoken(tmp_path / "ranks")


@pytest.mark.parametrize(
    ("token", "flags", "message"),
    [
        ("lexmill", {}, "special=True"),
        ("<mask>", {"special": True, "lstrip": True}, "lstrip"),
        ("§", {"special": True}, "ordinary token"),
        ("Ġthe", {"special": True}, "ordinary token"),
    ],
)
def test_added_tokens_that_a_rank_file_cannot_hold(tok, tmp_path, token, flags, message):
    own = Tokenizer.from_str(tok.to_str())
    own.add_tokens([token], **flags)
    with pytest.raises(ValueError, match=message):
        own.save_tiktoken(tmp_path / "ranks")


@pytest.mark.parametrize(
    ("model", "pattern"), [("llama3", pipelines.CL100K), ("llama4", pipelines.O200K)]
)
def test_real_rank_files(model, pattern):
    try:
        package = importlib.metadata.distribution("llama-models")
    except importlib.metadata.PackageNotFoundError:
        pytest.skip("llama-models is not installed")
    path = package.locate_file(f"llama_models/{model}/tokenizer.model")
    assert_like_tiktoken(path, pattern, {samples.END: 210_000})


@pytest.mark.parametrize("ignore_merges", [False, True])
def test_a_token_that_the_merges_do_not_produce(ignore_merges):
    vocab = {"a": 0, "b": 1, "c": 2, "ab": 3, "bc": 4, "abc": 5}
    model = tokenizers.models.BPE(
        vocab, [("a", "b"), ("b", "c"), ("a", "bc")], ignore_merges=ignore_merges
    )
    own = Tokenizer.from_str(tokenizers.Tokenizer(model).to_str())
    assert own.encode("abc").tolist() == ([5] if ignore_merges else [3, 2])


@pytest.mark.parametrize(
    ("part", "value", "name"),
    [
        ("model", {"type": "WordPiece", "vocab": {"a": 0}}, "WordPiece"),
        ("model", {"type": "Unigram", "vocab": [["a", 0.0]]}, "Unigram"),
        ("normalizer", {"type": "Precompiled", "precompiled_charsmap": ""}, "Precompiled"),
        ("pre_tokenizer", {"type": "UnicodeScripts"}, "UnicodeScripts"),
        ("decoder", {"type": "CTC"}, "CTC"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(tok, part, value, name):
    with pytest.raises(ValueError, match=name):
        Tokenizer.from_str(json.dumps(json.loads(tok.to_str()) | {part: value}))
