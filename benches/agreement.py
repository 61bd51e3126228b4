"""Gives the very same buffers to cuBLASLt and to kernsmith, and compares what they write. Nothing is timed."""

import ctypes
import functools
from ctypes import byref, c_float, c_int32, c_int64, c_size_t, c_uint64, c_void_p

import torch
from harness import print_header, print_row, rand
from matrices import E4M3, Quantized, check_distance, distance, product, quantized

DATA_TYPES = {torch.float32: 0, torch.float16: 2, torch.bfloat16: 14, E4M3: 28, torch.float8_e5m2: 29}
SCALE_MODES = {"scalar": 0, "row": 3, "vec128": 4, "block128": 5}
COMPUTE_32F, NOT_SUPPORTED = 68, 15
# cublasLtMatmulDescAttributes_t
TRANSA, EPILOGUE, BIAS, AUX, AUX_LD, A_SCALE, B_SCALE, D_SCALE, AMAX_D, A_MODE, B_MODE = (
    3,
    7,
    8,
    11,
    12,
    17,
    18,
    20,
    21,
    31,
    32,
)
TRANSB = 4
# cublasLtEpilogue_t
BGRADA, BGRADB = 256, 512
Tensors = dict[str, torch.Tensor]
Attributes = dict[int, c_int32 | c_int64 | c_void_p]


@functools.cache
def library() -> ctypes.CDLL:
    return ctypes.CDLL("libcublasLt.so.13")


def made(name: str, *arguments: object) -> c_void_p:
    handle = c_void_p()
    assert getattr(library(), name)(byref(handle), *arguments) == 0, name
    return handle


def layout(x: torch.Tensor) -> c_void_p:
    rows, columns = x.shape
    return made("cublasLtMatrixLayoutCreate", DATA_TYPES[x.dtype], c_uint64(columns), c_uint64(rows), c_int64(columns))


def pointer(x: torch.Tensor) -> c_void_p:
    return c_void_p(x.data_ptr())


def multiply(attributes: Attributes, a: torch.Tensor, b: torch.Tensor, tensors: Tensors) -> bool:
    """Whether cuBLASLt can do it. It is column-major, so its A is `b`."""
    description = made("cublasLtMatmulDescCreate", COMPUTE_32F, 0)
    for number, value in attributes.items():
        size = c_size_t(ctypes.sizeof(value))
        assert library().cublasLtMatmulDescSetAttribute(description, number, byref(value), size) == 0

    d = tensors["out"]
    c = tensors.get("c", d if d.itemsize > 1 else d.bfloat16())
    matrices: list[object] = [argument for x in (b, a) for argument in (pointer(x), layout(x))]
    matrices += [byref(c_float(float(tensors.get("beta", 0)))), pointer(c), layout(c), pointer(d), layout(d)]
    workspace = torch.empty(32 << 20, device="cuda", dtype=torch.uint8)
    scratch = (pointer(workspace), c_size_t(len(workspace)))
    status = library().cublasLtMatmul(
        made("cublasLtCreate"), description, byref(c_float(1)), *matrices, None, *scratch, None
    )
    assert status in (0, NOT_SUPPORTED), f"cublasLtMatmul gave {status}"
    torch.cuda.synchronize()
    return bool(status == 0)


def cublaslt(a: Quantized, b: Quantized, activation: str | None, tensors: Tensors) -> bool:
    saved = tensors.get("mask", tensors.get("aux"))
    epilogue = (
        {None: 0, "relu": 2, "gelu": 32, "dgelu": 64}[activation] + 4 * ("bias" in tensors) + 128 * (saved is not None)
    )
    attributes: Attributes = {TRANSA: c_int32(1), EPILOGUE: c_int32(epilogue or 1)}
    attributes |= {A_MODE: c_int32(SCALE_MODES[b.scaling]), B_MODE: c_int32(SCALE_MODES[a.scaling])}
    pointed = {A_SCALE: b.scales, B_SCALE: a.scales, AUX: saved, BIAS: tensors.get("bias")}
    pointed |= {D_SCALE: tensors.get("out_scale"), AMAX_D: tensors.get("amax")}
    attributes |= {number: pointer(x) for number, x in pointed.items() if x is not None}
    if saved is not None:
        attributes[AUX_LD] = c_int64(saved.shape[1] * (8 if "mask" in tensors else 1))
    return multiply(attributes, a.values, b.values, tensors)


def compare_bias_gradient(a: torch.Tensor, b: torch.Tensor, name: str) -> str:
    """Both operands are `[K, rows]`, as a weight's gradient has them. cuBLASLt takes no other order for this."""
    epilogue, rows = (BGRADB, a.shape[1]) if name == "bias_gradient_a" else (BGRADA, b.shape[1])
    theirs = {"out": a.new_zeros(a.shape[1], b.shape[1]), name: a.new_zeros(rows)}
    ours = {key: x.clone() for key, x in theirs.items()}
    if not multiply({TRANSB: c_int32(1), EPILOGUE: c_int32(epilogue), BIAS: pointer(theirs[name])}, a, b, theirs):
        return "cuBLASLt refuses"
    product(a.T, b.T, **ours)()
    for key, found in ours.items():
        check_distance(key, found, theirs[key], 3e-3)
    return f"{distance(ours['out'], theirs['out']):.0e}, the gradient {distance(ours[name], theirs[name]):.0e}"


def compare(a: Quantized, b: Quantized, activation: str | None, inputs: Tensors, outputs: Tensors) -> str:
    theirs = {name: x.clone() for name, x in outputs.items()}
    if not cublaslt(a, b, activation, inputs | theirs):
        return "cuBLASLt refuses"
    # What cuBLASLt reads as `aux` is an operand of the activation.
    operands = [inputs["aux"]] if "aux" in inputs else []
    keywords = {name: x for name, x in inputs.items() if name != "aux"}
    errors = []
    for portable in (False, True):
        ours = {name: x.clone() for name, x in outputs.items()}
        product(a, b, activation=activation, operands=operands, portable=portable, **keywords, **ours)()
        for name, found in ours.items():
            # A rounding to few bits may fall either way, and so may the sign of a value near zero.
            check_distance(name, found, theirs[name], {4: 1e-3, 2: 3e-3, 1: 2e-2}[found.itemsize])
        errors.append(distance(ours["out"], theirs["out"]))
    return f"{errors[0]:.0e}, portable {errors[1]:.0e}"


def agreement() -> None:
    # Ragged, and with padding among the 128x128 scales.
    m, n, k = 388, 656, 1168
    x, w = rand(m, k) * rand(m, 1).exp(), rand(n, k) * rand(1, k).exp() / k
    print_header("relative L2 distance from cuBLASLt", "kernsmith")

    def zeros(*shape: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
        return torch.zeros(shape, device="cuda", dtype=dtype)

    scalings = [
        ("scalar", "scalar"),
        ("row", "row"),
        ("vec128", "vec128"),
        ("vec128", "block128"),
        ("block128", "vec128"),
    ]
    for pair in scalings:
        for codes in (("e4m3", "e4m3"), ("e5m2", "e4m3"), ("e4m3", "e5m2")):
            a, b = (quantized(y, f"{code}-{scaling}") for y, code, scaling in zip((x, w), codes, pair, strict=True))
            print_row(f"{a.format} by {b.format}", compare(a, b, None, {}, {"out": zeros(m, n)}))

    a, b, bf16 = quantized(x, "fp8"), quantized(w, "fp8"), torch.bfloat16
    bias, d = {"bias": rand(n, dtype=bf16) / 8}, {"out": zeros(m, n, dtype=bf16)}
    epilogues: dict[str, tuple[str | None, Tensors, Tensors]] = {
        "beta C and bias": (None, bias | {"beta": zeros(1) + 0.5, "c": rand(m, n, dtype=bf16)}, d),
        "bias, ReLU and its mask": ("relu", bias, d | {"mask": zeros(m, 96, dtype=torch.uint8)}),
        "bias, GELU and its input": ("gelu", bias, d | {"aux": zeros(m, n, dtype=bf16)}),
        "dGELU": ("dgelu", {"aux": rand(m, n, dtype=bf16)}, d),
        "amax, d_scale and FP8 output": (
            None,
            {"out_scale": zeros(1) + 16},
            {"out": zeros(m, n, dtype=E4M3), "amax": zeros(1)},
        ),
    }
    for name, (activation, inputs, outputs) in epilogues.items():
        print_row(name, compare(a, b, activation, inputs, outputs))

    for dtype in (torch.bfloat16, torch.float32):
        dy, inputs_of_layer = rand(k, 392, dtype=dtype), rand(k, n, dtype=dtype)
        for name, theirs in (("bias_gradient_b", "BGRADA"), ("bias_gradient_a", "BGRADB")):
            print_row(f"{theirs} in {str(dtype)[6:]}", compare_bias_gradient(dy, inputs_of_layer, name))
