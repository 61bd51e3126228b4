"""The Python package beside PyTorch, by the clock on the wall."""

import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import kernsmith
import torch
from harness import Run, print_header, print_row, rand, wall_milliseconds
from matrices import check_distance

from solver import positive_definite

LENGTH, CALLS, ROUNDS = 1024, 500, 101
BATCHES = [(10000, 8), (10000, 32), (1000, 64), (100, 256), (1, 2048)]
SLOW_MILLISECONDS = 100
F32_LIMIT = 1e-3


def python_call() -> None:
    a, b, out = rand(LENGTH), rand(LENGTH), rand(LENGTH)
    add, text = kernsmith.catalog.add, kernsmith.op("a + b")
    contenders: dict[str, Run] = {
        "`torch.add(a, b)`": partial(torch.add, a, b),
        "`catalog.add(a, b)`": partial(add, a, b),
        "the op of `a + b`": partial(text, a, b),
        "`torch.add(a, b, out=out)`": partial(torch.add, a, b, out=out),
        "`catalog.add(a, b, out=out)`": partial(add, a, b, out=out),
    }
    times: dict[str, list[float]] = {name: [] for name in contenders}
    kernsmith.configure(specialize=True)
    for _ in range(ROUNDS):
        for name, run in contenders.items():
            out.zero_()
            torch.cuda.synchronize()
            start = time.perf_counter()
            for _ in range(CALLS):
                result = run()
            times[name].append((time.perf_counter() - start) / CALLS)
            assert isinstance(result, torch.Tensor) and torch.equal(result, a + b)
    kernsmith.configure(specialize=False)
    print_header("a warm call", "us")
    for name, samples in times.items():
        print_row(name, f"{statistics.median(samples) * 1e6:.2f}")


def problems(items: int, n: int) -> dict[str, tuple[list[torch.Tensor], Callable[[Any], torch.Tensor], torch.Tensor]]:
    """Each function's arguments, what its answer multiplies out to, and what that should be."""
    a, b = rand(items, n, n), rand(items, n, 1)
    definite, tall = positive_definite(a).contiguous(), rand(items, 2 * n, n)
    return {
        "qr": ([a], lambda qr: qr[0] @ qr[1], a),
        "svd": ([a], lambda svd: svd[0] * svd[1][:, None] @ svd[2], a),
        "svdvals": ([a], lambda s: s.square().sum(-1), a.square().sum((1, 2))),
        "eigh": ([definite], lambda eigh: eigh[1] * eigh[0][:, None] @ eigh[1].mT, definite),
        "eigvalsh": ([definite], lambda values: values.square().sum(-1), definite.square().sum((1, 2))),
        "cholesky": ([definite], lambda lower: lower @ lower.mT, definite),
        "lu": ([a], lambda lu: lu[0] @ lu[1] @ lu[2], a),
        "solve": ([definite, b], lambda x: definite @ x, b),
        "lstsq": ([tall, tall @ b], lambda fit: fit[0], b),
    }


def milliseconds(run: Run) -> float:
    first = wall_milliseconds(run, runs=2)
    return first if first > SLOW_MILLISECONDS else wall_milliseconds(run)


def python_linalg() -> None:
    cells: dict[str, list[str]] = {}
    for items, n in BATCHES:
        for name, (arguments, multiply_out, expected) in problems(items, n).items():
            ours, theirs = (partial(getattr(module, name), *arguments) for module in (kernsmith.linalg, torch.linalg))
            check_distance(f"{name} of {items} x {n}", multiply_out(ours()), expected, F32_LIMIT)
            cells.setdefault(name, []).append(
                " / ".join(f"{float(f'{milliseconds(run):.3g}'):g}" for run in (ours, theirs))
            )
    print_header("ms, f32: kernsmith / PyTorch", *(f"{items} of {n} x {n}" for items, n in BATCHES))
    for name, row in cells.items():
        print_row(f"`{name}`", *row)
