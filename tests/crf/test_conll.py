import csv

import pytest

import samples
from lexmill import read_conll, write_conll

CLEAN = "# SYM O\nCafé NN B-X\n\n#tag NN O\nit PRP O\n\n"
EXPECTED = (
    [[("#", "SYM"), ("Café", "NN")], [("#tag", "NN"), ("it", "PRP")]],
    [["O", "B-X"], ["O", "O"]],
)
UNIVERSAL = """# sent_id = 1
# a remark with\ta tab
1-2\tcan't\t_\t_\t_\t_\t_\t_\t_\t_
1\tca\tcan\tAUX\tMD\t_\t0\troot\t_\t_
2\tn't\tnot\tPART\tRB\t_\t1\tadvmod\t_\t_
2.1\tgo\tgo\tVERB\tVB\t_\t_\t_\t1:x\t_
3\tHà Nội\tHà Nội\tPROPN\tNNP\t_\t1\tobj\t_\t_
"""


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.rstrip().encode(),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.replace(" ", "\t").encode(),
        CLEAN.replace(" ", "   ").replace("\n", " \n").encode(),
        CLEAN.replace(" NN", "\tNN").encode(),
        CLEAN.replace("\n\n", "\n\t \xa0\n\n\n").encode(),
        f"-DOCSTART- -X- O\n\n# id = 1\n{CLEAN}-DOCSTART-\n".encode(),
        f"word pos tag\n{CLEAN}".encode(),
        ("word pos tag\n" + CLEAN.replace("\n\n", "\n\nword pos tag\n", 1)).encode(),
        CLEAN.replace(" ", "\t").replace("#tag\tNN\tO", "#tag NN O").encode(),
        f"#begin document (a); part 0\n{CLEAN.rstrip()}\n#end document\n".encode(),
        f"sentence_id token tag\n{CLEAN}".encode(),
        f"# id 5239d808\tdomain=en\n{CLEAN}".encode(),
        CLEAN.replace("\n\n", "\n\n# doc sent_id=1\n", 1).encode(),
    ],
)
def test_files_as_people_save_them(tmp_path, content):
    (tmp_path / "data").write_bytes(content)
    assert read_conll(tmp_path / "data") == EXPECTED


@pytest.mark.parametrize(
    "style", [{"delimiter": "\t"}, {"delimiter": " ", "doublequote": False, "escapechar": "\\"}]
)
def test_a_file_with_every_cell_in_quotes(tmp_path, style):
    words = ['"', "New York", 'a"b', '""']
    rows = [["word", "tag"], *([word, "O"] for word in words), ["", ""], [], ["it", "B-X"]]
    with (tmp_path / "data").open("w", newline="") as file:
        csv.writer(file, quoting=csv.QUOTE_ALL, **style).writerows(rows)
    assert read_conll(tmp_path / "data") == ([words, ["it"]], [["O"] * 4, ["B-X"]])
    (tmp_path / "data").write_text('"The"\t1\t"O"\n"Rome"\t2\t"B-X"\n')
    assert read_conll(tmp_path / "data") == ([[("The", "1"), ("Rome", "2")]], [["O", "B-X"]])
    (tmp_path / "data").write_text('" "\n"a" O\n')
    assert read_conll(tmp_path / "data") == ([['"', '"a"']], [['"', "O"]])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("it PRP", "it").encode(), "line 5"),
        (CLEAN.replace("# SYM", "#").encode(), "line 1"),
        (f"# second document\n{CLEAN}".encode(), "line 1.*comment"),
        (b"John\tB-PER\nNew York\t\nran\tO\n", "line 2.*lack a cell"),
        (b"a\tDT\tO\nb\tNN\tO\nNew York\tB-LOC\n", "line 3.*lack a cell"),
        (b"# TODO\na O\nb O\n", "line 1.*comment"),
        (b"John\tNNP\tO\nNew York\t\tO\nran\tVBD\tO\n", "line 2"),
        (CLEAN.encode("latin-1"), "line 2.*encoding="),
        (b"\n\n", "no tokens"),
        (b"a,O\nb,O\n", "tab or spaces"),
    ],
)
def test_bad_files(tmp_path, content, message):
    (tmp_path / "data").write_bytes(content)
    with pytest.raises(ValueError, match=message):
        read_conll(tmp_path / "data")


@pytest.mark.parametrize(
    ("content", "labels"),
    [
        ("# tag\na O\n\nb O\n# tag\n", [["tag", "O"], ["O", "tag"]]),
        ("#sentence 1\na\t1\nb\t0\n", [["1", "0"]]),
        ("#nlp HT\nis VBZ\n", [["HT", "VBZ"]]),
        ("# sentence 1\na\tx\t1\n#to do later\nb\ty\t0\n# z 0\nc\tz\t0\n", [["1", "0", "0", "0"]]),
        ("# B-tag\na O\n\n# #\n", [["B-tag", "O"], ["#"]]),
        ("a\tO\nb\tO\nc\tO\n\nParis LOC\nRome LOC\n", [["O", "O", "O"], ["LOC", "LOC"]]),
    ],
)
def test_an_odd_row_is_read_where_it_is_clearly_one(tmp_path, content, labels):
    (tmp_path / "data").write_text(content)
    assert read_conll(tmp_path / "data")[1] == labels


def test_conllu_gives_the_form_and_upos_unless_asked(tmp_path):
    path = tmp_path / "data.conllu"
    path.write_text(UNIVERSAL, "utf-8")
    assert read_conll(path) == ([["ca", "n't", "Hà Nội"]], [["AUX", "PART", "PROPN"]])
    assert read_conll(path, columns=["form", "lemma"], label="xpos")[1] == [["MD", "RB", "NNP"]]
    with pytest.raises(ValueError, match="is the label"):
        read_conll(path, columns=["form", "upos"])


@pytest.mark.parametrize("name", ["out.conll", "out.conllu"])
def test_writing(tmp_path, name):
    data = [["# = x", "Hà Nội"], ["b"]], [["A", "B"], ["A"]]
    write_conll(tmp_path / name, *data)
    with pytest.raises(ValueError, match="sentence 0"):
        write_conll(tmp_path / name, [["a\tb"]], [["A"]])
    assert read_conll(tmp_path / name) == data


def test_tokens_with_spaces_are_not_written_to_be_read_as_columns(tmp_path):
    with pytest.raises(ValueError, match="token with a space"):
        write_conll(tmp_path / "out.conll", [["New York", "Hà Nội"]])


@pytest.mark.parametrize(
    ("name", "sentences", "tokens"),
    [
        ("en_ewt-ud-test.conllu.gz", 2077, 25094),
        ("vi_vtb-ud-test.conllu.gz", 800, 11692),
        ("wnut17-train.conll.gz", 3394, 62730),
    ],
)
def test_real_files(name, sentences, tokens):
    X, _ = read_conll(samples.real(samples.DATA, f"tagged/{name}"))
    assert (len(X), sum(map(len, X))) == (sentences, tokens)


@pytest.mark.parametrize(
    ("sentence", "labels", "column", "message"),
    [
        (["a", "b"], [None, "O"], "upos", "partial label"),
        (["a"], [{"O"}], "upos", "partial label"),
        ([{"word": "a"}], ["O"], "upos", "feature dicts"),
        (["a"], ["O"], "form", "cannot go under"),
    ],
)
def test_what_a_file_cannot_hold_is_refused(tmp_path, sentence, labels, column, message):
    with pytest.raises((TypeError, ValueError), match=message):
        write_conll(tmp_path / "a.conllu", [sentence], [labels], label=column)
