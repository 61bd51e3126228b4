// Keeps a finite value from rounding up to a code that, times its scale, is infinite in the value's own type.
#pragma once

#include "gemm/scales.cuh"

namespace ks::gemm {

// Up to here an f32 rounds to a finite number of the type.
template <class Source>
constexpr f32 GREATEST_FINITE = SAME<Source, f16>    ? 65519.f
                                : SAME<Source, bf16> ? 0x1.fefffep127f
                                                     : 0x1.fffffep127f;

// The greatest code that is no more than x, if codes had no greatest.
template <class Code>
KS_FN f32 round_down(f32 x) {
  constexpr int FRACTION_BITS = SAME<Code, e2m1> ? 1 : SAME<Code, e4m3> ? 3 : 2;
  constexpr f32 LEAST_CODE = SAME<Code, e2m1> ? 0.5f : SAME<Code, e4m3> ? 0x1p-9f : 0x1p-16f;
  const f32 truncated = bit_cast<f32>(bit_cast<u32>(x) & ~0u << (23 - FRACTION_BITS));
  return fminf(truncated, floorf(x / LEAST_CODE) * LEAST_CODE);
}

// The code whose rounding can carry a block's greatest value past the type's. In NVFP4 that is its scale.
template <class Code, Scaling S>
struct RoundedCode {
  using Type = Code;
};

template <class Code>
struct RoundedCode<Code, Scaling::NV> {
  using Type = e4m3;
};

// The magnitude that values are capped at before they are quantised.
template <class Code, Scaling S, class Source>
struct Ceiling {
  f32 bound;

  // Under MX, whose scales are powers of two, it is the same for every block.
  KS_FN Ceiling() : bound(round_down<Code>(GREATEST_FINITE<Source>)) {}

  // Under a scalar scale, or NVFP4's tensor scale.
  explicit KS_FN Ceiling(f32 scale) {
    const f32 code = round_down<Rounded>(GREATEST_FINITE<Source> / (UNIT * scale));
    // The quotient may have been rounded up to that code.
    const bool overflows = code * UNIT * scale > GREATEST_FINITE<Source>;
    bound = (overflows ? round_down<Rounded>(bit_cast<f32>(bit_cast<u32>(code) - 1)) : code) * UNIT * scale;
  }

  // Under a scale up to this, even the greatest code is finite with room to spare.
  static constexpr KS_FN f32 safe_scale() { return GREATEST_FINITE<Source> / (2 * UNIT * LARGEST<Rounded>); }

  KS_FN f32 operator()(f32 x) const { return fabsf(x) > bound && is_finite(x) ? copysignf(bound, x) : x; }

 private:
  using Rounded = typename RoundedCode<Code, S>::Type;
  // What multiplies that code, besides the scale.
  static constexpr f32 UNIT = S == Scaling::NV ? LARGEST<Code> : 1;
};

}  // namespace ks::gemm
