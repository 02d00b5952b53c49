"""The same vocabulary on ten times the text: 2.2 GB beside 0.22 GB."""

import functools
from collections.abc import Iterator

import tokenizing
from embedding import WORDS
from harness import SCRATCH, THREADS, Case, Trial, unjudged

prepare = tokenizing.prepare


def trial(job: str, copies: int) -> Trial:
    from lexmill import Tokenizer, Word2Vec

    files, output = [WORDS] * copies, SCRATCH / "stream.bin"
    if job == "BPE training":
        return lambda: Tokenizer.train(files=files, threads=THREADS), unjudged
    if job == "skip-gram, one epoch":
        # Without the cut-off, every copy would lift more words into the vocabulary.
        model = Word2Vec(epochs=1, min_count=5 * copies, threads=THREADS)
        return lambda: model.fit(files=files), unjudged
    tok = tokenizing.loader("lexmill", "GPT-2")()
    return lambda: tok.encode_files(files, output, threads=THREADS), lambda _: output.unlink() or ""


def cases() -> Iterator[Case]:
    for job in ("BPE training", "encode_files", "skip-gram, one epoch"):
        for name, copies in (("0.22 GB", 3), ("2.2 GB", 30)):
            yield Case(
                f"{job}, {name}", {"lexmill": functools.partial(trial, job, copies)}, repeats=1
            )
