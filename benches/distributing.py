"""Skip-gram on a local Ray cluster. The workers share two cores, so only the quality says much."""

import functools
import statistics
from collections.abc import Iterator
from typing import Any

from embedding import SETTINGS, WORDS, model_quality
from harness import Case, Trial


def prepare() -> None:
    """The corpus is all that is needed."""


def trial(**options: Any) -> Trial:
    import ray

    import lexmill

    ray.init(address="local", include_dashboard=False, _node_ip_address="127.0.0.1")

    def judge(model: Any) -> str:
        ray.shutdown()
        megabytes, rounds = statistics.mean(model.traffic_) / 1e6, len(model.traffic_)
        return f"{model_quality(model)}; {rounds} rounds of {megabytes:.0f} MB"

    model = lexmill.Word2Vec(threads=1, **SETTINGS)
    return lambda: lexmill.ray.fit(model, WORDS, **options), judge


def cases() -> Iterator[Case]:
    few = [(4, combiner, 8) for combiner in ("sum", "mean", "orthogonal", "curvature")]
    defaults = [(workers, "curvature", 24) for workers in (4, 8)]
    for workers, combiner, rounds in [*few, (8, "orthogonal", 16), *defaults]:
        own = functools.partial(trial, workers=workers, combiner=combiner, rounds=rounds)
        yield Case(f"{workers} workers, {combiner}, {rounds} rounds", {"lexmill": own}, repeats=1)
