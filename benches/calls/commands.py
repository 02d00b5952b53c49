"""The commands, each in a process of its own."""

import functools
import os
import subprocess
import sys
from pathlib import Path

import lexmill
from harness import texts
from tagging import read

from . import Calls

COMMANDS = """
    bpe train corpus.txt -o t.json --vocab-size 20000
    bpe encode t.json corpus.txt > ids.txt
    bpe decode t.json ids.txt
    bpe count t.json corpus.txt
    embed train corpus.txt -o v.lexmill --min-count 1 --epochs 1
    embed similar v.lexmill one
    embed analogy v.lexmill one two three
    embed evaluate v.lexmill --analogies questions.txt
    embed plot v.lexmill one two three -o words.png
    embed convert v.lexmill v.txt
    crf train train.conll -o crf.lexmill
    crf tag crf.lexmill train.conll
    crf evaluate crf.lexmill train.conll
    crf inspect crf.lexmill
    demo
"""


def run(command: str) -> None:
    arguments, _, output = command.partition(" > ")
    with Path(output or os.devnull).open("wb") as file:
        subprocess.run(
            [sys.executable, "-m", "lexmill", *arguments.split()],
            stdout=file,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"LEXMILL_SIMD": lexmill.simd_level()},
            check=True,
        )


def calls(is_large: bool) -> Calls:
    lines = ["one two three four five\n", *texts("europe")[: 4000 if is_large else 1]]
    for name, content in (("corpus.txt", lines), ("questions.txt", ["one two three four"])):
        Path(name).write_text("".join(content), "utf-8")
    lexmill.write_conll(
        "train.conll", *(p[: 5000 if is_large else 3] for p in read("ner", "train"))
    )
    for command in map(str.strip, COMMANDS.strip().splitlines()):
        yield " ".join(["lexmill", *command.split()[:2]]), functools.partial(run, command)
