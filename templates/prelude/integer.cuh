// Integer arithmetic that is defined for every input: overflow wraps, and division by zero gives zero.
#pragma once

#include "prelude/core.cuh"

namespace ks {

template <class T>
constexpr bool IS_SIGNED = T(-1) < T(0);
template <class T>
constexpr u32 BIT_COUNT = 8 * sizeof(T);
template <class T>
constexpr T INTEGER_MAX = T(Bits<T>(-1) >> IS_SIGNED<T>);
template <class T>
constexpr T INTEGER_MIN = T(~INTEGER_MAX<T>);

namespace integer {

// Unsigned and at least as wide as int, so that C++ neither promotes it nor calls its overflow undefined.
template <class T>
KS_FN auto modular(T x) {
  return Bits<T>(x) + 0u;
}

// clang-format off
template <class T> KS_FN T add(T a, T b) { return T(modular(a) + modular(b)); }
template <class T> KS_FN T sub(T a, T b) { return T(modular(a) - modular(b)); }
template <class T> KS_FN T mul(T a, T b) { return T(modular(a) * modular(b)); }
template <class T> KS_FN T neg(T x) { return T(0 - modular(x)); }
template <class T> KS_FN bool is_negative(T x) { return IS_SIGNED<T> && i64(x) < 0; }
template <class T> KS_FN bool is_positive(T x) { return x > T(0); }
template <class T> KS_FN bool is_minus_one(T x) { return IS_SIGNED<T> && x == T(-1); }
template <class T> KS_FN T div(T a, T b) { return b == 0 ? T(0) : is_minus_one(b) ? neg(a) : T(a / b); }
template <class T> KS_FN T rem(T a, T b) { return b == 0 || is_minus_one(b) ? T(0) : T(a % b); }
template <class T> KS_FN T abs(T x) { return is_negative(x) ? neg(x) : x; }
template <class T> KS_FN T signum(T x) { return T(is_positive(x) - is_negative(x)); }
template <class T> KS_FN T min(T a, T b) { return b < a ? b : a; }
template <class T> KS_FN T max(T a, T b) { return b > a ? b : a; }
template <class T> KS_FN T clamp(T x, T low, T high) { return min(max(x, low), high); }
template <class T> KS_FN Bits<T> abs_diff(T a, T b) { return sub(max(a, b), min(a, b)); }

template <class T> KS_FN T bit_and(T a, T b) { return T(a & b); }
template <class T> KS_FN T bit_or(T a, T b) { return T(a | b); }
template <class T> KS_FN T bit_xor(T a, T b) { return T(a ^ b); }
template <class T> KS_FN T bit_not(T x) { return T(~x); }
KS_FN bool bit_not(bool x) { return !x; }

// An integer is its own rounding and its own real part.
template <class T> KS_FN T floor(T x) { return x; }
template <class T> KS_FN T ceil(T x) { return x; }
template <class T> KS_FN T trunc(T x) { return x; }
template <class T> KS_FN T round(T x) { return x; }
template <class T> KS_FN T round_ties_even(T x) { return x; }
template <class T> KS_FN T conj(T x) { return x; }
template <class T> KS_FN T re(T x) { return x; }
template <class T> KS_FN T im(T) { return 0; }
template <class T> KS_FN T norm(T x) { return abs(x); }
template <class T> KS_FN T norm_sqr(T x) { return mul(x, x); }
template <class T> KS_FN bool is_nan(T) { return false; }
template <class T> KS_FN bool is_infinite(T) { return false; }
template <class T> KS_FN bool is_finite(T) { return true; }
// clang-format on

// A count that is negative or past the width shifts every bit out.
template <class T, class Count>
KS_FN T shl(T x, Count count) {
  return Bits<Count>(count) < BIT_COUNT<T> ? T(modular(x) << count) : T(0);
}

template <class T, class Count>
KS_FN T shr(T x, Count count) {
  return Bits<Count>(count) < BIT_COUNT<T> ? T(x >> count) : T(-int(is_negative(x)));
}

template <class T>
KS_FN T pow(T base, u64 exponent) {
  T result = 1;
  for (; exponent != 0; exponent >>= 1, base = mul(base, base)) {
    if (exponent & 1) result = mul(result, base);
  }
  return result;
}

// A negative exponent gives the exact result, truncated.
template <class T>
KS_FN T power(T base, T exponent) {
  if (!is_negative(exponent)) return pow(base, u64(exponent));
  return base == 1 || is_minus_one(base) ? pow(base, exponent & 1) : T(0);
}

template <class T>
KS_FN T rem_euclid(T a, T b) {
  const T rest = rem(a, b);
  return is_negative(rest) ? add(rest, abs(b)) : rest;
}

template <class T>
KS_FN T div_euclid(T a, T b) {
  return is_negative(rem(a, b)) ? sub(div(a, b), signum(b)) : div(a, b);
}

template <class T>
KS_FN T div_ceil(T a, T b) {
  return add(div(a, b), T(rem(a, b) != 0 && is_negative(a) == is_negative(b)));
}

template <class T>
KS_FN T saturating_add(T a, T b) {
  const T sum = add(a, b);
  return (sum < a) == is_negative(b) ? sum : is_negative(b) ? INTEGER_MIN<T> : INTEGER_MAX<T>;
}

template <class T>
KS_FN T saturating_sub(T a, T b) {
  const T difference = sub(a, b);
  return (difference > a) == is_negative(b) ? difference : is_negative(b) ? INTEGER_MAX<T> : INTEGER_MIN<T>;
}

template <class T>
KS_FN T saturating_mul(T a, T b) {
  const T limit = is_negative(a) == is_negative(b) ? INTEGER_MAX<T> : INTEGER_MIN<T>;
  const u64 left = Bits<T>(abs(a));
  const u64 right = Bits<T>(abs(b));
  return __umul64hi(left, right) != 0 || left * right > Bits<T>(limit) ? limit : mul(a, b);
}

// clang-format off
template <class T> KS_FN T wrapping_shl(T x, u32 count) { return shl(x, count % BIT_COUNT<T>); }
template <class T> KS_FN T wrapping_shr(T x, u32 count) { return shr(x, count % BIT_COUNT<T>); }
template <class T> KS_FN u32 count_ones(T x) { return __popcll(Bits<T>(x)); }
template <class T> KS_FN u32 count_zeros(T x) { return BIT_COUNT<T> - count_ones(x); }
template <class T> KS_FN u32 leading_zeros(T x) { return __clzll(Bits<T>(x)) - (64 - BIT_COUNT<T>); }
template <class T> KS_FN T reverse_bits(T x) { return T(__brevll(Bits<T>(x)) >> (64 - BIT_COUNT<T>)); }
template <class T> KS_FN u32 trailing_zeros(T x) { return leading_zeros(reverse_bits(x)); }
template <class T> KS_FN bool is_power_of_two(T x) { return is_positive(x) && count_ones(x) == 1; }
template <class T> KS_FN u32 ilog2(T x) { return is_positive(x) ? BIT_COUNT<T> - 1 - leading_zeros(x) : 0; }
// clang-format on

template <class T>
KS_FN T rotate_left(T x, u32 count) {
  return T(wrapping_shl(Bits<T>(x), count) | wrapping_shr(Bits<T>(x), 0 - count));
}

template <class T>
KS_FN T rotate_right(T x, u32 count) {
  return rotate_left(x, 0 - count);
}

template <class T>
KS_FN T swap_bytes(T x) {
  u64 swapped = 0;
  for (u32 bit = 0; bit < BIT_COUNT<T>; bit += 8) swapped = swapped << 8 | u8(x >> bit);
  return T(swapped);
}

}  // namespace integer
}  // namespace ks
