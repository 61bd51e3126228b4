// Arithmetic that reads the same for real and complex numbers.
#pragma once

#include "prelude/complex.cuh"
#include "prelude/order.cuh"

// For loops over registers. The host has none to keep, and compiles much sooner without it.
#ifdef __CUDACC_RTC__
#define KS_GPU_UNROLL KS_UNROLL
#else
#define KS_GPU_UNROLL
#endif

namespace ks::linalg {

using complex::conj, complex::im, complex::norm, complex::re;
using real::conj, real::im, real::norm, real::re;

template <class T>
using Real = decltype(re(T{}));

template <class T>
constexpr bool IS_COMPLEX = !IS_FLOAT<T>;

template <class T>
struct Widened {
  using Type = f64;
};
template <class R>
struct Widened<Complex<R>> {
  using Type = c64;
};
template <class T>
using Wide = typename Widened<T>::Type;

template <class T>
KS_FN T from_parts(Real<T> re, [[maybe_unused]] Real<T> im) {
  if constexpr (IS_COMPLEX<T>) {
    return {re, im};
  } else {
    return re;
  }
}

template <class To, class From>
KS_FN To convert(From x) {
  return from_parts<To>(re(x), im(x));
}

template <class T>
KS_FN T conj_if(bool conjugates, T x) {
  return conjugates ? conj(x) : x;
}

template <class T>
KS_FN T times(T x, Real<T> factor) {
  return from_parts<T>(re(x) * factor, im(x) * factor);
}

template <class T>
KS_FN T over(T x, Real<T> divisor) {
  return from_parts<T>(re(x) / divisor, im(x) / divisor);
}

// a * b + c
template <class T>
KS_FN T mul_add(T a, T b, T c) {
  if constexpr (IS_COMPLEX<T>) {
    return {real::mul_add(-a.im, b.im, real::mul_add(a.re, b.re, c.re)),
            real::mul_add(a.im, b.re, real::mul_add(a.re, b.im, c.im))};
  } else {
    return real::mul_add(a, b, c);
  }
}

// sum + |x|^2
template <class T>
KS_FN Real<T> add_square(Real<T> sum, T x) {
  if constexpr (IS_COMPLEX<T>) sum = real::mul_add(x.im, x.im, sum);
  return real::mul_add(re(x), re(x), sum);
}

// The greatest magnitude among `size` and the parts of `x`. NaN is greater than any other.
template <class T>
KS_FN Real<T> greater_size(Real<T> size, T x) {
  const auto greater = [](Real<T> a, Real<T> b) { return a < b || b != b ? b : a; };
  return greater(greater(size, real::abs(re(x))), real::abs(im(x)));
}

// The power of two that brings `size` nearest to [1, 2) while both it and its reciprocal are normal.
template <class R>
KS_FN R balancing_scale(R size) {
  constexpr int FRACTION_BITS = SAME<R, f32> ? 23 : 52, BIAS = SAME<R, f32> ? 127 : 1023;
  const int exponent = real::clamp(int(bit_cast<Bits<R>>(size) >> FRACTION_BITS), 1, 2 * BIAS - 1);
  return bit_cast<R>(Bits<R>(2 * BIAS - exponent) << FRACTION_BITS);
}

// Whether a sum of squares has lost nothing to underflow, and is well short of overflow.
template <class R>
KS_FN bool is_safe_sum(R sum) {
  constexpr R LIMIT = R(SAME<R, f32> ? 0x1p90 : 0x1p900);
  return sum > 1 / LIMIT && sum < LIMIT;
}

KS_FN f32 not_a_number() { return bit_cast<f32>(0x7fc00000); }

constexpr i32 ceil_div(i32 a, i32 b) { return (a + b - 1) / b; }

}  // namespace ks::linalg
