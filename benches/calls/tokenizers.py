"""Beside tokenizers 0.23, the one peer that has every call. The model has o200k's pattern."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tokenizers
from tokenizers.decoders import DecodeStream

from harness import texts
from lexmill import Ragged, Tokenizer

from . import Calls


def calls(is_large: bool) -> Calls:
    mixed = [text for name in ("europe", "code", "cjk") for text in texts(name)[::20]]
    batch = mixed if is_large else ["A few words.", "Y unas más."]
    text, size = "\n".join(batch[:300]), 30_000 if is_large else 300
    own = Tokenizer.train(batch, vocab_size=size, pattern="o200k", special_tokens=["<eos>"])
    content, words = own.to_str(), [f"<{index}>" for index in range(1000 if is_large else 1)]
    peer, padder = (tokenizers.Tokenizer.from_str(content) for _ in range(2))
    padder.enable_truncation(256)
    padder.enable_padding()
    trainer = tokenizers.trainers.BpeTrainer(vocab_size=size, show_progress=False)
    ids, ragged = own.encode(text).tolist(), own.encode_batch(batch)
    rows, token = ragged.tolist(), own.id_to_token(100) or ""
    vocab, merges = peer.model.save(".")
    Path("texts.txt").write_text("".join(batch), "utf-8")
    for path in ("t.json", "t.lexmill"):
        own.save(path)
    ranks = own.save_tiktoken("t.tiktoken")
    ragged.save("ids.bin")

    def both(method: str, *args: Any, theirs: str = "") -> tuple[str, Any, Any]:
        ours, other = getattr(own, method), getattr(peer, theirs or method)
        return f"Tokenizer.{method}", lambda: ours(*args), lambda: other(*args)

    def adding(method: str) -> tuple[str, Any, Any]:
        """Each side gets a tokenizer that lacks the words."""
        return (
            f"Tokenizer.{method}, with loading",
            lambda: getattr(Tokenizer.from_str(content), method)(words),
            lambda: getattr(tokenizers.Tokenizer.from_str(content), method)(words),
        )

    def steps(step: Callable[[int], Any]) -> list[Any]:
        return list(map(step, ids[:20_000]))

    yield (
        "Tokenizer.train",
        lambda: Tokenizer.train(batch, vocab_size=size, pattern="o200k"),
        lambda: tokenizers.Tokenizer.from_str(content).train_from_iterator(batch, trainer),
    )
    yield "Tokenizer.load", lambda: Tokenizer.load("t.json"), lambda: peer.from_file("t.json")
    yield "Tokenizer.load, own file", lambda: Tokenizer.load("t.lexmill")
    yield both("from_str", content)
    yield "Tokenizer.from_tiktoken", lambda: Tokenizer.from_tiktoken("t.tiktoken", **ranks)
    yield (
        "Tokenizer.from_vocab_merges",
        lambda: Tokenizer.from_vocab_merges(vocab, merges),
        lambda: tokenizers.ByteLevelBPETokenizer(vocab, merges),
    )
    yield both("save", "saved.json")
    yield "Tokenizer.save_tiktoken", lambda: own.save_tiktoken("saved.tiktoken")
    yield both("to_str")
    yield both("get_vocab")
    yield both("token_to_id", token)
    yield both("id_to_token", 100)
    yield adding("add_tokens")
    yield adding("add_special_tokens")
    yield both("encode", text)
    yield both("encode_with_offsets", text, theirs="encode")
    yield "Tokenizer.tokenize", lambda: own.tokenize(text), lambda: peer.encode(text).tokens
    yield both("encode_batch", batch, theirs="encode_batch_fast")
    yield both("encode_batch_with_offsets", batch, theirs="encode_batch")
    yield both("count_tokens", batch, theirs="encode_batch_fast")
    yield (
        "Tokenizer.encode_padded",
        lambda: own.encode_padded(batch, max_length=256),
        lambda: np.array([row.ids for row in padder.encode_batch_fast(batch)]),
    )
    yield "Tokenizer.pack", lambda: own.pack(batch, 256)
    yield "Tokenizer.encode_files", lambda: own.encode_files("texts.txt", "out.bin")
    yield both("decode", ids)
    yield both("decode_batch", rows)
    yield (
        "Tokenizer.decode_stream",
        lambda: steps(own.decode_stream().step),
        lambda: steps(lambda id_, stream=DecodeStream(): stream.step(peer, id_)),  # noqa: B008
    )
    matrix, order = own.pack(batch, 16), np.arange(len(ragged))[::-1]
    yield "Ragged.tolist", ragged.tolist
    yield "Ragged.take", lambda: ragged.take(order)
    yield "Ragged.select", lambda: ragged.select(ragged.ids > 100)
    yield "Ragged.blocks", lambda: list(ragged.blocks())
    yield "Ragged.from_matrix", lambda: Ragged.from_matrix(matrix)
    yield "Ragged.save", lambda: ragged.save("saved.bin")
    yield "Ragged.load", lambda: Ragged.load("ids.bin")
