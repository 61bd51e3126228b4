"""Products in f32, TF32, f64 and int8, and bf16 in every order, beside cuBLAS."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import torch
from harness import Run, print_gain, print_header, print_row, rand
from matrices import product

from gemm import BF16, exact, sampled, teraflops, verify

CUBES = [(4096, 4096, 4096), (8192, 8192, 8192)]
OTHER_SHAPES = [(1024, 1024, 1024), (3000, 3000, 3000), (6144, 6144, 6144), (512, 14336, 4096), (32, 8192, 8192)]
# The dtypes of the operands and of the output, and the relative error that is allowed.
KINDS = {
    "f32": (torch.float32, torch.float32, 3e-6),
    "TF32": (torch.float32, torch.float32, 1e-3),
    "f64": (torch.float64, torch.float64, 1e-14),
    "int8": (torch.int8, torch.int32, 0.0),
}
DATA: dict[str, Callable[[int], torch.Tensor]] = {
    "normal": lambda side: rand(side, side),
    "all positive": lambda side: torch.rand(side, side, device="cuda"),
    "scaled by 1e-8 to 1e8": lambda side: (
        rand(side, side) * 10 ** torch.empty(side, side, device="cuda").uniform_(-8, 8)
    ),
    "scaled by 1e-40 to 1": lambda side: (
        rand(side, side) * 10 ** torch.empty(side, side, device="cuda").uniform_(-40, 0)
    ),
}


@contextmanager
def tf32_allowed(is_allowed: bool) -> Iterator[None]:
    torch.backends.cuda.matmul.allow_tf32 = is_allowed
    try:
        yield
    finally:
        torch.backends.cuda.matmul.allow_tf32 = False


def race(a: torch.Tensor, b: torch.Tensor, kind: str) -> tuple[list[float], list[float]]:
    """Our rate and cuBLAS's, and then our error and its."""
    _, dtype, limit = KINDS[kind]
    out = torch.empty(len(a), len(b), device="cuda", dtype=dtype)
    multiply = torch._int_mm if kind == "int8" else torch.mm
    contenders: dict[str, Run] = {
        "kernsmith": product(a, b, out, tf32=kind == "TF32"),
        "cuBLAS": partial(multiply, a, b.T, out=out),
    }
    expected = sampled(a).double() @ b.double().T
    errors = []
    with tf32_allowed(kind == "TF32"):
        for name, run in contenders.items():
            out.zero_()
            run()
            errors.append(float((sampled(out) - expected).norm() / expected.norm()))
            if not errors[-1] <= limit:
                raise AssertionError(f"{name} in {kind}: the relative error is {errors[-1]:.2e}")
        return teraflops(contenders, len(a), len(b), a.shape[1]), errors


def operand(rows: int, columns: int, dtype: torch.dtype) -> torch.Tensor:
    if dtype == torch.int8:
        return torch.randint(-128, 128, (rows, columns), device="cuda", dtype=dtype)
    return torch.randn(rows, columns, device="cuda", dtype=dtype)


def unrounded() -> None:
    print_header("TFLOP/s: kernsmith / cuBLAS", *KINDS)
    gains: dict[str, list[float]] = {kind: [] for kind in KINDS}
    for m, n, k in CUBES + OTHER_SHAPES:
        cells = []
        for kind, (dtype, _, _) in KINDS.items():
            (ours, theirs), _ = race(operand(m, k, dtype), operand(n, k, dtype), kind)
            gains[kind].append(ours / theirs)
            cells.append(f"{ours:.0f} / {theirs:.0f} ({ours / theirs:.2f})")
        print_row(f"{m} x {n} x {k}", *cells)

    print_header("f32, kernsmith / SGEMM", "side", "relative error", "TFLOP/s")
    for name, make in DATA.items():
        for side, _, _ in CUBES:
            (ours, theirs), errors = race(make(side), make(side), "f32")
            print_row(name, str(side), " / ".join(f"{error:.1e}" for error in errors), f"{ours:.0f} / {theirs:.0f}")
    print_gain("f32 products, 7 shapes", "cuBLAS", gains["f32"])


def orders() -> None:
    turned = {"neither": (False, False), "a": (True, False), "b": (False, True), "both": (True, True)}
    print_header("TFLOP/s: kernsmith / cuBLAS, bf16, with these transposed", *turned)
    for m, n, k in [(4096, 4096, 4096), (4096, 14336, 2048), (16, 4096, 8192)]:
        out = torch.empty(m, n, device="cuda", dtype=BF16)
        cells = []
        for flags in turned.values():
            a, b = (
                rand(k, rows, dtype=BF16).T if flag else rand(rows, k, dtype=BF16)
                for rows, flag in zip((m, n), flags, strict=True)
            )
            contenders: dict[str, Run] = {
                "kernsmith": product(a, b, out),
                "cuBLAS": partial(torch.mm, a, b.T, out=out),
            }
            verify(contenders, out, exact(a, b))
            ours, theirs = teraflops(contenders, m, n, k)
            cells.append(f"{ours:.0f} / {theirs:.0f} ({ours / theirs:.2f})")
        print_row(f"{m} x {n} x {k}", *cells)
