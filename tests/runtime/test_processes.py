"""Forks, Ctrl-C, progress, imports and memory."""

import os
import signal
import subprocess
import sys

import pytest

import lexmill
import samples

unix = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork and signals")
linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
PRELUDE = """
import itertools, os, sys, numpy as np, lexmill
lines = [f"word{n % 997} other{n % 89} text{n % 13}" for n in range(20_000)]
tok = lexmill.Tokenizer.train(lines, vocab_size=500, threads=2)
def peak():
    return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 1024
"""


@unix
def test_a_fork_after_threaded_work():
    code = """
expected = tok.encode_batch(lines, threads=2).tolist()
if (child := os.fork()) == 0:
    os._exit(tok.encode_batch(lines, threads=2).tolist() != expected)
print(os.waitpid(child, 0)[1], tok.encode_batch(lines, threads=2).tolist() == expected)
"""
    # Python warns of live threads at a fork, and warnings are errors here.
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    assert samples.run_python(PRELUDE + code, env=environment) == "0 True\n"


@unix
@pytest.mark.parametrize(
    "call",
    [
        "tok.count_tokens(itertools.cycle(lines), progress=True)",
        "lexmill.Tokenizer.train(itertools.cycle(lines), progress=True)",
        "lexmill.Word2Vec(epochs=10**6, sample=0, progress=True).fit(lines * 20)",
        "lexmill.GloVe(epochs=10**6, progress=True).fit(lines)",
        "lexmill.CRF(algorithm='sgd', max_iterations=10**9, period=10**9, progress=True)"
        ".fit([*map(str.split, lines)], [['a', 'b', 'c']] * len(lines))",
    ],
)
def test_ctrl_c_stops_an_endless_call_that_shows_progress(call):
    code = f"""{PRELUDE}
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.alarm(60)
try: {call}
except KeyboardInterrupt: print(len(tok.encode_batch(lines)))
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as process:
        try:
            assert process.stderr.read(1) == b"\r"
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=60)[0] == b"20000\n"
        finally:
            process.kill()


def test_importing_loads_nothing_heavy():
    loaded = samples.run_python("import sys; from lexmill import *; print(*sys.modules)").split()
    assert not {"click", "tqdm", "matplotlib", "pyarrow", "sklearn", "torch"} & set(loaded)


def test_a_tokenizer_does_not_import_the_other_engines():
    loaded = samples.run_python("import sys; from lexmill import Tokenizer; print(*sys.modules)")
    assert "lexmill.bpe" in loaded
    assert "lexmill.crf" not in loaded
    assert "lexmill.embed" not in loaded


def test_the_simd_level_can_be_forced():
    code, environment = "import lexmill; print(lexmill.simd_level())", dict(os.environ)
    assert samples.run_python(code, env=environment | {"LEXMILL_SIMD": "scalar"}) == "scalar\n"
    with pytest.raises(ValueError, match="scalar"):
        lexmill.set_simd_level("quantum")


@linux
def test_the_best_simd_level_is_dispatched():
    flags = set(samples.run_python("print(open('/proc/cpuinfo').read())").split())
    best = {"avx512_vbmi2": "avx512", "avx2": "avx2", "asimd": "neon"}
    assert lexmill.simd_levels()[0] == next((best[f] for f in best if f in flags), "scalar")


@linux
@pytest.mark.parametrize(
    "work",
    [
        "tok.count_tokens(' '.join(rng.bytes(40_000).hex(' ', 4).translate(LETTERS).split())"
        " for _ in range(size * 10))",
        "lexmill.Tokenizer.train((' '.join(lines) for _ in range(size)), vocab_size=500)",
        "lexmill.Word2Vec(vector_size=8, epochs=1, memory_budget=1 << 20)"
        ".fit(' '.join(lines) for _ in range(size))",
    ],
)
def test_memory_stays_flat_as_a_stream_grows(work):
    code = f"""
rng, LETTERS = np.random.default_rng(0), str.maketrans("0123456789", "ghijklmnop")
for size in (50, 300):
    {work}
    print(peak())
"""
    small, large = map(float, samples.run_python(PRELUDE + code).split())
    assert large < small + 30
