// Rust's float methods, for f32 and f64.
#pragma once

#include "prelude/core.cuh"

namespace ks::real {

// Templates, so that the compiler spends nothing on those that a kernel does not use.
#define KS_FROM_C(name, c_name)       \
  template <class T, class... More>   \
  KS_FN T name(T x, More... more) {   \
    if constexpr (SAME<T, f32>) {     \
      return ::c_name##f(x, more...); \
    } else {                          \
      return ::c_name(x, more...);    \
    }                                 \
  }

// clang-format off
KS_FROM_C(abs, fabs)       KS_FROM_C(rem, fmod)          KS_FROM_C(mul_add, fma) KS_FROM_C(c_hypot, hypot)
KS_FROM_C(min, fmin)       KS_FROM_C(max, fmax)          KS_FROM_C(power, pow)
KS_FROM_C(floor, floor)    KS_FROM_C(ceil, ceil)         KS_FROM_C(trunc, trunc) KS_FROM_C(round, round)
KS_FROM_C(sqrt, sqrt)      KS_FROM_C(cbrt, cbrt)         KS_FROM_C(erf, erf)     KS_FROM_C(erfc, erfc)
KS_FROM_C(exp, exp)        KS_FROM_C(exp2, exp2)         KS_FROM_C(exp_m1, expm1)
KS_FROM_C(ln, log)         KS_FROM_C(log2, log2)         KS_FROM_C(log10, log10) KS_FROM_C(ln_1p, log1p)
KS_FROM_C(sin, sin)        KS_FROM_C(cos, cos)           KS_FROM_C(tan, tan)
KS_FROM_C(asin, asin)      KS_FROM_C(acos, acos)         KS_FROM_C(atan, atan)   KS_FROM_C(atan2, atan2)
KS_FROM_C(sinh, sinh)      KS_FROM_C(cosh, cosh)         KS_FROM_C(tanh, tanh)
KS_FROM_C(asinh, asinh)    KS_FROM_C(acosh, acosh)       KS_FROM_C(atanh, atanh)
KS_FROM_C(round_ties_even, rint)                         KS_FROM_C(scalbn, scalbn)
#undef KS_FROM_C
    // clang-format on

    // By bits. Given a constant sign, the compiler would use a float instruction that rewrites NaNs.
    template <class T>
    KS_FN T copysign(T x, T sign) {
  constexpr Bits<T> MAGNITUDE = Bits<T>(-1) >> 1;
  Bits<T> bits = bit_cast<Bits<T>>(x);
#ifdef __CUDA_ARCH__
  if constexpr (SAME<T, f32>) asm("" : "+r"(bits));
  if constexpr (SAME<T, f64>) asm("" : "+l"(bits));
#endif
  return bit_cast<T>((bits & MAGNITUDE) | (bit_cast<Bits<T>>(sign) & ~MAGNITUDE));
}

// CUDA's own can round the largest finite number up to infinity.
template <class T>
KS_FN T hypot(T a, T b) {
  const T length = c_hypot(a, b);
  const T bound = abs(a) + abs(b);
  return length > bound ? bound : length;
}

// clang-format off
template <class T> KS_FN T infinity() { return bit_cast<f32>(0x7f800000); }
template <class T> KS_FN bool is_nan(T x) { return x != x; }
template <class T> KS_FN bool is_infinite(T x) { return abs(x) == infinity<T>(); }
template <class T> KS_FN bool is_finite(T x) { return abs(x) < infinity<T>(); }
template <class T> KS_FN bool is_sign_negative(T x) { return bit_cast<Bits<T>>(x) >> (8 * sizeof(T) - 1); }
template <class T> KS_FN bool is_sign_positive(T x) { return !is_sign_negative(x); }
template <class T> KS_FN T signum(T x) { return is_nan(x) ? x : copysign(T(1), x); }
template <class T> KS_FN T fract(T x) { return x - trunc(x); }
template <class T> KS_FN T neg(T x) { return -x; }
template <class T> KS_FN T recip(T x) { return 1 / x; }
template <class T> KS_FN T rsqrt(T x) { return 1 / sqrt(x); }
template <class T> KS_FN T log(T x, T base) { return ln(x) / ln(base); }
template <class T> KS_FN T to_degrees(T x) { return x * T(57.29577951308232); }
template <class T> KS_FN T to_radians(T x) { return x * T(0.017453292519943295); }
template <class T> KS_FN T conj(T x) { return x; }
template <class T> KS_FN T re(T x) { return x; }
template <class T> KS_FN T im(T) { return 0; }
template <class T> KS_FN T norm(T x) { return abs(x); }
template <class T> KS_FN T norm_sqr(T x) { return x * x; }
template <class T> KS_FN T arg(T x) { return atan2(T(0), x); }
// clang-format on

template <class T>
KS_FN T clamp(T x, T low, T high) {
  if (x < low) x = low;
  return x > high ? high : x;
}

template <class T>
KS_FN T rem_euclid(T a, T b) {
  const T rest = rem(a, b);
  return rest < 0 ? rest + abs(b) : rest;
}

template <class T>
KS_FN T div_euclid(T a, T b) {
  const T quotient = trunc(a / b);
  return rem(a, b) < 0 ? quotient - signum(b) : quotient;
}

KS_FN u32 magnitude(i32 x) { return x < 0 ? 0u - x : x; }

// By repeated squaring, for any type with a product.
template <class T>
KS_FN T raised(T base, u32 exponent, T one) {
  T result = one;
  for (; exponent != 0; exponent >>= 1, base = base * base) {
    if (exponent & 1) result = result * base;
  }
  return result;
}

template <class T>
KS_FN T powi(T base, i32 exponent) {
  const T power = raised(base, magnitude(exponent), T(1));
  return exponent < 0 ? 1 / power : power;
}

// These three work on the codes of the stored type S.

template <class S>
KS_FN Bits<S> to_bits(Compute<S> x) {
  return bit_cast<Bits<S>>(narrow<S, true>(x));
}

template <class S>
KS_FN Compute<S> from_bits(Bits<S> bits) {
  return widen<true>(bit_cast<S>(bits));
}

template <class S>
KS_FN Compute<S> nextafter(Compute<S> from, Compute<S> toward) {
  const S stored = narrow<S>(from);
  from = widen(stored);
  if (is_nan(from) || is_nan(toward)) return from + toward;
  if (from == toward) return toward;
  if (from == 0) return copysign(widen(bit_cast<S>(Bits<S>(1))), toward);
  const int step = (toward > from) == (from > 0) ? 1 : -1;
  return widen(bit_cast<S>(Bits<S>(bit_cast<Bits<S>>(stored) + step)));
}

}  // namespace ks::real
