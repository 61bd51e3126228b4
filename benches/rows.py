"""Row ops and scans in bf16, beside PyTorch, torch.compile and Liger."""

import math
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import benched
import torch
from harness import Run, compiled, copy_rate, nbytes, print_gain, print_header, print_row, rand, rates
from kernsmith import catalog
from matrices import E4M3, Quantized, check_distance
from torch.nn import functional

BF16 = torch.bfloat16
SHAPES = [(1048576, 64), (65536, 1000), (16384, 4096), (4096, 32768), (2048, 128256), (64, 2097152)]
OTHER_SHAPES = [(262144, 256), (8192, 7168), (4096, 20000), (2048, 50257), (1024, 262144)]
EPSILON = 1e-6
LIGER_LONGEST_ROW = 65536
FP8_BLOCK = 128
FP8_LARGEST = 448.0
# Of the distance from the f32 result over its size. A peer may round at several steps.
BF16_LIMIT = 2.5e-3
PEER_LIMIT = 1e-2
FP8_LIMIT = 3e-2

Function = Callable[..., torch.Tensor]


@dataclass
class Case:
    """Contenders whose results have been checked, and the bytes that each must move."""

    contenders: dict[str, Run]
    moved: int


def checked(ours: Run, out: torch.Tensor, eager: Function, liger: Function | None, *arguments: torch.Tensor) -> Case:
    expected = eager(*(x.float() if x.is_floating_point() else x for x in arguments))
    out.fill_(float("nan"))
    ours()
    check_distance("kernsmith", out, expected, BF16_LIMIT)

    peers: dict[str, Run] = {"eager": partial(eager, *arguments), "compile": compiled(eager, *arguments)}
    if liger:
        peers["Liger"] = partial(liger, *arguments)
    for name, run in peers.items():
        check_distance(name, torch.as_tensor(run()), expected, PEER_LIMIT)
    return Case({"kernsmith": ours, **peers}, nbytes(arguments[0], out))


def liger_function(name: str, x: torch.Tensor, longest: float = LIGER_LONGEST_ROW) -> Function | None:
    """None for rows that Liger refuses."""
    from liger_kernel.transformers import functional as liger

    return getattr(liger, f"liger_{name}") if x.shape[1] <= longest else None


def softmax(x: torch.Tensor) -> Case:
    out = torch.empty_like(x)
    ours = partial(catalog.softmax, x, out=out)
    return checked(ours, out, lambda x: torch.softmax(x, -1), liger_function("softmax", x, longest=math.inf), x)


def rms_norm(x: torch.Tensor) -> Case:
    out, gain = torch.empty_like(x), rand(x.shape[1], dtype=BF16)
    ours = partial(catalog.rms_norm, x, gain, EPSILON, out=out)
    liger = liger_function("rms_norm", x)

    def eager(x: torch.Tensor, gain: torch.Tensor) -> torch.Tensor:
        return functional.rms_norm(x, gain.shape, gain, EPSILON)

    return checked(ours, out, eager, partial(liger, eps=EPSILON) if liger else None, x, gain)


def layer_norm(x: torch.Tensor) -> Case:
    out, gain, bias = torch.empty_like(x), rand(x.shape[1], dtype=BF16), rand(x.shape[1], dtype=BF16)
    ours = partial(catalog.layer_norm, x, gain, bias, EPSILON, out=out)
    liger = liger_function("layer_norm", x)

    def eager(x: torch.Tensor, gain: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
        return functional.layer_norm(x, gain.shape, gain, bias, EPSILON)

    return checked(ours, out, eager, partial(liger, eps=EPSILON) if liger else None, x, gain, bias)


def cross_entropy(x: torch.Tensor) -> Case:
    rows, length = x.shape
    out, labels = torch.empty(rows, device="cuda"), torch.randint(length, (rows,), device="cuda")
    ours = partial(catalog.cross_entropy, x, labels, out=out)
    liger = liger_function("cross_entropy", x, longest=math.inf)
    eager = partial(functional.cross_entropy, reduction="none")
    return checked(ours, out, eager, partial(liger, reduction="none") if liger else None, x, labels)


def to_fp8(y: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """With a scale for each 128 of a row."""
    rows, length = y.shape
    blocks = functional.pad(y.float(), (0, -length % FP8_BLOCK)).view(rows, -1, FP8_BLOCK)
    scales = blocks.abs().amax(-1, keepdim=True).clamp(min=torch.finfo().tiny) / FP8_LARGEST
    return (blocks / scales).to(E4M3).view(rows, -1)[:, :length], scales[..., 0]


def add_rms_norm_fp8(x: torch.Tensor) -> Case:
    rows, length = x.shape
    start, gain = rand(rows, length, dtype=BF16), rand(length, dtype=BF16)
    residual, out = start.clone(), Quantized.empty("fp8-vec128", rows, length)
    expected = functional.rms_norm(start.float() + x, gain.shape, gain.float(), EPSILON)
    ours = partial(benched.add_rms_norm_quantized, x, residual, gain, out)
    ours()
    check_distance("kernsmith", out.restored(), expected, FP8_LIMIT)
    check_distance("kernsmith's residual", residual, start.float() + x, BF16_LIMIT)

    def eager(x: torch.Tensor, residual: torch.Tensor, gain: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        return to_fp8(functional.rms_norm(residual.add_(x), gain.shape, gain, EPSILON))

    peers: dict[str, Run] = {"eager": partial(eager, x, residual, gain), "compile": compiled(eager, x, residual, gain)}
    if liger := liger_function("fused_add_rms_norm", x):
        # Liger does not quantise, so a compiled kernel follows it.
        quantize = torch.compile(to_fp8, dynamic=False)
        peers["Liger"] = lambda: quantize(liger(x, residual, gain, EPSILON)[0])
    for name, run in peers.items():
        residual.copy_(start)
        result = run()
        assert isinstance(result, tuple)
        codes, scales = result
        check_distance(name, codes.float() * scales.repeat_interleave(FP8_BLOCK, 1)[:, :length], expected, FP8_LIMIT)
    return Case({"kernsmith": ours, **peers}, nbytes(x, residual, residual, *out.parts()))


def compare(title: str, make: Callable[[torch.Tensor], Case]) -> None:
    copy = copy_rate()
    print_header(f"GB/s, {title}", "kernsmith", "eager", "compile", "Liger", "of the best", "of copy")
    gains, over_best = [], []
    for shape in SHAPES + OTHER_SHAPES:
        case = make(rand(*shape, dtype=BF16))
        rate = rates(case.contenders, case.moved)
        ours = rate.pop("kernsmith")
        peers = (rate.get(name, "refused") for name in ("eager", "compile", "Liger"))
        gains.append(ours / rate["compile"])
        over_best.append(ours / max(rate.values()))
        print_row(f"{shape[0]} x {shape[1]}", ours, *peers, f"{over_best[-1]:.0%}", f"{ours / copy:.0%}")
    mean = statistics.geometric_mean(gains[: len(SHAPES)])
    print(f"\nOver the first {len(SHAPES)} shapes, {mean:.2f} times `torch.compile`. Copy: {copy:.0f} GB/s.")
    print_gain(f"{title}, {len(SHAPES)} shapes", "best of PyTorch and Liger", over_best[: len(SHAPES)])


def row_softmax() -> None:
    compare("softmax", softmax)


def row_rms_norm() -> None:
    compare("RMSNorm", rms_norm)


def row_layer_norm() -> None:
    compare("LayerNorm", layer_norm)


def row_cross_entropy() -> None:
    compare("cross-entropy", cross_entropy)


def row_quantizing() -> None:
    compare("add + RMSNorm + FP8", add_rms_norm_fp8)


def scans() -> None:
    print_header("GB/s, cumsum", "kernsmith", "eager", "compile", "of the best", "kernsmith, us")
    cases = [(shape, 1) for shape in [*SHAPES, (1, 1 << 26)]] + [((1_000_000, 2), 0)]
    for shape, axis in cases:
        x = rand(*shape, dtype=BF16)
        out = torch.empty_like(x)
        ours = partial(catalog.cumsum.over(axis), x, out=out)
        ours()
        check_distance("kernsmith", out, x.double().cumsum(axis).float(), BF16_LIMIT)
        # The peers are not checked, as PyTorch may keep its running sums in bf16.
        eager = partial(torch.cumsum, dim=axis)
        rate = rates({"kernsmith": ours, "eager": partial(eager, x), "compile": compiled(eager, x)}, nbytes(x, out))
        name = f"{shape[0]} x {shape[1]}" + (", down the columns" if axis == 0 else "")
        best = max(rate["eager"], rate["compile"])
        microseconds = nbytes(x, out) / rate["kernsmith"] / 1e3
        print_row(name, *rate.values(), f"{rate['kernsmith'] / best:.0%}", microseconds)
