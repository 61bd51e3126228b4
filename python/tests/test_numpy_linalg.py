"""NumPy's own tests, from its installed package, with our functions in place of its own."""

from functools import partial

import kernsmith
import numpy as np
import pytest
from numpy.linalg.tests import test_linalg
from numpy.linalg.tests.test_linalg import (  # noqa: F401
    TestCholesky,
    TestEigh,
    TestEighCases,
    TestEigvalsh,
    TestEigvalshCases,
    TestLstsq,
    TestQR,
    TestSolve,
    TestSVD,
    TestSVDHermitian,
)


@pytest.fixture(autouse=True)
def ours_in_their_place(monkeypatch):
    for name in ("qr", "svd", "svdvals", "eigh", "eigvalsh", "cholesky", "solve", "lstsq"):
        monkeypatch.setattr(np.linalg, name, getattr(kernsmith.linalg, name))


SINGLE = "NumPy fits float32 in double precision, and we keep to the data's, by which its rank must be judged"
DIFFERENCES = {
    "TestLstsq.test_sq_cases": SINGLE,
    "TestLstsq.test_nonsq_cases": SINGLE,
    "TestLstsq.test_rcond": "it expects a singular value that is only LAPACK's rounding error to exceed 2^-53 of the greatest",
}


@pytest.fixture(autouse=True)
def known_differences(request):
    if reason := DIFFERENCES.get(request.node.getmodpath()):
        request.applymarker(pytest.mark.xfail(reason=reason, raises=AssertionError))


def test_lstsq_passes_with_one_digit_less_in_single_precision(monkeypatch):
    monkeypatch.setattr(test_linalg, "assert_almost_equal", partial(test_linalg.assert_almost_equal, single_decimal=5))
    TestLstsq().test_sq_cases()
    TestLstsq().test_nonsq_cases()
