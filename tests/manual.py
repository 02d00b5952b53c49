"""Runs the code of the manual's pages, on small stand-ins for the files that they name."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import samples
from lexmill import write_conll

PAGES = [samples.ROOT / "README.md", *sorted((samples.ROOT / "docs").glob("*.md"))]
HEAVY = re.compile(r"\b(torch|ray|datasets|transformers)\b")
WORDS = "king queen man woman paris france rome italy berlin germany new york"


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE
    )


def write_inputs(folder):
    lines = [*(" ".join(text.split()) for text in samples.texts()[:1500]), *[WORDS] * 30]
    (folder / "corpus.txt").write_text("\n".join(lines), "utf-8")
    (folder / "corpus.jsonl").write_text(
        "".join(json.dumps({"text": line}) + "\n" for line in lines)
    )
    (folder / "questions.txt").write_text(": royal\nman king woman queen\n")
    for seed, part in enumerate(["train", "dev", "test"]):
        write_conll(folder / f"{part}.conll", *samples.tagged(100, seed))


def run_page(page, folder, heavy):
    """Runs the Python blocks as one program, and the lines that call `lexmill`."""
    write_inputs(folder)
    code = [block for block in blocks(page, "python") if heavy or not HEAVY.search(block)]
    commands = re.findall(r"^(?:.*\| )?lexmill .*", "".join(blocks(page, "sh")), re.MULTILINE)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    options = {"cwd": folder, "env": os.environ | {"PATH": path, "MPLBACKEND": "agg"}}
    programs = [[sys.executable, "-c", "\n".join(code)]]
    if os.name == "posix":
        programs.append(["sh", "-ec", "\n".join(commands)])
    for command in programs:
        done = subprocess.run(command, capture_output=True, text=True, **options)
        assert done.returncode == 0, done.stderr


def run_example(name, folder, *arguments):
    command = [sys.executable, samples.ROOT / "examples" / name, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, cwd=folder)
    assert done.returncode == 0, done.stderr
    return done.stdout
