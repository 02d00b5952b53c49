"""Each engine on two threads, beside itself on one."""

import functools
import math
import multiprocessing
from collections.abc import Iterator
from multiprocessing.connection import Connection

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


def in_two_processes(are_together: bool) -> Trial:
    """Two encoders with a thread each share nothing, so this is what the machine itself allows."""
    context = multiprocessing.get_context("fork")

    def serve(pipe: Connection) -> None:
        call, _ = trial("encode_batch", 1)
        pipe.send("ready")
        pipe.recv()
        result = call()
        pipe.send(len(result))
        # Ending now would take a core from the other.
        pipe.recv()

    pipes, far_ends = zip(context.Pipe(), context.Pipe(), strict=True)
    for pipe, far_end in zip(pipes, far_ends, strict=True):
        context.Process(target=serve, args=(far_end,), daemon=True).start()
        pipe.recv()

    def call() -> None:
        for group in [pipes] if are_together else zip(pipes):
            for pipe in group:
                pipe.send("go")
            for pipe in group:
                pipe.recv()

    return call, unjudged


def amdahl(speed_up: float) -> str:
    serial = max(2 / speed_up - 1, 0)
    return f"{serial:.0%} serial; {math.floor(1 / (serial + (1 - serial) / 32))}x predicted"


def cases() -> Iterator[Case]:
    for job in JOBS:
        threads = {"lexmill": 2, "one thread": 1}
        contenders = {name: functools.partial(trial, job, own) for name, own in threads.items()}
        yield Case(job, contenders, 1.8, enough_seconds=150, remark=amdahl)
    orders = {"lexmill": True, "in turn": False}
    contenders = {name: functools.partial(in_two_processes, own) for name, own in orders.items()}
    yield Case("encode_batch in two processes", contenders, enough_seconds=150)
