"""From raw text to a tokenizer to packed batches: python packed_batches.py corpus.txt out/"""

import pathlib
import sys

import torch

from lexmill import Ragged, Tokenizer

END = "<|endoftext|>"


class Windows(torch.utils.data.Dataset):
    """Rows of `length` tokens. Each worker maps the token file instead of copying it."""

    def __init__(self, tokens: Ragged, length: int) -> None:
        self.tokens, self.length = tokens, length

    def __len__(self) -> int:
        return len(self.tokens.ids) // self.length

    def __getitem__(self, row: int) -> torch.Tensor:
        ids = self.tokens.ids[row * self.length : (row + 1) * self.length]
        return torch.from_numpy(ids.astype("int64"))


if __name__ == "__main__":
    corpus, folder = sys.argv[1], pathlib.Path(sys.argv[2])
    folder.mkdir(exist_ok=True)
    tok = Tokenizer.train(corpus, vocab_size=8000, special_tokens=[END])
    tok.save(folder / "tokenizer.json")
    tokens = tok.encode_files(corpus, folder / "train.bin", end_token=END)
    loader = torch.utils.data.DataLoader(Windows(tokens, 256), 8, shuffle=True, num_workers=2)
    batch = next(iter(loader))
    print(tuple(batch.shape), repr(tok.decode(batch[0, :20])))
