"""On a real Ray cluster, on loopback."""

import time

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest
import ray

import lexmill
import samples
from lexmill import CRF, FastText, Tokenizer, Word2Vec


@pytest.fixture(scope="module", autouse=True)
def cluster():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        ray.init(address="local", num_cpus=4, include_dashboard=False, _node_ip_address="127.0.0.1")
        yield
        ray.shutdown()


@pytest.fixture
def corpus(tmp_path):
    (tmp_path / "corpus.txt").write_text("\n".join(map(" ".join, samples.topics(12_000))))
    return tmp_path / "corpus.txt"


@pytest.mark.parametrize("method", [Word2Vec, FastText])
def test_vectors(method, corpus):
    model = lexmill.ray.fit(method(vector_size=20), corpus, workers=3)
    assert samples.purity(model.wv) > 0.95
    assert model.wv.counts.tolist() == method(epochs=1).fit(corpus).wv.counts.tolist()
    # Each worker first gets the whole model. After that only changed rows move, with their numbers.
    size = model.wv.vectors.nbytes + model.output_vectors.nbytes
    assert len(model.traffic_) == 24 * model.epochs
    assert model.traffic_[0] >= 3 * size
    assert 0 < np.mean(model.traffic_[1:]) < model.traffic_[0]


def test_a_killed_worker_leaves_a_checkpoint_to_resume_from(corpus, tmp_path, monkeypatch):
    clusters, options = [], {"workers": 2, "checkpoint": tmp_path / "checkpoint"}
    monkeypatch.setattr(
        lexmill.ray.cluster.Cluster, "__enter__", lambda own: clusters.append(own) or own
    )

    def kill(model):
        if model.epochs_done == 2:
            ray.kill(clusters[0].actors[1])

    with pytest.raises(lexmill.ray.WorkerLostError, match="resume=True"):
        lexmill.ray.fit(Word2Vec(vector_size=20, epochs=20), corpus, callback=kill, **options)
    model = Word2Vec.load(tmp_path / "checkpoint")
    assert 2 <= model.epochs_done < 20
    lexmill.ray.fit(model, corpus, resume=True, **options)
    assert (len(model.losses), samples.purity(model.wv) > 0.95) == (20, True)


def test_going_on_with_new_text_is_resumed_on_a_cluster():
    model, more = (
        Word2Vec(vector_size=20).fit(samples.topics()),
        [["fruit1", "new", "fruit2"]] * 200,
    )
    model.partial_fit(more, callback=lambda own: own.epochs_done == 1)
    untouched, new = model.output_vectors[model.wv.get_index("metal1")].copy(), model.wv["new"]
    lexmill.ray.fit(model, more, workers=2, rounds=2, resume=True)
    assert (model.output_vectors[model.wv.get_index("metal1")] == untouched).all()
    assert model.epochs_done == 5
    assert (model.wv["new"] != new).any()


def test_a_crf_reaches_the_same_loss():
    data, settings = samples.tagged(), {"algorithm": "lbfgs", "c1": 0.05}
    shared = lexmill.ray.fit(CRF(**settings), data, workers=3)
    assert shared.losses_[-1] == pytest.approx(CRF(**settings).fit(*data).losses_[-1], rel=1e-3)


@pytest.mark.parametrize("form", ["file", "list", "arrow", "dataset"])
def test_sharded_counts_give_the_same_merges(form, tmp_path):
    lines = [f"{line}\n" for text in samples.texts() for line in text.split("\n")]
    (tmp_path / "text").write_text("".join(lines), "utf-8", newline="")
    source = {"file": tmp_path / "text", "list": lines, "arrow": pa.array(lines)}.get(form)
    source = source or ray.data.from_items([{"text": line} for line in lines]).map(lambda row: row)
    shared = lexmill.ray.train_tokenizer(source, workers=2, vocab_size=900)
    assert shared.merges == Tokenizer.train(lines, vocab_size=900).merges


@pytest.mark.parametrize(("rows", "sizes"), [(7, [7]), (7, [2, 2, 3]), (1, [0, 0, 1])])
def test_a_data_set_of_one_block_is_shared(rows, sizes):
    dataset = ray.data.from_items([{"text": "a"}] * rows, override_num_blocks=1)
    shards = lexmill.ray.cluster.shards(dataset, len(sizes))
    assert [len(list(lexmill._sources.read_texts(own.parts(False)))) for own in shards] == sizes


@pytest.mark.parametrize("suffix", ["txt", "csv", "parquet"])
def test_small_files_are_shared_evenly(suffix, tmp_path):
    texts = [f"{number}\n" for number in range(120)]
    for start in range(12):
        path, table = tmp_path / f"{start}.{suffix}", pa.table({"text": texts[start::12]})
        if suffix == "txt":
            path.write_text("".join(texts[start::12]))
        else:
            (pyarrow.csv.write_csv if suffix == "csv" else pyarrow.parquet.write_table)(table, path)
    shards = lexmill.ray.cluster.shards(tmp_path, 4)
    read = [list(lexmill._sources.read_texts(own.parts(False))) for own in shards]
    assert list(map(len, read)) == [30] * 4
    assert sorted(text for own in read for text in own) == sorted(texts)


def test_another_actors_cpu_is_not_waited_for():
    other = ray.remote(num_cpus=1)(type("Other", (), {"start": lambda _: None})).remote()
    ray.get(other.start.remote())
    time.sleep(1)  # for Ray's count of free CPUs to catch up
    assert lexmill.ray.train_tokenizer(["low low"], workers=2).merges
    ray.kill(other)


def test_initial_vectors(wv):
    model = Word2Vec(vector_size=wv.vector_size, epochs=1, alpha=1e-6, min_alpha=0)
    lexmill.ray.fit(model, samples.topics(), workers=2, rounds=2, initial=wv)
    np.testing.assert_allclose(model.wv["fruit1"], wv["fruit1"], atol=1e-3)


def test_plain_files_among_records_stay_plain_in_every_shard(tmp_path):
    for number in range(16):
        (tmp_path / f"{number}.txt").write_text("plain text\n")
    (tmp_path / "more.jsonl").write_text('{"body": "a record"}\n')
    shared = lexmill.ray.train_tokenizer(tmp_path, workers=2, field="body")
    assert shared.merges == Tokenizer.train(tmp_path, field="body").merges


def test_tokenizing_a_data_set(tok):
    texts = samples.texts()[-200:]
    dataset = ray.data.from_items([{"text": text, "input_ids": [0]} for text in texts])
    rows = lexmill.ray.encode(dataset, tok).take_all()
    found = {row["text"]: list(row["input_ids"]) for row in rows}
    assert found == dict(zip(texts, tok.encode_batch(texts).tolist(), strict=True))


def test_a_workers_error_reaches_the_caller(tmp_path):
    (tmp_path / "bad.txt").write_bytes(b"caf\xe9\n")
    with pytest.raises(ValueError, match="encoding="):
        lexmill.ray.fit(Word2Vec(), tmp_path / "bad.txt", workers=2)
