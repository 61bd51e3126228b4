"""SuiteSparseQR, the sparse QR's peer on the CPU. It needs g++, and on Debian libsuitesparse-dev and libopenblas0.

If SuiteSparse is not the system's, set SUITESPARSE to the folder that has its include/suitesparse/ and lib/.
"""

import os
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import scipy.io
from scipy.sparse import csc_array as Matrix

MOST_BYTES = 4 << 30
# A setting that takes this much longer than another did, from start to end, cannot be the best.
GIVE_UP_RATIO = 1.5
GIVE_UP_SECONDS = 5.0


@dataclass(frozen=True)
class Result:
    """Times are medians, in milliseconds."""

    analysis: float
    numeric: float
    setting: str
    x: np.ndarray


def fits(a: Matrix) -> bool:
    """The columns of a row make a dense block of R."""
    longest_row = int(np.bincount(a.indices).max())
    return longest_row**2 * a.dtype.itemsize <= MOST_BYTES


def build(folder: Path) -> Path:
    prefix = Path(os.environ.get("SUITESPARSE", "/usr")).resolve()
    program = folder / "spqr"
    source = Path(__file__).with_suffix(".cpp")
    places = [f"-I{prefix}/include/suitesparse", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib"]
    subprocess.run(["g++", "-O2", source, *places, "-lspqr", "-lcholmod", "-o", program], check=True)
    return program


def best(program: Path, a: Matrix, b: np.ndarray) -> Result:
    """The fastest to factor and solve, of METIS and COLAMD on all cores and on one."""
    results = []
    patience = None
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder) / f"{name}.mtx" for name in ("a", "b", "x")]
        scipy.io.mmwrite(files[0], a, symmetry="general")
        scipy.io.mmwrite(files[1], b[:, None], symmetry="general")
        for threads in (len(os.sched_getaffinity(0)), 1):
            environment = os.environ | {"OPENBLAS_NUM_THREADS": str(threads), "OMP_NUM_THREADS": str(threads)}
            for ordering in ("metis", "colamd"):
                start = time.perf_counter()
                try:
                    printed = subprocess.check_output([program, ordering, *files], env=environment, timeout=patience)
                except subprocess.TimeoutExpired:
                    continue
                allowed = GIVE_UP_RATIO * (time.perf_counter() - start) + GIVE_UP_SECONDS
                patience = min(allowed, patience or allowed)
                analysis, numeric = map(float, printed.split())
                x = scipy.io.mmread(files[2]).ravel()
                results.append(Result(analysis, numeric, f"{ordering.upper()} on {threads}", x))
    return min(results, key=lambda result: result.numeric)
