import collections
import itertools
import json

import numpy as np
import pytest
import tokenizers
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Regex, models, pre_tokenizers, trainers

import pipelines
import samples
from lexmill import Tokenizer, _native
from lexmill._job import Job
from lexmill.bpe.training import new_trainer


def reference(splitter, path=None, **settings):
    tokenizer = tokenizers.Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = splitter
    trainer = trainers.BpeTrainer(show_progress=False, **settings)
    if path:
        tokenizer.train([str(path)], trainer)
    else:
        tokenizer.train_from_iterator(samples.texts(), trainer)
    model = json.loads(tokenizer.to_str())["model"]
    return model["vocab"], list(map(tuple, model["merges"]))


@pytest.mark.parametrize("pattern", [None, pipelines.CL100K, pipelines.O200K, r"\S+|\s"])
@pytest.mark.parametrize(
    "settings",
    [
        {"vocab_size": 3000, "special_tokens": [samples.END, "<s>"]},
        {"vocab_size": 50_000},
        {"vocab_size": 50_000, "min_frequency": 5},
        {"vocab_size": 2000, "max_token_length": 5},
    ],
)
def test_the_merges_are_the_references(pattern, settings):
    own = Tokenizer.train(iter(samples.texts()), pattern=pattern, **settings)
    splitter = pipelines.BYTES
    if pattern:
        split = pre_tokenizers.Split(Regex(pattern), "isolated")
        splitter = pre_tokenizers.Sequence([split, pipelines.BARE_BYTES])
    expected = reference(splitter, initial_alphabet=pre_tokenizers.ByteLevel.alphabet(), **settings)
    assert (own.get_vocab(), own.merges) == expected


@pytest.mark.parametrize("threads", [1, 5])
def test_a_file_is_fed_by_line(tmp_path, threads, simd):
    path = tmp_path / "corpus.txt"
    path.write_bytes("\n".join(samples.texts()).encode())
    own = Tokenizer.train(path, vocab_size=1000, threads=threads)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    assert (
        own.merges
        == reference(pipelines.BYTES, path, vocab_size=1000, initial_alphabet=alphabet)[1]
    )


def textbook(words, vocab, count):
    """Recounts every pair for every merge. `vocab` is the alphabet, in order of id."""
    merges = []
    for _ in range(count):
        pairs = collections.Counter(pair for word in words for pair in itertools.pairwise(word))
        if not pairs:
            break
        best = min(pairs, key=lambda pair: (-pairs[pair], *map(vocab.index, pair)))
        merges.append(best)
        vocab.append("".join(best))
        for word in words:
            for at in range(len(word)):
                if tuple(word[at : at + 2]) == best:
                    word[at : at + 2] = ["".join(best)]
    return merges


@given(st.lists(st.text("abc", min_size=1, max_size=12), min_size=1, max_size=30))
def test_against_the_textbook(words):
    merges = Tokenizer.train(words, vocab_size=280).merges
    assert merges == textbook(list(map(list, words)), list("abc"), len(merges))


def test_characters_with_an_end_of_word_mark():
    corpus = ["low"] * 5 + ["lower"] * 2 + ["newest"] * 6 + ["widest"] * 3
    own = Tokenizer.train([" ".join(corpus)], vocab_size=25, end_of_word_suffix="</w>")
    vocab = list(own.get_vocab())[: 25 - len(own.merges)]
    assert own.merges == textbook(
        [[*w[:-1], w[-1] + "</w>"] for w in corpus], vocab, len(own.merges)
    )
    theirs = tokenizers.Tokenizer.from_str(own.to_str())
    assert own.tokenize("lowest new? low") == theirs.encode("lowest new? low").tokens
    assert own.decode(own.encode("lowest low")) == "lowest low"


def test_extending_keeps_the_ids_and_learns_the_new_text(tok):
    text = "zyxglorp wuffleby " * 50
    more = Tokenizer.train(
        [text], base=tok, vocab_size=tok.vocab_size + 30, special_tokens=["<new>"]
    )
    assert tok.get_vocab().items() <= more.get_vocab().items()
    assert len(more.encode(" zyxglorp<new>")) == 2
    theirs = tokenizers.Tokenizer.from_str(more.to_str())
    assert more.encode(text + "<new> the").tolist() == theirs.encode(text + "<new> the").ids


def test_a_pair_that_occurs_more_than_two_to_the_32_times():
    trainer = new_trainer(vocab_size=258)
    trainer.add_counts((_native.Keys(["xy", "ab", "abab"]), np.array([2**33 + 5, 2**33, 3])))
    assert trainer.learn(Job()).merges == [("a", "b"), ("x", "y")]


@pytest.mark.parametrize(
    ("source", "settings", "error", "message"),
    [
        ([], {}, ValueError, "empty"),
        (["some text"], {"vocab_size": 10}, ValueError, "vocab_size=10"),
        (["some text"], {"vocab_size": 2**40}, ValueError, "limit"),
        (["some text"], {"pattern": "("}, ValueError, "pattern"),
        (["some text"], {"special_tokens": "<s>"}, TypeError, "list"),
        (["some text"], {"size": 5}, TypeError, "vocab_size"),
        ([__file__], {}, ValueError, "files="),
        ("absent.txt", {}, FileNotFoundError, "absent.txt"),
    ],
)
def test_bad_input(source, settings, error, message):
    with pytest.raises(error, match=message):
        Tokenizer.train(source, **settings)


def test_extending_a_model_with_no_splitter():
    file = json.loads(pipelines.both("llama2")[0].to_str())
    file["model"]["merges"] = []
    base, words = Tokenizer.from_str(json.dumps(file)), ["किताब", "สวัสดี"]
    base.add_tokens(["xyzzy"])
    text = f"{words[0]}, {words[1]} axyzzy bxyzzy cxyzzy"
    more = Tokenizer.train([text] * 9, base=base, vocab_size=len(base) + 100)
    assert more.tokenize(f"{words[0]}, {words[1]}") == [f"▁{words[0]}", ",", f"▁{words[1]}"]
    assert more.decode(more.encode("qxyzzy", False)) == "qxyzzy"
    theirs = tokenizers.Tokenizer.from_str(more.to_str())
    assert more.encode(text).tolist() == theirs.encode(text).ids
