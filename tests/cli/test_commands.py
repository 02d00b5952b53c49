"""The `lexmill` command, run as a process."""

import subprocess
import sys

import pytest

import samples
from lexmill import CRF, KeyedVectors, Ragged, Tokenizer, read_conll, write_conll

COMMAND = [sys.executable, "-m", "lexmill"]


@pytest.fixture
def run(tmp_path, tok, wv, tagger):
    (tmp_path / "topics.txt").write_text("\n".join(map(" ".join, samples.topics())))
    write_conll(tmp_path / "train.conll", *samples.tagged())
    write_conll(tmp_path / "test.conll", *samples.tagged(40, seed=1))
    for name, model in {"tok.json": tok, "wv": wv, "tagger": tagger}.items():
        model.save(tmp_path / name)

    def run(line, *more, stdin="", status=0):
        command = [*COMMAND, *line.split(), *more]
        done = subprocess.run(command, input=stdin.encode(), capture_output=True, cwd=tmp_path)
        assert (done.returncode, b"Traceback" in done.stderr) == (status, False), done.stderr
        return (done.stderr if status else done.stdout).decode()

    return run


def test_the_demo(run):
    shown = run("demo")
    assert all(part in shown for part in ["|", "socket", "model-labelled", "Valencia  "])


def test_bpe_through_pipes(run, tmp_path):
    text = "naïve text\r\n\n  and more 😀"
    run("bpe train -o own.json --vocab-size 270", stdin=text * 3)
    own = Tokenizer.load(tmp_path / "own.json")
    assert own.merges == Tokenizer.train((text * 3).splitlines(True), vocab_size=270).merges
    printed = run("bpe encode own.json", stdin=text)
    rows = own.encode_batch(text.splitlines(True)).tolist()
    assert [list(map(int, line.split())) for line in printed.splitlines()] == rows
    assert run("bpe decode own.json", stdin=printed) == text
    assert int(run("bpe count own.json", stdin=text)) == sum(map(len, rows))
    assert run("bpe encode own.json --show --text", "a\x1b[2J") == "a|\\x1b|[|2|J\n"


def test_piped_records_and_a_tokenizers_folder(run, tok, tmp_path):
    assert int(run("bpe count tok.json --field f", stdin='{"f": "a b"}')) == tok.count_tokens("a b")
    printed = run("bpe encode tok.json --field f", stdin='{"f": "a"}\n{"f": "b"}')
    assert run("bpe decode tok.json", stdin=printed) == "a\nb"
    tok.save(tmp_path / "tokenizer.json")
    assert "is an input too" in run("bpe encode . topics.txt -o tokenizer.json", status=1)
    assert "is an input too" in run(
        "embed train topics.txt --tokenizer . -o tokenizer.json", status=1
    )
    assert "must be a file" in run("bpe encode . topics.txt -o -", status=1)


def test_bpe_token_files(run, tmp_path):
    run("bpe encode tok.json topics.txt -o ids.bin")
    assert len(Ragged.load(tmp_path / "ids.bin")) == len(samples.topics())
    assert run("bpe decode tok.json ids.bin") == (tmp_path / "topics.txt").read_bytes().decode()


@pytest.mark.parametrize("method", ["skipgram", "cbow", "fasttext", "glove", "pmi", "lsa", "lm"])
def test_embed_train(run, method):
    run(f"embed train topics.txt -o own --method {method} --dim 8")
    assert run("embed similar own fruit1 -n 3").count("fruit") == 3


def test_embed_queries(run, wv, tmp_path):
    assert run("embed analogy wv fruit1 metal1 fruit2 -n 1").startswith("metal")
    (tmp_path / "pairs").write_text("fruit1\tfruit2\t9\nfruit1\tmetal1\t1\n")
    assert "Spearman 1.000" in run("embed evaluate wv --pairs pairs")
    run("embed convert wv wv.bin.gz")
    assert (KeyedVectors.load(tmp_path / "wv.bin.gz").vectors == wv.vectors).all()
    run("embed plot wv river1 --pair fruit1 metal1 -o words.svg")
    assert "river1" in (tmp_path / "words.svg").read_text()
    assert "did you mean 'fruit" in run("embed similar wv frut1", status=1)


@pytest.mark.parametrize("pipe", ["-", *["/dev/stdin"] * (sys.platform == "linux")])
def test_vectors_through_a_pipe(run, pipe, tmp_path):
    keys = [f"w{number:05}" for number in range(5000)]
    run(
        f"embed convert {pipe} out",
        stdin="".join(f"{key} 0.12345 0.12345 0.12345 \n" for key in keys),
    )
    assert KeyedVectors.load(tmp_path / "out").index_to_key == keys


def test_crf(run, tmp_path):
    run("crf train train.conll -o own --dev test.conll --vectors wv")
    expected = CRF.load(tmp_path / "own").predict(read_conll(tmp_path / "test.conll")[0])
    run("crf tag own test.conll -o tagged.conll")
    assert read_conll(tmp_path / "tagged.conll")[1] == expected
    run("crf tag own test.conll -o tagged.conllu")
    assert read_conll(tmp_path / "tagged.conllu", label="upos")[1] == expected
    assert "one label" in run("crf tag own test.conll --nbest 2 -o tagged.conllu", status=2)
    spans = run("crf tag own --entities", stdin="Today Zork flew to Quux Bay.").splitlines()
    assert spans[-1].startswith("19\t27\tLOC")
    assert "on unknown words" in run("crf evaluate own test.conll --training train.conll")
    assert "strongest features" in run("crf inspect own")
    assert "Zork: B-PER" in run("crf inspect own --text", "Zork lives in Quux")


def test_crf_tag_gives_rivals_and_probabilities(run, tagger):
    words = ["Zork", "flew", "to", "Quux"]
    printed = run("crf tag tagger --nbest 2 --confidence --text", " ".join(words))
    tokens, *columns = zip(*map(str.split, printed.strip().splitlines()), strict=True)
    assert list(tokens) == words
    ranked, marginals = tagger.predict_nbest([words], 2)[0], tagger.predict_marginals_single(words)
    for labels, chances, (path, _) in zip(columns[::2], columns[1::2], ranked, strict=True):
        assert list(labels) == path
        expected = [own[label] for own, label in zip(marginals, path, strict=True)]
        assert list(map(float, chances)) == pytest.approx(expected, abs=6e-4)
    assert run("crf tag tagger --nbest 50 --text Zork").split()[-1] == "_"


def test_crf_train_goes_on_from_a_model(run, tmp_path):
    write_conll(tmp_path / "more.conll", [["Plugh", "sings"]], [["B-BAND", "O"]])
    run("crf train more.conll -o own --warm-start tagger --max-iterations 1")
    own, (sentences, labels) = CRF.load(tmp_path / "own"), samples.tagged(40, seed=1)
    assert "B-BAND" in own.classes_
    assert own.score(sentences, labels) > 0.9
    refusal = run("crf train more.conll -o own --warm-start tagger --templates pos", status=2)
    assert "keeps the model's templates" in refusal


@pytest.mark.parametrize(
    "line",
    [
        "bpe train topics.txt -o topics.txt",
        "bpe encode tok.json topics.txt -o tok.json",
        "embed train . -o topics.txt",
        "embed convert wv ./wv",
        "crf train train.conll -o train.conll",
        "crf tag tagger test.conll -o test.conll",
    ],
)
def test_no_command_overwrites_its_input(run, line, tmp_path):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert "is an input too" in run(line, status=1)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("line", ["bpe encode tok.json topics.txt", "crf tag tagger topics.txt"])
def test_a_closed_pipe_ends_a_command_quietly(run, line, tmp_path):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*COMMAND, *line.split()], cwd=tmp_path, **pipes) as process:
        assert process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == b""


@pytest.mark.parametrize(("platform", "is_quiet"), [("win32", True), ("linux", False)])
def test_a_closed_pipe_as_windows_reports_it(run, platform, is_quiet, tmp_path):
    code = f"""
import errno, sys
from lexmill.cli import bpe, main
def fail(_): raise OSError(errno.EINVAL, "Invalid argument")
bpe._open, sys.platform = fail, {platform!r}
main(["bpe", "count", "tok.json", "topics.txt"])
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, cwd=tmp_path)
    assert (done.returncode, done.stderr == b"") == (1, is_quiet)


def test_a_tagger_keeps_the_columns_that_it_was_trained_on(run, tmp_path):
    sentences, labels = samples.tagged()
    numbered = [[(str(at), word) for at, word in enumerate(own)] for own in sentences]
    write_conll(tmp_path / "wide.conll", numbered, labels)
    write_conll(tmp_path / "bare.conll", numbered)
    run("crf train wide.conll -o own --columns 1")
    assert run("crf evaluate own wide.conll") == run("crf evaluate own train.conll")
    expected = run("crf tag own wide.conll --columns 1")
    assert run("crf tag own wide.conll") == run("crf tag own bare.conll") == expected
    run("crf train wide.conll -o more --warm-start own")
    assert run("crf evaluate more wide.conll") == run("crf evaluate more train.conll")
    assert "accuracy" in run("crf evaluate more wide.conll --label 1")


def test_crf_tag_tells_short_sentences_from_columns(run):
    printed = run("crf tag tagger", stdin="Zork flew home.\nQuux lives here.\n")
    assert len(printed.split()) == 2 * 8
    for text in ["\tZork flew home.\n", '"Zork flew home."\n', "我住在北京。\n"]:
        run("crf tag tagger --entities", stdin=text * 2)
    assert "hold sentences" in run("crf tag tagger", stdin="1\tZork flew home.\n" * 2, status=2)
    assert "looks like columns" in run("crf tag tagger test.conll --entities", status=2)
    assert "--input" in run("crf tag tagger", stdin="fly to Oslo\nsail to Quux\n", status=2)
    assert len(run("crf tag tagger", stdin="Zork NNP O\nflew VBD O\n").split()) == 2 * 4
    numbered = "".join(f"{at}\tZork\n" for at in range(40))
    assert "holds an id" in run("crf tag tagger", stdin=numbered, status=1)
