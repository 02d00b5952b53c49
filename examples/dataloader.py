"""Tokenizing inside a DataLoader's workers: python dataloader.py tokenizer.json corpus.txt"""

import functools
import pathlib
import sys

import torch

from lexmill import Tokenizer


def collate(tok: Tokenizer, texts: list[str]) -> dict[str, torch.Tensor]:
    arrays = tok.encode_padded(texts, max_length=128, pad_to_multiple_of=8)
    return {name: torch.from_numpy(array) for name, array in arrays.items()}


if __name__ == "__main__":
    tok = Tokenizer.load(sys.argv[1])
    texts = pathlib.Path(sys.argv[2]).read_text("utf-8").splitlines()
    loader = torch.utils.data.DataLoader(
        texts, batch_size=32, num_workers=2, collate_fn=functools.partial(collate, tok)
    )
    print(sum(int(batch["attention_mask"].sum()) for batch in loader), "tokens")
