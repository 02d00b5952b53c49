"""Goes through every `unsafe` block on several threads, to be run under valgrind."""

import pickle
import tempfile
from pathlib import Path

import lexmill
import samples
from lexmill._native import MAP_FROM_BYTES

sentences, texts = samples.topics(6000), samples.texts()[-900:]
large = lexmill.Tokenizer.train([*texts, *map(str, range(10**5))], vocab_size=30_000)
tagger = lexmill.CRF().fit([[{"a": "first", "flag": True}, {"number": 0.5}]], [["p", "q"]])
assert tagger.predict(samples.self_emptying_dicts())[0][0] == "p"
for level in lexmill.simd_levels():
    lexmill.set_simd_level(level)
    models = [
        lexmill.Word2Vec(),
        lexmill.Word2Vec(sg=0, negative=1),
        lexmill.Word2Vec(objective="softmax"),
        lexmill.FastText(bucket=500),
        lexmill.GloVe(),
        lexmill.LanguageModel(),
    ]
    for model in models:
        model.set_params(vector_size=17, epochs=1, threads=3).fit(sentences)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "tokenizer")
        large.save(path)
        assert path.stat().st_size >= MAP_FROM_BYTES
        tokenizer = pickle.loads(pickle.dumps(lexmill.Tokenizer.load(path)))
        assert tokenizer.decode_batch(tokenizer.encode_batch(texts, threads=3)) == texts
    print(level, "is done")
