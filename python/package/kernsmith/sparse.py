"""Sparse QR of SciPy's matrices, on the host or a GPU."""

from typing import Any, NamedTuple

import numpy as np
from numpy.linalg import LinAlgError

from . import _native
from ._dtypes import LONG_NAMES
from ._frameworks import DLPACK_CPU
from ._matrices import as_array, common_field

__all__ = ["QR", "LstsqResult", "lstsq", "qr"]


class LstsqResult(NamedTuple):
    x: Any
    residual: Any
    """The 2-norm of `b - a @ x`, for each right-hand side."""
    rank: int
    condition: float
    """An estimate of the condition number over the rank."""


def _triplets(a: Any) -> tuple[Any, Any, Any]:
    if not hasattr(a, "tocoo") or a.ndim != 2:
        raise TypeError(f"a must be one of SciPy's sparse matrices, and is {type(a)}")
    entries = a.tocoo()
    return entries.row.astype(np.int64), entries.col.astype(np.int64), as_array(entries.data)


def _gpu_of(device: str) -> int | None:
    kind, _, ordinal = device.partition(":")
    if kind not in ("cpu", "cuda") or not (ordinal or "0").isdecimal():
        raise ValueError(f'`device` is "cpu", "cuda" or "cuda:N", and not {device!r}')
    return None if kind == "cpu" else int(ordinal or 0)


class QR:
    """A sparse matrix's factors, which solve for any number of right-hand sides. `qr` makes one."""

    def __init__(
        self, factors: _native.SparseQr, pattern: tuple[Any, ...], dtype: str, tolerance: float | None
    ) -> None:
        self._factors = factors
        self._pattern = pattern
        self._dtype = dtype
        self._tolerance = tolerance

    @property
    def rank(self) -> int:
        """The number of independent columns."""
        return self._factors.rank()

    def solve(self, b: Any, *, shortest: bool = True) -> Any:
        """The least-squares solution for a vector or for columns, in the factors' dtype and the kind of array that `b` is.

        If the rank is deficient it is the shortest one. Without `shortest` it has zeros instead, and takes less work.
        """
        return self._fit(b, shortest).x

    def refactor(self, a: Any) -> "QR":
        """The factors of a matrix that stores the same entries, with no new analysis."""
        rows, columns, values = _triplets(a)
        if not all(map(np.array_equal, (a.shape, rows, columns), self._pattern)):
            raise ValueError("the matrix must store the same entries, in the same order")
        dtype = common_field(values)
        factors = self._factors.refactor(values.astype(LONG_NAMES[dtype]), self._tolerance)
        return QR(factors, self._pattern, dtype, self._tolerance)

    def _fit(self, b: Any, shortest: bool) -> LstsqResult:
        b = as_array(b)
        if b.ndim not in (1, 2) or b.shape[0] != self._pattern[0][0]:
            raise LinAlgError(f"b has the shape {tuple(b.shape)}, and must have {self._pattern[0][0]} rows")
        if common_field(b)[0] == "c" and self._dtype[0] != "c":
            raise TypeError("b is complex, so factor a complex matrix")
        (x, residual), condition, fault = self._factors.solve(b, shortest)
        if fault:
            raise LinAlgError(f"the sparse problem is {fault}")
        return LstsqResult(x, residual, self.rank, condition)


def _factor(a: Any, others: list[Any], gpu: int | None, ordering: str, tolerance: float | None) -> QR:
    rows, columns, values = _triplets(a)
    dtype = common_field(values, *others)
    factors = _native.SparseQr(a.shape, [rows, columns, values.astype(LONG_NAMES[dtype])], gpu, ordering, tolerance)
    return QR(factors, (a.shape, rows, columns), dtype, tolerance)


def qr(a: Any, *, device: str = "cpu", ordering: str = "automatic", tolerance: float | None = None) -> QR:
    """Factors a matrix of any shape and rank on `device`, which is "cpu", "cuda" or "cuda:N".

    ordering: of the columns; "automatic", "colamd", "nested_dissection" or "natural".
    tolerance: a column counts toward the rank only if this share of the longest one's length is left of it.
    """
    return _factor(a, [], _gpu_of(device), ordering, tolerance)


def lstsq(
    a: Any, b: Any, *, device: str | None = None, ordering: str = "automatic", tolerance: float | None = None
) -> LstsqResult:
    """The shortest x that brings `a @ x` nearest to `b`. It runs where `b` is, unless a `device` is named."""
    b = as_array(b)
    kind, ordinal = b.__dlpack_device__()
    gpu = _gpu_of(device) if device else None if kind == DLPACK_CPU else ordinal
    return _factor(a, [b], gpu, ordering, tolerance)._fit(b, True)
