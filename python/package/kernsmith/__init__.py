"""Fused GPU kernels and batched linear algebra on PyTorch, CuPy, JAX and NumPy arrays.

>>> import numpy as np, kernsmith
>>> kernsmith.op("relu(a) * b")(np.array([-1.0, 2.0]), 3)
array([0., 6.])
"""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from . import catalog
from ._native import Checkpoint, Op, Weight, __version__, attention, configure, finish_specializing, op
from .gemm import Quantized, dequantize, matmul, quantize

__all__ = [
    "Checkpoint",
    "Op",
    "Quantized",
    "Weight",
    "__version__",
    "attention",
    "catalog",
    "configure",
    "dequantize",
    "finish_specializing",
    "linalg",
    "matmul",
    "op",
    "quantize",
    "sparse",
]

if TYPE_CHECKING:
    from . import linalg, sparse
else:

    def __getattr__(name: str) -> ModuleType:
        # These two import NumPy, so they wait until they are used.
        if name in ("linalg", "sparse"):
            return importlib.import_module(f".{name}", __name__)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
