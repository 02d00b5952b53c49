import itertools
import pickle
import random
import textwrap

import numpy as np
import pytest
import usaddress
from seqeval import metrics
from seqeval import scheme as schemes

import samples
from lexmill import CRF, HMM, chain, evaluate_tags

X, Y = samples.tagged()
SENTENCE = ["Ada", "flew", "Oslo", "Bay"]


@pytest.fixture(scope="module", params=["crf", "edges", "hmm"])
def unsure(request):
    models = {
        "crf": CRF(c2=20),
        "edges": CRF(templates=["ner", "edge:shape[0]"], c2=20),
        "hmm": HMM(),
    }
    return models[request.param].fit(X[:30], Y[:30])


def test_every_answer_fits_one_distribution(unsure):
    paths = list(map(list, itertools.product(unsure.classes_, repeat=4)))
    chances = dict(
        zip(map(tuple, paths), unsure.probability([SENTENCE] * len(paths), paths), strict=True)
    )
    assert sum(chances.values()) == pytest.approx(1, abs=1e-4)

    def chance(*fixed):
        return sum(
            p for path, p in chances.items() if all(path[at] == label for at, label in fixed)
        )

    ranked = sorted(chances, key=chances.get, reverse=True)
    assert unsure.predict([SENTENCE]) == [list(ranked[0])]
    best = unsure.predict_nbest([SENTENCE], n=6)[0]
    assert [p for _, p in best] == pytest.approx([chances[path] for path in ranked[:6]], abs=1e-5)
    assert [p for _, p in best] == pytest.approx(
        [chances[tuple(path)] for path, _ in best], abs=1e-5
    )
    for at, marginals in enumerate(unsure.predict_marginals([SENTENCE])[0]):
        assert marginals == pytest.approx(
            {own: chance((at, own)) for own in unsure.classes_}, abs=1e-5
        )
    fixed = [[None, "B-LOC", None, None]]
    assert unsure.predict([SENTENCE], fixed=fixed) == [
        list(next(p for p in ranked if p[1] == "B-LOC"))
    ]
    assert unsure.probability([SENTENCE], fixed)[0] == pytest.approx(chance((1, "B-LOC")), abs=1e-5)
    spans = unsure.predict_spans([[], SENTENCE])[1]
    assert spans
    for span in spans:
        labels = [(at, ranked[0][at]) for at in range(span.start, span.end)]
        assert span.confidence == pytest.approx(chance(*labels), abs=1e-5)


def test_saving_and_pickling(unsure, tmp_path):
    unsure.save(tmp_path / "model")
    for copy in (type(unsure).load(tmp_path / "model"), pickle.loads(pickle.dumps(unsure))):
        assert copy.predict_marginals(X[:9]) == unsure.predict_marginals(X[:9])


def relabel(labels, scheme):
    def new(before, label, after):
        kind, continues = label[1:], after == f"I{label[1:]}"
        if scheme == "IOB1":
            return f"I{kind}" if label[0] == "B" and before[1:] != kind else label
        return label if label == "O" or continues else {"B": "S", "I": "E"}[label[0]] + kind

    return (
        labels
        if scheme == "BIO"
        else [list(map(new, ["O", *own[:-1]], own, [*own[1:], "O"], strict=True)) for own in labels]
    )


@pytest.mark.parametrize("scheme", ["BIO", "BIOES", "IOB1"])
def test_the_scheme_is_inferred_and_never_broken(scheme):
    labels = relabel([*Y, ["B-PER", "B-PER"]], scheme)
    model = CRF().fit([*X, ["Ada", "Bo"]], labels)
    scores = evaluate_tags(labels[:-1], model.predict(X), strict=True)
    assert (model.scheme_, scores.scheme, scores.f1) == (scheme, scheme, 1)
    for path, _ in model.predict_nbest([SENTENCE], n=5000)[0]:
        both = [
            evaluate_tags([path], [path], strict=strict, scheme=scheme) for strict in (False, True)
        ]
        assert both[0].support == both[1].support


def test_custom_constraints():
    model = CRF(forbidden=[(None, "O"), ("B-PER", "O")]).fit(X, Y)
    for labels in model.predict(X):
        assert labels[0] != "O"
        assert ("B-PER", "O") not in itertools.pairwise(labels)
    with pytest.raises(ValueError, match="sentence 0"):
        model.predict([["a"]], fixed=[["O"]])
    assert model.set_params(forbidden=()).predict(X) == Y


def test_raw_text(tagger):
    text = "So 😀\n\nwe heard that Dr. Ada  Byron flew to Saint-Denis. today Bo can't go."
    tagged = tagger.tag_text(text)
    assert [token.text for token in tagged][5:] == [
        *(
            "Dr.",
            "Ada",
            "Byron",
            "flew",
            "to",
            "Saint-Denis",
            ".",
            "today",
            "Bo",
            "ca",
            "n't",
            "go",
            ".",
        )
    ]
    assert all(text[own.start : own.end] == own.text for own in [*tagged, *tagged.entities])
    assert ("Saint-Denis", "LOC") in [entity[:2] for entity in tagged.entities]
    assert tagger.tag_text(" ") == []


def test_an_explanation_adds_up(unsure):
    sentence = X[0]
    labels, reasons = unsure.predict([sentence])[0], unsure.explain(iter(sentence))
    free = pickle.loads(pickle.dumps(unsure)).set_params(scheme=None)
    assert len(reasons) == len(sentence)
    for at, why in enumerate(reasons):
        logs = free.log_probability(
            [sentence] * 2, [labels, [*labels[:at], why.rival, *labels[at + 1 :]]]
        )
        lead = sum(part.score - part.rival_score for part in why.contributions)
        assert (why.label, lead) == (labels[at], pytest.approx(logs[0] - logs[1], abs=1e-3))


def test_awkward_sentences(tagger):
    assert tagger.predict(iter([X[0], [], X[1]])) == [Y[0], [], Y[1]]
    assert tagger.predict([]) == []
    marginals = tagger.predict_proba([["Word"] * 100_000])[0]
    np.testing.assert_allclose(marginals.sum(axis=1), 1, atol=1e-5)
    for wrong in (X[0], "Raw text", samples.as_dicts(X)[0], samples.as_dicts(X)):
        with pytest.raises(TypeError):
            tagger.predict(wrong)


def test_a_tagger_records_the_columns_that_it_needs():
    pairs = [[(word, word[:1]) for word in own] for own in X]
    model = CRF(templates="ner").fit(pairs, Y)
    for wrong, message in [(X, "2 columns"), (pairs[0], "one sentence")]:
        with pytest.raises(TypeError, match=message):
            model.predict(wrong)
    with pytest.raises(ValueError, match=r"columns=\[0\]"):
        model.tag_text("Raw text.")
    assert CRF(templates="pos").fit(pairs, Y).predict(X) == Y


def test_a_crfsuite_model(tmp_path):
    addresses = [
        "123 Main St. Suite 100 Chicago, IL 60601",
        "PO Box 7, Apt 4B North Elm and 5th Ave",
    ]
    sentences = [usaddress.tokens2features(usaddress.tokenize(address)) for address in addresses]
    CRF.load(usaddress.MODEL_PATH).save(tmp_path / "own")
    model, theirs = CRF.load(tmp_path / "own"), usaddress.TAGGER
    for sentence in sentences:
        assert model.predict_single(sentence) == theirs.tag(sentence)
        for at, marginals in enumerate(model.predict_marginals_single(sentence)):
            assert marginals == pytest.approx(
                {own: theirs.marginal(own, at) for own in marginals}, abs=1e-5
            )


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("roles", "scheme"), [("BI", "IOB2"), ("BI", "IOB1"), ("BIES", "IOBES")])
@pytest.mark.parametrize("strict", [False, True])
def test_scores_are_seqevals(roles, scheme, strict):
    rng, labels = (
        random.Random(0),
        ["O", "O", *(f"{r}-{kind}" for r in roles for kind in ("A", "B-C"))],
    )
    true = [rng.choices(labels, k=rng.randrange(7)) for _ in range(500)]
    predicted = [[rng.choice([label] * 20 + labels) for label in own] for own in true]
    scores = evaluate_tags(true, predicted, strict=strict, scheme=scheme)
    mode = {"mode": "strict", "scheme": getattr(schemes, scheme)} if strict else {}
    report = metrics.classification_report(true, predicted, output_dict=True, **mode)
    assert scores.accuracy == metrics.accuracy_score(true, predicted)
    overall = (scores.precision, scores.recall, scores.f1, scores.support)
    for name, found in [*scores.per_label.items(), ("micro avg", overall)]:
        assert found == pytest.approx(tuple(report[name].values())), name


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("true", "predicted"),
    [
        ("B-X I-X O B-Y O O", "O O O B-Y 0 O"),
        ("B-X I-X O B-Y 0 O", "O O O B-Y O O"),
        ("B-X O O O", "O O 0 1"),
        ("B_X I_X O B_Y O O", "B_X O O B_Y O O"),
        ("B_X I_X O B_Y O", "B_X I_X O B_Y B-X"),
        ("I_X I_X O I_Y", "I_X O O I_Y"),
        ("B O O B O", "B O O O O"),
        ("O O", "O O"),
    ],
)
def test_odd_labels_never_turn_span_scores_into_token_scores(true, predicted):
    pair = [true.split()], [predicted.split()]
    assert evaluate_tags(*pair).f1 == pytest.approx(metrics.f1_score(*pair))


def test_a_stray_label_is_no_constraint_and_fails_strict_scores():
    words, labels = [["Ne", "w", "York", "is"]], [["B-LOC", "X", "I-LOC", "O"]]
    assert CRF().fit(words, labels).predict(words) == labels
    with pytest.raises(ValueError, match="'X' belongs to no scheme"):
        evaluate_tags(labels, labels, strict=True)


def test_a_warm_start_on_no_spans_keeps_the_scheme():
    model = CRF(warm_start=True).fit(X, relabel(Y, "IOB1")).set_params(max_iterations=1)
    assert model.fit([["hello"]], [["O"]]).scheme_ == "IOB1"


def test_plain_labels_known_words_and_the_table(tmp_path):
    words = {"sentences": [["a", "b", "c", "d"]], "training": [[("a", "x"), ("c", "x")]]}
    scores = evaluate_tags([["NN", "NN", "IN", "$"]], [["NN", "BE", "IN", "$"]], **words)
    assert (scores.scheme, scores.accuracy, scores.f1) == (None, 0.75, 0.75)
    assert (scores.known_accuracy, scores.unknown_accuracy) == (1, 0.5)
    assert scores.per_label["NN"] == (1, 0.5, 2 / 3, 2)
    assert "on unknown words 50.00" in str(scores)
    assert scores.confusion[scores.labels.index("NN"), scores.labels.index("BE")] == 1
    assert len(scores.plot_confusion(path=tmp_path / "confusion.png").texts) == 4
    with pytest.raises(ValueError, match="sentence 1"):
        evaluate_tags([["a"], ["a"]], [["a"], []])


@pytest.mark.parametrize(
    "templates",
    [
        [
            "ner",
            "edge:shape[0]",
            "rare:suffix2[0]",
            "|".join(f"lower[{at}]" for at in range(-6, 6)),
        ],
        ["U0:%x[-1,0]", "U0:%x[1,0]", "U1:%x[0,0]/%x[1,0]", "B"],
    ],
    ids=["keys that fit in the index and ones that do not", "CRF++ templates that share names"],
)
def test_tagging_by_index_scores_as_training_does_by_name(templates, simd):
    sentences, labels = samples.tagged(60)
    model = CRF(templates=templates, rare_count=2, c2=0.5, max_iterations=5).fit(sentences, labels)
    unseen = samples.tagged(400, seed=1)[0]
    model.set_params(scheme=None)
    for sentence, found in zip(unseen[::20], model.predict_proba(unseen)[::20], strict=True):
        states = np.zeros((len(sentence), len(model.classes_)))
        edges = np.tile(model._engine.transitions(), (len(sentence), 1, 1))
        for at, attributes in enumerate(model._engine.evidence([sentence])):
            for before, label, weight in (own for _, _, all_ in attributes for own in all_):
                (states[at] if before is None else edges[at, before])[label] += weight
        forward = states[0]
        for at in range(1, len(sentence)):
            forward = np.logaddexp.reduce(forward[:, None] + edges[at], axis=0) + states[at]
        expected = np.exp(forward - np.logaddexp.reduce(forward))
        np.testing.assert_allclose(found[-1], expected, atol=1e-5)


@pytest.mark.parametrize("kind", [CRF, HMM])
def test_a_set_of_forbidden_pairs_is_saved(kind, tmp_path):
    kind(forbidden={("O", "B-LOC"), (None, "B-PER")}).fit(X[:30], Y[:30]).save(tmp_path / "model")
    assert kind.load(tmp_path / "model").predict_single(SENTENCE)[0] != "B-PER"


def test_constraints_that_would_forbid_nothing_are_refused():
    with pytest.raises(TypeError, match="not a dict"):
        chain.constraints({0: "O", 1: "B-X", 2: "I-X"}, "BIO")
    with pytest.raises(ValueError, match="none of the labels"):
        chain.constraints(["LABEL_0", "LABEL_1"], "BIO")


def test_raw_text_in_other_scripts(tagger):
    sentences = [["สวัสดี", "می\u200cخواهم", "今天好", "。"], ["明天", "？", "」"], ["好"]]
    assert tagger._split("สวัสดี می\u200cخواهم 今天好。明天？」好")[0] == sentences
    assert tagger._split('好。"见 www.a.b/？c 了')[0] == [
        ["好", "。"],
        ['"', "见", "www.a.b/？c", "了"],
    ]


def test_a_line_end_ends_a_sentence_unless_the_text_is_wrapped(tagger):
    lines = ["we met Ada Byron", "Bo Lee flew all the way from home to Oslo"]
    assert tagger._split("\r\n".join(lines))[0] == list(map(str.split, lines))
    for width in (20, 40, 72):
        wrapped = textwrap.fill(" ".join(lines * 5), width)
        assert len(tagger._split(f"{wrapped} www.{'x' * 100}.org")[0]) == 1


@pytest.mark.parametrize(
    ("true", "predicted"),
    [
        ("[CLS] B-X I-X X O O [SEP]", "[CLS] O O X O O [SEP]"),
        ("B I E O O", "B E O O O"),
        ("B I L U O", "B L O O O"),
    ],
)
def test_no_span_found_scores_nothing(true, predicted):
    assert evaluate_tags([true.split()], [predicted.split()]).f1 == 0


def test_strict_scores_are_never_lenient():
    with pytest.raises(ValueError, match="IOE"):
        evaluate_tags([["I-X", "E-X"]], [["I-X", "I-X"]], strict=True)


def test_sorting_the_classes_leaves_the_tagger_as_it_is(unsure):
    own, before = pickle.loads(pickle.dumps(unsure)), list(unsure.classes_)
    own.classes_.reverse()
    assert pickle.loads(pickle.dumps(own)).classes_ == before
