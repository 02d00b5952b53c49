"""Times every public call and command on a tiny input and a large one, beside its peer.

These are single runs in one process. They find calls that are out of line; `run.py` measures.
"""

import argparse
import gc
import inspect
import os
import re
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import Any

import click

import embedding
import lexmill
import lexmill.torch
from calls import commands, taggers, tokenizers, vectors
from lexmill.cli import main as command_line
from run import duration, ratio

#: They need a network or a cluster, or only read or set a setting.
UNTIMED = {"Tokenizer.from_pretrained", "set_simd_level", "simd_level", "simd_levels"}
PARTS = {"Encoder": "Tokenizer", "VectorTable": "KeyedVectors", "SimilarityQueries": "KeyedVectors"}


def public_names() -> Iterator[str]:
    """Methods go by the class that defines them."""
    for name in lexmill.__all__:
        value = getattr(lexmill, name)
        if inspect.isclass(value):
            for kind in (kind for kind in value.__mro__ if kind.__module__.startswith("lexmill")):
                members = (member for member in vars(kind) if not member.startswith("_"))
                owner = PARTS.get(kind.__name__, kind.__name__)
                yield from (f"{owner}.{m}" for m in members if callable(getattr(kind, m)))
        elif callable(value):
            yield name
    yield from (f"chain.{name}" for name in lexmill.chain.__all__ if name.islower())
    for name, group in command_line.commands.items():
        verbs = group.commands if isinstance(group, click.Group) else [""]
        yield from (f"lexmill {name} {verb}".strip() for verb in verbs)


def seconds(call: Callable[[], Any]) -> float:
    """The first run if it is long enough to tell, else the median of several."""
    # Otherwise a collection of all the inputs would fall on whichever call set it off.
    gc.freeze()
    times: list[float] = []
    while not times or (sum(times) < 0.1 and len(times) < 200):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def cells(own: Callable[[], Any], peer: Callable[[], Any] | None = None) -> list[str]:
    ours = seconds(own)
    return [duration(ours), ratio(seconds(peer) / ours) if peer else ""]


def at_avx2(own: Callable[[], Any], *_: object) -> str:
    if "avx2" not in lexmill.simd_levels():
        return ""
    lexmill.set_simd_level("avx2")
    taken = seconds(own)
    lexmill.set_simd_level(lexmill.simd_levels()[0])
    return duration(taken)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regex for the calls")
    embedding.prepare()
    pattern, timed = parser.parse_args().pattern, set(UNTIMED)
    print("| call | tiny | ratio | large | ratio | large, AVX2 |\n" + "| --- " * 6 + "|")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for table in (tokenizers, vectors, taggers, commands):
            results: dict[str, list[str]] = {}
            for is_large in (False, True):
                for name, *contenders in table.calls(is_large):
                    timed.add(name.split(",")[0])
                    if re.search(pattern, name):
                        results.setdefault(name, []).extend(cells(*contenders))
                        results[name] += [at_avx2(*contenders)] if is_large else []
            for name, row in results.items():
                print(f"| `{name}` | {' | '.join(row)} |", flush=True)
    if missing := sorted(set(public_names()) - timed):
        raise SystemExit(f"not timed: {', '.join(missing)}")


if __name__ == "__main__":
    os.environ["MPLBACKEND"] = "agg"
    main()
