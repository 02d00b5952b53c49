"""Taggers: training, tagging, and the torch layer."""

import functools
import pickle
from collections.abc import Callable, Iterator
from typing import Any

from harness import CORPORA, DATA, SCRATCH, THREADS, Case, Trial, unjudged

SETTINGS: dict[str, dict[str, Any]] = {
    "chunk": {"algorithm": "lbfgs", "c2": 1.0},
    "ner": {"algorithm": "lbfgs", "c1": 0.1, "c2": 0.1, "max_iterations": 100},
    "pos": {"algorithm": "lbfgs", "c2": 0.1, "max_iterations": 100},
}
PEER = "sklearn-crfsuite"
TREEBANK = str(DATA / "tagged" / "en_ewt-ud-{}.conllu.gz")


def prepare() -> None:
    """The tagging rows use the models that the first training rows leave behind."""


def read(task: str, part: str) -> tuple[list[Any], list[Any]]:
    from lexmill import read_conll

    return read_conll(CORPORA / f"{task}.{part}.conll")


def features(sentence: list[Any]) -> list[dict[str, Any]]:
    """Features as sklearn-crfsuite's users write them: 15 to 24 a token."""
    words = [token if isinstance(token, str) else token[0] for token in sentence]
    tags = [] if isinstance(sentence[0], str) else ["<", "<", *(t[1] for t in sentence), ">", ">"]
    lower, dicts = ["<", "<", *map(str.lower, words), ">", ">"], []
    for at, word in enumerate(words):
        far_left, left, own, right, far_right = lower[at : at + 5]
        token = {
            "bias": 1.0,
            "w": own,
            "w-2": far_left,
            "w-1": left,
            "w+1": right,
            "w+2": far_right,
        }
        token |= {"p2": own[:2], "p3": own[:3], "s1": own[-1:], "s2": own[-2:], "s3": own[-3:]}
        token |= {"title": word.istitle(), "upper": word.isupper(), "digit": word.isdigit()}
        token["title-1"] = at > 0 and words[at - 1].istitle()
        if tags:
            a, b, c, d, e = tags[at : at + 5]
            token |= {"t-2": a, "t-1": b, "t": c, "t+1": d, "t+2": e}
            token |= {"t-1|t": f"{b}|{c}", "t|t+1": f"{c}|{d}", "t-1|t|t+1": f"{b}|{c}|{d}"}
            token["w-1|w"] = f"{left}|{own}"
        dicts.append(token)
    return dicts


def new_model(library: str, **settings: Any) -> Any:
    if library == "lexmill":
        from lexmill import CRF

        return CRF(threads=THREADS, **settings)
    from sklearn_crfsuite import CRF

    return CRF(**settings)


def score(task: str, predicted: Any) -> str:
    """Span F1 by seqeval, or accuracy."""
    from seqeval.metrics import accuracy_score, f1_score

    metric = accuracy_score if task == "pos" else f1_score
    return f"{100 * metric(read(task, 'test')[1], [list(labels) for labels in predicted]):.2f}"


def fit(library: str, task: str, settings: dict[str, Any], keep: bool = False) -> Trial:
    sentences, labels = read(task, "train")
    model, dicts = new_model(library, **settings), list(map(features, sentences))

    def judge(_: object) -> str:
        if keep:
            (SCRATCH / f"{task}.{library}.pickle").write_bytes(pickle.dumps(model))
        return score(task, model.predict(list(map(features, read(task, "test")[0]))))

    return lambda: model.fit(dicts, labels), judge


def fit_preset(task: str, **settings: Any) -> Trial:
    data, model = read(task, "train"), new_model("lexmill", templates=task, **settings)

    def judge(_: object) -> str:
        if not settings:
            (SCRATCH / f"{task}.preset.pickle").write_bytes(pickle.dumps(model))
        return score(task, model.predict(read(task, "test")[0]))

    return lambda: model.fit(*data), judge


def fit_treebank(with_vectors: bool) -> Trial:
    """UD English-EWT's universal tags. The vectors are trained before the clock starts."""
    from lexmill import Word2Vec, read_conll

    train, test = (read_conll(TREEBANK.format(part)) for part in ("train", "test"))
    vectors = Word2Vec().fit(CORPORA / "words.txt").wv if with_vectors else None
    model = new_model("lexmill", templates="pos", vectors=vectors)
    return lambda: model.fit(*train), lambda _: f"{100 * model.score(*test):.2f}"


def kept(task: str, trainer: str) -> Any:
    if not (path := SCRATCH / f"{task}.{trainer}.pickle").exists():
        raise SystemExit(f"this row uses the model of another; first run ROWS='fit.*{task}$'")
    with path.open("rb") as file:
        return pickle.load(file)


def tag(library: str, task: str, form: str) -> Trial:
    sentences = read(task, "test")[0]
    judge = functools.partial(score, task)
    if form == "words" and library == "lexmill":
        preset = kept(task, "preset")
        return lambda: preset.predict(sentences), judge
    model = kept(task, library)
    # Both open their model before the clock starts. The peer's is python-crfsuite's own.
    tag_one = model.predict_single if library == "lexmill" else model.tagger_.tag
    if form == "words":
        return lambda: model.predict(list(map(features, sentences))), judge
    dicts = list(map(features, sentences))
    return (lambda: model.predict(dicts) if form == "dicts" else list(map(tag_one, dicts))), judge


def layer(library: str, labels: int, task: str) -> Trial:
    """100 batches of 32 sequences of up to 64 steps."""
    import torch

    if library == "lexmill":
        from lexmill.torch import CRF
    else:
        from torchcrf import CRF
    torch.manual_seed(0)
    batches = [
        (
            torch.randn(32, 64, labels, requires_grad=True),
            torch.randint(labels, (32, 64)),
            torch.arange(64) < torch.randint(16, 65, (32, 1)),
        )
        for _ in range(100)
    ]
    crf = CRF(labels, batch_first=True)
    # torch's autograd starts its threads on first use, whichever layer asks.
    (batches[0][0].sum() * 0).backward()

    def learn() -> float:
        total = 0.0
        for batch in batches:
            loss = -crf(*batch)
            loss.backward()
            total += loss.item()
        return total

    def decode() -> int:
        with torch.no_grad():
            return sum(sum(map(sum, crf.decode(scores, mask))) for scores, _, mask in batches)

    return learn if task == "loss and gradient" else decode, lambda total: f"{total:.5g}"


def many_labels() -> Trial:
    """Brown's tags crossed with the word's length, cut to the 500 most frequent."""
    import collections

    sentences, tags = read("pos", "train")
    crossed = [
        [f"{t}{len(w)}" for w, t in zip(*pair, strict=True)]
        for pair in zip(sentences, tags, strict=True)
    ]
    counts = collections.Counter(label for labels in crossed for label in labels)
    kept = dict(counts.most_common(499))
    labels = [[label if label in kept else "other" for label in own] for own in crossed]
    model = new_model("lexmill", templates="pos", max_iterations=10)
    return lambda: model.fit(sentences, labels), unjudged


def both(
    trial: Callable[..., Trial], *args: Any, peer: str = PEER
) -> dict[str, Callable[[], Trial]]:
    return {library: functools.partial(trial, library, *args) for library in ("lexmill", peer)}


def cases() -> Iterator[Case]:
    for task, settings in SETTINGS.items():
        yield Case(f"fit on dicts, {task}", both(fit, task, settings, True), 10)
    yield Case("fit on dicts, ner, converged", both(fit, "ner", {"algorithm": "lbfgs"}), 10)
    sgd = {"algorithm": "l2sgd", "max_iterations": 30}
    yield Case("fit on dicts, chunk, SGD", both(fit, "chunk", sgd))
    perceptron = {"algorithm": "ap", "max_iterations": 20}
    yield Case("fit on dicts, chunk, perceptron", both(fit, "chunk", perceptron))
    for task in SETTINGS:
        yield Case(
            f"fit a preset by default, {task}", {"lexmill": functools.partial(fit_preset, task)}
        )
    early = functools.partial(fit_preset, "chunk", max_iterations=20)
    yield Case("fit a preset for 20 iterations, chunk", {"lexmill": early})
    for name, with_vectors in (("EWT", False), ("EWT with vectors", True)) * DATA.exists():
        own = functools.partial(fit_treebank, with_vectors)
        yield Case(f"fit a preset by default, {name}", {"lexmill": own}, repeats=1)
    for form, target in (("dicts", 4), ("words", 25), ("dicts, a sentence a call", 4)):
        for task in SETTINGS:
            yield Case(f"tag {form}, {task}", both(tag, task, form), target)
    for labels in (9, 45):
        for task in ("loss and gradient", "decode"):
            contenders = both(layer, labels, task, peer="pytorch-crf")
            yield Case(f"torch layer, {labels} labels, {task}", contenders, 15)
    yield Case("500 labels, 10 iterations", {"lexmill": many_labels}, repeats=1)
