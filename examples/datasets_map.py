"""Tokenizing a Hugging Face data set: python datasets_map.py tokenizer.json corpus.txt"""

import pathlib
import sys

import datasets
import pyarrow as pa

from lexmill import Tokenizer


def add_ids(batch: pa.Table, tok: Tokenizer) -> pa.Table:
    # Arrow in and Arrow out, so no Python object is made for a text or an id.
    ragged = tok.encode_batch(batch["text"])
    return batch.append_column(
        "input_ids", pa.LargeListArray.from_arrays(ragged.offsets, ragged.ids)
    )


if __name__ == "__main__":
    tok = Tokenizer.load(sys.argv[1])
    lines = pathlib.Path(sys.argv[2]).read_text("utf-8").splitlines()
    data = datasets.Dataset.from_dict({"text": lines}).with_format("arrow")
    data = data.map(add_ids, batched=True, fn_kwargs={"tok": tok}).with_format(None)
    print(sum(map(len, data["input_ids"])), "tokens")
