"""Derived ops, beside the backward kernels of PyTorch and torch.compile."""

from collections.abc import Callable
from functools import partial

import benched
import torch
from harness import DTYPE_NAMES, Run, copy_rate, nbytes, print_header, print_row, rand
from kernsmith import Op, catalog
from matrices import check_distance
from torch.nn import functional

from linalg import milliseconds
from rows import BF16, BF16_LIMIT, EPSILON, OTHER_SHAPES, PEER_LIMIT

Function = Callable[..., torch.Tensor]
NORM_SHAPES = [(65536, 1000), (16384, 4096), (4096, 32768)]


def backward_of(function: Function, inputs: list[torch.Tensor], seed: torch.Tensor) -> Run:
    """Only the backward pass, with whatever the forward one has saved for it."""
    leaves = [x.detach().requires_grad_() for x in inputs]
    result = function(*leaves)
    return partial(torch.autograd.grad, result, leaves, seed, retain_graph=True)


def race(ours: Op, eager: Function, inputs: list[torch.Tensor], numbers: list[float], moved: int) -> dict[str, float]:
    seed = torch.randn_like(inputs[0])
    derivative = ours.backward(*ours.parameters[: len(inputs)])
    torch._dynamo.reset()
    # Its kernels would otherwise overwrite what was saved, and could run only once.
    with torch._functorch.config.patch(donated_buffer=False):
        contenders: dict[str, Run] = {
            "kernsmith": partial(derivative, *inputs, *numbers, seed),
            "eager": backward_of(eager, inputs, seed),
            "compile": backward_of(torch.compile(eager, dynamic=False), inputs, seed),
        }
        expected = backward_of(eager, [x.float() for x in inputs], seed.float())()
        for name, run in contenders.items():
            found = run()
            assert isinstance(found, tuple) and isinstance(expected, tuple)
            for gradient, wanted in zip(found, expected, strict=True):
                check_distance(name, gradient, wanted, BF16_LIMIT if name == "kernsmith" else PEER_LIMIT)
    return {name: kernel_rate(run, moved) for name, run in contenders.items()}


def kernel_rate(run: Run, moved: int) -> float:
    """Autograd takes longer on the host than these kernels do, so the GPU is kept busy while they are queued."""
    return moved / milliseconds(run, lambda: None) / 1e6


def backward_swiglu() -> None:
    print_header("GB/s, SwiGLU's backward", "kernsmith", "eager", "compile", "of compile")
    for shape, dtype in [((4096, 11008), BF16), ((4096, 11008), torch.float32), ((1000, 14336), BF16)]:
        inputs = [rand(*shape, dtype=dtype) for _ in range(2)]
        rate = race(benched.swiglu, lambda gate, up: functional.silu(gate) * up, inputs, [], 5 * nbytes(inputs[0]))
        name = f"{shape[0]} x {shape[1]} {DTYPE_NAMES[dtype]}"
        print_row(name, *rate.values(), f"{rate['kernsmith'] / rate['compile']:.1%}")


def backward_norms() -> None:
    norms: dict[str, tuple[Op, Function, int]] = {
        "RMSNorm": (catalog.rms_norm, lambda x, gain: functional.rms_norm(x, gain.shape, gain, EPSILON), 1),
        "LayerNorm": (catalog.layer_norm, lambda x, *own: functional.layer_norm(x, x.shape[1:], *own, EPSILON), 2),
    }
    copy = copy_rate()
    for title, (ours, eager, weights) in norms.items():
        print_header(f"GB/s, {title}'s backward", "kernsmith", "eager", "compile", "of copy", "launches")
        for rows, length in NORM_SHAPES + OTHER_SHAPES[:4]:
            inputs = [rand(rows, length, dtype=BF16), *(rand(length, dtype=BF16) for _ in range(weights))]
            rate = race(ours, eager, inputs, [EPSILON], 3 * nbytes(inputs[0]))
            launches = len(ours.backward(*ours.parameters[: len(inputs)]).stats(*inputs, EPSILON, inputs[0]))
            print_row(f"{rows} x {length}", *rate.values(), f"{rate['kernsmith'] / copy:.0%}", launches)
