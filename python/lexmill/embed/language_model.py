"""A small causal language model."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from .. import _native
from .._job import Job
from .._model_file import Entries, Stored, to_json
from .._types import Array, Floats, Integers, Key
from ..ragged import Ragged
from .iterative import INPUT, OUTPUT, IterativeModel, Trainer, first_rows
from .reading import Counts
from .splitting import read_distinct

#: The first two keys. The boundary stands before a sentence and is predicted at its end.
BOUNDARY, UNKNOWN = 0, 1
_WORD_MARKS, _ITEM_MARKS = ["</s>", "<unk>"], [-1, -2]
#: One sentence may well have this many.
_FEW_UNKNOWN = 100
_BLOCK_SCORES = 1 << 23


class LanguageModel(IterativeModel):
    """The log-bilinear model of Mnih and Kavukcuoglu (2013), trained with NCE.

    P(w | context) ∝ unigram(w) · exp(h·output(w) + bias(w)), where h = Σₖ cₖ ⊙ wv[word k back].
    Rare words become "<unk>", and each sentence ends in "</s>". For integers these are -2 and -1.
    """

    #: How many previous tokens the model sees.
    window: int = 5
    #: Noise words for each prediction.
    negative: int = 28
    #: The learning rate at the start.
    alpha: float = 0.075
    min_alpha: float = 0.0001
    min_count: int = 2

    _ranges = IterativeModel._ranges | {
        "window": (1, 1000),
        "negative": (1, 10_000),
        "min_alpha": (0.0, 1e30),
    }

    @property
    def output_vectors(self) -> Floats:
        """The vectors of the words as they are predicted."""
        return self._outputs[:, :-1]

    def log_probs(self, sentences: Iterable[Any]) -> Ragged:
        """For each sentence, the exact natural log-probability of each token and of its end."""
        with self._job() as job:
            return self._log_probs(self._ids(sentences, job), job)

    def perplexity(self, sentences: Iterable[Any]) -> float:
        """exp of the mean negative log-probability of a token, sentence ends included.

        "<unk>" is so probable that unknown text scores well, so much of that is refused.
        """
        with self._job() as job:
            ids, counts = self._ids(sentences, job), np.asarray(self.wv.counts)
            unknown, usual = np.sum(ids.ids == UNKNOWN), counts[UNKNOWN] / max(counts.sum(), 1)
            if unknown > max((1 + usual) / 2 * len(ids.ids), _FEW_UNKNOWN):
                raise ValueError(
                    f"{unknown:,} of the {len(ids.ids):,} tokens are unknown to the model, which "
                    "makes the perplexity meaningless; for their scores, see log_probs"
                )
            values = self._log_probs(ids, job).ids
        if not len(values):
            raise ValueError("there are no sentences to score")
        return float(np.exp(-values.mean()))

    def next_log_probs(self, context: str | Sequence[Key] = ()) -> Array:
        """The log-probability of each key of `wv` after the start of a sentence, `context`."""
        scores = self._next_scores(self._ids([context], self._job()).ids.tolist())
        return scores - _log_sum_exp(scores[None].copy())[0]  # type: ignore[no-any-return]

    def sample(
        self,
        prompt: str | Sequence[Key] = (),
        max_tokens: int = 50,
        *,
        temperature: float = 1.0,
        seed: int | None = None,
    ) -> list[Key]:
        """Draws the tokens that follow `prompt`, to the end of the sentence. None is "<unk>"."""
        if not temperature > 0:
            raise ValueError(f"temperature must be positive, not {temperature}")
        rng = np.random.default_rng(seed)
        history = self._ids([prompt], self._job()).ids.tolist()
        start = len(history)
        while len(history) - start < max_tokens:
            # The largest of the scores plus Gumbel noise is a draw from their softmax.
            noisy = self._next_scores(history) / temperature + rng.gumbel(size=len(self.wv))
            noisy[UNKNOWN] = -np.inf
            if (token := int(noisy.argmax())) == BOUNDARY:
                break
            history.append(token)
        return [self.wv._keys[token] for token in history[start:]]

    def _ids(self, sentences: Iterable[Any], job: Job) -> Ragged:
        words, members = read_distinct(sentences, self.wv._splitting, self.wv._keys, job)
        rows = self.wv._keys.find_all(words)
        return Ragged(np.where(rows < 0, UNKNOWN, rows)[members.ids], members.offsets)

    def _log_probs(self, ids: Ragged, job: Job) -> Ragged:
        window = len(self._places)
        # `window` boundaries go before each sentence. The first also ends the one before.
        text = np.insert(ids.ids, np.repeat(ids.offsets, window), BOUNDARY)
        offsets = ids.offsets + np.arange(len(ids) + 1)
        sentence_of = np.repeat(np.arange(len(ids)), ids.lengths + 1)
        places = np.arange(offsets[-1]) + window + sentence_of * (window - 1)
        values = np.empty(len(places))
        for block in _blocks(len(places), _BLOCK_SCORES // len(self.wv)):
            contexts = text[places[block, None] - 1 - np.arange(window)]
            scores = self._scores(contexts)
            chosen = scores[np.arange(len(scores)), text[places[block]]]
            values[block] = chosen - _log_sum_exp(scores)
            job.report("scoring", "tokens", block.start, len(places))
        return Ragged(values, offsets)

    def _next_scores(self, history: list[int]) -> Array:
        window = len(self._places)
        context = ([BOUNDARY] * window + history[-window:])[: -window - 1 : -1]
        return self._scores(np.array([context]))[0].astype(np.float64)  # type: ignore[no-any-return]

    def _scores(self, contexts: Integers) -> Floats:
        """Unnormalised log-probabilities. Column k of `contexts` is the word k + 1 places back."""
        hidden = np.ones((len(contexts), self._outputs.shape[1]), np.float32)
        hidden[:, :-1] = (self.wv.vectors[contexts] * self._places).sum(axis=1)
        scores: Floats = hidden @ self._outputs.T
        return scores

    def _vocabulary(self, corpus: _native.Corpus, known: _native.Keys | None, job: Job) -> Counts:
        counted = corpus.counts()
        marks = _native.Keys(_ITEM_MARKS if counted[0].has_items else _WORD_MARKS)
        keys, counts = self._select(counted, known or marks)
        counts[UNKNOWN] += counted[1].sum() - counts.sum()
        counts[BOUNDARY] += corpus.sentence_count(job)
        return keys, counts

    def _input_counts(self, keys: _native.Keys, *counts: Integers) -> list[Array]:
        return [np.append(own, [own.sum()] * self.window) for own in counts]

    def _trainer(
        self, corpus: _native.Corpus, vocabulary: Counts, job: Job
    ) -> _native.EmbeddingTrainer:
        corpus.restrict(vocabulary, UNKNOWN, job)
        # The engine's scores are relative to the unigram distribution, which the stored bias holds.
        self._log_prior = np.log(vocabulary[1].clip(1) / vocabulary[1].sum()).astype(np.float32)
        fixed = {"architecture": "causal", "objective": "nce", "shrink_windows": False}
        options = {**self._saved_params(), **fixed, "ns_exponent": 1, "sample": 0}
        return _native.EmbeddingTrainer.sampled(to_json(options), corpus, None, job)

    def _put_weights(self, trainer: Trainer, keys: _native.Keys) -> None:
        if len(self._places) != self.window:
            raise ValueError("window has changed since training; use fit to start afresh")
        outputs = self._outputs.copy()
        outputs[:, -1] -= self._log_prior[: len(outputs)]
        trainer.set_rows(INPUT, *first_rows(self.wv.vectors))
        trainer.set_rows(INPUT, len(keys) + np.arange(self.window), self._places)
        trainer.set_rows(OUTPUT, *first_rows(outputs))

    def _take_weights(self, vocabulary: Counts, inputs: Floats, outputs: Floats, job: Job) -> None:
        keys, counts = vocabulary
        outputs[:, -1] += self._log_prior
        self._set_vectors(keys, inputs[: len(keys), :-1], counts)
        self._places, self._outputs = inputs[len(keys) :, :-1].copy(), outputs

    def _export(self) -> tuple[dict[str, Any], Entries]:
        facts, entries = super()._export()
        return facts, {**entries, "places": self._places, "output_rows": self._outputs}

    def _restore(self, stored: Stored) -> None:
        super()._restore(stored)
        size = self.wv.vector_size
        self._places = stored.array("places", np.float32, None, size)
        self._outputs = stored.array("output_rows", np.float32, len(self.wv), size + 1)


def _blocks(total: int, size: int) -> Iterator[slice]:
    return (slice(start, start + max(size, 16)) for start in range(0, total, max(size, 16)))


def _log_sum_exp(scores: Array) -> Array:
    """By row. Overwrites `scores`."""
    largest = scores.max(axis=1)
    scores -= largest[:, None]
    total: Array = np.exp(scores, out=scores).sum(axis=1)
    return largest + np.log(total, dtype=np.float64)  # type: ignore[no-any-return]
