"""Sparse QR in f64 beside cuSOLVER's, and beside faer's on the CPU. KERNSMITH_TEST_DATA names the matrices' folder."""

import ctypes
import os
import threading
import warnings
from functools import partial, reduce
from pathlib import Path

import cupy
import cupyx.cusolver
import cupyx.scipy.sparse
import numpy as np
import scipy.io
import scipy.sparse
import scipy.sparse.linalg
import torch
import vendor
from harness import Bridge, print_gain, print_header, print_row, wall_milliseconds
from scipy.sparse import csc_array as Matrix

SQUARE = ["bcsstk09", "cryg2500", "Pd"]
SMALL = ["west0067", "illc1033", "well1850"]
ITEMS = 256


class Problem(ctypes.Structure):
    _fields_ = [(name, ctypes.c_size_t) for name in "rows columns pointers indices values b x".split()]


class Figures(ctypes.Structure):
    is_right: bool
    _fields_ = [
        *((name, ctypes.c_double) for name in ("numeric", "whole", "factor")),
        *((name, ctypes.c_size_t) for name in ("bytes", "levels", "rank")),
    ]


def read(name: str) -> Matrix:
    return Matrix(scipy.io.mmread(Path(os.environ["KERNSMITH_TEST_DATA"]) / f"matrices/{name}.mtx"), dtype=np.float64)


def grid(side: int, dimensions: int) -> Matrix:
    """The Laplacian, with zeros around it."""
    line = scipy.sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(side, side))
    return Matrix(reduce(partial(scipy.sparse.kronsum, format="csc"), [line] * dimensions))


def reachable(a: Matrix) -> np.ndarray:
    return a @ np.random.default_rng(0).standard_normal(a.shape[1])


def is_right(a: Matrix, b: np.ndarray, x: np.ndarray) -> bool:
    """By LAPACK's ratio for a system that has a solution."""
    scale = max(a.shape) * scipy.sparse.linalg.norm(a, 1) * np.abs(x).sum() * 2.0**-53
    return bool(np.abs(b - a @ x).sum() / scale < 30)


def shown(taken: float, is_right: bool = True) -> str:
    return f"{float(f'{taken:.4g}'):g}" + ("" if is_right else " (wrong)")


def measure(bridge: Bridge, a: Matrix, runs: int, items: int = 1, threads: int = 0) -> Figures:
    """By kernsmith, or by this many threads of faer."""
    a.sum_duplicates()
    arrays = [a.indptr.astype(np.uint32), a.indices.astype(np.uint32), a.data, reachable(a), np.empty(a.shape[1])]
    problem, figures = Problem(*a.shape, *(array.ctypes.data for array in arrays)), Figures()
    bridge.library.time_sparse.restype = ctypes.c_bool
    counts = map(ctypes.c_size_t, (items, threads, runs))
    if not bridge.library.time_sparse(ctypes.byref(problem), *counts, ctypes.byref(figures)):
        raise RuntimeError("the sparse QR failed")
    figures.is_right = is_right(a, arrays[3], arrays[4])
    if not (figures.is_right or threads):
        raise AssertionError("kernsmith's solution is wrong")
    return figures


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


def compare(bridge: Bridge, problems: dict[str, Matrix]) -> None:
    cores = len(os.sched_getaffinity(0))
    names = ("levels", "MB", "factor", "and solve", "and analyse", "csrlsvqr")
    print_header("ms", *names, f"faer on {cores} cores", "and analyse", "faer on 1 core")
    for name, a in problems.items():
        is_large = a.nnz > 100_000
        ours, faer = measure(bridge, a, 3 if is_large else 9), measure(bridge, a, 1 if is_large else 3, threads=cores)
        alone = None if is_large else measure(bridge, a, 3, threads=1)
        peers = (
            shown(*csrlsvqr(a)) if name in SQUARE else "",
            shown(faer.numeric, faer.is_right),
            shown(faer.whole),
            shown(alone.numeric, alone.is_right) if alone else "",
        )
        print_row(name, ours.levels, *map(shown, (ours.bytes / 1e6, ours.factor, ours.numeric, ours.whole)), *peers)


def sparse(bridge: Bridge) -> None:
    compare(bridge, {name: read(name) for name in (*SMALL, *SQUARE)})


def sparse_large(bridge: Bridge) -> None:
    compare(bridge, {"Franz6_id1959_aug": read("Franz6_id1959_aug"), "40^3 grid": grid(40, 3)})


def sparse_batches(bridge: Bridge) -> None:
    print_header(f"ms for {ITEMS}", "MB", "factor", "and solve", "csrqrsvBatched", "gain")
    gains = []
    for name in SQUARE:
        ours, peer = measure(bridge, read(name), 5, items=ITEMS), csrqrsv_batched(read(name))
        figures = map(shown, (ours.bytes / 1e6, ours.factor, ours.numeric))
        gains.append(peer[0] / ours.numeric)
        print_row(name, *figures, shown(*peer), shown(gains[-1]))
    print_gain(f"Sparse QR, batches of {ITEMS}", "cuSOLVER", gains)


def sparse_million(bridge: Bridge) -> None:
    """The peak is the most by which the GPU's free memory is seen to fall."""
    torch.cuda.empty_cache()
    free, is_done = [torch.cuda.mem_get_info()[0]], threading.Event()

    def watch() -> None:
        while not is_done.wait(0.05):
            free.append(torch.cuda.mem_get_info()[0])

    threading.Thread(target=watch, daemon=True).start()
    ours = measure(bridge, grid(1000, 2), 1)
    is_done.set()
    print_header("ms", "rank", "levels", "MB foretold", "MB at the peak", "factor", "and solve", "and analyse")
    figures = (ours.bytes / 1e6, (free[0] - min(free)) / 1e6, ours.factor, ours.numeric, ours.whole)
    print_row("1000^2 grid", ours.rank, ours.levels, *figures)
