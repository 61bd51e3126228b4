// Each column of A and of b is balanced: divided by a power of two that brings its largest element near 1.
// No later step can then overflow, and the exponents keep the user's units.
#pragma once

#include "linalg/numbers.cuh"

namespace ks::linalg {

// Exponents are kept with this added, so that cleared memory is less than any.
constexpr i32 EXPONENT_BIAS = 1 << 12;
// In place of the exponent of a column that holds NaN or infinity.
constexpr i32 NOT_FINITE_COLUMN = 1 << 14;

template <class R>
struct Format {
  static constexpr int FRACTION_BITS = SAME<R, f32> ? 23 : 52;
  static constexpr int BIAS = SAME<R, f32> ? 127 : 1023;
  static constexpr R EPSILON = R(SAME<R, f32> ? 0x1p-23 : 0x1p-52);
};

// x 2^exponent, for any exponent.
template <class T>
KS_FN T shifted(T x, i32 exponent) {
  return from_parts<T>(real::scalbn(re(x), exponent), real::scalbn(im(x), exponent));
}

// It must not overflow. Under the normal numbers it is zero.
template <class R>
KS_FN R power_of_two(i32 exponent) {
  const i32 field = exponent + Format<R>::BIAS;
  return bit_cast<R>(Bits<R>(field > 0 ? field : 0) << Format<R>::FRACTION_BITS);
}

constexpr i32 higher(i32 a, i32 b) { return a > b ? a : b; }

// A size times a power of two, as an integer that orders as the product does, however far out of range.
struct Magnitude {
  static constexpr int EXPONENT_SHIFT = 48;
  i64 order;

  static KS_FN Magnitude of(f64 size, i32 exponent = EXPONENT_BIAS) {
    const i64 bits = bit_cast<u64>(real::abs(size)) >> (Format<f64>::FRACTION_BITS - EXPONENT_SHIFT);
    return {size == 0 ? 0 : bits + (i64(exponent) << EXPONENT_SHIFT)};
  }

  KS_FN i32 exponent() const { return order >> EXPONENT_SHIFT; }
};

}  // namespace ks::linalg
