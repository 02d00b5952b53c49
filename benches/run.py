"""Times lexmill beside its peers, each in a fresh process on two threads. Prints Markdown."""

import argparse
import importlib
import json
import math
import os
import re
import statistics
import subprocess
import sys
from typing import Any

from harness import SCRATCH, THREADS, Case, measure

SUITES = ["tokenizing", "embedding", "tagging", "scaling", "streaming", "distributing"]
#: These live in a second environment, because tokenizers 1.x and 0.23 exclude each other.
FAST_PEERS = ("tokenizers 1", "gigatoken", "gigabpe", "fastokens", "snaptokens")
THREAD_SETTINGS = ["RAYON_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"]


def run_once(python: str, suite: str, case: Case, contender: str) -> dict[str, Any] | None:
    command = [python, __file__, "--worker", suite, case.name, contender]
    environment = os.environ | dict.fromkeys(THREAD_SETTINGS, str(THREADS))
    done = subprocess.run(command, capture_output=True, text=True, env=environment, check=False)
    if done.returncode:
        print(f"{case.name}, {contender}: {done.stderr.strip()[-400:]}", file=sys.stderr)
        return None
    return json.loads(done.stdout.splitlines()[-1])


def deserves_a_run(name: str, runs: dict[str, list[Any]], enough_seconds: float) -> bool:
    """A contender is not repeated if it failed, has had its time, or is far from the best peer."""
    if not runs[name]:
        return True
    times = {own: [run["seconds"] for run in runs[own]] for own in runs if all(runs[own])}
    if name not in times or sum(times[name]) >= enough_seconds:
        return False
    peers = [min(times[own]) for own in times if own != "lexmill"]
    return name == "lexmill" or min(times[name]) <= 2 * min(peers)


def run_case(suite: str, case: Case, options: argparse.Namespace) -> dict[str, dict[str, Any]]:
    """Contenders take turns, so that a drift in the machine's speed falls on all of them."""
    runs: dict[str, list[Any]] = {n: [] for n in case.contenders if re.search(options.only, n)}
    for _ in range(min(case.repeats or options.repeats, options.repeats)):
        for name, results in runs.items():
            if deserves_a_run(name, runs, case.enough_seconds):
                python = options.fast_python if name.startswith(FAST_PEERS) else sys.executable
                results.append(run_once(python, suite, case, name))
    times = {name: sorted(run["seconds"] for run in own) for name, own in runs.items() if all(own)}
    return {
        name: runs[name][0] | {"seconds": statistics.median(own), "runs": list(map(duration, own))}
        for name, own in times.items()
    }


def duration(seconds: float) -> str:
    scale, unit = next(own for own in ((1, "s"), (1e-3, "ms"), (0, "µs")) if seconds >= own[0])
    return f"{float(f'{seconds / (scale or 1e-6):.3g}'):g} {unit}"


def ratio(value: float) -> str:
    """Rounded down, so that it never claims more than was measured."""
    return f"{math.floor(10 * value) / 10}x"


def row(case: Case, results: dict[str, dict[str, Any]]) -> str:
    """lexmill beside the fastest peer. The peer's memory is the least of any peer's."""
    own = results.get("lexmill")
    peers = {name: result for name, result in results.items() if name != "lexmill"}
    name = min(peers, key=lambda name: peers[name]["seconds"], default="")
    pair = [result for result in (own, peers.get(name)) if result]
    verdict, outcome = "", " / ".join(dict.fromkeys(result["quality"] for result in pair))
    if own and peers:
        value = peers[name]["seconds"] / own["seconds"]
        verdict = f"**{ratio(value)}**" + (" (short)" if value < (case.target or 0) else "")
        outcome = case.remark(value) if case.remark else outcome
    lightest = min((peer["megabytes"] for peer in peers.values()), default=None)
    cells = [
        case.name,
        duration(own["seconds"]) if own else "",
        f"{name}: {duration(peers[name]['seconds'])}" if peers else "",
        verdict,
        f"{case.target:g}x" if case.target else "",
        " / ".join(f"{size:.0f}" for size in (own and own["megabytes"], lightest) if size),
        outcome,
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regex for 'suite: row'")
    parser.add_argument("--only", default="", help="a regex for the contenders")
    parser.add_argument("--fast-python", default=sys.executable, help="has the fast tokenizers")
    parser.add_argument("--repeats", type=int, default=5, help="the most runs of a contender")
    parser.add_argument("--verbose", action="store_true", help="print every contender's runs")
    parser.add_argument("--worker", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.worker:
        suite, name, contender = options.worker
        case = next(c for c in importlib.import_module(suite).cases() if c.name == name)
        print(json.dumps(measure(case.contenders[contender])))
        return
    SCRATCH.mkdir(parents=True, exist_ok=True)
    for suite in SUITES:
        module = importlib.import_module(suite)
        cases = [c for c in module.cases() if re.search(options.pattern, f"{suite}: {c.name}")]
        if cases:
            module.prepare()
            print(f"\n| {suite} | lexmill | fastest peer | ratio | target | peak MB | result |")
            print("| --- " * 7 + "|", flush=True)
        for case in cases:
            results = run_case(suite, case, options)
            print(row(case, results), flush=True)
            for name, result in results.items() if options.verbose else ():
                print(f"    {name}: {result}", file=sys.stderr)


if __name__ == "__main__":
    main()
