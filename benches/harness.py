"""Times and checks every contender in one way."""

import json
import math
import statistics
import time
from collections.abc import Callable, Iterable

import kernsmith
import torch
import triton
from chart import GAIN_MARK

Run = Callable[[], object]

DTYPE_NAMES = {
    torch.bool: "bool",
    torch.uint8: "u8",
    torch.int8: "i8",
    torch.int32: "i32",
    torch.int64: "i64",
    torch.float8_e4m3fn: "e4m3",
    torch.float8_e5m2: "e5m2",
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.float32: "f32",
    torch.float64: "f64",
}
ROUNDS = 3
EARNING_CALLS = 501

kernsmith.configure(specialize=False)


def captured(*steps: Run) -> Run:
    """The steps as one CUDA graph."""
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        for step in steps:
            step()
    with torch.cuda.graph(graph, stream=stream):
        for step in steps:
            step()
    return lambda: (graph.replay(), steps)


def configured(run: Run, **settings: bool) -> Run:
    """A call with tuning or specialising on. All others have them off, so that no kernel changes while it is timed."""

    def with_settings() -> None:
        kernsmith.configure(**settings)
        run()
        kernsmith.configure(tune=False, specialize=False)

    return with_settings


def specialized(run: Run, like: torch.Tensor) -> Run:
    """Repeats a call until it has earned its own kernels, and waits for those."""
    run = configured(run, specialize=True)
    for _ in range(EARNING_CALLS):
        run()
    configured(lambda: kernsmith.finish_specializing(like), specialize=True)()
    return run


def rand(*shape: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    return torch.randn(*shape, device="cuda").to(dtype)


def check(name: str, found: torch.Tensor, expected: torch.Tensor, scale: float = 0.0) -> None:
    """Holds kernsmith to 4 ulp everywhere, or 4 ulp of `scale` where sums cancel.

    A peer may round at more steps, which can tip a floor division, so it may miss on 1% of the elements.
    """
    if found.is_floating_point():
        limits = torch.finfo(found.dtype)
        tolerance = 4 * limits.eps
        floor = tolerance * max(scale, limits.tiny)
        agree = torch.isclose(found, expected.to(found.dtype), rtol=tolerance, atol=floor, equal_nan=True)
    else:
        agree = found == expected
    wrong = agree.numel() - int(agree.count_nonzero())
    if wrong > (0 if name.startswith("kernsmith") else agree.numel() // 100):
        raise AssertionError(f"{name}: {wrong} of {agree.numel()} elements are wrong")


def verify(contenders: dict[str, Run], out: torch.Tensor, expected: torch.Tensor, scale: float = 0.0) -> None:
    """Runs each contender into a poisoned output."""
    for name, run in contenders.items():
        out.copy_(~expected) if not out.is_floating_point() else out.fill_(math.nan)
        run()
        check(name, out, expected, scale)


def rates(contenders: dict[str, Run], moved: int) -> dict[str, float]:
    """GB/s by CUDA events, with L2 flushed before each launch. The contenders take turns."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(ROUNDS):
        for name, run in contenders.items():
            times[name].append(triton.testing.do_bench(run, warmup=3, rep=15, return_mode="median"))
    return {name: moved / statistics.median(samples) / 1e6 for name, samples in times.items()}


def copy_rate() -> float:
    """GB/s of copying 1 GiB, counting the reads and the writes."""
    source = rand(1 << 28)
    target = torch.empty_like(source)
    return rates({"copy": lambda: target.copy_(source)}, nbytes(source, target))["copy"]


def wall_milliseconds(run: Run, reset: Run = lambda: None, runs: int = 8) -> float:
    """The median, after the first run."""
    times = []
    for _ in range(runs):
        reset()
        torch.cuda.synchronize()
        start = time.perf_counter()
        run()
        torch.cuda.synchronize()
        times.append(1e3 * (time.perf_counter() - start))
    return statistics.median(times[1:])


def nbytes(*tensors: torch.Tensor) -> int:
    return sum(tensor.numel() * tensor.element_size() for tensor in tensors)


def compiled(function: Callable[..., object], *arguments: object) -> Run:
    """torch.compile, afresh and specialised to these shapes."""
    torch._dynamo.reset()
    specialised = torch.compile(function, dynamic=False)
    return lambda: specialised(*arguments)


def print_row(*cells: object) -> None:
    print("| " + " | ".join(f"{cell:.0f}" if isinstance(cell, float) else str(cell) for cell in cells) + " |")


def print_gain(case: str, peer: str, gains: Iterable[float]) -> None:
    """A bar of the chart: how many times as fast as the peer kernsmith is, by geometric mean."""
    print(f"\n{GAIN_MARK}{json.dumps([case, peer, round(statistics.geometric_mean(gains), 3)])}")


def print_header(*names: str) -> None:
    print()
    print_row(*names)
    print("|---" + "|--:" * (len(names) - 1) + "|")
