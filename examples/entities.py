"""From a CoNLL file and vectors to entities: python entities.py train.conll vectors.lexmill TEXT"""

import sys

from lexmill import CRF, KeyedVectors, read_conll

labelled, vectors, text = sys.argv[1:]
# Raw text has only words, so any other column is left out of training.
sentences, labels = read_conll(labelled, columns=[0])
tagger = CRF(templates="ner", vectors=KeyedVectors.load(vectors)).fit(sentences, labels)
for entity in tagger.tag_text(text).entities:
    print(entity.label, entity.start, entity.end, f"{entity.confidence:.2f}", entity.text)
