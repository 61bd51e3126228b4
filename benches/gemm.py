"""Matrix products beside cuBLASLt, and quantising beside a copy."""

import statistics
from functools import partial

import kernsmith
import torch
from harness import Run, compiled, copy_rate, nbytes, print_gain, print_header, print_row, rand, rates, specialized
from matrices import E4M3, Quantized, check_distance, product, quantized, quantizer

BF16 = torch.bfloat16
SHAPES = [
    (8192, 8192, 8192),
    (4096, 4096, 4096),
    (4096, 7168, 2048),
    (4096, 2112, 7168),
    (4096, 24576, 1536),
    (4096, 7168, 16384),
    (128, 7168, 16384),
    (64, 7168, 2048),
    (16, 8192, 8192),
]
MODES = {
    "scalar": ("fp8", "fp8"),
    "outer vector": ("fp8-row", "fp8-row"),
    "1x128 by 128x128": ("fp8-vec128", "fp8-block128"),
    "1x128 by 1x128": ("fp8-vec128", "fp8-vec128"),
}
# Rounding to bf16 alone costs 1.7e-3.
BF16_LIMIT = 2.5e-3


def teraflops(contenders: dict[str, Run], m: int, n: int, k: int) -> list[float]:
    return [rate / 1e3 for rate in rates(contenders, 2 * m * n * k).values()]


def exact(a: torch.Tensor | Quantized, b: torch.Tensor | Quantized) -> torch.Tensor:
    """The product in f32, of up to 256 rows from all over `a`."""
    x, w = (matrix.restored() if isinstance(matrix, Quantized) else matrix.float() for matrix in (a, b))
    return sampled(x) @ w.T


def sampled(x: torch.Tensor) -> torch.Tensor:
    return x[:: len(x) // 256 | 1]


def verify(contenders: dict[str, Run], out: torch.Tensor, expected: torch.Tensor) -> None:
    for name, run in contenders.items():
        out.fill_(float("nan"))
        run()
        check_distance(name, sampled(out), expected, BF16_LIMIT)
        if out.isnan().any():
            raise AssertionError(f"{name} left some of its output unwritten")


def random_fp8(format: str, rows: int, columns: int) -> Quantized:
    matrix = Quantized.empty(format, rows, columns)
    matrix.values.copy_(rand(rows, columns))
    matrix.scales.uniform_(0.5, 1.5)
    return matrix


def cublaslt(a: Quantized, b: Quantized, out: torch.Tensor) -> Run:
    """On the same buffers. These shapes have no padding among their scales."""
    (m, k), n = a.values.shape, len(b.values)
    a_scales = {"scalar": a.scales[0], "row": a.scales[:, None]}.get(a.scaling)
    a_scales = a.scales.view(k // 128, m).T if a_scales is None else a_scales
    b_scales = {"scalar": b.scales[0], "row": b.scales[None]}.get(b.scaling)
    if b_scales is None:
        b_scales = b.scales.view(k // 128, n) if b.scaling == "vec128" else b.scales.view(-1, k // 128).T
    return partial(torch._scaled_mm, a.values, b.values.T, a_scales, b_scales, out_dtype=out.dtype, out=out)


def fp8() -> None:
    print_header("TFLOP/s: kernsmith / cuBLASLt", *MODES)
    ratios: dict[str, list[float]] = {mode: [] for mode in MODES}
    for m, n, k in SHAPES:
        cells, out = [], torch.empty(m, n, device="cuda", dtype=BF16)
        for mode, formats in MODES.items():
            a, b = random_fp8(formats[0], m, k), random_fp8(formats[1], n, k)
            contenders = {"kernsmith": product(a, b, out), "cuBLASLt": cublaslt(a, b, out)}
            verify(contenders, out, exact(a, b))
            ours, theirs = teraflops(contenders, m, n, k)
            ratios[mode].append(ours / theirs)
            cells.append(f"{ours:.0f} / {theirs:.0f} ({ours / theirs:.2f})")
        print_row(f"{m} x {n} x {k}", *cells)
    print_row("geometric mean", *(f"{statistics.geometric_mean(each):.3f}" for each in ratios.values()))
    print_gain(
        "FP8 products, 9 shapes in 4 scalings", "cuBLASLt", (ratio for each in ratios.values() for ratio in each)
    )


def fp8_rows() -> None:
    n, k = 4096, 14336
    modes = {name: MODES[name] for name in ("scalar", "1x128 by 128x128")}
    weights = {name: random_fp8(formats[1], n, k) for name, formats in modes.items()}
    print_header(
        f"us, M x {n} x {k}", *(f"{name}: {column}" for name in modes for column in ("kernsmith", "cuBLASLt", "gain"))
    )
    for m in range(48, 1009, 48):
        cells, out = [], torch.empty(m, n, device="cuda", dtype=BF16)
        for name, (format, _) in modes.items():
            a, b = random_fp8(format, m, k), weights[name]
            run = specialized(product(a, b, out), like=out)
            contenders = {"kernsmith": run, "cuBLASLt": cublaslt(a, b, out)}
            verify(contenders, out, exact(a, b))
            ours, theirs = (1 / rate / 1e3 for rate in rates(contenders, 1).values())
            cells += [f"{ours:.1f}", f"{theirs:.1f}", f"{theirs / ours:.2f}"]
        print_row(f"M = {m}", *cells)


def microscaled() -> None:
    pairs = [("bf16", "bf16"), ("mxfp8", "mxfp8"), ("mxfp4", "mxfp4"), ("nvfp4", "nvfp4"), ("bf16", "mxfp4")]
    gains = []
    print_header("TFLOP/s (of cuBLAS bf16)", "cuBLAS bf16", *(a if a == b else f"{a} by {b}" for a, b in pairs))
    for m, n, k in [
        (8192, 8192, 8192),
        (4096, 4096, 4096),
        (512, 8192, 8192),
        (256, 8192, 8192),
        (128, 8192, 8192),
        (64, 8192, 8192),
        (16, 8192, 8192),
    ]:
        x, w, out = rand(m, k, dtype=BF16), rand(n, k, dtype=BF16), torch.empty(m, n, device="cuda", dtype=BF16)
        contenders: dict[str, Run] = {"cuBLAS": partial(torch.mm, x, w.T, out=out)}
        verify(contenders, out, exact(x, w))
        for pair in pairs:
            a, b = (y if name == "bf16" else quantized(y, name) for y, name in zip((x, w), pair, strict=True))
            contenders[str(pair)] = product(a, b, out)
            verify({str(pair): contenders[str(pair)]}, out, exact(a, b))
        theirs, *ours = teraflops(contenders, m, n, k)
        print_row(f"{m} x {n} x {k}", theirs, *(f"{rate:.0f} ({rate / theirs:.2f})" for rate in ours))
        gains += [rate / theirs for rate in ours[1:]]
    print_gain("MX and FP4 products, 7 shapes", "cuBLAS bf16", gains)


def quantize_vec128(x: torch.Tensor, codes: torch.Tensor, scales: torch.Tensor) -> None:
    blocks = x.float().unflatten(1, (-1, 128))
    scale = (blocks.abs().amax(-1, keepdim=True) / 448).clamp(min=2**-126)
    codes.copy_((blocks / scale).flatten(1))
    scales.copy_(scale[..., 0].T)


def bias_gelu_quantize(y: torch.Tensor, bias: torch.Tensor, codes: torch.Tensor, scales: torch.Tensor) -> None:
    quantize_vec128(torch.nn.functional.gelu(y.float() + bias, approximate="tanh"), codes, scales)


def fused_gemm() -> None:
    m, n, k = 4096, 7168, 2048
    a, b, bias = random_fp8("fp8-vec128", m, k), random_fp8("fp8-block128", n, k), rand(n, dtype=BF16)
    b.scales /= k**0.5
    y, out = torch.empty(m, n, device="cuda", dtype=BF16), Quantized.empty("fp8-vec128", m, n)
    first, second = cublaslt(a, b, y), compiled(bias_gelu_quantize, y, bias, out.values, out.scales.view(-1, m))
    contenders: dict[str, Run] = {
        "kernsmith": product(a, b, out, bias=bias, activation="gelu"),
        "cuBLASLt, then torch.compile": lambda: (first(), second()),
    }
    expected = torch.nn.functional.gelu(exact(a, b) + bias, approximate="tanh")
    for name, run in contenders.items():
        out.scales.fill_(float("nan"))
        run()
        check_distance(name, sampled(out.restored()), expected, 0.03)
    contenders["cuBLASLt's product alone"] = first
    print_header("us, 4096 x 7168 x 2048 with bias, GELU and 1x128 FP8 output", *contenders)
    print_row("time", *(f"{1 / rate / 1e3:.1f}" for rate in rates(contenders, 1).values()))


def quantizing() -> None:
    x, out = rand(8192, 8192, dtype=BF16), torch.empty(8192, 8192, device="cuda", dtype=BF16)
    copy = copy_rate()
    print_header("GB/s (of copy), 8192 x 8192 bf16", "quantise", "finding the tensor scale too", "dequantise")
    for format in ("fp8", "fp8-row", "fp8-vec128", "fp8-block128", "mxfp8", "mxfp4", "nvfp4"):
        matrix = quantized(x, format)
        contenders = {"one pass": quantizer(x, matrix)}
        if format in ("fp8", "nvfp4"):
            given = quantizer(x, matrix, tensor_scale=matrix.parts()[-1].clone())
            contenders = {"one pass": given, "two passes": contenders["one pass"]}
        for name, run in contenders.items():
            matrix.values.view(torch.uint8).zero_()
            run()
            check_distance(f"{format} {name}", matrix.restored(), x, 0.03 if matrix.values.dtype == E4M3 else 0.13)
        contenders["back"] = partial(kernsmith.dequantize, matrix, out=out)
        verify({format: contenders["back"]}, out, sampled(matrix.restored()))

        moved = nbytes(x, *matrix.parts())
        rate = rates(contenders, moved)
        if "two passes" in rate:
            rate["two passes"] *= (moved + nbytes(x)) / moved
        cells = (rate.get(name) for name in ("one pass", "two passes", "back"))
        print_row(format, *(f"{cell:.0f} ({cell / copy:.0%})" if cell else "" for cell in cells))
    print(f"\nCopy: {copy:.0f} GB/s. Finding the tensor scale reads the matrix a second time, which is counted.")
