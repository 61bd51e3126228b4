"""The cost of a call and of a new kernel. overheads.rs measures kernsmith's side."""

import os
import statistics
import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cupy
import torch
import triton
import triton.language as tl
from harness import Run, check, print_header, print_row, rand, wall_milliseconds

BUILT = Path(os.environ.get("CARGO_TARGET_DIR", Path(__file__).parent.parent / "target")) / "release/examples"
# As in overheads.rs.
LENGTH, CALLS, ROUNDS = 1024, 500, 101


@triton.jit
def triton_op(a: tl.tensor, b: tl.tensor, out: tl.tensor, K: tl.constexpr, LENGTH: tl.constexpr) -> None:
    i = tl.arange(0, LENGTH)
    tl.store(out + i, tl.load(a + i) * tl.load(b + i) + K)


def print_warm(name: str, run: Run) -> None:
    """The host's time for each call, on a GPU that starts idle."""
    times = []
    for _ in range(ROUNDS):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(CALLS):
            run()
        times.append((time.perf_counter() - start) / CALLS)
    print_row(f"warm call: {name}", f"{statistics.median(times) * 1e6:.2f}", "us")


def first_call_milliseconds(kernels: list[Run]) -> float:
    fresh = iter(kernels)
    return wall_milliseconds(lambda: next(fresh)(), runs=len(kernels))


def latency() -> None:
    a, b, out = rand(LENGTH), rand(LENGTH), rand(LENGTH)
    arrays = [cupy.from_dlpack(tensor) for tensor in (a, b, out)]

    def jiterator(k: int) -> Run:
        code = f"template <typename T> T k{k}(T a, T b) {{ return a * b + {k}; }}"
        return partial(torch.cuda.jiterator._create_jit_fn(code), a, b)

    makers: dict[str, Callable[[int], Run]] = {
        "CuPy": lambda k: partial(cupy.ElementwiseKernel("T a, T b", "T y", f"y = a * b + {k}", f"k{k}"), *arrays),
        "jiterator": jiterator,
        "Triton": lambda k: partial(triton_op[(1,)], a, b, out, k, LENGTH),
    }
    print_header("measurement", "figure", "unit")
    for name, make in makers.items():
        first_call = first_call_milliseconds([make(k) for k in range(8)])
        warm = make(7)
        result = warm()
        check(name, result if isinstance(result, torch.Tensor) else out, a * b + 7, scale=8.0)
        print_row(f"new kernel: {name}", f"{first_call:.2f}", "ms")
        print_warm(name, warm)
    print_warm("torch.add", partial(torch.add, a, b, out=out))
    for line in subprocess.check_output([BUILT / "overheads"], text=True).splitlines():
        print_row(*line.split("\t"))


def stalls() -> None:
    columns = ("longest first call", "longest call that loads", "steady call", "steady, having waited")
    print_header("us, 200 new fixed shapes", *columns)
    print(subprocess.run([BUILT / "stalls"], capture_output=True, text=True, check=True).stdout, end="")
