"""`lexmill.chain` against the enumeration of every path."""

import collections
import itertools

import numpy as np
import pytest
from scipy.special import logsumexp

from lexmill import chain


def enumerate_paths(emissions, transitions, start, end):
    steps, tags = emissions.shape
    paths = np.array(list(itertools.product(range(tags), repeat=steps)))
    scores = emissions[range(steps), paths].sum(1) + transitions[paths[:, :-1], paths[:, 1:]].sum(1)
    scores += start[paths[:, 0]] + end[paths[:, -1]]
    order = np.argsort(-scores)
    return paths[order], scores[order]


@pytest.mark.parametrize(("tags", "steps"), [(1, 3), (3, 6), (18, 3)])
@pytest.mark.parametrize(("scale", "holes"), [(1, 0), (1, 0.3), (200, 0.2)])
def test_against_enumeration(tags, steps, scale, holes, simd):
    rng = np.random.default_rng(tags)
    shapes = [(5, steps, tags), (tags, tags), tags, tags]
    emissions, transitions, start, end = (scale * rng.normal(size=shape) for shape in shapes)
    transitions[(rng.random((tags, tags)) < holes) & ~np.eye(tags, dtype=bool)] = -np.inf
    lengths, ends = rng.integers(1, steps + 1, 5), {"start": start, "end": end}
    best, best_scores = chain.viterbi(emissions, transitions, lengths, **ends)
    ranked, ranked_scores = chain.nbest(emissions, transitions, lengths, 4, **ends)
    log_z, marginals = chain.forward_backward(emissions, transitions, lengths, **ends)
    for at, length in enumerate(lengths):
        paths, scores = enumerate_paths(emissions[at, :length], transitions, start, end)
        count = min(4, np.isfinite(scores).sum())
        assert best[at].tolist() == [*paths[0], *[-1] * (steps - length)]
        assert ranked[at, :count, :length].tolist() == paths[:count].tolist()
        found = [best_scores[at], log_z[at], *ranked_scores[at, :count]]
        assert found == pytest.approx([scores[0], logsumexp(scores), *scores[:count]], abs=1e-3)
        expected = np.einsum("p,pst->st", np.exp(scores - logsumexp(scores)), np.eye(tags)[paths])
        np.testing.assert_allclose(
            marginals[at], np.pad(expected, [(0, steps - length), (0, 0)]), atol=1e-4
        )


def test_samples_follow_the_distribution():
    rng = np.random.default_rng(0)
    emissions, transitions = rng.normal(size=(1, 3, 3)), rng.normal(size=(3, 3))
    transitions[0, 1] = -np.inf
    drawn = chain.sample(emissions, transitions, n=40_000, seed=1)
    assert (drawn == chain.sample(emissions, transitions, n=40_000, seed=1)).all()
    counts = collections.Counter(map(tuple, drawn[0].tolist()))
    paths, scores = enumerate_paths(emissions[0], transitions, np.zeros(3), np.zeros(3))
    shares = np.array([counts[tuple(path)] / 40_000 for path in paths])
    np.testing.assert_allclose(shares, np.exp(scores - logsumexp(scores)), atol=0.01)
    assert not shares[np.isinf(scores)].any()


def test_a_very_long_sequence():
    emissions = np.random.default_rng(0).normal(size=(1, 100_000, 4)) * 5
    log_z, marginals = chain.forward_backward(emissions, np.zeros((4, 4)))
    assert log_z[0] == pytest.approx(logsumexp(emissions, axis=2).sum(), rel=1e-7)
    np.testing.assert_allclose(marginals.sum(axis=2), 1, atol=1e-5)


def test_no_path_no_steps_and_bad_scores():
    emissions, closed = np.zeros((2, 2, 2)), np.full((2, 2), -np.inf)
    log_z, marginals = chain.forward_backward(emissions, closed, [2, 0])
    assert (log_z.tolist(), marginals.any()) == ([-np.inf, 0], False)
    assert (chain.viterbi(emissions, closed, [2, 0])[0] == -1).all()
    for arguments, message in [
        ((emissions + np.nan, closed), "NaN"),
        ((emissions[0], closed), "batch"),
        ((emissions, np.zeros((3, 3))), "transitions"),
        ((emissions, closed, [3, 1]), "lengths"),
    ]:
        with pytest.raises(ValueError, match=message):
            chain.viterbi(*arguments)
