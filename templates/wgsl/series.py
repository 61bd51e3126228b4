"""Fits the series and splits the constants that WGSL's maths functions use. It needs mpmath.

python templates/wgsl/series.py > templates/wgsl/prelude/series.wgsl
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import count

from mpmath import asin, atan, atanh, chebyfit, cos, erf, erfc, exp, expm1, ln, mp, mpf, pi, sin, sinh, sqrt, tanh

DIGITS = {"f32": 24, "f64": 53}
# The bits by which a fit is to be better than its type.
GUARD_BITS = 3
# As trigonometric.wgsl has it.
FEW_TURNS_EXPONENT = 10
ERFC_CENTRE = 3.75
ERFC_LIMIT = 28.0
# The words of 2 / pi: some zeros in front, and enough for the greatest f64.
ZERO_WORDS = 2
WORDS = 40


@dataclass
class Series:
    name: str
    meaning: str
    function: Callable[[mpf], mpf]
    interval: tuple[float, float]
    # The most that its error counts for, relative to the result.
    weight: float


def odd(name: str, function: Callable[[mpf], mpf], end: float) -> Series:
    meaning = f"({name}(s) - s) / s^3, where x = s^2"
    return Series(name, meaning, lambda z: (function(sqrt(z)) - sqrt(z)) / sqrt(z) ** 3, (0, end), end)


def scaled_erfc(t: mpf) -> mpf:
    s = ERFC_CENTRE * (1 + t) / (1 - t)
    return (1 + 2 * s) * exp(s * s) * erfc(s) - 1


def centred(s: float) -> float:
    return (s - ERFC_CENTRE) / (s + ERFC_CENTRE)


def log_tail(z: mpf) -> mpf:
    return ((2 * atanh(sqrt(z)) - 2 * sqrt(z)) / sqrt(z) ** 3 - mpf(2) / 3) / z


SERIES = [
    Series("exp", "(exp(x) - 1 - x) / x^2", lambda x: (expm1(x) - x) / x**2, (-0.348, 0.349), 0.35),
    Series("exp2", "(2^x - 1) / x", lambda x: expm1(x * ln(2)) / x, (-0.5, 0.501), 0.25),
    Series("log", "((2 atanh(s) - 2 s) / s^3 - 2 / 3) / x, where x = s^2", log_tail, (0, 0.0295), 0.3),
    odd("sin", sin, 0.62),
    Series(
        "cos", "(cos(s) - 1 + x / 2) / x^2, where x = s^2", lambda z: (cos(sqrt(z)) - 1 + z / 2) / z**2, (0, 0.62), 0.6
    ),
    odd("asin", asin, 0.25),
    odd("atan", atan, 1.0),
    odd("sinh", sinh, 1.0),
    odd("tanh", tanh, 0.391),
    Series("erf", "erf(s) / s - 1, where x = s^2", lambda z: erf(sqrt(z)) / sqrt(z) - 1, (0, 1), 1.0),
    Series(
        "erfc",
        "(1 + 2 s) exp(s^2) erfc(s) - 1, where x = (s - ERFC_CENTRE) / (s + ERFC_CENTRE)",
        scaled_erfc,
        (centred(0.5), centred(ERFC_LIMIT)),
        1.0,
    ),
]


def rounded(x: mpf, digits: int) -> mpf:
    with mp.workprec(digits):
        return +x


def literal(x: mpf, dtype: str) -> str:
    """Enough decimal digits to give the nearest number of that type."""
    nearest = float(rounded(x, DIGITS[dtype]))
    return f"{nearest:.9g}" if dtype == "f32" else repr(nearest)


def print_series(series: Series, dtype: str) -> None:
    fits = (chebyfit(series.function, series.interval, terms, error=True) for terms in count(2))
    allowed = mpf(2) ** -(DIGITS[dtype] + GUARD_BITS) / series.weight
    highest, *others = next(coefficients for coefficients, error in fits if error < allowed)
    print(f"\n// {series.meaning}\nfn {series.name}_series_{dtype}(x: {dtype}) -> {dtype} {{")
    print(f"    var sum = {dtype}({literal(highest, dtype)});")
    for coefficient in others:
        print(f"    sum = sum * x {'-' if coefficient < 0 else '+'} {literal(abs(coefficient), dtype)};")
    print("    return sum;\n}")


def print_constants(dtype: str) -> None:
    print("\n// What rounding takes from each.")
    for name, exact in {"LN_2": ln(2), "TWO_THIRDS": mpf(2) / 3, "HALF_PI": pi / 2}.items():
        print(f"const {name}_REST_{dtype} = {dtype}({literal(exact - rounded(exact, DIGITS[dtype]), dtype)});")
    first = rounded(pi / 2, DIGITS[dtype] - FEW_TURNS_EXPONENT)
    second = rounded(pi / 2 - first, DIGITS[dtype] - FEW_TURNS_EXPONENT)
    parts = ", ".join(literal(part, dtype) for part in (first, second, pi / 2 - first - second))
    print(f"const HALF_PI_PARTS_{dtype} = vec3<{dtype}>({parts});")


def print_two_over_pi() -> None:
    with mp.workprec(32 * WORDS):
        bits = int(2 / pi * 2 ** (32 * (WORDS - ZERO_WORDS)))
    words = [f"{bits >> 32 * (WORDS - 1 - n) & 0xFFFFFFFF:#010x}u" for n in range(WORDS)]
    print(f"\n// The bits of 2 / pi, after so many zeros.\nconst TWO_OVER_PI_ZEROS = {32 * ZERO_WORDS};")
    print(f"var<private> two_over_pi = array<u32, {WORDS}>(")
    for start in range(0, WORDS, 8):
        print(f"    {', '.join(words[start : start + 8])},")
    print(");")


def main() -> None:
    mp.dps = 80
    print("// Written by series.py. Each series is a Chebyshev fit of what its comment says.\n")
    print(f"const ERFC_CENTRE = {ERFC_CENTRE};\nconst ERFC_LIMIT = {ERFC_LIMIT};")
    print_two_over_pi()
    for dtype in DIGITS:
        print_constants(dtype)
        for series in SERIES:
            print_series(series, dtype)


if __name__ == "__main__":
    main()
