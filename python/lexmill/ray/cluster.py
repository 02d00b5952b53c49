"""A set of actors that each hold one shard."""

import dataclasses
import functools
import os
import pathlib
from collections.abc import Iterable, Iterator
from typing import Any

from .. import _sources
from .._extras import require
from .._types import Path, Source
from ..ragged import Ragged

ray = require("ray", "ray")


class WorkerLostError(ConnectionError):
    """A worker died. The checkpoint, if there is one, holds the last whole epoch."""


def _check_count(workers: int) -> None:
    if workers < 1:
        raise ValueError(f"workers must be at least 1, not {workers}")


class Cluster:
    """Starts `count` actors of a class, and ends them on leaving its `with` block."""

    def __init__(self, worker: type, count: int, threads: int | None) -> None:
        _check_count(count)
        if not ray.is_initialized():
            ray.init()
        share = ray.cluster_resources().get("CPU", 1) / count
        smallest = min(
            node["Resources"].get("CPU") or share for node in ray.nodes() if node["Alive"]
        )
        threads = threads or max(1, int(min(share, smallest)))
        # Asking for CPUs that other actors hold would wait for ever.
        free = ray.available_resources().get("CPU", 0) / count
        cpus = min(threads, int(free)) or int(50 * free) / 100
        actor = ray.remote(num_cpus=cpus, scheduling_strategy="SPREAD")(worker)
        self.actors = [actor.remote(threads) for _ in range(count)]

    def __enter__(self) -> Cluster:
        return self

    def __exit__(self, *_: object) -> None:
        for actor in self.actors:
            ray.kill(actor)

    def call(self, method: str, *shared: Any, each: Iterable[Any] | None = None) -> Iterator[Any]:
        """Starts a method on every actor, with its item of `each` first. Gives the results."""
        stored = list(map(ray.put, shared))
        own = [()] * len(self.actors) if each is None else [(item,) for item in each]
        pairs = zip(self.actors, own, strict=True)
        return self._results([getattr(actor, method).remote(*a, *stored) for actor, a in pairs])

    @staticmethod
    def _results(pending: list[Any]) -> Iterator[Any]:
        try:
            while pending:
                yield ray.get(pending.pop(0))
        except (ray.exceptions.RayActorError, ray.exceptions.ObjectLostError) as error:
            raise WorkerLostError(
                "a worker died, so training stopped; with checkpoint= set, load that file and call "
                "lexmill.ray.fit again with resume=True"
            ) from error
        except ray.exceptions.RayTaskError as error:
            raise error.cause from error


@dataclasses.dataclass
class Shard:
    """One worker's part of a source."""

    data: Any = None
    files: list[pathlib.Path] = dataclasses.field(default_factory=list)
    #: Which of how many shares of the files is this worker's.
    share: tuple[int, int] = (0, 1)
    field: str | None = None
    encoding: str | None = None

    def parts(self, takes_items: bool) -> Iterable[Any]:
        if self.data is None:
            return _sources.file_parts(self.files, self.field, self.encoding, share=self.share)
        if not hasattr(self.data, "iter_batches"):
            return (_sources.sentence_parts if takes_items else _sources.data_parts)(self.data)
        batches = self.data.iter_batches(batch_format="pyarrow", batch_size=None)
        name = "text" if self.field is None else self.field
        return (part for batch in batches for part in _sources.data_parts(batch[name]))


def shards(
    source: Source | None,
    count: int,
    files: Iterable[Path] | None = None,
    field: str | None = None,
    encoding: str | None = None,
) -> list[Shard]:
    """Call it before a `Cluster` takes the CPUs, which a data set needs for its tasks."""
    _check_count(count)
    shard = functools.partial(Shard, field=field, encoding=encoding)
    if isinstance(source, str | os.PathLike) or files is not None:
        paths = [path.resolve() for path in _sources.corpus_files(source, files)]
        paths.sort(key=lambda path: path.stat().st_size)
        return [shard(files=paths, share=(index, count)) for index in range(count)]
    data: Any = source
    if hasattr(data, "iter_batches"):
        if encoding is not None:
            raise TypeError("encoding= is for files; a Ray Data set is decoded as it is read")
        # `split` deals out whole blocks, of which there may be only one.
        rows = (data := data.materialize()).count()
        ends = [rows * part // count for part in range(1, count + 1)]
        return [shard(own) for own in data.split_at_indices(ends)[:count]]
    _sources.corpus_parts(data, None, field, encoding)
    is_column = hasattr(data, "shape") or _sources.arrow_column(data) is not None
    data = data if is_column or isinstance(data, Ragged) else list(data)
    return [shard(data[index::count]) for index in range(count)]
