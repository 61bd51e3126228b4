import numpy as np
import pytest
import scipy.sparse
from kernsmith import linalg, sparse
from numpy.testing import assert_allclose

CLOSE = {"atol": 1e-10}


def test_factors_over_batch_axes(kind, random):
    a = random(2, 3, 5, 4, dtype=np.float64)
    definite = a.mT @ a
    q, r = map(kind.values, linalg.qr(kind.array(a)))
    assert_allclose(q @ r, a, **CLOSE)
    u, s, vh = map(kind.values, linalg.svd(kind.array(a), full_matrices=False))
    assert_allclose(u * s[..., None, :] @ vh, a, **CLOSE)
    p, lower, upper = map(kind.values, linalg.lu(kind.array(a)))
    assert_allclose(p @ lower @ upper, a, **CLOSE)
    assert_allclose(kind.values(linalg.eigvalsh(kind.array(definite))), np.linalg.eigvalsh(definite), **CLOSE)
    assert_allclose(kind.values(linalg.cholesky(kind.array(definite))), np.linalg.cholesky(definite), **CLOSE)
    b = a[0, 0, 0]
    assert_allclose(
        kind.values(linalg.solve(kind.array(definite), kind.array(b))), np.linalg.solve(definite, b), **CLOSE
    )


@pytest.mark.parametrize("rcond", [None, 0.4])
def test_least_squares_of_a_batch(kind, random, rcond):
    a, b = random(3, 8, 4, dtype=np.float64), random(3, 8, 2, dtype=np.float64)
    a[1, :, 3] = a[1, :, 0]
    x, _, rank, s = map(kind.values, linalg.lstsq(kind.array(a), kind.array(b), rcond))
    for item in range(3):
        expected = np.linalg.lstsq(a[item], b[item], rcond)
        assert rank[item] == expected[2]
        assert_allclose(x[item], expected[0], **CLOSE)
        assert_allclose(s[item], expected[3], **CLOSE)


def test_least_squares_promotes_both_operands(random):
    a, b = np.vander(np.linspace(0, 1, 20, dtype=np.float32), 8), random(20, dtype=np.float64)
    for found, expected in zip(linalg.lstsq(a, b, 1e-12), np.linalg.lstsq(a, b, 1e-12), strict=True):
        assert_allclose(found, expected, rtol=1e-8, strict=True)


@pytest.mark.parametrize("order", [3, 300])
def test_solve_takes_subnormal_matrices_and_keeps_its_sides_apart(kind, order):
    a = 2 * np.eye(order) + np.eye(order, k=1)
    tiny = 2.0**-1040
    b = np.stack([a.sum(axis=1), np.full(order, np.nan)], axis=1)
    x = kind.values(linalg.solve(kind.array(a * tiny), kind.array(b * tiny)))
    assert_allclose(x[:, 0], 1)
    assert np.isnan(x[:, 1]).all()


def test_failures_are_numpys(kind):
    zeros = kind.array(np.zeros((2, 2)))
    with pytest.raises(np.linalg.LinAlgError, match="Singular"):
        linalg.solve(zeros, zeros)
    with pytest.raises(np.linalg.LinAlgError, match="positive definite"):
        linalg.cholesky(zeros)
    with pytest.raises(np.linalg.LinAlgError, match="converge"):
        linalg.svd(kind.array(np.full((2, 2), np.nan)))


def test_sparse_least_squares_and_reused_factors(kind, random):
    a = scipy.sparse.random_array((40, 12), density=0.3, rng=0).tocsr()
    b = random(40, dtype=np.float64)
    expected = np.linalg.lstsq(a.toarray(), b)[0]
    fit = sparse.lstsq(a, kind.array(b))
    assert fit.rank == 12
    assert_allclose(kind.values(fit.x), expected, **CLOSE)
    halved = sparse.qr(a, device=kind.device).refactor(2 * a).solve(kind.array(b))
    assert_allclose(kind.values(halved), expected / 2, **CLOSE)


def test_bad_sparse_input_names_its_cause():
    a = scipy.sparse.eye_array(3)
    with pytest.raises(TypeError, match="sparse"):
        sparse.qr(np.eye(3))
    with pytest.raises(np.linalg.LinAlgError, match="3 rows"):
        sparse.lstsq(a, np.ones(2))
    with pytest.raises(ValueError, match="same entries"):
        sparse.qr(a).refactor(scipy.sparse.eye_array(3, k=1))
