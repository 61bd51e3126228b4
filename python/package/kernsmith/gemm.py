"""Matrix products with fused epilogues, and quantising."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from . import _native
from ._dtypes import short_name
from ._native import Op, Weight


@dataclass
class Quantized:
    """A quantised matrix, whose parts are arrays. A framework with no FP8 holds that in uint8."""

    format: str
    values: Any
    scales: Any
    tensor_scale: Any = None


def quantize(x: Any, format: str | None = None, *, tensor_scale: Any = None, out: Quantized | None = None) -> Quantized:
    """Quantises along the last axis, to a format such as "fp8-vec128", "mxfp4" or "int4", or into `out`.

    A `tensor_scale` for "fp8" or "nvfp4" is an array of one float32, and spares the pass that finds one.
    """
    if (format is None) == (out is None):
        raise TypeError("quantize takes either a format or `out`")
    result: Quantized = _native.quantize(x, format or "", out, tensor_scale)
    return result


def dequantize(matrix: Quantized | Weight, dtype: Any = "f32", *, rows: Any = None, out: Any = None) -> Any:
    """The numbers that a matrix stands for, or only those of some `rows`, as an embedding needs."""
    return _native.dequantize(matrix, short_name(dtype), rows, out)


def matmul(
    a: Any,
    b: Any,
    *,
    dtype: Any = None,
    out: Any = None,
    offsets: Any = None,
    gather: Any = None,
    alpha: Any = None,
    c: Any = None,
    beta: Any = None,
    bias: Any = None,
    activation: str | Op | None = None,
    operands: Sequence[Any] = (),
    aux: Any = None,
    mask: Any = None,
    amax: Any = None,
    out_scale: Any = None,
    bias_gradient_a: Any = None,
    bias_gradient_b: Any = None,
    tf32: bool = False,
    portable: bool = False,
) -> Any:
    """`activation(alpha * a @ b.T + beta * c + bias)`, where `b` is (outputs, inputs) as in a linear layer.

    Either may be `Quantized`, and `b` a checkpoint's `Weight`. The result has `dtype`, which may name a quantised format.
    By default it is that of `a`, or int32 for int8, or float32 if `a` is quantised.

    activation: "relu", "gelu", "swiglu", "swiglu_interleaved", "dgelu", or an op of the product and the `operands`.
    offsets, gather: for experts, where each one's rows start, and the rows of `a` to pick.
    aux, mask, amax: arrays to write the activation's input, ReLU's bits, and the greatest magnitude to.
    out_scale: multiplies a result before it is quantised.
    bias_gradient_a, bias_gradient_b: arrays to write the sum of each row of that operand to.
    tf32: lets float32 be rounded to TF32. portable: uses the kernel that every GPU has.
    """
    if beta is not None and c is None:
        raise TypeError("`beta` needs `c`")
    steps = {
        "offsets": offsets,
        "gather": gather,
        "alpha": alpha,
        "add": None if c is None else (1.0 if beta is None else beta, c),
        "bias": bias,
        "activation": None if activation is None and not operands else (activation, operands),
        "aux": aux,
        "mask": mask,
        "amax": amax,
        "out_scale": out_scale,
        "bias_gradient_a": bias_gradient_a,
        "bias_gradient_b": bias_gradient_b,
        "tf32": tf32 or None,
        "portable": portable or None,
    }
    name = short_name(getattr(a, "dtype", "f32") if dtype is None else dtype)
    name = "i32" if name == "i8" and dtype is None else name
    return _native.matmul(a, b, name, out, {step: value for step, value in steps.items() if value is not None})
