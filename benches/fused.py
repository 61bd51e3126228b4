"""Users' own ops beside torch.compile, and sums beside PyTorch and a kernel that only loads."""

import itertools
from collections.abc import Callable, Sequence
from functools import partial

import benched
import cupy
import torch
from harness import (
    DTYPE_NAMES,
    Run,
    check,
    compiled,
    nbytes,
    print_gain,
    print_header,
    print_row,
    rand,
    rates,
    verify,
)

SIDE = 8192
LOAD_ONLY = """
template <int UNROLL> __global__ void load_only(const uint4* x, unsigned* never, unsigned vectors) {
  unsigned seen = 0;
  for (unsigned i = blockIdx.x * blockDim.x * UNROLL + threadIdx.x; i < vectors; i += gridDim.x * blockDim.x * UNROLL) {
    uint4 v[UNROLL];
    for (int u = 0; u < UNROLL; ++u) v[u] = x[i + u * blockDim.x];
    for (int u = 0; u < UNROLL; ++u) seen ^= v[u].x ^ v[u].y ^ v[u].z ^ v[u].w;
  }
  if (seen == 0x12345678) *never = seen;
}"""


def adam_step(
    p: torch.Tensor, m: torch.Tensor, v: torch.Tensor, g: torch.Tensor, step: float, correction: float
) -> None:
    m.copy_(0.9 * m + 0.1 * g)
    v.copy_(0.999 * v + 0.001 * g * g)
    p.sub_(step * m / (v.sqrt() * correction + 1e-8))


def adam() -> dict[str, float]:
    start = [rand(SIDE, SIDE), rand(SIDE, SIDE), rand(SIDE, SIDE).abs() + 0.1]
    state, g, numbers = [x.clone() for x in start], rand(SIDE, SIDE), (1e-3, 1.5)
    expected = [x.double() for x in start]
    adam_step(expected[0], expected[1], expected[2], g.double(), *numbers)
    contenders: dict[str, Run] = {
        "kernsmith": partial(benched.adam, *state, g, *numbers),
        "compile": compiled(adam_step, *state, g, *numbers),
        "eager": lambda: adam_step(state[0], state[1], state[2], g, *numbers),
    }
    for name, run in contenders.items():
        torch._foreach_copy_(state, start)
        run()
        for found, wanted in zip(state, expected, strict=True):
            check(name, found, wanted, scale=1.0)
    return rates(contenders, 2 * nbytes(*state) + nbytes(g))


def swiglu(dtype: torch.dtype) -> dict[str, float]:
    gate, up = rand(4096, 11008, dtype=dtype), rand(4096, 11008, dtype=dtype)
    out, silu = torch.empty_like(gate), torch.nn.functional.silu
    contenders: dict[str, Run] = {
        "kernsmith": partial(benched.swiglu, gate, up, out=out),
        "compile": compiled(lambda gate, up, out: out.copy_(silu(gate) * up), gate, up, out),
        "eager": lambda: torch.mul(silu(gate), up, out=out),
    }
    verify(contenders, out, silu(gate.double()) * up.double())
    return rates(contenders, nbytes(gate, up, out))


def fused() -> None:
    print_header("GB/s", "kernsmith", "compile", "eager", "of compile")
    measures: dict[str, Callable[[], dict[str, float]]] = {"Adam step f32, 8192 x 8192": adam}
    for dtype in (torch.bfloat16, torch.float16, torch.float32):
        measures[f"SwiGLU {DTYPE_NAMES[dtype]}, 4096 x 11008"] = partial(swiglu, dtype)
    for name, measure in measures.items():
        rate = measure()
        print_row(name, *rate.values(), f"{rate['kernsmith'] / rate['compile']:.1%}")


def fastest_loader(x: torch.Tensor) -> Run:
    """The best of many launch shapes for reading x, whose size must be a multiple of 128 KiB, and doing nothing with it."""
    names = {unroll: f"load_only<{unroll}>" for unroll in (1, 2, 4, 8)}
    module = cupy.RawModule(code=LOAD_ONLY, name_expressions=list(names.values()))
    vectors = nbytes(x) // 16
    arguments = (cupy.uint64(x.data_ptr()), cupy.zeros(1, cupy.uint32), cupy.uint32(vectors))
    resident = 2048 * torch.cuda.get_device_properties(0).multi_processor_count
    loaders: dict[str, Run] = {}
    for unroll, block in itertools.product(names, (256, 1024)):
        for threads in (resident, vectors // unroll):
            kernel = module.get_function(names[unroll])
            loaders[f"{unroll} {block} {threads}"] = partial(kernel, (threads // block,), (block,), arguments)
    rate = rates(loaders, nbytes(x))
    return loaders[max(rate, key=lambda name: rate[name])]


def total(x: torch.Tensor, axes: Sequence[int], others: dict[str, Run]) -> dict[str, float]:
    expected = x.double().sum(axes)
    out = expected.to(x.dtype)
    contenders: dict[str, Run] = {
        "kernsmith": partial(benched.sum, x, axes, out),
        "eager": lambda: torch.sum(x, axes, out=out),
    }
    verify(contenders, out, expected, scale=(x.numel() / out.numel()) ** 0.5 * (8 if x.dtype.itemsize > 2 else 0.01))
    return rates(contenders | others, nbytes(x))


def sums() -> None:
    kinds = {"rows": [1], "columns": [0], "all": [0, 1]}
    x = rand(SIDE, SIDE, dtype=torch.bfloat16)
    loader, gains = fastest_loader(x), []
    print_header("GB/s, sum of 8192 x 8192 bf16", "kernsmith", "eager", "loads only", "of eager", "of loads only")
    for name, axes in kinds.items():
        ours, eager, loads = total(x, axes, {"loads": loader}).values()
        print_row(name, ours, eager, loads, f"{ours / eager:.1%}", f"{ours / loads:.1%}")
        gains.append(ours / eager)

    print_header("GB/s (of eager), other sums", *kinds)
    shapes = [(8191, 8193), (1000, 50257), (500009, 100), (16, 1 << 22), (1 << 24, 3)]
    for shape, dtype in [(shape, torch.bfloat16) for shape in shapes] + [((SIDE, SIDE), torch.float32)]:
        x = rand(*shape, dtype=dtype)
        results = [total(x, axes, {}).values() for axes in kinds.values()]
        print_row(f"{shape[0]} x {shape[1]} {DTYPE_NAMES[dtype]}", *(f"{a:.0f} ({a / b:.0%})" for a, b in results))
        gains += [ours / eager for ours, eager in results]
    print_gain(f"{len(gains)} row, column and full sums", "PyTorch", gains)
