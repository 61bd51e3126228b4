"""Quantised weights by bf16 tokens, beside Humming, cuBLAS and a kernel that only loads the weights."""

import statistics
from dataclasses import dataclass
from functools import partial

import torch
from fused import fastest_loader
from harness import Run, captured, print_gain, print_header, print_row, rand
from matrices import Quantized, check_distance, product, quantized, quantizer
from models import microseconds

BF16 = torch.bfloat16
SHAPES = [(8192, 8192), (14336, 4096)]
ROWS = [1, 16, 64, 128, 256, 512, 2048]
OTHER_SHAPES = [(4096, 4096), (4096, 14336), (6144, 4096), (28672, 8192)]
OTHER_ROWS = [8, 40, 96, 192, 384, 1024]
HUMMING_CONFIGS = {
    "mxfp4": {"dtype": "float4e2m1", "group_size": 32, "scale_dtype": "float8e8m0"},
    "int4": {"dtype": "int4", "group_size": 128},
}
# The relative errors of a product with its own weights, and with the weights before they were quantised.
ROUNDING_LIMIT, QUANTIZING_LIMIT = 6e-3, 0.15
GROUPS = {"int4": 128, "int4-zp": 128, "q4_0": 32, "q4_k": 256}


@dataclass
class Weights:
    stored: Quantized
    # By PyTorch alone.
    restored: torch.Tensor


def super_block_factors(scales: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The scale and the minimum of each group of Q4_K."""
    units = scales[..., :4].contiguous().view(torch.float16).float()
    first, second, rest = scales[..., 4:8], scales[..., 8:12], scales[..., 12:]
    multiples = torch.cat([first & 63, rest & 15 | first >> 6 << 4], -1)
    minima = torch.cat([second & 63, rest >> 4 | second >> 6 << 4], -1)
    return (units[..., :1] * multiples).flatten(1), -(units[..., 1:] * minima).flatten(1)


def integers(w: torch.Tensor, format: str) -> Weights:
    """Q4_K cannot be made, so it is random."""
    n, k = w.shape
    values = torch.randint(256, (n, k // 2), device="cuda", dtype=torch.uint8)
    blocks = k // GROUPS[format]
    if format == "q4_k":
        scales = torch.randint(256, (n, blocks, 16), device="cuda", dtype=torch.uint8)
        scales[..., :4] = torch.tensor([0.004, 0.03], device="cuda").half().view(torch.uint8)
        scale, minimum = super_block_factors(scales)
    else:
        scales = torch.empty(n, blocks, 2 if format.endswith("zp") else 1, device="cuda", dtype=torch.float16)
        quantizer(w, Quantized(format, values, scales.flatten()))()
        scale = scales[..., 0].float()
        minimum = -scale * (scales[..., 1] if format.endswith("zp") else 8)
    shifts = torch.tensor([0, 16, 4, 20, 8, 24, 12, 28], device="cuda", dtype=torch.int32)
    codes = (values.view(torch.int32)[..., None] >> shifts & 15).view(n, scale.shape[1], -1)
    restored = (codes * scale[..., None] + minimum[..., None]).view(n, k)
    return Weights(Quantized(format, values, scales.flatten()), restored)


def weights_of(w: torch.Tensor, format: str) -> Weights:
    if format in GROUPS:
        return integers(w, format)
    stored = quantized(w, format)
    return Weights(stored, stored.restored())


def humming_layer(w: torch.Tensor, format: str) -> torch.nn.Module:
    from humming.layer import HummingLayer

    n, k = w.shape
    layer: torch.nn.Module = HummingLayer(n, k, HUMMING_CONFIGS[format], torch_dtype=BF16).cuda()
    layer.load_from_unquantized(w)
    layer.transform()
    return layer


def checked(name: str, run: Run, y: torch.Tensor, expected: torch.Tensor, limit: float) -> Run:
    y.fill_(float("nan"))
    run()
    check_distance(name, y, expected, limit)
    return run


def race(n: int, k: int, counts: list[int]) -> tuple[list[float], list[float]]:
    """Prints a table, and gives how many times as fast as Humming and as cuBLAS each case is."""
    w = rand(n, k, dtype=BF16)
    ours = {format: weights_of(w, format) for format in HUMMING_CONFIGS}
    layers = {format: humming_layer(w, format) for format in HUMMING_CONFIGS}
    columns = []
    for m in counts:
        x, y = rand(m, k, dtype=BF16), torch.empty(m, n, device="cuda", dtype=BF16)
        unquantized = x.float() @ w.float().T
        contenders = {}
        for format, own in ours.items():
            run = captured(product(x, own.stored, y))
            contenders[f"kernsmith {format}"] = checked(format, run, y, x.float() @ own.restored.T, ROUNDING_LIMIT)
            run = captured(partial(layers[format], x, y))
            contenders[f"Humming {format}"] = checked("Humming", run, y, unquantized, QUANTIZING_LIMIT)
        run = captured(partial(torch.mm, x, w.T, out=y))
        contenders["cuBLAS bf16"] = checked("cuBLAS", run, y, unquantized, ROUNDING_LIMIT)
        columns.append(dict(zip(contenders, microseconds(contenders), strict=True)))

    print_header(f"us, {n} x {k}", *(f"M = {m}" for m in counts))
    for name in columns[0]:
        print_row(name, *(f"{times[name]:.1f}" for times in columns))
    cases = [(times, format) for times in columns for format in HUMMING_CONFIGS]
    return (
        [times[f"Humming {format}"] / times[f"kernsmith {format}"] for times, format in cases],
        [times["cuBLAS bf16"] / times[f"kernsmith {format}"] for times, format in cases],
    )


def summarize(gains: list[float]) -> None:
    mean = statistics.geometric_mean(gains)
    print(f"\nOver these {len(gains)} cases it is {mean:.2f} times as fast as Humming, and at least {min(gains):.2f}.")


def weights() -> None:
    races = [race(n, k, ROWS) for n, k in SHAPES]
    over_humming = [gain for gains, _ in races for gain in gains]
    over_cublas = [gain for _, gains in races for gain in gains]
    summarize(over_humming)
    print_gain("4-bit weights by 1 to 2048 tokens", "Humming", over_humming)
    print_gain("4-bit weights by 1 to 2048 tokens", "cuBLAS bf16", over_cublas)


def other_weights() -> None:
    summarize([gain for n, k in OTHER_SHAPES for gain in race(n, k, OTHER_ROWS)[0]])


def few_rows() -> None:
    counts = (1, 8, 16)
    for n, k in SHAPES:
        w = rand(n, k, dtype=BF16)
        print_header(f"us (of the loader's speed), {n} x {k}", "loads only", *(f"M = {m}" for m in counts))
        for format in ("mxfp4", "nvfp4", *GROUPS):
            own = weights_of(w, format)
            as_bytes = torch.cat([part.flatten().view(torch.uint8) for part in own.stored.parts()[:2]])
            contenders = {"loads": fastest_loader(as_bytes)}
            for m in counts:
                x, y = rand(m, k, dtype=BF16), torch.empty(m, n, device="cuda", dtype=BF16)
                run = product(x, own.stored, y)
                contenders[str(m)] = checked(format, run, y, x.float() @ own.restored.T, ROUNDING_LIMIT)
            loads, *times = microseconds(contenders)
            print_row(format, f"{loads:.1f}", *(f"{taken:.1f} ({loads / taken:.0%})" for taken in times))
