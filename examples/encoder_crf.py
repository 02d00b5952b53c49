"""A CRF over a Hugging Face encoder: python encoder_crf.py FacebookAI/roberta-base train.conll"""

import sys

import torch
import transformers

import lexmill

name, labelled = sys.argv[1:]
sentences, labels = lexmill.read_conll(labelled, columns=[0])
classes = sorted({label for own in labels for label in own})

torch.manual_seed(0)
tok = lexmill.Tokenizer.from_pretrained(name)
encoder = transformers.AutoModel.from_pretrained(name)
head = torch.nn.Linear(encoder.config.hidden_size, len(classes))
allowed = lexmill.chain.constraints(classes, "BIO")
crf = lexmill.torch.CRF(len(classes), batch_first=True, constraints=allowed)


def score(batch: list[list[str]]) -> tuple[torch.Tensor, torch.Tensor]:
    """The emissions, and a mask of each word's first token. The CRF skips the others."""
    spaced = [[f" {word}" for word in words] for words in batch]
    arrays = tok.encode_padded(spaced, is_split_into_words=True)
    inputs = {key: torch.from_numpy(array) for key, array in arrays.items()}
    words = inputs.pop("word_ids")
    return head(encoder(**inputs).last_hidden_state), (words >= 0) & (words != words.roll(1, 1))


rates = [(encoder, 3e-5), (head, 1e-2), (crf, 1e-2)]
optimizer = torch.optim.AdamW([{"params": part.parameters(), "lr": lr} for part, lr in rates])
for start in list(range(0, len(sentences), 16)) * 3:
    emissions, mask = score(sentences[start : start + 16])
    flat = [classes.index(label) for own in labels[start : start + 16] for label in own]
    tags = torch.zeros_like(mask, dtype=torch.long).masked_scatter(mask, torch.tensor(flat))
    optimizer.zero_grad()
    (-crf(emissions, tags, mask, reduction="token_mean")).backward()
    optimizer.step()

with torch.no_grad():
    predicted = [[classes[tag] for tag in path] for path in crf.decode(*score(sentences[:64]))]
print(f"F1 on the first training sentences: {lexmill.evaluate_tags(labels[:64], predicted).f1:.3f}")
