"""NumPy's linear algebra, on any framework's arrays and over any batch axes.

Each function waits for its answer, so that it can raise `LinAlgError`. None has a gradient.
"""

import warnings
from typing import Any, NamedTuple

from numpy.linalg import LinAlgError

from ._matrices import as_array, check_matrices, promoted, run, wrapper
from ._native import op

__all__ = ["LinAlgError", "cholesky", "eigh", "eigvalsh", "lstsq", "lu", "qr", "solve", "svd", "svdvals"]

# With this many rows for each column, the singular values are found sooner from R.
_TALL = 2

_square = op("x * x")
_kept = op("s > cutoff * max(s, axis=-1, keepdims=True)")
_count = op("i32(sum(kept, axis=-1))")
_product = op("sum(left * right, axis=-2)")
_adjoint_product = op("sum(conj(left) * right, axis=-3)")
_divided = op("where(kept, x / s, 0)")
_squared_distance = op("sum(abs(a - b) ** 2, axis=-2)")
_falling_order = op("argsort(-abs(values))")
_picked = op("take_along_axis(x, positions, axis=-1)")
_magnitude = op("abs(x)")
_signed_conjugate = op("conj(where(values < 0, -x, x))")


class QRResult(NamedTuple):
    Q: Any
    R: Any


class SVDResult(NamedTuple):
    U: Any
    S: Any
    Vh: Any


class EighResult(NamedTuple):
    eigenvalues: Any
    eigenvectors: Any


class LUResult(NamedTuple):
    P: Any
    L: Any
    U: Any


def qr(a: Any, mode: str = "reduced") -> Any:
    """`a = Q @ R`. As `numpy.linalg.qr`, with the modes "reduced", "complete", "r" and "raw"."""
    if mode in ("f", "full", "e", "economic"):
        warnings.warn(f"The mode {mode!r} is deprecated.", DeprecationWarning, stacklevel=2)
    routines = {"reduced": "qr thin", "complete": "qr full", "r": "qr", "raw": "geqrf"}
    routines |= {"f": "qr thin", "full": "qr thin", "e": "geqrf", "economic": "geqrf"}
    if mode not in routines:
        raise ValueError(f"Unrecognized mode '{mode}'")
    wrap, a = wrapper(a), as_array(a)
    check_matrices(a)
    parts = run(routines[mode], [a], {})
    if mode == "raw":
        return tuple(parts)
    if mode in ("e", "economic"):
        return wrap(parts[0].swapaxes(-1, -2))
    return wrap(parts[0]) if mode == "r" else QRResult(*map(wrap, parts))


def svd(a: Any, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False) -> Any:
    """`a = (U * S) @ Vh`, with S falling. As `numpy.linalg.svd`."""
    wrap, a = wrapper(a), as_array(a)
    check_matrices(a)
    if hermitian:
        parts = _hermitian_svd(a, compute_uv)
    else:
        routine = "svd" + ("" if not compute_uv else " full" if full_matrices else " thin")
        parts = run(routine, [a], dict.fromkeys(["not finite", "not converged"], "SVD did not converge"))
    return SVDResult(wrap(parts[0]), parts[1], wrap(parts[2])) if compute_uv else parts[0]


def _hermitian_svd(a: Any, compute_uv: bool) -> list[Any]:
    values, *vectors = _eigh(a, "L", compute_uv)
    order = _falling_order(values)
    values = _picked(values, order)
    if not vectors:
        return [_magnitude(values)]
    u = _picked(vectors[0], order[..., None, :])
    return [u, _magnitude(values), _signed_conjugate(values[..., None], u.swapaxes(-1, -2))]


def svdvals(x: Any, /) -> Any:
    """The singular values, falling. As `numpy.linalg.svdvals`."""
    return svd(x, compute_uv=False)


def _eigh(a: Any, triangle: str, has_vectors: bool) -> list[Any]:
    if triangle.upper() not in ("L", "U"):
        raise ValueError("UPLO argument must be 'L' or 'U'")
    check_matrices(a, square=True)
    routine = "eigh" + " upper" * (triangle.upper() == "U") + " full" * has_vectors
    return run(routine, [a], {"not converged": "Eigenvalues did not converge"})


def eigh(a: Any, UPLO: str = "L") -> EighResult:
    """The rising eigenvalues of a Hermitian matrix, and its eigenvectors as columns. As `numpy.linalg.eigh`."""
    values, vectors = _eigh(as_array(a), UPLO, True)
    return EighResult(values, wrapper(a)(vectors))


def eigvalsh(a: Any, UPLO: str = "L") -> Any:
    """Only the eigenvalues. As `numpy.linalg.eigvalsh`."""
    return _eigh(as_array(a), UPLO, False)[0]


def cholesky(a: Any, /, *, upper: bool = False) -> Any:
    """`a = L @ L.conj().T`, or that factor's adjoint if `upper`. As `numpy.linalg.cholesky`."""
    wrap, a = wrapper(a), as_array(a)
    check_matrices(a, square=True)
    errors = {"not positive definite": "Matrix is not positive definite"}
    return wrap(run("cholesky" + " upper" * bool(upper), [a], errors)[0])


def lu(a: Any) -> LUResult:
    """`a = P @ L @ U`, with partial pivoting. As `torch.linalg.lu` and `scipy.linalg.lu`."""
    wrap, a = wrapper(a), as_array(a)
    check_matrices(a)
    return LUResult(*map(wrap, run("lu", [a], {})))


def solve(a: Any, b: Any) -> Any:
    """The x for which `a @ x = b`. As in `numpy.linalg.solve`, `b` is a vector only if it has one axis."""
    wrap, a, b = wrapper(b), as_array(a), as_array(b)
    check_matrices(a, square=True)
    sides = b[..., None] if b.ndim == 1 else b
    if sides.ndim < 2 or sides.shape[-2] != a.shape[-1]:
        raise ValueError(f"solve: b has the shape {tuple(b.shape)}, and must have {a.shape[-1]} rows")
    (x,) = run("solve", [a, sides], {"singular": "Singular matrix"})
    return wrap(x[..., 0] if b.ndim == 1 else x)


def lstsq(a: Any, b: Any, rcond: float | None = None) -> tuple[Any, Any, Any, Any]:
    """The shortest x that brings `a @ x` nearest to `b`, the squared residuals, the rank and the singular values.

    As in `numpy.linalg.lstsq`, singular values up to `rcond` times the greatest count as zero. With no `rcond`, a pivoted QR
    finds the rank, which then does not depend on the columns' units. A batch always has residuals.
    """
    wrap = wrapper(b)
    a, b = promoted(as_array(a), as_array(b))
    sides = b[..., None] if b.ndim == 1 else b
    check_matrices(a)
    check_matrices(sides)
    rows, columns = a.shape[-2:]
    if sides.shape[-2] != rows:
        raise LinAlgError("Incompatible dimensions")

    failure = "SVD did not converge in Linear Least Squares"
    if rcond is None or 0 in (rows, columns):
        s = svdvals(qr(a, "r") if rows > _TALL * columns else a)
        x, distances, rank = run("lstsq", [a, sides], {"not converged": failure})
        residuals = _square(distances)
    else:
        x, residuals, rank, s = _lstsq_by_svd(a, sides, rcond)

    if x.ndim == 2:
        residuals = residuals if rows > columns and int(rank) == columns else residuals[:0]
        rank = rank[()]
    return wrap(x[..., 0] if b.ndim == 1 else x), wrap(residuals), rank, s


def _lstsq_by_svd(a: Any, b: Any, rcond: float) -> tuple[Any, Any, Any, Any]:
    u, s, vh = svd(a, full_matrices=False)
    # LAPACK takes any other for the machine's precision.
    half_epsilon = 2.0 ** (-24 if s.dtype.itemsize == 4 else -53)
    kept = _kept(s, float(rcond) if 0 < rcond < 1 else half_epsilon)
    along = _divided(kept[..., None], _adjoint_product(u[..., None], b[..., None, :]), s[..., None])
    x = _adjoint_product(vh[..., None], along[..., None, :])
    return x, _squared_distance(_product(a[..., None], x[..., None, :, :]), b), _count(kept), s
