import itertools
import math
import pickle
import random
from collections import Counter

import numpy as np
import pytest
import scipy.stats
import sklearn_crfsuite
from sklearn.base import clone
from sklearn.metrics import make_scorer
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV, cross_val_score
from sklearn_crfsuite import metrics

import samples
from lexmill import CRF, HMM, KeyedVectors, _native, evaluate_tags, read_conll
from lexmill._job import Job

X, Y = samples.tagged()
X_TEST, Y_TEST = samples.tagged(100, seed=1)
DICTS, TEST_DICTS = samples.as_dicts(X), samples.as_dicts(X_TEST)


def f1(model, sentences=X_TEST):
    return evaluate_tags(Y_TEST, model.predict(sentences)).f1


def noisy(labels, share=0.15):
    rng, kinds = random.Random(0), sorted({label for own in labels for label in own})
    return [
        [rng.choice(kinds) if rng.random() < share else label for label in own] for own in labels
    ]


@pytest.mark.parametrize(
    "settings",
    [
        {"c2": 1.0},
        {"c1": 0.3, "c2": 0.1},
        {"c2": 0.5, "min_freq": 3},
        {"c2": 0.5, "all_possible_states": True, "all_possible_transitions": True},
    ],
    ids=str,
)
def test_the_optimum_is_crfsuites(settings, simd):
    settings = {"algorithm": "lbfgs", "delta": 1e-8, **settings}
    own, theirs = (kind(**settings).fit(DICTS, noisy(Y)) for kind in (CRF, sklearn_crfsuite.CRF))
    assert own.losses_[-1] == pytest.approx(theirs.training_log_.last_iteration["loss"], rel=1e-5)
    for name in ("state_features_", "transition_features_"):
        a, b = getattr(own, name), getattr(theirs, name)
        assert max(abs(a.get(key, 0) - b.get(key, 0)) for key in a.keys() | b.keys()) < 0.03
    assert len(own.state_features_) == pytest.approx(len(theirs.state_features_), rel=0.02)


def test_under_l1_the_iterations_are_crfsuites():
    settings = {"algorithm": "lbfgs", "c1": 0.1, "c2": 0.1, "max_iterations": 15}
    dicts = [[{**token, "n": token["n"] / 2} for token in sentence] for sentence in DICTS]
    own, theirs = (kind(**settings).fit(dicts, noisy(Y)) for kind in (CRF, sklearn_crfsuite.CRF))
    expected = [iteration["loss"] for iteration in theirs.training_log_.iterations]
    assert own.losses_ == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("templates", [None, ["lower[0]", "edge:shape[0]", "bias"]])
def test_the_gradient_by_finite_differences(templates, simd):
    sentences, labels = (X if templates else DICTS)[:12], [list(own) for own in noisy(Y)[:12]]
    labels[0][1], labels[1][0], weights = None, {"O", "B-PER"}, np.arange(12) / 6
    shards = []

    def distribute(tagger, data, own_weights):
        shards.append(_native.CrfShard(tagger, sentences, data.labels, own_weights, Job()))
        return lambda point: shards.append(point) or shards[0].gradient(point, Job())

    CRF(templates=templates, max_iterations=3)._fit(
        sentences, labels, None, None, weights, distribute
    )
    shard, point, rng = shards[0], shards[-1], np.random.default_rng(0)
    _, gradient = shard.gradient(point, Job())
    for _ in range(10):
        step = (0.01 * rng.normal(size=len(point)) * (point != 0)).astype(np.float32)
        rise = shard.gradient(point + step, Job())[0] - shard.gradient(point - step, Job())[0]
        assert rise / 2 == pytest.approx(gradient @ step, abs=2e-4)


@pytest.mark.parametrize("algorithm", [None, "lbfgs", "sgd", "l2sgd", "perceptron", "ap"])
def test_every_algorithm_learns(algorithm, simd):
    model = CRF(algorithm=algorithm).fit(X, Y)
    assert f1(model) > 0.97
    assert model.losses_[-1] < model.losses_[0]
    assert f1(CRF(algorithm=algorithm).fit(DICTS, Y), TEST_DICTS) > 0.97


def test_sgd_nears_the_optimum():
    losses = [CRF(algorithm=name).fit(DICTS, noisy(Y)).losses_[-1] for name in ("lbfgs", "sgd")]
    assert losses[0] < losses[1] < 1.05 * losses[0]


def test_threads_and_seeds(tmp_path):
    losses = [CRF(algorithm="lbfgs", threads=n).fit(X * 5, Y * 5).losses_[-1] for n in (1, 2, 32)]
    assert losses == pytest.approx([losses[0]] * 3, rel=1e-3)
    for name, algorithm in itertools.product("ab", ["lbfgs", "sgd"]):
        CRF(algorithm=algorithm, threads=2).fit(X, Y).save(tmp_path / f"{name}{algorithm}")
    for algorithm in ("lbfgs", "sgd"):
        assert (tmp_path / f"a{algorithm}").read_bytes() == (
            tmp_path / f"b{algorithm}"
        ).read_bytes()


def test_threads_that_help_each_other_change_no_bit():
    # The short sentences are all in the last shares, whose threads fall behind and are helped.
    sentences, labels = (own * 8 + [[part] for row in own * 4 for part in row] for own in (X, Y))
    fits = [CRF(max_iterations=8, threads=n).fit(sentences, labels) for n in (1, 5, 5, 5)]
    assert fits[1].losses_ == fits[2].losses_ == fits[3].losses_
    assert fits[1].losses_[:3] == pytest.approx(fits[0].losses_[:3], rel=1e-3)


def test_a_weight_counts_as_repeats():
    weights = [at % 3 + 1 for at in range(len(X))]
    repeated = [
        [own for own, n in zip(part, weights, strict=True) for _ in range(n)] for part in (DICTS, Y)
    ]
    weighted = CRF(algorithm="lbfgs").fit(DICTS, Y, sample_weight=weights)
    assert weighted.losses_[-1] == pytest.approx(
        CRF(algorithm="lbfgs").fit(*repeated).losses_[-1], rel=1e-4
    )


@pytest.mark.parametrize("algorithm", ["lbfgs", "sgd", "perceptron"])
def test_partly_labelled_sentences(algorithm):
    rng = random.Random(0)
    partial = [[rng.choice([label, None, {label, "O"}]) for label in own] for own in Y]
    assert f1(CRF(algorithm=algorithm).fit(X, partial)) > 0.9


def test_early_stopping_keeps_the_best_weights():
    model = CRF(algorithm="lbfgs", c2=0.001, patience=4).fit(X, noisy(Y, 0.4), X_TEST, Y_TEST)
    assert f1(model) == max(model.dev_scores_) == model.dev_scores_[-5] > model.dev_scores_[-1]


def test_a_warm_start_goes_on_and_takes_new_labels(tmp_path):
    CRF(algorithm="lbfgs").fit(X, Y).save(tmp_path / "model")
    model = CRF.load(tmp_path / "model").set_params(warm_start=True, max_iterations=1)
    optimum, classes = model.losses_[-1], model.classes_
    assert model.fit(X, Y).losses_ == pytest.approx([optimum], rel=1e-3)
    more = [*X, ["in", "1999"]], [*Y, ["O", "B-DATE"]]
    model.set_params(max_iterations=3).fit(*more)
    assert model.classes_ == [*classes, "B-DATE"]
    assert model.score(X, Y) == 1
    assert model.losses_[-1] < CRF(max_iterations=3).fit(*more).losses_[-1] / 10


def test_the_perceptron_learns_from_new_sentences_and_keeps_the_rest():
    model = CRF(warm_start=True).fit(X, Y)
    before = np.linalg.norm(list(model.state_features_.values()))
    new = [["They", "met", "in", "1999"]], [["O", "O", "O", "B-DATE"]]
    model.set_params(algorithm="perceptron").fit(*new)
    assert model.predict(new[0]) == new[1]
    assert model.score(X, Y) > 0.99
    assert np.linalg.norm(list(model.state_features_.values())) < 1.05 * before


def test_a_start_at_the_optimum_still_has_a_loss():
    model = CRF(algorithm="lbfgs").fit([["a"], ["a"]], [["X"], ["Y"]])
    assert model.losses_ == pytest.approx([2 * math.log(2)])


def test_edge_features_learn_what_plain_ones_cannot(tmp_path):
    rng = random.Random(0)
    sentences = [["keep", *rng.choices(["keep", "flip"], k=11)] for _ in range(200)]
    labels = [np.cumsum([word == "flip" for word in own]) % 2 for own in sentences]
    (tmp_path / "template").write_text("# Unigram\nU00:%x[-1,0]/%x[0,0]\n\nB01:%x[0,0]\n")
    with_edges = CRF(templates=tmp_path / "template").fit(sentences, labels)
    assert with_edges.score(sentences, labels) == 1
    assert with_edges.edge_features_["B01:%x[0,0]=flip", 0, 1] > 0
    assert not with_edges.transition_features_
    assert (
        CRF(templates=["U00:%x[-1,0]/%x[0,0]", "B"]).fit(sentences, labels).score(sentences, labels)
        < 0.8
    )


def test_templates_give_the_attributes_that_they_say():
    templates = [
        "bias",
        "word[-1]",
        "lower[0]|word[1,1]",
        "prefix2[0]",
        "suffix9[0]",
        "longshape[0]",
        "rare:shape[0]",
    ]
    sentence = [("Éclair-123456", "NN"), ("of", "IN")]
    model = CRF(templates=templates, rare_count=1).fit(
        [sentence, sentence[1:]], [["a", "b"], ["b"]]
    )
    assert set(model.attributes_) == {
        *("bias", "word[-1]=<-1>", "word[-1]=Éclair-123456", "prefix2[0]=éc", "prefix2[0]=of"),
        *(
            "lower[0]|word[1,1]=éclair-123456|IN",
            "lower[0]|word[1,1]=of|<+1>",
            "rare:shape[0]=Xx-d",
        ),
        *("suffix9[0]=ir-123456", "longshape[0]=Xxxxx-dddd", "longshape[0]=xx"),
    }
    assert model.columns_ == 2


def test_gazetteers_and_vectors_label_unseen_words(wv, tmp_path):
    sentences = [[f"{kind}{n}"] for n in range(10) for kind in ("fruit", "metal", "river")]
    labels = [[own[0][:5]] for own in sentences]
    lists = {kind: [f"{kind.upper()}{n}" for n in range(10)] for kind in ("fruit", "metal")}
    for extra in ({"vectors": wv}, {"gazetteers": lists}):
        CRF(templates=["bias", "word[0]"], **extra).fit(sentences[:15], labels[:15]).save(
            tmp_path / "m"
        )
        assert CRF.load(tmp_path / "m").predict(sentences[15:]) == labels[15:]
    phrases = CRF(templates=["gazetteer:g[0]"], gazetteers={"g": ["a", "a b c", "b c"]})
    phrases.fit([["a", "b", "c", "a", "b"]], [["B", "I", "E", "S", "-"]])
    strongest = {key for key, weight in phrases.state_features_.items() if weight > 0}
    assert strongest == {(f"gazetteer:g[0]={mark}", mark) for mark in "BIES"}


def test_feature_values_of_every_kind():
    token = {
        "a\n:\0": "x\0y",
        b"b": True,
        "n": np.float32(-2),
        "v": np.array([(-1, 0), (2, 0)], "f8,i4")["f0"],
        "d": {"e": ["f"]},
    }
    model = CRF().fit([[token, ["listed"]]], [["p", "q"]])
    assert set(model.attributes_) == {"a\n:\0:x\0y", "b", "n", "v:0", "v:1", "d:e:f", "listed"}
    assert model.state_features_["v:0", "p"] < 0 < model.state_features_["v:1", "p"]


def test_a_dict_that_is_emptied_while_it_is_read():
    read = [{"a": "first"}, {"b": "sec\ufffdnd"}]
    model = CRF().fit([[read[0], read[1] | {"c": "never read"}]], [["p", "q"]])
    assert model.predict_marginals(samples.self_emptying_dicts()) == model.predict_marginals([read])


@pytest.mark.parametrize("algorithm", ["lbfgs", "sgd"])
def test_a_huge_feature_value(algorithm):
    sentences = [[{"x": 1e6}, {"x": -1e6}, {"y": 1}]] * 5
    model = CRF(algorithm=algorithm).fit(sentences, [["a", "b", "a"]] * 5)
    assert model.predict(sentences)[0][:2] == ["a", "b"]
    np.testing.assert_allclose(model.predict_proba(sentences).ids.sum(axis=1), 1, atol=1e-5)


@pytest.mark.parametrize("model", [CRF, HMM])
@pytest.mark.parametrize(
    ("sentences", "labels", "error", "message"),
    [
        ([], [], ValueError, "no "),
        ([[]], [[]], ValueError, "no "),
        ([["a"], ["b", "c"]], [["x"], ["x"]], ValueError, "sentence 1"),
        ([["a"]], [["x"], ["x"]], ValueError, "1 sentences"),
        (["a", "b"], ["x", "y"], TypeError, "sentence 0"),
        ([["a", 3]], [["x", "y"]], TypeError, "token 1"),
        ([["a"]], [[float("nan")]], TypeError, "label"),
    ],
)
def test_bad_training_data(model, sentences, labels, error, message):
    with pytest.raises(error, match=message):
        model().fit(sentences, labels)


@pytest.mark.parametrize(
    ("settings", "sentences", "message"),
    [
        ({}, [[{"size": float("nan")}]], "size"),
        ({"templates": ["lowr[0]"]}, [["a"]], "lowr"),
        ({"templates": "tagging"}, [["a"]], "ner"),
        ({"templates": "chunk"}, [["a"]], "part of speech"),
        ({"algorithm": "arow"}, [["a"]], "lbfgs"),
        ({"algorithm": "sgd", "c1": 1}, [["a"]], "c1"),
        ({"c2": -1}, [["a"]], "c2"),
        ({"vectors": KeyedVectors(["a"], [[1.0]])}, [[{"a": 1}]], "words"),
    ],
)
def test_bad_settings(settings, sentences, message):
    with pytest.raises(ValueError, match=message):
        CRF(**settings).fit(sentences, [["x"]])


def test_scikit_learn():
    model = CRF(algorithm="lbfgs", max_iterations=20)
    assert clone(model).get_params() == model.get_params()
    assert min(cross_val_score(HMM(), X, Y, cv=3)) > 0.8
    scorer = make_scorer(metrics.flat_f1_score, average="weighted", labels=["B-PER", "B-LOC"])
    search = GridSearchCV(model, {"c2": [1e4, 0.1]}, scoring=scorer, cv=2, n_jobs=2).fit(DICTS, Y)
    assert search.best_params_ == {"c2": 0.1}
    assert search.best_estimator_.size_ > 1000
    assert pickle.loads(pickle.dumps(search.best_estimator_)).predict(DICTS) == search.predict(
        DICTS
    )


def test_every_call_of_sklearn_crfsuites_tutorial():
    settings = {"algorithm": "lbfgs", "max_iterations": 100, "all_possible_transitions": True}
    outcomes = []
    for kind in (CRF, sklearn_crfsuite.CRF):
        model = kind(c1=0.1, c2=0.1, **settings).fit(DICTS, Y)
        labels = sorted(set(model.classes_) - {"O"}, key=lambda name: (name[1:], name[0]))
        predicted = model.predict(DICTS)
        moves, states = Counter(model.transition_features_), Counter(model.state_features_)
        outcomes.append(
            (
                metrics.flat_f1_score(Y, predicted, average="weighted", labels=labels),
                metrics.flat_classification_report(Y, predicted, labels=labels, digits=3),
                moves.most_common(1)[0][0],
                states.most_common()[-1][0],
                states.most_common(1)[0][0],
            )
        )
    assert outcomes[0] == outcomes[1]
    spaces = {"c1": scipy.stats.expon(scale=0.5), "c2": scipy.stats.expon(scale=0.05)}
    scorer = make_scorer(metrics.flat_f1_score, average="weighted", labels=labels)
    search = RandomizedSearchCV(
        CRF(**settings), spaces, cv=3, n_iter=3, scoring=scorer, random_state=0
    )
    assert search.fit(DICTS, Y).best_score_ > 0.9
    assert search.best_estimator_.size_ > 1000


def test_the_hmm_counts_transitions_and_guesses_by_suffix():
    sentences = [["they", f"{stem}ed", f"{stem}ly"] for stem in ("walk", "talk", "jump")]
    model = HMM(smoothing=1).fit(
        [*sentences, ["they", "slowly"]], [["N", "V", "A"]] * 3 + [["N", "A"]]
    )
    assert np.exp(model.transition_features_["N", "V"]) == pytest.approx((3 + 1) / (4 + 4))
    assert model.predict([["they", "zorbly"], ["they", "zorbed", "slowly"]]) == [
        ["N", "A"],
        ["N", "V", "A"],
    ]


@pytest.mark.parametrize(
    ("root", "name", "preset", "least"),
    [
        (samples.DATA, "tagged/en_ewt-ud-{}.conllu.gz", "pos", 0.945),
        (samples.CORPORA, "chunk.{}.conll", "chunk", 0.937),
        (samples.CORPORA, "ner.{}.conll", "ner", 0.80),
    ],
)
def test_accuracy_on_real_data(root, name, preset, least):
    train, test = (read_conll(samples.real(root, name.format(part))) for part in ("train", "test"))
    assert evaluate_tags(test[1], CRF(templates=preset).fit(*train).predict(test[0])).f1 >= least


def test_development_sentences_must_fit_their_labels():
    with pytest.raises(ValueError, match="development sentence 0 has 2 tokens but 1 labels"):
        CRF().fit(X, Y, [["a", "b"], ["c"]], [["O"], ["O", "O"]])


@pytest.mark.parametrize("algorithm", ["sgd", "perceptron"])
@pytest.mark.parametrize("templates", ["ner", ["edge:lower[0]", "edge:shape[0]"]], ids=str)
def test_online_learners_take_a_whole_document_as_one_sequence(algorithm, templates):
    words, labels = (list(itertools.chain(*own)) for own in (X, Y))
    model = CRF(algorithm=algorithm, templates=templates)
    model.fit([[], words, X[0]], [[], labels, Y[0]])
    test_words, test_labels = (list(itertools.chain(*own)) for own in (X_TEST, Y_TEST))
    assert evaluate_tags([test_labels], model.predict([test_words])).f1 > 0.95


def test_sgd_learns_one_sentence():
    own, best = (CRF(algorithm=name, c2=0.1).fit(X[:1], Y[:1]) for name in ("sgd", "lbfgs"))
    assert own.probability(X[:1], Y[:1]) == pytest.approx(best.probability(X[:1], Y[:1]), abs=0.1)


@pytest.mark.parametrize(
    ("relabel", "scheme"),
    [
        (lambda label, at: "S-LOC" if at == 0 and label == "B-LOC" else label, "BIO"),
        (lambda label, at: "E-MAIL" if at == 0 and label == "O" else label, "BIO"),
        (lambda label, at: label.replace("B-PER", "S-PER"), None),
        (lambda label, at: label.replace("I-PER", "E-PER"), None),
        (lambda label, at: "I-PER" if at % 20 == 1 and label == "B-PER" else label, "BIO"),
        (lambda label, at: "I-DAY" if at % 20 == 1 and label == "B-PER" else label, None),
    ],
)
def test_the_scheme_never_forbids_what_the_labels_teach(relabel, scheme):
    labels = [[relabel(label, at) for label in own] for at, own in enumerate(Y)]
    model = CRF().fit(X, labels)
    assert model.scheme_ == scheme
    assert model.score(X, labels) > 0.95


def test_gazetteer_phrases_match_however_the_text_is_split(tmp_path):
    (path := tmp_path / "places.txt").write_text(
        'Hà Nội\n"Washington, D.C."\nMT. ZION\'S\n', "utf-8"
    )
    model = CRF(templates=["bias", "# gazetteer:g[0]"], gazetteers={"g": path})
    model.fit([["a", "hà", "nội", "b"], ["Hà Nội"]] * 9, [["no", "in", "in", "no"], ["in"]] * 9)

    def marks(tokens):
        names = [[part.feature for part in own.contributions] for own in model.explain(tokens)]
        return "".join(name[-1] for own in names for name in own if "g[0]" in name)

    assert marks(["Hà Nội"]) == "S"
    assert marks(["Washington,", "D.C."]) == marks(["Washington", ",", "D.C."]) == "BE"
    assert marks([token.text for token in model.tag_text("To Mt. Zion's")]) == "BE"
    for content, message in [("Paris\nOslo\tLOC\n", "line 2: .* has a tab"), ("\n", "is empty")]:
        path.write_text(content)
        with pytest.raises(ValueError, match=message):
            model.fit(X, Y)


@pytest.mark.parametrize("change", [{"templates": "pos"}, {"gazetteers": {"g": ["Oslo"]}}])
def test_a_warm_start_refuses_new_templates(change):
    model = CRF(warm_start=True).fit(X, Y).set_params(templates="ner").fit(X, Y)
    with pytest.raises(ValueError, match="keeps the tagger's templates"):
        model.set_params(**change).fit(X, Y)


def test_a_warm_start_keeps_the_scheme_or_its_absence():
    def warm(labels, new):
        model = CRF(algorithm="perceptron", warm_start=True).fit(X, labels)
        return model.fit([["to", "Ada", "Lee"]], [new]).scheme_

    lone = [[label.replace("B-LOC", "I-LOC") for label in own] for own in Y]
    assert warm(lone, ["O", "B-PER", "I-PER"]) is None
    singles = [["O" if label == "O" else f"S-{label[2:]}" for label in own] for own in Y]
    assert warm(singles, [None, "B-LOC", None]) == "BIOES"
    assert warm(Y, ["O", "I-LOC", "O"]) is None


@pytest.mark.parametrize(
    "spelling", ["{1}-{0}", "{1}_{0}", "{0}.{1}", "{0}:{1}", "{0}-{1}", "{0}_{1}"]
)
@pytest.mark.parametrize("case", [str.upper, str.lower])
def test_other_spellings_of_span_labels(spelling, case):
    def respell(label):
        return case(label if label == "O" else spelling.format(*label.split("-")))

    true, noise = ([list(map(respell, own)) for own in y] for y in (Y, noisy(Y)))
    assert evaluate_tags(true, noise).f1 == evaluate_tags(Y, noisy(Y)).f1
    assert evaluate_tags(true[:1], [["[PAD]", *true[0][1:]]]).f1 > 0
    spans = CRF().fit(X, true).predict_spans(X[:1])[0]
    assert [span.label.upper() for span in spans] == ["PER", "LOC"]


def test_default_training_learns_a_numeric_feature_that_has_an_outlier():
    rng = random.Random(0)
    labels = [rng.choices("AB", k=10) for _ in range(600)]

    def token(label):
        value = (label == "A") + rng.gauss(0, 0.2)
        return {"bias": 1.0, "word": str(rng.randrange(500)), "x": value}

    tokens = [list(map(token, own)) for own in labels]
    tokens[0][0]["x"], labels[0][0] = -999, "B"
    assert CRF().fit(tokens[:500], labels[:500]).score(tokens[500:], labels[500:]) > 0.97


@pytest.mark.parametrize("kind", [CRF, HMM])
@pytest.mark.parametrize("first", ["{1}", "{2}", "{0}-{1}", "{1}.0", "t{2:04}", "document"])
def test_an_id_is_not_taken_for_the_word(kind, first):
    count = iter(range(1, 10**6))
    tokens = [
        [(first.format(row, at, next(count)), word) for at, word in enumerate(own)]
        for row, own in enumerate(X)
    ]
    with pytest.raises(ValueError, match="holds an id"):
        kind().fit(tokens, Y)
    assert CRF(templates=["word[0,1]", "shape[0,1]"]).fit(tokens, Y).score(tokens, Y) > 0.95


def test_words_that_are_numbers_are_no_ids():
    numbers = {word: str(len(word) * 31 + ord(word[0])) for own in X for word in own}
    tokens = [[(numbers[word], "x") for word in own] for own in X]
    assert CRF().fit(tokens, Y).score(tokens, Y) > 0.8


def test_a_loaded_tagger_notices_appended_templates(tmp_path):
    CRF(templates=["ner"], warm_start=True).fit(X, Y).save(tmp_path / "model")
    model = CRF.load(tmp_path / "model")
    model.templates.append("shape[2]")
    with pytest.raises(ValueError, match="keeps the tagger's templates"):
        model.fit(X, Y)
