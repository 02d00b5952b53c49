import pytest
from hypothesis import HealthCheck, settings

import lexmill
import samples

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(params=lexmill.simd_levels())
def simd(request):
    """Runs a test at every SIMD level that the CPU has."""
    before = lexmill.simd_level()
    lexmill.set_simd_level(request.param)
    yield request.param
    lexmill.set_simd_level(before)


@pytest.fixture(scope="session")
def tok():
    return lexmill.Tokenizer.train(samples.texts(), vocab_size=2000, special_tokens=[samples.END])


@pytest.fixture(scope="session")
def tagger():
    return lexmill.CRF(templates="ner").fit(*samples.tagged())


@pytest.fixture(scope="session")
def wv():
    return lexmill.Word2Vec(vector_size=24, threads=1).fit(samples.topics()).wv


def pytest_addoption(parser):
    parser.addoption("--whole-corpora", action="store_true", help="compare on all of each corpus")
