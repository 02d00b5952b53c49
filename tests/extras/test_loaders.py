"""The tokenizer with torch, datasets and transformers."""

import functools

import pytest
import torch
import transformers

import manual
import samples


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_workers_after_the_parent_has_encoded(tok, start, capfd):
    texts, encode = samples.texts(), functools.partial(tok.encode_padded, max_length=32)
    expected = [row[:32] for row in tok.encode_batch(texts, threads=2).tolist()]
    loader = torch.utils.data.DataLoader(
        texts, 64, num_workers=2, collate_fn=encode, multiprocessing_context=start, timeout=120
    )
    rows = [
        ids[mask > 0].tolist()
        for batch in loader
        for ids, mask in zip(*batch.values(), strict=True)
    ]
    assert (rows, capfd.readouterr().err) == (expected, "")


def test_transformers_loads_what_we_save(tok, tmp_path):
    tok.save(tmp_path / "tokenizer.json")
    other = transformers.PreTrainedTokenizerFast(tokenizer_file=str(tmp_path / "tokenizer.json"))
    assert other(samples.texts())["input_ids"] == tok.encode_batch(samples.texts()).tolist()


@pytest.mark.parametrize(("name", "limit"), [("dataloader.py", 128), ("datasets_map.py", None)])
def test_the_examples_count_the_same_tokens(tok, name, limit, tmp_path):
    manual.write_inputs(tmp_path)
    tok.save(tmp_path / "tokenizer.json")
    counts = tok.count_tokens((tmp_path / "corpus.txt").read_text("utf-8").splitlines())
    shown = manual.run_example(name, tmp_path, "tokenizer.json", "corpus.txt")
    assert shown == f"{counts.clip(0, limit).sum()} tokens\n"


def test_from_raw_text_to_packed_batches(tmp_path):
    manual.write_inputs(tmp_path)
    assert manual.run_example("packed_batches.py", tmp_path, "corpus.txt", "out").startswith(
        "(8, 256)"
    )
