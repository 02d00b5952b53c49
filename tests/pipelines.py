"""Tokenizers in the shape of each popular model, trained by `tokenizers` itself, and real ones."""

import functools
import gzip
import json

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, trainers
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre
from tokenizers import processors as post

import lexmill
import samples

CL100K = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_LEAD, _TAIL = r"[^\r\n\p{L}\p{N}]?", r"(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
O200K = (
    rf"{_LEAD}{_UPPER}*{_LOWER}+{_TAIL}|{_LEAD}{_UPPER}+{_LOWER}*{_TAIL}|\p{{N}}{{1,3}}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
DEEPSEEK = [
    r"\p{N}{1,3}",
    "[一-龥぀-ゟ゠-ヿ]+",
    "[!\"#$%&'()*+,\\-./:;<=>?@\\[\\\\\\]^_`{|}~][A-Za-z]+|[^\r\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+"
    "| ?[\\p{P}\\p{S}]+[\r\n]*|\\s*[\r\n]+|\\s+(?!\\S)|\\s+",
]
CLIP = (
    r"<\|startoftext\|>|<\|endoftext\|>|'s|'t|'re|'ve|'m|'ll|'d|[\p{L}]+|[\p{N}]|[^\s\p{L}\p{N}]+"
)
SPECIALS = ["<unk>", "<s>", "</s>", samples.END]
BYTES = pre.ByteLevel(add_prefix_space=False)
BARE_BYTES = pre.ByteLevel(add_prefix_space=False, use_regex=False)
WITH_START = post.TemplateProcessing("<s> $A", "<s> $A <s>:1 $B:1", special_tokens=[("<s>", 1)])
ROBERTA = post.RobertaProcessing(("</s>", 2), ("<s>", 1), add_prefix_space=False)
MARK_SPACES = norm.Replace(" ", "▁")
UNMARK = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]


def _split(*patterns):
    return pre.Sequence([*(pre.Split(Regex(own), "isolated") for own in patterns), BARE_BYTES])


def _train(splitter, alphabet, model, normalizer=None, **settings):
    tokenizer = Tokenizer(models.BPE(**model))
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, splitter
    settings |= {"special_tokens": SPECIALS, "initial_alphabet": alphabet, "show_progress": False}
    tokenizer.train_from_iterator(samples.texts(), trainers.BpeTrainer(vocab_size=2000, **settings))
    return tokenizer


def _bytes(splitter=BYTES, processor=None, normalizer=None, added=(), suffix=None, **model):
    suffixed = {"end_of_word_suffix": suffix, "unk_token": "<unk>"} if suffix else {}
    settings = {"end_of_word_suffix": suffix} if suffix else {}
    tokenizer = _train(splitter, pre.ByteLevel.alphabet(), model | suffixed, normalizer, **settings)
    tokenizer.post_processor, tokenizer.decoder = processor, decoders.ByteLevel()
    tokenizer.add_tokens(list(added))
    return tokenizer


def _sentencepiece(normalizer, splitter, decoder, fallback=True):
    model = {"unk_token": "<unk>", "fuse_unk": True, "byte_fallback": fallback}
    file = json.loads(_train(pre.Metaspace(), ["▁"], model, limit_alphabet=110).to_str())
    vocab, merges = file["model"]["vocab"], file["model"]["merges"]
    for token in [*(f"<0x{byte:02X}>" for byte in range(256)), "▁▁", "▁▁▁▁"]:
        vocab.setdefault(token, len(vocab))
    merges += [["▁", "▁"], ["▁▁", "▁▁"]]
    tokenizer = Tokenizer.from_str(json.dumps(file))
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, splitter
    tokenizer.post_processor, tokenizer.decoder = WITH_START, decoder
    return tokenizer


def _shared(name):
    path = samples.real(samples.DATA, f"tokenizers/{name}.json.gz")
    return Tokenizer.from_str(gzip.decompress(path.read_bytes()).decode())


def _hub(name):
    return Tokenizer.from_file(str(samples.from_hub(name)))


_STRIPPED = decoders.Sequence([*UNMARK, decoders.Strip(" ", 1, 0)])
_FLAGGED = [
    AddedToken("<mask>", lstrip=True, special=True),
    AddedToken("ing", single_word=True),
    AddedToken("12", rstrip=True),
    AddedToken("É", normalized=True, lstrip=True, rstrip=True),
]
SHAPES = {
    "gpt2": lambda: _bytes(processor=post.ByteLevel(trim_offsets=False)),
    "roberta": lambda: _bytes(processor=ROBERTA, added=_FLAGGED[:1]),
    "prefix space": lambda: _bytes(pre.ByteLevel(add_prefix_space=True), post.ByteLevel()),
    "neox": lambda: _bytes(BYTES, post.ByteLevel(), norm.NFC(), [" " * n for n in range(8, 1, -1)]),
    "smollm2": lambda: _bytes(pre.Sequence([pre.Digits(individual_digits=True), BYTES])),
    "llama3": lambda: _bytes(_split(CL100K), WITH_START, ignore_merges=True),
    "qwen": lambda: _bytes(_split(CL100K.replace("{1,3}", "")), normalizer=norm.NFC()),
    "gpt-oss": lambda: _bytes(_split(O200K), ignore_merges=True),
    "deepseek": lambda: _bytes(_split(*DEEPSEEK), WITH_START),
    "look-behind": lambda: _bytes(_split(r"(?<=a)b+|\w+(?=\.)|\s")),
    "classes": lambda: _bytes(_split(r"[[:upper:]][[:alpha:]]*|\w+|[^\w\s]+")),
    "whitespace": lambda: _bytes(pre.Sequence([pre.Whitespace(), BARE_BYTES])),
    "words": lambda: _bytes(
        pre.Sequence([pre.WhitespaceSplit(), BARE_BYTES]),
        normalizer=norm.Sequence([norm.NFD(), norm.StripAccents()]),
    ),
    "flags": lambda: _bytes(
        normalizer=norm.Sequence([norm.NFKC(), norm.Lowercase()]), added=_FLAGGED
    ),
    "clip": lambda: _bytes(
        pre.Sequence([pre.Split(Regex(CLIP), "removed", invert=True), BYTES]),
        ROBERTA,
        norm.Sequence([norm.NFC(), norm.Replace(Regex(r"\s+"), " "), norm.Lowercase()]),
        suffix="</w>",
    ),
    "llama2": lambda: _sentencepiece(
        norm.Sequence([norm.Prepend("▁"), MARK_SPACES]), None, _STRIPPED
    ),
    "mistral": lambda: _sentencepiece(
        None, pre.Metaspace(prepend_scheme="first", split=False), _STRIPPED
    ),
    "gemma": lambda: _sentencepiece(
        MARK_SPACES, pre.Split(" ", "merged_with_previous"), decoders.Sequence(UNMARK)
    ),
    "metaspace": lambda: _sentencepiece(norm.NFKD(), pre.Metaspace(), decoders.Metaspace(), False),
}
REAL = {
    "real gpt2": lambda: _hub("openai-community/gpt2"),
    "real roberta": lambda: _hub("FacebookAI/roberta-base"),
    "real smollm2": lambda: _hub("HuggingFaceTB/SmolLM2-135M-Instruct"),
    "real whisper": lambda: _hub("openai/whisper-tiny"),
    "real llama2": lambda: _shared("llama2"),
    "real mistral": lambda: _shared("mistral"),
    "real clip": lambda: _shared("clip"),
}
ALL = SHAPES | REAL


@functools.cache
def both(name):
    """lexmill's tokenizer and the reference's, from one file."""
    text = ALL[name]().to_str()
    return lexmill.Tokenizer.from_str(text), Tokenizer.from_str(text)
