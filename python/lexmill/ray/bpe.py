"""BPE from sharded counts, and tokenizing a Ray Data set."""

from collections.abc import Iterable
from typing import Any, Unpack

from .._job import Job
from .._types import Path, Source
from ..bpe.encoding import Options
from ..bpe.tokenizer import Tokenizer
from ..bpe.training import TrainSettings, new_trainer, string_list
from ..embed.reading import Counts
from .cluster import Cluster, Shard, shards


class _Counter:
    def __init__(self, threads: int) -> None:
        self._job = Job(threads, False)

    def count(self, shard: Shard, settings: TrainSettings) -> Counts:
        trainer = new_trainer(**settings)
        trainer.count(shard.parts(takes_items=False), self._job)
        return trainer.export_counts()


def train_tokenizer(
    source: Source | None = None,
    *,
    workers: int,
    files: Iterable[Path] | None = None,
    field: str | None = None,
    encoding: str | None = None,
    threads: int | None = None,
    **settings: Unpack[TrainSettings],
) -> Tokenizer:
    """`Tokenizer.train`, with the counting shared among `workers`. The merges are the same."""
    settings["special_tokens"] = string_list(settings.get("special_tokens", ()), "special_tokens")
    trainer = new_trainer(**settings)
    own = shards(source, workers, files, field, encoding)
    with Cluster(_Counter, workers, threads) as cluster:
        for counts in cluster.call("count", settings, each=own):
            trainer.add_counts(counts)
    with Job() as job:
        return Tokenizer(trainer.learn(job))


def encode(
    dataset: Any,
    tokenizer: Tokenizer,
    field: str = "text",
    output: str = "input_ids",
    add_special_tokens: bool = True,
    **options: Unpack[Options],
) -> Any:
    """Sets a column of token ids in a Ray Data set, by `map_batches` on Arrow blocks.

    With a `seed`, blocks of the same texts get the same dropout.
    """
    options = {"threads": 1, "progress": False, **options}

    def add_ids(batch: Any) -> Any:
        import pyarrow as pa

        ragged = tokenizer.encode_batch(batch[field], add_special_tokens, **options)
        others = batch.select([name for name in batch.column_names if name != output])
        ids = pa.LargeListArray.from_arrays(ragged.offsets, ragged.ids)
        return others.append_column(output, ids)

    return dataset.map_batches(add_ids, batch_format="pyarrow", batch_size=None)
