"""Divides raw text into sentences of tokens, roughly as the usual treebanks do."""

import functools
import itertools
import re
import unicodedata

import numpy as np

from .._types import Integers

#: `WORD` stands for a character of a word.
_TOKEN = r"""(
    (?:https?://|www\.)[^\s<>"]*[^\s<>".,;:!?')\]]
  | [\w.+-]{1,64}@\w[\w-]*(?:\.[\w-]+)+
  | (?:[^\W\d]\.){2,}
  | (?: Mrs?|Ms|Dr|Prof|Sra?|St|Jr|Inc|Ltd|Corp|Co|vs|[A-HJ-Z]
      | Mt|Gen|Sen|Gov|Rep|Rev|Col|Lt|Sgt|Capt )\.(?=\s)
  | (?:Jan|Feb|Aug|Sept?|Oct|Nov|Dec)\.(?=\s\d)
  | \d+(?:[.,:/]\d+)+
  | WORD{1,20}?(?=n['’]t\b) | n['’]t\b | (?<=\w)['’](?:s|re|ve|ll|d|m)\b
  | [\#@]?WORD+(?:(?:[-&\u200c\u200d]|['’](?!(?:s|re|ve|ll|d|m)\b))WORD+)*
  | \.{2,} | -{2,} | [!?]+ | \S
)"""
#: After a full stop, and any closing marks, that no lower-case word follows; or at a blank line.
#: Chinese and Japanese leave no space after theirs.
_SENTENCE_END = r"""[.!?…]["'”’)\]]*(?=\s+[^\sa-z])|[。！？]+[”’)\]」』）]*|\n[ \t\r]*(?=\n)"""
#: No text is wrapped into longer lines.
_WIDEST_WRAPPED = 160


@functools.cache
def _patterns() -> tuple[re.Pattern[str], re.Pattern[str]]:
    # `\w` leaves out combining marks, without which many scripts would fall apart. Those from
    # U+FE00 on mostly belong to emoji.
    chars = map(chr, range(0x300, 0xFE00))
    marks = "".join(char for char in chars if unicodedata.category(char) in ("Mn", "Mc"))
    token = _TOKEN.replace("WORD", rf"[\w{marks}]")
    return re.compile(token, re.VERBOSE), re.compile(_SENTENCE_END)


def _deliberate_breaks(text: str) -> list[int]:
    """The line ends that do not come from wrapping, as the next word had room on the line."""
    lines = text.split("\n")
    lengths = sorted(filter(None, map(len, lines))) or [0]
    width = lengths[3 * len(lengths) // 4]
    ends = itertools.accumulate(len(line) + 1 for line in lines)
    return [
        end
        for end, (line, following) in zip(ends, itertools.pairwise(lines), strict=False)
        for word in following.split(None, 1)[:1]
        if len(line) + 1 + len(word) < 0.8 * width or len(line) > _WIDEST_WRAPPED
    ]


def split_phrase(phrase: str) -> list[str]:
    """The tokens that a phrase has within a sentence."""
    return _patterns()[0].findall(phrase + " ")


def split_text(text: str) -> tuple[list[list[str]], Integers]:
    """The sentences, and the start and end of each token among the characters."""
    token, sentence_end = _patterns()
    parts = token.split(text)
    words = parts[1::2]
    spans = np.cumsum(np.fromiter(map(len, parts), np.int64))[:-1].reshape(-1, 2)
    cuts = {0, len(words)}
    if breaks := _deliberate_breaks(text):
        cuts.update(np.searchsorted(spans[:, 0], breaks).tolist())
    for found in sentence_end.finditer(text):
        after = int(np.searchsorted(spans[:, 0], found.start(), side="right"))
        # The stop of an abbreviation, or one in a URL, is part of its token.
        if after and not (words[after - 1][0].isalnum() and found[0][0] in ".。！？"):
            cuts.add(int(np.searchsorted(spans[:, 0], found.end())))
    return [words[start:end] for start, end in itertools.pairwise(sorted(cuts))], spans
