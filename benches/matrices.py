"""Quantised matrices in PyTorch's tensors, and kernsmith's jobs on them."""

from functools import partial
from typing import Any, TypeAlias

import kernsmith
import torch
from harness import Run

E4M3 = torch.float8_e4m3fn
E2M1_VALUES = [0, 0.5, 1, 1.5, 2, 3, 4, 6, 0, -0.5, -1, -1.5, -2, -3, -4, -6]
BLOCKS = {"vec128": 128, "block128": 128, "mx": 32, "nv": 16}
SCALINGS = {"fp8": "scalar", "mxfp8": "mx", "mxfp4": "mx", "nvfp4": "nv"}


def up(size: int, unit: int) -> int:
    return -(-size // unit) * unit


class Quantized(kernsmith.Quantized):
    """Codes, with their scales flat and in cuBLASLt's layout."""

    @staticmethod
    def empty(format: str, rows: int, columns: int) -> "Quantized":
        scaling = SCALINGS.get(format, format.split("-")[-1])
        blocks = -(-columns // BLOCKS.get(scaling, columns))
        counts = {"scalar": 1, "row": rows, "vec128": rows * blocks, "block128": up(rows, 128) // 128 * up(blocks, 4)}
        count = counts.get(scaling, up(rows, 128) * up(blocks, 4))
        code = torch.uint8 if "fp4" in format else torch.float8_e5m2 if "e5m2" in format else E4M3
        values = torch.empty(rows, columns // (2 if "fp4" in format else 1), device="cuda", dtype=code)
        scales = torch.empty(count, device="cuda", dtype={"mx": torch.uint8, "nv": E4M3}.get(scaling, torch.float32))
        return Quantized(format, values, scales, torch.empty(1, device="cuda") if scaling == "nv" else None)

    @property
    def scaling(self) -> str:
        return SCALINGS.get(self.format, self.format.split("-")[-1])

    def parts(self) -> list[torch.Tensor]:
        return [part for part in (self.values, self.scales, self.tensor_scale) if part is not None]

    def item(self, number: int) -> "Quantized":
        """One matrix of a batch with no tensor scale."""
        return Quantized(self.format, self.values[number], self.scales.view(len(self.values), -1)[number])

    def restored(self) -> torch.Tensor:
        """The numbers that it stands for, by PyTorch alone."""
        codes = self.values.float()
        if self.values.dtype == torch.uint8:
            nibbles = torch.stack([self.values % 16, self.values // 16], -1).flatten(1)
            codes = torch.tensor(E2M1_VALUES, device="cuda")[nibbles.int()]
        rows, columns = codes.shape
        scales, block = self.scales.float(), BLOCKS.get(self.scaling, columns)
        if self.scaling == "vec128":
            scales = scales.view(-1, rows).T
        elif self.scaling == "block128":
            scales = scales.view(up(rows, 128) // 128, -1).repeat_interleave(128, 0)
        elif self.scaling in ("mx", "nv"):
            scales = torch.exp2(scales - 127) if self.scaling == "mx" else scales * self.parts()[2]
            scales = scales.view(up(rows, 128) // 128, -1, 32, 4, 4).permute(0, 3, 2, 1, 4).reshape(up(rows, 128), -1)
        else:
            scales = scales[:, None]
        return codes * scales[:rows].repeat_interleave(block, 1)[:, :columns]


Matrix: TypeAlias = torch.Tensor | Quantized


def product(a: Matrix, b: Matrix, out: Matrix, **epilogue: Any) -> Run:
    return partial(kernsmith.matmul, a, b, out=out, **epilogue)


def quantizer(x: torch.Tensor, out: Quantized, tensor_scale: torch.Tensor | None = None) -> Run:
    return partial(kernsmith.quantize, x, out=out, tensor_scale=tensor_scale)


def quantized(x: torch.Tensor, format: str) -> Quantized:
    out = Quantized.empty(format, *x.shape)
    kernsmith.quantize(x, out=out)
    return out


def distance(found: torch.Tensor, expected: torch.Tensor) -> float:
    """The relative L2 error."""
    return float((found.float() - expected.float()).norm() / expected.float().norm())


def check_distance(name: str, found: torch.Tensor, expected: torch.Tensor, limit: float) -> None:
    if not (error := distance(found, expected)) <= limit:
        raise AssertionError(f"{name}: the relative error is {error:.2e}")
