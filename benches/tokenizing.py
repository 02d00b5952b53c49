"""BPE: training, loading, encoding and decoding."""

import functools
import gzip
import importlib
import importlib.metadata
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from harness import CORPORA, DATA, SCRATCH, THREADS, Case, Trial, texts, unjudged

CORPUS_NAMES = ["prose", "code", "europe", "cjk", "short"]
ENCODERS = ["lexmill", "tokenizers 1", "gigatoken", "fastokens", "snaptokens"]
JOINED, RANKS = SCRATCH / "joined.txt", SCRATCH / "llama3.tiktoken"
HUB_MODELS = {"GPT-2": "openai-community/gpt2", "SmolLM2": "HuggingFaceTB/SmolLM2-135M-Instruct"}
SHARED_MODELS = ["Llama 2", "CLIP"]
#: They are timed on Llama 3's vocabulary, which is of the same size as DeepSeek's.
DEEPSEEK_PATTERNS = [
    r"\p{N}{1,3}",
    "[一-龥぀-ゟ゠-ヿ]+",
    "[!\"#$%&'()*+,\\-./:;<=>?@\\[\\\\\\]^_`{|}~][A-Za-z]+|[^\r\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+"
    "| ?[\\p{P}\\p{S}]+[\r\n]*|\\s*[\r\n]+|\\s+(?!\\S)|\\s+",
]


def model_path(model: str) -> Path:
    return SCRATCH / f"{model.lower().replace(' ', '').replace('-', '')}.json"


def prepare() -> None:
    from lexmill import Tokenizer

    def save(model: str, ranks: Path, *patterns: str) -> None:
        file = json.loads(Tokenizer.from_tiktoken(ranks, patterns[0]).to_str())
        first, last = file["pre_tokenizer"]["pretokenizers"]
        # As publishers' files spell it, which is the form that peers recognise.
        first |= {"behavior": "Isolated", "invert": False}
        others = [first | {"pattern": {"Regex": own}} for own in patterns[1:]]
        file["pre_tokenizer"]["pretokenizers"] = [first, *others, last]
        model_path(model).write_text(json.dumps(file, ensure_ascii=False, indent=2), "utf-8")

    if JOINED.exists() and model_path("DeepSeek").exists():
        return
    for model, name in HUB_MODELS.items():
        Tokenizer.from_pretrained(name).save(model_path(model))
    for model in SHARED_MODELS * (DATA / "tokenizers").exists():
        packed = DATA / "tokenizers" / f"{model_path(model).name}.gz"
        model_path(model).write_bytes(gzip.decompress(packed.read_bytes()))
    llamas = Path(str(importlib.metadata.distribution("llama-models").locate_file("llama_models")))
    RANKS.write_bytes((llamas / "llama3" / "tokenizer.model").read_bytes())
    save("Llama 3", RANKS, "cl100k")
    save("Llama 4", llamas / "llama4" / "tokenizer.model", "o200k")
    save("DeepSeek", RANKS, *DEEPSEEK_PATTERNS)
    with JOINED.open("w", encoding="utf-8", newline="") as joined:
        for corpus in CORPUS_NAMES:
            joined.writelines(f"{text}\n" for text in texts(corpus))


def loader(library: str, model: str) -> Callable[[], Any]:
    kind, path = importlib.import_module(library.split()[0]).Tokenizer, str(model_path(model))
    return {
        "lexmill": lambda: kind.load(path),
        "tokenizers 1": lambda: kind.from_file(path).compile(),
        "gigatoken": lambda: kind(path),
    }.get(library, lambda: kind.from_file(path))


def tokens(count: int) -> str:
    return f"{count:,} ids"


def train(library: str) -> Trial:
    module = importlib.import_module(library)
    if library == "lexmill":
        learn = module.Tokenizer.train
        return lambda: learn(JOINED, vocab_size=32_000, threads=THREADS), unjudged
    settings = {"vocab_size": 32_000, "pretokenizer": "bytelevel", "threads": THREADS}
    return lambda: module.train_bpe([str(JOINED)], **settings), unjudged


def load(library: str, model: str) -> Trial:
    open_model = loader(library, model)
    return lambda: open_model().encode("Hello"), unjudged


def batch(library: str, model: str, corpus: str, seen: bool = False) -> Trial:
    """Each library's quickest way from a list of str to ids."""
    data = texts(corpus)
    if library == "tiktoken":
        import tiktoken
        from tiktoken.load import load_tiktoken_bpe

        split = json.loads(model_path(model).read_bytes())["pre_tokenizer"]["pretokenizers"][0]
        ranks, pattern = load_tiktoken_bpe(str(RANKS)), split["pattern"]["Regex"]
        own = tiktoken.Encoding(model, pat_str=pattern, mergeable_ranks=ranks, special_tokens={})
        encode = functools.partial(own.encode_ordinary_batch, data, num_threads=THREADS)
        return encode, lambda rows: tokens(sum(map(len, rows)))
    tok = loader(library, model)()
    call, count = {
        "lexmill": (lambda: tok.encode_batch(data, False), lambda out: len(out.ids)),
        "tokenizers 1": (
            lambda: tok.encode_batch(data, add_special_tokens=False),
            lambda out: sum(len(row.ids) for row in out),
        ),
        "gigatoken": (lambda: tok.encode_batch(data), lambda out: len(out.layout.content)),
    }.get(library, (lambda: tok.encode_batch_flat(data), lambda out: len(out[0]) // 4))
    if seen:
        call()
    return call, lambda out: tokens(count(out))


def one_by_one(library: str, model: str) -> Trial:
    encode, data = loader(library, model)().encode, texts("short")

    def call() -> None:
        for text in data:
            encode(text)

    return call, lambda _: f"{len(data):,} calls"


def padded(library: str, corpus: str, length: int) -> Trial:
    """Batches of 32, to a matrix of ids, which is what a loader needs."""
    tok, data = loader(library, "GPT-2")(), texts(corpus)[:6400]
    batches = [data[start : start + 32] for start in range(0, len(data), 32)]
    if library == "lexmill":

        def encode(batch: list[str]) -> Any:
            return tok.encode_padded(batch, max_length=length, pad_id=0)["input_ids"]
    elif library == "gigatoken":

        def encode(batch: list[str]) -> Any:
            return tok.encode_batch_padded(batch, 0, max_length=length, truncate=True)[0]
    else:
        options = {}
        if library == "tokenizers 1":
            from tokenizers import Padding, Truncation

            options = {"padding": Padding(), "truncation": Truncation(length)}
        else:
            tok.enable_truncation(length)
            tok.enable_padding()

        def encode(batch: list[str]) -> Any:
            return np.array([row.ids for row in tok.encode_batch(batch, **options)])

    return lambda: sum(encode(batch).size for batch in batches), tokens


def decode(library: str) -> Trial:
    """From ids in the form that the library's own encoder gives."""
    tok, data = loader(library, "GPT-2")(), texts("prose")
    if library == "lexmill":
        ragged = tok.encode_batch(data)
        return lambda: tok.decode_batch(ragged), lambda out: "exact" * (out == data)
    if library == "gigatoken":
        arrays = [tok.encode(text) for text in data]
        return lambda: [
            tok.decode(row).decode() for row in arrays
        ], lambda out: "exact" * (out == data)
    rows = [row.ids for row in tok.encode_batch(data)]
    call = getattr(tok, "decode_batch", lambda rows: list(map(tok.decode, rows)))
    return lambda: call(rows), lambda out: "exact" * (out == data)


def file_to_file(library: str) -> Trial:
    tok, source, output = loader(library, "GPT-2")(), CORPORA / "prose.jsonl", SCRATCH / "ids.bin"
    output.unlink(missing_ok=True)
    if library == "lexmill":
        return lambda: len(tok.encode_files(source, output).ids), tokens
    from gigatoken import JsonlFileSource

    def call() -> int:
        ids = np.asarray(tok.encode_files(JsonlFileSource([str(source)])).layout.content.data)
        ids.astype(np.uint16).tofile(output)
        return len(ids)

    return call, tokens


def complete(library: str, feature: str) -> Trial:
    """What the fast peers lack."""
    tok, data = loader(library, "GPT-2")(), texts("prose")[:4000]
    if library == "lexmill" and feature == "offsets":
        return lambda: len(tok.encode_batch_with_offsets(data)[0].ids), tokens
    if library == "lexmill":
        return lambda: len(tok.encode_batch(data, dropout=0.1, seed=0).ids), tokens
    if feature == "offsets":
        return lambda: sum(map(len, tok.encode_batch(data))), tokens
    tok.model.dropout = 0.1
    return lambda: sum(map(len, tok.encode_batch_fast(data))), tokens


def case(
    name: str, target: float | None, libraries: list[str], trial: Callable[..., Trial], *args: Any
) -> Case:
    return Case(name, {own: functools.partial(trial, own, *args) for own in libraries}, target)


def cases() -> Iterator[Case]:
    yield case("train 32k on the corpora joined", 2, ["lexmill", "gigabpe"], train)
    models = ["GPT-2", "Llama 3", *["Llama 2"] * (DATA / "tokenizers").exists()]
    for model in models:
        libraries = ENCODERS + ["tiktoken"] * (model == "Llama 3")
        for corpus in CORPUS_NAMES:
            yield case(f"encode_batch, {model}, {corpus}", 2, libraries, batch, model, corpus)
    for model in ["Llama 4", "DeepSeek", "SmolLM2", *["CLIP"] * (DATA / "tokenizers").exists()]:
        for corpus in ("prose", "cjk"):
            yield case(f"encode_batch, {model}, {corpus}", None, ENCODERS, batch, model, corpus)
    for corpus in CORPUS_NAMES[:3]:
        yield case(
            f"the same text again, GPT-2, {corpus}", 1, ENCODERS, batch, "GPT-2", corpus, True
        )
    for model in models:
        yield case(f"one tweet a call, {model}", 2, ENCODERS, one_by_one, model)
    for corpus in ("short", "prose"):
        for length in (128, 1024):
            yield case(f"padded batches, {corpus}, {length}", 2, ENCODERS, padded, corpus, length)
    yield case("decode, prose", 2, ENCODERS, decode)
    for model in models:
        yield case(f"load tokenizer.json, {model}", 2, ENCODERS, load, model)
    yield case("file to file, prose", 2, ["lexmill", "gigatoken"], file_to_file)
    for feature in ("offsets", "dropout"):
        yield case(f"{feature}, prose", 15, ["lexmill", "tokenizers 0.23"], complete, feature)
