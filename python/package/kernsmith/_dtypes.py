"""The names of dtypes."""

from typing import Any

# For each of kernsmith's names, the one that the frameworks share.
LONG_NAMES = {
    "bool": "bool",
    **{f"{kind[0]}{bits}": f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)},
    "e4m3": "float8_e4m3fn",
    "e5m2": "float8_e5m2",
    "f16": "float16",
    "bf16": "bfloat16",
    "f32": "float32",
    "f64": "float64",
    "c32": "complex64",
    "c64": "complex128",
}
SHORT_NAMES = {long: short for short, long in LONG_NAMES.items()}


def short_name(dtype: Any) -> str:
    """kernsmith's name for any framework's dtype. Any other name stays as it is."""
    name = getattr(dtype, "__name__", None) or str(dtype).removeprefix("torch.")
    return SHORT_NAMES.get(name, name)
