"""Each engine on two threads, beside itself on one."""

import functools
import math
from collections.abc import Iterator

import embedding
import tagging
import tokenizing
from harness import Case, Trial, texts, unjudged

JOBS = [
    "BPE training",
    "BPE training, 2.2 GB",
    "encode_batch",
    "skip-gram",
    "CRF training, chunk",
    "CRF training, pos",
]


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
    corpus = job.split()[-1]
    model = CRF(templates=corpus, max_iterations=100, threads=threads)
    sentences, labels = tagging.read(corpus, "train")
    return lambda: model.fit(sentences, labels), unjudged


def amdahl(speed_up: float) -> str:
    serial = max(2 / speed_up - 1, 0)
    return f"{serial:.0%} serial; {math.floor(1 / (serial + (1 - serial) / 32))}x predicted"


def cases() -> Iterator[Case]:
    for job in JOBS:
        threads = {"lexmill": 2, "one thread": 1}
        contenders = {name: functools.partial(trial, job, own) for name, own in threads.items()}
        yield Case(job, contenders, 1.8, enough_seconds=150, remark=amdahl)
