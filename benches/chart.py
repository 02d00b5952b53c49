"""Draws docs/speed.png from the tables of docs/benchmarks.md."""

import re
from pathlib import Path

from matplotlib.figure import Figure

DOCS = Path(__file__).parents[1] / "docs"
ROWS = {
    "train 32k on the corpora joined": "BPE training",
    "encode_batch, GPT-2, prose": "BPE encoding, GPT-2 on prose",
    "padded batches, prose, 128": "padded batches of 128 tokens",
    "skip-gram, d=100": "skip-gram",
    "CBOW": "CBOW",
    "fit on dicts, chunk": "CRF training, chunking",
    "tag words, ner": "tagging names from words",
    "torch layer, 9 labels, loss and gradient": "CRF layer for torch",
}

page, labels, ratios = (DOCS / "benchmarks.md").read_text("utf-8"), [], []
for row, label in ROWS.items():
    peer, ratio = re.findall(rf"\| {re.escape(row)} \|.*?\| (.*?):.*?\*\*(.*?)x", page)[0]
    labels.append(f"{label}, beside {peer}")
    ratios.append(float(ratio))

ax = Figure(figsize=(8, 3.2), layout="constrained").add_subplot()
ax.bar_label(ax.barh(labels, ratios, color="#2563a8"), [f"{r:g}x" for r in ratios], padding=3)
ax.axvline(1, color="#1f2933", linewidth=0.8)
ax.invert_yaxis()
ax.set_xlabel("times as fast as the fastest peer measured, on two cores")
ax.spines[["top", "right"]].set_visible(False)
ax.figure.savefig(DOCS / "speed.png", dpi=130)
