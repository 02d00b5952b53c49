"""The reader that all trainers share, and `Ragged`."""

import bz2
import csv
import functools
import gzip
import itertools
import json
import lzma
import pickle
import random
import shutil
from compression import zstd

import numpy as np
import pytest

from lexmill import Ragged, Tokenizer, Word2Vec

TEXT = "café au lait\n\ncafé noir\n"
RECORDS = "".join(json.dumps({"id": 1, "text": line}) + "\n" for line in TEXT.splitlines())
TABLE = 'Id,Text\n1,café au lait\n2,\n3,"café noir"\n'


def with_largest_window(text):
    compressor = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 31})
    return compressor.compress(text.encode()) + compressor.flush()


def counts(path, **options):
    wv = Word2Vec(min_count=1, epochs=1).fit(path, **options).wv
    return dict(zip(wv, wv.counts.tolist(), strict=True))


@pytest.mark.parametrize(
    ("name", "text"), [("a.txt", TEXT), ("a.jsonl", RECORDS), ("a.csv", TABLE)]
)
@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("\n", "\r\n\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.rstrip().encode(),
        *(lambda text, own=own: own.compress(text.encode()) for own in (gzip, bz2, lzma, zstd)),
        lambda text: b"\x50\x2a\x4d\x18\4\0\0\0size" + zstd.compress(text.encode()),
        with_largest_window,
    ],
)
def test_files_as_people_save_them(name, text, save, tmp_path):
    (tmp_path / name).write_bytes(save(text))
    assert counts(tmp_path) == {"café": 2, "au": 1, "lait": 1, "noir": 1}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", b"fine\n" + TEXT.encode("cp1252"), r"a\.txt, line 2.*encoding="),
        ("a.txt", TEXT.encode("utf-16-le"), "encoding="),
        ("a.txt", TEXT.encode("utf-16")[:-1], "line 3"),
        ("a.txt", "a\n\ud800b".encode("utf-16", "surrogatepass"), "line 2"),
        ("a.txt.gz", gzip.compress(TEXT.encode())[:-9], "cut short"),
        ("a.jsonl", b'{"text": "a"}\n{"body": "b"}\n', "line 2.*field="),
        ("a.jsonl", b'{"text": null}\n', "line 1.*string"),
        ("a.jsonl", b'{"a": ' + b"[" * 10**6, "line 1"),
        ("a.csv", b"id;review\n1;good\n", r'no field "text".*\["id", "review"\].*field='),
        ("a.csv", b'text,id\r\n"a\r\nb",1\r\n\r\nb, c,2\r\n', "line 5: 3 cells"),
        ("a.csv", b'id,text\r1,a\r2,"b\r3,c\r', "line 3: a cell starts with a quote"),
        ("a.csv", b'id,text\n1,"a\n2,a 5" disk\n', "line 2: a cell starts with a quote"),
        ("a.csv", b'text,"id\na,1\n', "line 1: a cell starts|no field"),
        ("a.csv", b"text\n\xff\nb\n", "line 2"),
        ("a.csv", TABLE.encode("cp1252"), "line 2.*encoding="),
        ("a.csv", TABLE.encode("utf-16-le"), "encoding="),
        ("a.txt", RECORDS.encode(), 'JSON records.*field="text"'),
        ("a.jsonl", json.dumps({"text": "é", "a": float("nan")}).encode(), "line 1.*no NaN"),
        ("a.json", b'[{"text": "a"}]', "lines=True"),
    ],
    ids=range(19),
)
def test_a_bad_file_names_its_cause(name, content, message, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=message):
        counts(tmp_path / name)


@pytest.mark.parametrize("kind", ["tar", "gztar", "zip"])
def test_an_archive_is_refused(kind, tmp_path):
    (tmp_path / "a.txt").write_text(TEXT, "utf-8")
    with pytest.raises(ValueError, match="an archive; unpack it"):
        counts(shutil.make_archive(tmp_path / "all", kind, tmp_path, "a.txt"))


def test_joined_files_of_records_each_with_a_bom(tmp_path):
    (tmp_path / "a.jsonl").write_bytes(RECORDS.encode("utf-8-sig") * 2)
    assert counts(tmp_path)["café"] == 4


def test_a_lone_cr_ends_a_line_only_in_a_file_with_no_other_line_end(tmp_path):
    tok, lines = Tokenizer.train([TEXT], vocab_size=260), [f"line {n}" for n in range(20_000)]
    for documents in ([f"{line}\r" for line in lines], [f"a\r{line}\n" for line in lines]):
        (tmp_path / "a.txt").write_bytes("".join(documents).encode())
        assert tok.decode_batch(tok.encode_files(tmp_path / "a.txt", tmp_path / "ids")) == documents


@pytest.mark.parametrize("threads", [1, 3])
def test_too_many_distinct_words_end_an_endless_stream(threads):
    spelt = str.maketrans("0123456789", "abcdefghij")
    settings = {"max_distinct_words": 5000, "threads": threads}
    for train in (functools.partial(Tokenizer.train, **settings), Word2Vec(**settings).fit):
        with pytest.raises(ValueError, match="more than 5000 distinct words"):
            train(f"{number} word".translate(spelt) for number in itertools.count())


def test_a_named_encoding_and_a_list_of_paths(tmp_path):
    (tmp_path / "a.txt").write_bytes(TEXT.encode("cp1252"))
    assert counts(tmp_path / "a.txt", encoding="cp1252")["café"] == 2
    with pytest.raises(ValueError, match="files="):
        Tokenizer.train([str(tmp_path / "a.txt")])
    with pytest.raises(FileNotFoundError):
        counts(tmp_path / "missing.txt")


def test_ragged_behaves_as_a_list_of_lists(tmp_path):
    rng = random.Random(0)
    rows = [[rng.randrange(99) for _ in range(rng.randrange(4))] for _ in range(30)]
    ragged = Ragged(np.array([id_ for row in rows for id_ in row]), np.cumsum([0, *map(len, rows)]))
    assert ([row.tolist() for row in ragged], ragged[-1].tolist()) == (rows, rows[-1])
    for _ in range(200):
        part = slice(rng.randint(-35, 35), rng.randint(-35, 35), rng.choice([None, 2, -1]))
        assert ragged[part].tolist() == rows[part]
    ragged[5:].save(tmp_path / "ids")
    assert pickle.loads(pickle.dumps(Ragged.load(tmp_path / "ids"))).tolist() == rows[5:]
    with pytest.raises(IndexError):
        ragged[30]


@pytest.mark.parametrize("encoding", ["utf-16", "shift_jis", "euc_kr", "gb18030"])
def test_a_long_text_in_another_encoding_is_exact_or_refused(encoding, tok, tmp_path):
    lines = [f"{number} 日本語\n" for number in range(30_000)]
    (tmp_path / "a.txt").write_text("".join(lines), encoding, newline="")
    ids = tok.encode_files(tmp_path / "a.txt", tmp_path / "ids", encoding=encoding)
    assert tok.decode_batch(ids) == lines
    with (tmp_path / "a.txt").open("ab") as file:
        file.write(b"\x90")
    with pytest.raises(ValueError, match=r"line 30001.*encoding="):
        tok.encode_files(tmp_path / "a.txt", tmp_path / "ids", encoding=encoding)


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("columns", [["body"], ["id", "body"], ["body", "a, b; c"]])
def test_a_csv_column_is_what_python_wrote(delimiter, columns, tok, tmp_path):
    rng = random.Random(0)
    texts = ["".join(rng.choices('aé語 ,;\t"\r\n', k=rng.randrange(30))) for _ in range(9000)]
    texts += ['"long"\n' * 30_000, ""]
    with (tmp_path / "a.csv").open("w", encoding="utf-8", newline="") as file:
        rows = ({"body": text} for text in texts)
        writer = csv.DictWriter(file, columns, delimiter=delimiter)
        writer.writeheader()
        writer.writerows(rows)
    (tmp_path / "empty.csv").touch()
    (tmp_path / "unused.csv").write_text("id,body\n\n \n")
    files = [tmp_path / "empty.csv", tmp_path / "unused.csv", tmp_path / "a.csv"]
    assert tok.decode_batch(tok.encode_files(files, tmp_path / "ids", field="body")) == texts
    whole = tok.encode_files(files[2], tmp_path / "ids", document="file")
    assert tok.decode_batch(whole) == [files[2].read_bytes().decode()]


def test_a_field_is_never_ignored(tmp_path):
    (tmp_path / "part-0").write_text(RECORDS)
    (tmp_path / "part-1").write_bytes(bz2.compress(b""))
    assert counts(tmp_path, field="text") == {"café": 2, "au": 1, "lait": 1, "noir": 1}
    (tmp_path / "more.csv").write_text("text\nau\n")
    assert counts(tmp_path, field="text") == {"café": 2, "au": 2, "lait": 1, "noir": 1}
    (tmp_path / "plain.tsv").write_text("text\nnoir\n")
    with pytest.raises(ValueError, match=r"plain\.tsv: .*pass its column"):
        counts(tmp_path, field="text")
    (tmp_path / "part-0").rename(tmp_path / "a.jsonl")
    assert counts(tmp_path, field="text")["noir"] == 2


def test_a_mask_of_zeros_and_ones_selects():
    assert Ragged(np.arange(4), [0, 2, 4]).select([1, 0, 1, 1]).tolist() == [[0], [2, 3]]
