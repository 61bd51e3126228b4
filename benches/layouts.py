"""Elementwise ops on operands that are offset, broadcast or permuted."""

import os
import statistics
from collections.abc import Callable
from functools import partial

import cupy
import torch
from harness import (
    Run,
    compiled,
    configured,
    copy_rate,
    nbytes,
    print_gain,
    print_header,
    print_row,
    rand,
    rates,
    verify,
)
from kernsmith import catalog

Pair = tuple[torch.Tensor, ...]
Case = tuple[str, str, Callable[[], Pair]]
F16, F32 = torch.float16, torch.float32
PEERS = ("eager", "compile", "CuPy")


def cases(m: int, n: int, points: int, image: tuple[int, int, int, int], rank8: list[int]) -> list[Case]:
    """Twelve layouts, most of them of an m by n result."""
    batch, channels, height, width = image
    order = (5, 4, 3, 2, 1, 0, 7, 6)

    def half(*shape: int) -> torch.Tensor:
        return rand(*shape, dtype=F16)

    return [
        ("add f32 contiguous", "add", lambda: (rand(m, n), rand(m, n))),
        ("add f16 contiguous", "add", lambda: (half(m, n), half(m, n))),
        ("add f16 offset by 1", "add", lambda: (half(m * n + 8)[1:-7], half(m * n + 8)[:-8])),
        ("add f16 [m,n]+[n]", "add", lambda: (half(m, n), half(n))),
        ("add f16 [m,n]+[m,1]", "add", lambda: (half(m, n), half(m, 1))),
        ("add f16 [m,1]+[1,n]", "add", lambda: (half(m, 1), half(1, n))),
        (f"add f32 [{points},3]+[3]", "add", lambda: (rand(points, 3), rand(3))),
        ("add f32 a.T+b", "add", lambda: (rand(n, m).T, rand(m, n))),
        ("add f16 a.T+b", "add", lambda: (half(n, m).T, half(m, n))),
        ("add f16 NHWC+NCHW", "add", lambda: (half(batch, height, width, channels).permute(0, 3, 1, 2), half(*image))),
        ("mul f16 two halves of rows", "mul", lambda: tuple(half(m, 2 * n).chunk(2, 1))),
        ("add f32 rank 8 permuted", "add", lambda: (rand(*[rank8[i] for i in order]).permute(order), rand(*rank8))),
    ]


def measure(op: str, a: torch.Tensor, b: torch.Tensor) -> dict[str, float]:
    out = torch.empty(torch.broadcast_shapes(a.shape, b.shape), device="cuda", dtype=a.dtype)
    eager, cupy_op = getattr(torch, op), {"add": cupy.add, "mul": cupy.multiply}[op]
    cupy_a, cupy_b, cupy_out = (cupy.from_dlpack(tensor) for tensor in (a, b, out))
    contenders: dict[str, Run] = {
        "kernsmith": partial(getattr(catalog, op), a, b, out=out),
        "eager": lambda: eager(a, b, out=out),
        "compile": compiled(lambda a, b, out: out.copy_(eager(a, b)), a, b, out),
        "CuPy": lambda: cupy_op(cupy_a, cupy_b, out=cupy_out),
    }
    if "SHOW_TUNING" in os.environ:
        contenders["kernsmith tuned"] = configured(contenders["kernsmith"], tune=True)
    verify(contenders, out, eager(a.float(), b.float()))
    return rates(contenders, nbytes(a, b, out))


def table(title: str, all_cases: list[Case]) -> list[dict[str, float]]:
    copy = copy_rate()
    print_header(f"GB/s, {title}", "kernsmith", *PEERS, "of best peer", "of copy")
    results = []
    for name, op, make in all_cases:
        rate = measure(op, *make())
        ours, peers = rate["kernsmith"], [rate[peer] for peer in PEERS]
        print_row(name, ours, *peers, f"{ours / max(peers):.1%}", f"{ours / copy:.0%}")
        results.append(rate)
    speedups = [rate["kernsmith"] / rate["eager"] for rate in results]
    print(f"\nCopy: {copy:.0f} GB/s. Geometric mean over eager: {statistics.geometric_mean(speedups):.2f}.")
    return results


def print_gains(sizes: str, results: list[dict[str, float]]) -> None:
    for peer, name in [("eager", "PyTorch"), ("compile", "torch.compile"), ("CuPy", "CuPy")]:
        print_gain(f"{len(results)} layouts {sizes}", name, (rate["kernsmith"] / rate[peer] for rate in results))


def layouts() -> None:
    results = table("8192 x 8192", cases(8192, 8192, 1 << 24, (64, 256, 64, 64), [8] * 6 + [16, 16]))
    print_gains("at 8192 x 8192", results)


def awkward() -> None:
    tables = {
        "8191 x 8193": cases(8191, 8193, 16777213, (63, 255, 63, 65), [7, 9, 7, 9, 7, 9, 15, 17]),
        "1000 x 50257": cases(1000, 50257, 10000019, (256, 3, 224, 224), [5, 6, 7, 8, 9, 10, 33, 12]),
        "500009 x 100": cases(500009, 100, 1000003, (128, 2048, 7, 7), [11, 10, 9, 13, 12, 14, 3, 5]),
    }
    print_gains("at odd sizes", [rate for title, each in tables.items() for rate in table(title, each)])


def sizes() -> None:
    print_header("GB/s, add f16 contiguous", "kernsmith", *PEERS, "of best peer")
    for power in range(10, 29, 2):
        rate = measure("add", rand(1 << power, dtype=F16), rand(1 << power, dtype=F16))
        ours, peers = rate["kernsmith"], [rate[peer] for peer in PEERS]
        print_row(f"2^{power}", *(f"{figure:.4g}" for figure in (ours, *peers)), f"{ours / max(peers):.1%}")
