"""From raw text to vectors, neighbours and a plot: python neighbours.py corpus.txt out/ WORD..."""

import pathlib
import sys

from lexmill import Word2Vec

corpus, folder, words = sys.argv[1], pathlib.Path(sys.argv[2]), sys.argv[3:]
folder.mkdir(exist_ok=True)
wv = Word2Vec(lowercase=True, split="words").fit(corpus).wv
wv.save(folder / "vectors.lexmill")

neighbours = {word: [key for key, _ in wv.most_similar(word, topn=5)] for word in words}
for word, keys in neighbours.items():
    print(f"{word}:", *keys)
wv.plot([*words, *(key for keys in neighbours.values() for key in keys)], path=folder / "words.png")
