"""The routines for small matrices beside NVIDIA's batched ones, and the solver beside bare calls of cuSOLVER."""

import statistics
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import benched
import torch
import vendor
from harness import DTYPE_NAMES, Run, print_gain, print_header, print_row, rand, wall_milliseconds

from linalg import DTYPES, check, column_major, milliseconds

ITEMS = 10_000
ORDERS = [8, 16, 32, 64]
LARGE_ORDERS = {"lu": 4096, "cholesky": 4096, "qr": 4096, "eigh": 4096, "svd": 1024}


@dataclass
class Contest:
    routine: str
    ours: Run
    peers: list[Run]
    reset: Run
    # What the results multiply out to, and what that should be.
    found: Callable[[], torch.Tensor]
    expected: torch.Tensor


def positive_definite(a: torch.Tensor) -> torch.Tensor:
    return (a.mT @ a / a.shape[-1] + torch.eye(a.shape[-1], device="cuda")).mT


def contests(items: int, n: int, dtype: torch.dtype) -> Iterator[Contest]:
    """Each solve uses the factors that the contest before it leaves."""
    general, sides = column_major(items, n, n, dtype), column_major(items, n, 1, dtype)
    definite, a, u, v, b = positive_definite(general), *(x.clone() for x in (general, general, general, sides))
    values, x, residual = rand(items, n, dtype=dtype), sides.clone(), sides.new_empty(items, 1)
    pivots = torch.empty(items, n, dtype=torch.int32, device="cuda")
    rank, status = torch.empty(2, items, dtype=torch.int32, device="cuda")

    def ours(routine: str, *operands: torch.Tensor) -> Run:
        return partial(benched.routine, routine, *operands)

    def load(matrices: torch.Tensor) -> Run:
        return lambda: (a.copy_(matrices), b.copy_(sides))

    def multiply_lu() -> torch.Tensor:
        p, lower, upper = torch.lu_unpack(a, pivots)
        return p @ lower @ upper

    def reload_b() -> torch.Tensor:
        return b.copy_(sides)

    lu, lu_solve = [vendor.getrf_batched(a, pivots)], [vendor.getrs_batched(a, pivots, b)]
    yield Contest("getrf", ours("getrf", a, pivots, status), lu, load(general), multiply_lu, general)
    load(definite)()
    lu[0]()
    yield Contest("getrs", ours("getrs", a, pivots, b), lu_solve, reload_b, lambda: definite @ b, sides)
    cholesky, cholesky_solve = [vendor.potrf_batched(a)], [vendor.potrs_batched(a, b)]
    yield Contest("potrf", ours("potrf", a, status), cholesky, load(definite), lambda: a.tril() @ a.tril().mT, definite)
    yield Contest("potrs", ours("potrs", a, b), cholesky_solve, reload_b, lambda: definite @ b, sides)

    symmetric, eigh = (general + general.mT).contiguous().mT, ours("eigh", a, values, u, status)
    peers = [vendor.syevj_batched(a, values), vendor.xsyev_batched(a, values)]
    yield Contest("eigh", eigh, peers, load(symmetric), lambda: u * values[:, None] @ u.mT, symmetric)
    peers = [vendor.gesvda_batched(a, u, values, v), *([vendor.gesvdj_batched(a, u, values, v)] if n <= 32 else [])]
    yield Contest(
        "svd", ours("svd", a, u, values, v, status), peers, load(general), lambda: u * values[:, None] @ v, general
    )

    def multiply_qr() -> torch.Tensor:
        ours("ormqr", a, values, u.copy_(general))()
        return general + (u - a.triu())

    yield Contest(
        "geqrf", ours("geqrf", a, values), [vendor.geqrf_batched(a, values)], load(general), multiply_qr, general
    )
    lstsq = ours("lstsq", a, b, x, residual, rank, status)
    # Within reach of every matrix, however near to singular.
    sides.copy_(general @ sides)
    yield Contest("lstsq", lstsq, [vendor.gels_batched(a, b)], load(general), lambda: general @ x, sides)


def measure(contest: Contest) -> tuple[float, float]:
    """Ours, and the best peer's."""
    ours = milliseconds(contest.ours, contest.reset)
    found = contest.found()
    check(contest.routine, found, contest.expected)
    return ours, min(milliseconds(peer, contest.reset) for peer in contest.peers)


def small_batches() -> None:
    rows: dict[str, list[tuple[float, float]]] = {}
    for dtype in DTYPES:
        for n in ORDERS:
            for contest in contests(ITEMS, n, dtype):
                rows.setdefault(f"{contest.routine}, {DTYPE_NAMES[dtype]}", []).append(measure(contest))
    print_header(f"us for {ITEMS}: kernsmith / NVIDIA", *(f"n = {n}" for n in ORDERS), "gain")
    for name, times in rows.items():
        gain = statistics.geometric_mean(peer / ours for ours, peer in times)
        print_row(name, *(f"{1e3 * ours:.0f} / {1e3 * peer:.0f}" for ours, peer in times), f"{gain:.2f}")
    gains = (peer / ours for times in rows.values() for ours, peer in times)
    print_gain("8 routines on small matrices", "cuBLAS or cuSOLVER", gains)


def solver() -> None:
    print_header("ms", "Solver", "peer", "our time over theirs", "the same if the caller keeps `a`")

    def report(name: str, routine: str, a: torch.Tensor, peer: float) -> None:
        ours, kept = (benched.time_request(routine, a, is_shared) for is_shared in (False, True))
        print_row(name, f"{ours:.4g}", f"{peer:.4g}", f"{ours / peer:.4g}", f"{kept / peer:.4g}")

    for dtype in DTYPES:
        batch = column_major(1000, 64, 64, dtype)
        peer = wall_milliseconds(partial(torch.linalg.svd, batch), runs=2)
        report(f"svd of 1000 x 64 x 64, {DTYPE_NAMES[dtype]}; PyTorch", "svd", batch, peer)
        for routine, n in LARGE_ORDERS.items():
            given = column_major(1, n, n, dtype)
            given = positive_definite(given) if routine in ("cholesky", "eigh") else given
            a = given.clone()
            peer = wall_milliseconds(vendor.bare(routine, a), partial(a.copy_, given))
            report(f"{routine} of {n} x {n}, {DTYPE_NAMES[dtype]}; cuSOLVER", routine, given, peer)
