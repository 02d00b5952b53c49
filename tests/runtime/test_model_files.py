"""lexmill's own file: old ones open, bad ones are refused, and a failed save loses nothing."""

import contextlib
import json
import pickle
import random
import sys

import numpy as np
import pytest

import lexmill
import samples
from lexmill._native import MAP_FROM_BYTES, ModelFile
from stored import models

VERSIONS = sorted(path for path in models.FOLDER.iterdir() if path.name.startswith("v"))
every_kind = pytest.mark.parametrize("name", models.KINDS)


@every_kind
@pytest.mark.parametrize("folder", VERSIONS, ids=lambda folder: folder.name)
def test_what_a_release_saved_gives_the_answers_that_it_gave(folder, name, tmp_path):
    kind, expected = models.KINDS[name], json.loads((folder / "answers.json").read_text())[name]
    model = kind.type.load(folder / name)
    model.save(tmp_path / "again")
    for own in (model, pickle.loads(pickle.dumps(model)), kind.type.load(tmp_path / "again")):
        np.testing.assert_allclose(kind.ask(own), expected, rtol=1e-4, atol=1e-5)
        assert kind.type.__name__ in repr(own)


def test_a_large_tagger_pickles_and_its_weights_start_on_a_cache_line(tmp_path):
    words = [[f"{number}{at}" for at in "abcd"] for number in range(30_000)]
    labels = [["p", "q", "r", "s"]] * len(words)
    model = lexmill.CRF(templates=["word[0]"], max_iterations=2).fit(words, labels)
    model.save(tmp_path / "model")
    starts = {name: start for name, _, _, start, _ in ModelFile(tmp_path / "model").layout()}
    assert starts["weights"] % 64 == 0
    assert len(pickled := pickle.dumps(model)) > MAP_FROM_BYTES
    assert pickle.loads(pickled).predict_marginals(words[:9]) == model.predict_marginals(words[:9])


@pytest.mark.parametrize("name", [name for name in models.KINDS if name != "ragged"])
def test_a_cut_or_corrupt_file_never_panics(name, tmp_path):
    kind, whole, rng = models.KINDS[name], (VERSIONS[-1] / name).read_bytes(), random.Random(0)
    header_end = 8 + int.from_bytes(whole[:8], "little")
    for size in [0, 4, 9, header_end, len(whole) - 1]:
        (tmp_path / "bad").write_bytes(whole[:size])
        with pytest.raises(ValueError, match="bad"):
            kind.type.load(tmp_path / "bad")
    for attempt in range(300):
        content = bytearray(whole)
        for _ in range(1 + attempt % 2 * 8):
            at = rng.randrange(*[(0, header_end), (header_end, len(whole))][attempt % 2])
            content[at] = rng.choice(b"0189\x00\xff")
        (tmp_path / "bad").write_bytes(content)
        with contextlib.suppress(ValueError, KeyError), np.errstate(all="ignore"):
            kind.ask(kind.type.load(tmp_path / "bad"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda file: file.replace(b'"lexmill":"1"', b'"lexmill":"9"'), "upgrade lexmill"),
        (lambda file: (2**62).to_bytes(8, "little") + file[8:], "damaged"),
        (lambda _: (VERSIONS[0] / "hmm").read_bytes(), "use HMM.load"),
    ],
)
def test_a_refusal_names_its_cause(change, message, tmp_path):
    (tmp_path / "bad").write_bytes(change((VERSIONS[0] / "crf").read_bytes()))
    with pytest.raises(ValueError, match=message):
        lexmill.CRF.load(tmp_path / "bad")


@pytest.mark.skipif(sys.platform != "linux", reason="uses resource limits")
@pytest.mark.parametrize("action", ["SIG_IGN", "SIG_DFL"])
@pytest.mark.parametrize("save", ["save", "save_word2vec_format"])
def test_a_full_disk_or_a_kill_during_a_save_leaves_the_old_file(save, action, tmp_path):
    # Past the size limit a write fails, or with the default action kills the process.
    code = f"""
import os, resource, signal, sys, numpy as np, lexmill
if os.fork() == 0:
    signal.signal(signal.SIGXFSZ, signal.{action})
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
    try: lexmill.KeyedVectors(range(5000), np.ones((5000, 50))).{save}(sys.argv[1])
    except OSError: os._exit(3)
print(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    (tmp_path / "model").write_text("old")
    status = int(samples.run_python(code, tmp_path / "model", env={"OPENBLAS_NUM_THREADS": "1"}))
    assert (tmp_path / "model").read_text() == "old"
    assert status < 0 if action == "SIG_DFL" else (status, len([*tmp_path.iterdir()])) == (3, 1)
