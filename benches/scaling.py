"""Each engine on two threads, beside itself on one."""

import functools
from collections.abc import Iterator

import embedding
import tagging
import tokenizing
from harness import Case, Trial, texts, unjudged


def prepare() -> None:
    tokenizing.prepare()


def trial(job: str, threads: int) -> Trial:
    from lexmill import CRF, Tokenizer, Word2Vec

    if job == "BPE training":
        return lambda: Tokenizer.train(tokenizing.JOINED, threads=threads), unjudged
    if job == "BPE training, 2.2 GB":
        return lambda: Tokenizer.train(files=[embedding.WORDS] * 30, threads=threads), unjudged
    if job == "encode_batch":
        tok, data = tokenizing.loader("lexmill", "GPT-2")(), texts("prose")
        return lambda: tok.encode_batch(data, threads=threads), unjudged
    if job == "skip-gram":
        return lambda: Word2Vec(threads=threads).fit(embedding.WORDS), unjudged
    model = CRF(templates="chunk", max_iterations=100, threads=threads)
    sentences, labels = tagging.read("chunk", "train")
    return lambda: model.fit(sentences, labels), unjudged


def cases() -> Iterator[Case]:
    for job in (
        "BPE training",
        "BPE training, 2.2 GB",
        "encode_batch",
        "skip-gram",
        "CRF training",
    ):
        contenders = {"lexmill": 2, "one thread": 1}
        yield Case(job, {n: functools.partial(trial, job, t) for n, t in contenders.items()}, 1.8)
