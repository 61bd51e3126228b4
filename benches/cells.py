"""The 77 binary cells of the catalog, on 2^26 contiguous elements, beside PyTorch's own ops."""

from functools import partial

import torch
from harness import DTYPE_NAMES, Run, nbytes, print_gain, print_header, print_row, rand, rates, verify
from kernsmith import catalog

LENGTH = 1 << 26
FLOAT_OPS = """add sub mul div pow atan2 hypot copysign nextafter fmin fmax maximum minimum floor_divide remainder
    fmod""".split()
FAMILIES = [
    (FLOAT_OPS, [torch.float16, torch.bfloat16, torch.float32, torch.float64]),
    (["bitwise_and", "bitwise_or", "bitwise_xor", "left_shift", "right_shift"], [torch.int32, torch.int64]),
    (["logical_and", "logical_or", "logical_xor"], [torch.bool]),
]


def operands(op: str, dtype: torch.dtype) -> tuple[torch.Tensor, torch.Tensor]:
    if dtype == torch.bool:
        return rand(LENGTH) > 0, rand(LENGTH) > 0
    if dtype.is_floating_point:
        return rand(LENGTH, dtype=dtype).abs() + 0.1, rand(LENGTH, dtype=dtype)
    limits = torch.iinfo(dtype)
    low, high = (0, limits.bits) if op.endswith("shift") else (limits.min, limits.max)
    first = torch.randint(limits.min, limits.max, (LENGTH,), device="cuda", dtype=dtype)
    return first, torch.randint(low, high, (LENGTH,), device="cuda", dtype=dtype)


def measure(op: str, dtype: torch.dtype) -> tuple[float, float]:
    a, b = operands(op, dtype)
    out = torch.empty_like(a)
    eager = getattr(torch, f"bitwise_{op}" if op.endswith("shift") else op)
    contenders: dict[str, Run] = {
        "kernsmith": partial(getattr(catalog, op), a, b, out=out),
        "eager": lambda: eager(a, b, out=out),
    }
    widened = dtype.is_floating_point and dtype.itemsize == 2 and op != "nextafter"
    verify(contenders, out, eager(a.float(), b.float()) if widened else eager(a, b))
    rate = rates(contenders, nbytes(a, b, out))
    return rate["kernsmith"], rate["kernsmith"] / rate["eager"]


def cells() -> None:
    shares = {}
    for ops, dtypes in FAMILIES:
        print_header("GB/s (of PyTorch)", *(DTYPE_NAMES[dtype] for dtype in dtypes))
        for op in ops:
            results = {f"{op} {DTYPE_NAMES[dtype]}": measure(op, dtype) for dtype in dtypes}
            print_row(op, *(f"{rate:.0f} ({share:.1%})" for rate, share in results.values()))
            shares.update({cell: share for cell, (_, share) in results.items()})
    worst = min(shares, key=lambda cell: shares[cell])
    print(f"\nThe lowest of {len(shares)} cells is {worst}, at {shares[worst]:.1%} of PyTorch.")
    print_gain(f"{len(shares)} contiguous binary ops", "PyTorch", shares.values())
