"""Sparse QR in f64 beside cuSOLVER's, and SuiteSparseQR on the CPU. KERNSMITH_TEST_DATA names the matrices' folder."""

import os
import tempfile
import threading
import warnings
from dataclasses import dataclass
from functools import partial, reduce
from pathlib import Path

import benched
import cupy
import cupyx.cusolver
import cupyx.scipy.sparse
import numpy as np
import scipy.io
import scipy.sparse
import scipy.sparse.linalg
import spqr
import torch
import vendor
from harness import print_gain, print_header, print_row, wall_milliseconds
from scipy.sparse import csc_array as Matrix

SQUARE = ["bcsstk09", "cryg2500", "Pd"]
SMALL = ["west0067", "illc1033", "well1850"]
ITEMS = 256


@dataclass
class Figures:
    """Times are in milliseconds."""

    numeric: float
    whole: float
    factor: float
    bytes: float
    levels: float
    rank: float

    @property
    def analysis(self) -> float:
        """With the upload of its tables."""
        return self.whole - self.numeric


def read(name: str) -> Matrix:
    return Matrix(scipy.io.mmread(Path(os.environ["KERNSMITH_TEST_DATA"]) / f"matrices/{name}.mtx"), dtype=np.float64)


def grid(side: int, dimensions: int) -> Matrix:
    """The Laplacian, with zeros around it."""
    line = scipy.sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(side, side))
    return Matrix(reduce(partial(scipy.sparse.kronsum, format="csc"), [line] * dimensions))


def band(order: int, half_width: int) -> Matrix:
    """Its diagonal dominates."""
    offsets = range(-half_width, half_width + 1)
    values = [-1.0 if offset else 2.0 * half_width + 1 for offset in offsets]
    return Matrix(scipy.sparse.diags_array(values, offsets=offsets, shape=(order, order)))


def arrow(order: int) -> Matrix:
    """A diagonal, with a dense last row and column."""
    edge = np.full((order - 1, 1), order**-0.5)
    return Matrix(scipy.sparse.block_array([[2 * scipy.sparse.eye_array(order - 1), edge], [edge.T, [[2.0]]]]))


def reachable(a: Matrix) -> np.ndarray:
    return a @ np.random.default_rng(0).standard_normal(a.shape[1])


def is_right(a: Matrix, b: np.ndarray, x: np.ndarray) -> bool:
    """By LAPACK's ratio for a system that has a solution."""
    scale = max(a.shape) * scipy.sparse.linalg.norm(a, 1) * np.abs(x).sum() * 2.0**-53
    return bool(np.abs(b - a @ x).sum() / scale < 30)


def shown(taken: float, is_right: bool = True) -> str:
    return f"{float(f'{taken:.4g}'):g}" + ("" if is_right else " (wrong)")


def measure(a: Matrix, runs: int, items: int = 1, ordering: str = "automatic") -> Figures:
    a.sum_duplicates()
    b = reachable(a)
    values, sides = (torch.tensor(array, device="cuda").repeat(items, 1) for array in (a.data, b))
    x, figures = benched.time_sparse((a.shape, a.indptr.tolist(), a.indices.tolist()), values, sides, ordering, runs)
    if not is_right(a, b, x[-1].cpu().numpy()):
        raise AssertionError("kernsmith's solution is wrong")
    return Figures(**figures)


def csrlsvqr(a: Matrix) -> tuple[float, bool]:
    """With the best of its three orderings."""
    on_device, b = cupyx.scipy.sparse.csr_matrix(scipy.sparse.csr_matrix(a)), reachable(a)

    def ordered(reorder: int) -> tuple[float, bool]:
        solve = partial(cupyx.cusolver.csrlsvqr, on_device, cupy.asarray(b), reorder=reorder)
        return wall_milliseconds(solve, runs=3), is_right(a, b, solve().get())

    # It warns of a matrix that is nearly singular.
    with warnings.catch_warnings(action="ignore"):
        return min(map(ordered, (1, 2, 3)))


def csrqrsv_batched(a: Matrix) -> tuple[float, bool]:
    """It orders nothing, so it gets the better of the columns as they stand and in SuperLU's COLAMD order."""

    def ordered(columns: np.ndarray) -> tuple[float, bool]:
        rows, b = a[:, columns].tocsr().sorted_indices(), reachable(a)
        values, sides = (torch.tensor(array, device="cuda").repeat(ITEMS, 1) for array in (rows.data, b))
        pointers, indices = (torch.tensor(array, device="cuda").int() for array in (rows.indptr, rows.indices))
        x = torch.empty_like(sides)
        taken = wall_milliseconds(vendor.csrqrsv_batched(pointers, indices, values, sides, x), runs=2)
        return taken, is_right(a[:, columns], b, x[-1].cpu().numpy())

    return min(map(ordered, (np.arange(a.shape[1]), np.argsort(scipy.sparse.linalg.splu(a).perm_c))))


def by_spqr(program: Path, a: Matrix) -> tuple[str, str, str]:
    if not spqr.fits(a):
        return "", "", "too large"
    b = reachable(a)
    best = spqr.best(program, a, b)
    return shown(best.analysis), shown(best.numeric, is_right(a, b, best.x)), best.setting


def runs_for(a: Matrix) -> int:
    return 3 if a.nnz > 100_000 else 9


def compare(problems: dict[str, Matrix]) -> None:
    peers = ("csrlsvqr", "SPQR: analyse", "factor and solve", "ordering and cores")
    print_header("ms", "levels", "MB", "analyse", "factor", "and solve", *peers)
    with tempfile.TemporaryDirectory() as folder:
        program = spqr.build(Path(folder))
        for name, a in problems.items():
            ours = measure(a, runs_for(a))
            figures = map(shown, (ours.bytes / 1e6, ours.analysis, ours.factor, ours.numeric))
            print_row(name, ours.levels, *figures, shown(*csrlsvqr(a)) if name in SQUARE else "", *by_spqr(program, a))

    names = ("analyse", "factor and solve")
    print_header("ms", "`Colamd`: levels", *names, "`NestedDissection`: levels", *names)
    for name, a in problems.items():
        cells = []
        for ordering in ("colamd", "nested_dissection"):
            ours = measure(a, runs_for(a), ordering=ordering)
            cells += [ours.levels, shown(ours.analysis), shown(ours.numeric)]
        print_row(name, *cells)


def sparse() -> None:
    compare({name: read(name) for name in (*SMALL, *SQUARE)})


def sparse_large() -> None:
    problems = {
        "Franz6_id1959_aug": read("Franz6_id1959_aug"),
        "300^2 grid": grid(300, 2),
        "30^3 grid": grid(30, 3),
        "40^3 grid": grid(40, 3),
        "tridiagonal of 100,000": grid(100_000, 1),
        "17 diagonals of 100,000": band(100_000, 8),
        "arrow of 100,000": arrow(100_000),
    }
    compare(problems)


def sparse_batches() -> None:
    print_header(f"ms for {ITEMS}", "MB", "factor", "and solve", "csrqrsvBatched", "gain")
    gains = []
    for name in SQUARE:
        ours, peer = measure(read(name), 5, items=ITEMS), csrqrsv_batched(read(name))
        figures = map(shown, (ours.bytes / 1e6, ours.factor, ours.numeric))
        gains.append(peer[0] / ours.numeric)
        print_row(name, *figures, shown(*peer), shown(gains[-1]))
    print_gain(f"Sparse QR, batches of {ITEMS}", "cuSOLVER", gains)


def sparse_million() -> None:
    """The peak is the most by which the GPU's free memory is seen to fall."""
    torch.cuda.empty_cache()
    free, is_done = [torch.cuda.mem_get_info()[0]], threading.Event()

    def watch() -> None:
        while not is_done.wait(0.05):
            free.append(torch.cuda.mem_get_info()[0])

    threading.Thread(target=watch, daemon=True).start()
    ours = measure(grid(1000, 2), 1)
    is_done.set()
    print_header("ms", "rank", "levels", "MB foretold", "MB at the peak", "analyse", "factor", "and solve")
    figures = (ours.bytes / 1e6, (free[0] - min(free)) / 1e6, ours.analysis, ours.factor, ours.numeric)
    print_row("1000^2 grid", ours.rank, ours.levels, *figures)
