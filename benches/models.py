"""The layers of language models: a dense MLP, and a mixture of experts."""

import itertools
import statistics

import torch
from harness import Run, captured, compiled, print_gain, print_header, print_row, rand, rates
from matrices import Quantized, check_distance, product, quantizer

from gemm import BF16, BF16_LIMIT, cublaslt, exact, quantize_vec128, random_fp8, sampled, teraflops, verify

HIDDEN, INTERMEDIATE = 4096, 12288
EXPERTS, ROWS = 8, 32768


def microseconds(contenders: dict[str, Run]) -> list[float]:
    return [1 / rate / 1e3 for rate in rates(contenders, 1).values()]


def random_weight(rows: int, columns: int) -> Quantized:
    weight = random_fp8("fp8-block128", rows, columns)
    weight.scales /= columns**0.5
    return weight


def swiglu(both: torch.Tensor) -> torch.Tensor:
    gate, up = both.float().chunk(2, 1)
    return torch.nn.functional.silu(gate) * up


def swiglu_quantize(both: torch.Tensor, codes: torch.Tensor, scales: torch.Tensor) -> None:
    quantize_vec128(swiglu(both), codes, scales)


def mlp() -> None:
    gate_up, down = random_weight(2 * INTERMEDIATE, HIDDEN), random_weight(HIDDEN, INTERMEDIATE)
    print_header(f"us, {HIDDEN} and {INTERMEDIATE} wide", "kernsmith", "cuBLASLt with torch.compile", "gain")
    gains = []
    for m in (16, 256, 4096):
        x, y, both = (rand(m, width, dtype=BF16) for width in (HIDDEN, HIDDEN, 2 * INTERMEDIATE))
        codes, hidden = (Quantized.empty("fp8-vec128", m, width) for width in (HIDDEN, INTERMEDIATE))
        contenders = {
            "kernsmith": captured(
                quantizer(x, codes),
                product(codes, gate_up, hidden, activation="swiglu"),
                product(hidden, down, y),
            ),
            "peer": captured(
                compiled(quantize_vec128, x, codes.values, codes.scales.view(-1, m)),
                cublaslt(codes, gate_up, both),
                compiled(swiglu_quantize, both, hidden.values, hidden.scales.view(-1, m)),
                cublaslt(hidden, down, y),
            ),
        }
        for name, run in contenders.items():
            for written in (codes.scales, hidden.scales, y):
                written.fill_(float("nan"))
            run()
            check_distance(f"{name}'s input", codes.restored(), x, 0.03)
            check_distance(f"{name}'s hidden layer", sampled(hidden.restored()), swiglu(exact(codes, gate_up)), 0.03)
            check_distance(f"{name}'s output", sampled(y), exact(hidden, down), BF16_LIMIT)
        ours, theirs = microseconds(contenders)
        gains.append(theirs / ours)
        print_row(f"M = {m}", f"{ours:.1f}", f"{theirs:.1f}", f"{gains[-1]:.2f}")
    print_row("geometric mean", "", "", f"{statistics.geometric_mean(gains):.2f}")
    print_gain("An FP8 MLP", "cuBLASLt and torch.compile", gains)


def experts() -> None:
    shares = {"even": torch.ones(EXPERTS), "skewed": torch.tensor([16.0, 8, 0, 4, 2, 1, 0.1, 6])}
    choices = {name: torch.multinomial(share, ROWS, replacement=True) for name, share in shares.items()}
    bounds = {name: [0, *chosen.bincount(minlength=EXPERTS).cumsum(0).tolist()] for name, chosen in choices.items()}
    print_header(f"TFLOP/s (of dense), {ROWS} rows", "dense", *(f"{name} groups" for name in shares), "and gathered")
    for n, k in [(4096, 7168), (7168, 2048), (4096, 4096)]:
        x, tokens = random_fp8("fp8-vec128", ROWS, k), random_fp8("fp8-vec128", ROWS // 2, k)
        weights, y = random_weight(EXPERTS * n, k), torch.empty(ROWS, n, device="cuda", dtype=BF16)
        weights.values = weights.values.view(EXPERTS, n, k)
        picks = (choices["even"].argsort(stable=True) // 2).int().cuda()
        contenders = {"dense": product(x, weights.item(0), y)}
        verify(contenders, y, exact(x, weights.item(0)))
        for name, a, gather in [("even", x, {}), ("skewed", x, {}), ("even", tokens, {"gather": picks})]:
            offsets = torch.tensor(bounds[name], device="cuda", dtype=torch.int32)
            label, rows = f"{name} {list(gather)}", a.restored()[picks] if gather else a.restored()
            contenders[label] = product(a, weights, y, offsets=offsets, **gather)
            y.fill_(float("nan"))
            contenders[label]()
            for expert, (start, end) in enumerate(itertools.pairwise(bounds[name])):
                if end > start:
                    expected = rows[start:end] @ weights.item(expert).restored().T
                    check_distance(label, y[start:end], expected, BF16_LIMIT)
        dense, *grouped = teraflops(contenders, ROWS, n, k)
        print_row(f"N = {n}, K = {k}", dense, *(f"{rate:.0f} ({rate / dense:.0%})" for rate in grouped))
