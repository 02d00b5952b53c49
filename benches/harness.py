"""What a benchmark is, and how one contender is timed."""

import dataclasses
import json
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from corpora import DEFAULT_DIR

THREADS = 2
CORPORA = Path(os.environ.get("LEXMILL_CORPORA", DEFAULT_DIR))
#: Real tokenizers and treebanks that cannot be fetched. Rows that need them are skipped without.
DATA = Path(os.environ.get("LEXMILL_DATA", Path(__file__).parents[2] / "shared" / "data"))
SCRATCH = CORPORA / "scratch"

#: The call to time, and what judges its result afterwards.
type Trial = tuple[Callable[[], Any], Callable[[Any], str]]


@dataclasses.dataclass
class Case:
    """Each contender prepares a trial in a fresh process. A peer's name starts with its package."""

    name: str
    contenders: dict[str, Callable[[], Trial]]
    #: The ratio to the fastest peer that the project has set itself.
    target: float | None = None
    #: The most fresh processes for a contender, if fewer than `--repeats`.
    repeats: int | None = None
    #: A contender is not run again once its runs have taken this long.
    enough_seconds: float = 25
    #: What the ratio implies, in place of the contenders' results.
    remark: Callable[[float], str] | None = None


def texts(corpus: str) -> list[str]:
    with (CORPORA / f"{corpus}.jsonl").open(encoding="utf-8") as lines:
        return [json.loads(line)["text"] for line in lines]


def unjudged(_: object) -> str:
    return ""


def peak_megabytes() -> float:
    """Of the whole process, input included. Linux alone has this figure afresh after `exec`."""
    status = Path("/proc/self/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


def measure(prepare: Callable[[], Trial]) -> dict[str, Any]:
    call, judge = prepare()
    start = time.perf_counter()
    result = call()
    seconds, megabytes = time.perf_counter() - start, peak_megabytes()
    return {"seconds": seconds, "megabytes": megabytes, "quality": judge(result)}
