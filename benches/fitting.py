"""Least squares of one large matrix, tall or rank-deficient, by the generated kernels and by cuSOLVER's QR."""

from functools import partial

import benched
import torch
from harness import print_header, print_row, rand, wall_milliseconds

from linalg import column_major

TALL_SHAPES = [
    (1_000_000, 8),
    (1_000_000, 32),
    (40_000, 32),
    (300_000, 64),
    (16_384, 128),
    (200_000, 128),
    (32_768, 256),
    (100_000, 256),
    (100_000, 384),
    (100_000, 512),
]
DEFICIENT_SHAPE = (8192, 2048)


def by_kernels(a: torch.Tensor, b: torch.Tensor, expected_rank: int) -> float:
    """The wall time of `linalg::lstsq`, whose x must meet the normal equations."""
    x = b.new_empty(1, a.shape[-1])
    rank, status = torch.empty(2, 1, dtype=torch.int32, device="cuda")
    taken = wall_milliseconds(partial(benched.routine, "lstsq", a, b, x, b.new_empty(1), rank, status))
    slope = float(((a[0].T @ (b[0] - a[0] @ x[0])) / a[0].norm(dim=0)).norm() / b.norm())
    if (int(rank), int(status)) != (expected_rank, 0) or not slope < 1e-9:
        raise AssertionError(f"{tuple(a.shape)}: rank {int(rank)}, status {int(status)}, slope {slope}")
    return taken


def tall_least_squares() -> None:
    print_header("ms, f64", "linalg::lstsq", "row-major", "cuSOLVER's route", "gain")
    for m, n in TALL_SHAPES:
        a = column_major(1, m, n, torch.float64)
        b = rand(1, m, dtype=torch.float64)
        ours = by_kernels(a, b, n)
        row_major = by_kernels(a.contiguous(), b, n)
        library = benched.time_library_fit(a, b, n)
        print_row(f"{m} x {n}", *(f"{cell:.3g}" for cell in (ours, row_major, library, library / ours)))


def deficient_least_squares() -> None:
    m, n = DEFICIENT_SHAPE
    full = column_major(1, m, n, torch.float64)
    b = rand(1, m, dtype=torch.float64)
    repeated = full.clone()
    repeated[..., -1] = full[..., 0]
    half = full[..., : n // 2] @ rand(1, n // 2, n, dtype=torch.float64)
    units = torch.logspace(-6, 6, n, dtype=torch.float64, device="cuda")[torch.randperm(n, device="cuda")]
    cases = {
        "full rank": (full, n),
        "a repeated column": (repeated, n - 1),
        "the same, in units from 1e-6 to 1e6": (repeated * units, n - 1),
        "half rank": (half, n // 2),
        "the same, in those units": (half * units, n // 2),
    }
    print_header(f"ms for {m} x {n}, f64", "linalg::lstsq", "cuSOLVER's route")
    for name, (given, rank) in cases.items():
        a = given.mT.contiguous().mT
        print_row(name, *(f"{measure(a, b, rank):.3g}" for measure in (by_kernels, benched.time_library_fit)))
