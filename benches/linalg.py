"""Batched QR, products with Q and least squares, beside cuBLAS, cuSOLVER and faer."""

import os
import statistics
from functools import partial

import benched
import torch
import vendor
from harness import DTYPE_NAMES, Run, print_gain, print_header, print_row, rand, wall_milliseconds

SHAPES = [
    (10000, 16, 16),
    (10000, 32, 32),
    (1000, 64, 64),
    (1000, 128, 128),
    (1000, 512, 32),
    (200, 256, 256),
    (100, 512, 512),
]
DTYPES = [torch.float32, torch.float64]
BLOCK = 32


def column_major(items: int, rows: int, columns: int, dtype: torch.dtype) -> torch.Tensor:
    return rand(items, columns, rows, dtype=dtype).mT


def milliseconds(run: Run, reset: Run) -> float:
    """The median on fresh inputs, with L2 flushed. The GPU is kept busy while launches are queued."""
    flushed = torch.empty(1 << 28, dtype=torch.uint8, device="cuda")
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    times: list[float] = []
    while len(times) < 2 or (len(times) < 22 and sum(times[1:]) < 100):
        reset()
        flushed.zero_()
        torch.cuda._sleep(2_000_000)
        start.record()
        run()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end))
    return statistics.median(times[1:])


def check(name: str, found: torch.Tensor, expected: torch.Tensor) -> None:
    """Holds each item to LAPACK's threshold."""
    error = torch.linalg.matrix_norm(found - expected, 1) / torch.linalg.matrix_norm(expected, 1)
    ratio = float(error.max()) / (found.shape[-2] * torch.finfo(found.dtype).eps / 2)
    if not ratio < 30:
        raise AssertionError(f"{name}: the ratio is {ratio}")


def wy_by_gemm(items: int, m: int, n: int, dtype: torch.dtype) -> float:
    """Three batched products a block, with V and T given free."""
    v, t, c = (
        rand(items, m, BLOCK, dtype=dtype) / m,
        rand(items, BLOCK, BLOCK, dtype=dtype),
        rand(items, m, n, dtype=dtype),
    )
    return milliseconds(lambda: [c.baddbmm_(v, t @ (v.mT @ c), alpha=-1) for _ in range(0, n, BLOCK)], c.normal_)


def time_qr(shape: tuple[int, int, int], dtype: torch.dtype) -> list[float]:
    """Of geqrf by kernsmith, cuBLAS and cuSOLVER, and of ormqr by kernsmith and products."""
    original = column_major(*shape, dtype)
    a, c, tau = original.clone(), original.clone(), original.new_empty(shape[0], shape[2])
    ormqr = partial(benched.routine, "ormqr", a, tau, c)
    times = []
    contenders: dict[str, Run] = {
        "kernsmith": partial(benched.routine, "geqrf", a, tau),
        "cuBLAS": vendor.geqrf_batched(a, tau),
        "cuSOLVER": vendor.geqrf_loop(a, tau),
    }
    for name, geqrf in contenders.items():
        tau.fill_(torch.nan)
        times.append(milliseconds(geqrf, lambda: a.copy_(original)))
        c.copy_(original)
        ormqr()
        check(f"{name}'s Q^T A", c, a.triu())
    return [*times, milliseconds(ormqr, lambda: c.copy_(original)), wy_by_gemm(*shape, dtype)]


def householder() -> None:
    print_header("ms", "geqrf", "TFLOP/s", "cuBLAS", "cuSOLVER loop", "gain", "ormqr", "WY by GEMM", "gain")
    all_gains: list[tuple[float, float]] = []
    for dtype in DTYPES:
        gains = []
        for items, m, n in SHAPES:
            geqrf, cublas, cusolver, ormqr, wy = time_qr((items, m, n), dtype)
            rate = items * (2 * m * n**2 - 2 * n**3 / 3) / geqrf / 1e9
            gains.append((min(cublas, cusolver) / geqrf, wy / ormqr))
            cells = (geqrf, rate, cublas, cusolver, gains[-1][0], ormqr, wy, gains[-1][1])
            print_row(f"{DTYPE_NAMES[dtype]} {items} x {m} x {n}", *(f"{cell:.3g}" for cell in cells))
        means = [f"{statistics.geometric_mean(column):.3g}" for column in zip(*gains, strict=True)]
        print_row(f"{DTYPE_NAMES[dtype]}, geometric mean", "", "", "", "", means[0], "", "", means[1])
        all_gains += gains
    print_gain("Batched QR", "cuBLAS or cuSOLVER", (factoring for factoring, _ in all_gains))


def least_squares() -> None:
    items, m, n = 100_000, 64, 7
    given_a, given_b = column_major(items, m, n, torch.float64), rand(items, m, dtype=torch.float64)
    a, b, x = given_a.clone(), given_b.clone(), given_b.new_empty(items, n)
    rank, status = torch.empty(2, items, dtype=torch.int32, device="cuda")
    ours = partial(benched.routine, "lstsq", a, b, x, b.new_empty(items), rank, status)

    def reset() -> object:
        return a.copy_(given_a), b.copy_(given_b)

    def with_transfers(host_a: torch.Tensor, host_b: torch.Tensor, host_x: torch.Tensor) -> Run:
        return lambda: (a.copy_(host_a), b.copy_(host_b), ours(), host_x.copy_(x))

    times = {
        "kernsmith": milliseconds(ours, reset),
        "cuBLAS gelsBatched": milliseconds(vendor.gels_batched(a, b), reset),
    }
    check("lstsq beside cuBLAS", x[..., None], b[:, :n, None])
    host = [given_a.cpu(), given_b.cpu(), torch.empty(items, n, dtype=torch.float64)]
    times[f"faer on {len(os.sched_getaffinity(0))} cores"] = wall_milliseconds(partial(benched.faer_lstsq, *host))
    check("lstsq beside faer", x[..., None], host[2].cuda()[..., None])
    times["kernsmith, from and to pinned memory"] = wall_milliseconds(with_transfers(*(t.pin_memory() for t in host)))
    times["kernsmith, from and to pageable memory"] = wall_milliseconds(with_transfers(*host))
    print_header(f"{items} problems of {m} x {n}, f64", "ms")
    for name, taken in times.items():
        print_row(name, f"{taken:.3g}")
