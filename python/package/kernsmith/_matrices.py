"""NumPy's checks and promotion, for the arrays of any framework."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from . import _native, catalog


def as_array(a: Any) -> Any:
    """An array that has DLPack. Lists, and NumPy's arrays that it cannot describe, are copied."""
    if hasattr(a, "__dlpack__") and not isinstance(a, np.ndarray):
        return a
    array = np.asarray(a)
    if array.dtype.kind not in "biufc" or array.dtype.char in "gG":
        raise TypeError(f"array type {array.dtype} is unsupported in linalg")
    return np.require(array, array.dtype.newbyteorder("="), "A") if is_whole(array) else array.copy()


def is_whole(array: Any) -> bool:
    return all(stride % array.itemsize == 0 for stride in array.strides)


def wrapper(a: Any) -> Callable[[Any], Any]:
    """What gives a result the subclass of NumPy's array that `a` has."""
    is_subclass = isinstance(a, np.ndarray) and type(a) is not np.ndarray
    return a.__array_wrap__ if is_subclass else lambda result: result


def common_field(*arrays: Any) -> str:
    """Integers are taken as float64."""
    dtypes = [_native.describe(array)[0] for array in arrays]
    for array, dtype in zip(arrays, dtypes, strict=True):
        if dtype in ("f16", "bf16", "e4m3", "e5m2"):
            raise TypeError(f"array type {array.dtype} is unsupported in linalg")
    is_single = all(dtype in ("f32", "c32") for dtype in dtypes)
    return ("c" if any(dtype[0] == "c" for dtype in dtypes) else "f") + ("32" if is_single else "64")


def promoted(*arrays: Any) -> list[Any]:
    """All in their common field."""
    field = common_field(*arrays)
    dtypes = [_native.describe(array)[0] for array in arrays]
    return [
        x if own == field else catalog.cast.with_types(own, field)(x) for x, own in zip(arrays, dtypes, strict=True)
    ]


def check_matrices(a: Any, *, square: bool = False) -> None:
    if a.ndim < 2:
        raise LinAlgError(f"{a.ndim}-dimensional array given. Array must be at least two-dimensional")
    if square and a.shape[-1] != a.shape[-2]:
        raise LinAlgError("Last 2 dimensions of the array must be square")


def run(routine: str, arrays: Sequence[Any], errors: dict[str, str]) -> list[Any]:
    """The routine's answers. `errors` has a message for each fault that is one."""
    batch = np.broadcast_shapes(*(tuple(array.shape[:-2]) for array in arrays))
    answers, faults = _native.solver_call(routine, arrays, batch, common_field(*arrays))
    for fault in faults:
        if fault in errors:
            raise LinAlgError(errors[fault])
    return answers
