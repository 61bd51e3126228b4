// Complex numbers, laid out and aligned as num-complex has them.
#pragma once

#include "prelude/real.cuh"

namespace ks {

template <class T>
struct Complex {
  T re, im;

  friend KS_FN Complex operator-(Complex z) { return {-z.re, -z.im}; }
  friend KS_FN Complex operator+(Complex a, Complex b) { return {a.re + b.re, a.im + b.im}; }
  friend KS_FN Complex operator-(Complex a, Complex b) { return {a.re - b.re, a.im - b.im}; }
  friend KS_FN bool operator==(Complex a, Complex b) { return a.re == b.re && a.im == b.im; }
  friend KS_FN bool operator!=(Complex a, Complex b) { return !(a == b); }

  friend KS_FN Complex operator*(Complex a, Complex b) {
    return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
  }

  // Smith's method, which never squares the divisor and so does not overflow early.
  friend KS_FN Complex operator/(Complex a, Complex b) {
    if (b.re == 0 && b.im == 0) return {a.re / real::abs(b.re), a.im / real::abs(b.re)};
    if (real::abs(b.re) >= real::abs(b.im)) {
      const T ratio = b.im / b.re, scale = b.re + b.im * ratio;
      return {(a.re + a.im * ratio) / scale, (a.im - a.re * ratio) / scale};
    }
    const T ratio = b.re / b.im, scale = b.im + b.re * ratio;
    return {(a.re * ratio + a.im) / scale, (a.im * ratio - a.re) / scale};
  }
};

using c32 = Complex<f32>;
using c64 = Complex<f64>;

namespace complex {

using real::powi;

// clang-format off
template <class T> KS_FN Complex<T> from_parts(T re, T im) { return {re, im}; }
template <class T> KS_FN T re(Complex<T> z) { return z.re; }
template <class T> KS_FN T im(Complex<T> z) { return z.im; }
template <class T> KS_FN Complex<T> conj(Complex<T> z) { return {z.re, -z.im}; }
template <class T> KS_FN Complex<T> recip(Complex<T> z) { return Complex<T>{1, 0} / z; }
template <class T> KS_FN T norm(Complex<T> z) { return real::hypot(z.re, z.im); }
template <class T> KS_FN T norm_sqr(Complex<T> z) { return z.re * z.re + z.im * z.im; }
template <class T> KS_FN T arg(Complex<T> z) { return real::atan2(z.im, z.re); }
template <class T> KS_FN Complex<T> ln(Complex<T> z) { return {real::ln(norm(z)), arg(z)}; }
template <class T> KS_FN bool is_nan(Complex<T> z) { return z != z; }
template <class T> KS_FN bool is_infinite(Complex<T> z) { return real::is_infinite(z.re) || real::is_infinite(z.im); }
template <class T> KS_FN bool is_finite(Complex<T> z) { return real::is_finite(z.re) && real::is_finite(z.im); }
// clang-format on

template <class T>
KS_FN Complex<T> exp(Complex<T> z) {
  const T length = real::exp(z.re);
  if (z.im == 0) return {length, z.im};
  // The angle is lost, but the length may be all that matters.
  if (real::is_infinite(z.re) && !real::is_finite(z.im)) return {length, length == 0 ? 0 : z.im - z.im};
  return {length * real::cos(z.im), length * real::sin(z.im)};
}

template <class T>
KS_FN Complex<T> sqrt(Complex<T> z) {
  if (real::is_infinite(z.im)) return {real::abs(z.im), z.im};
  if (z.re == 0 && z.im == 0) return {0, z.im};
  // Scaled towards 1, so that the sum neither overflows nor loses a subnormal's bits.
  const T scale = real::max(real::abs(z.re), real::abs(z.im)) > 1 ? T(0.25) : T(0x1p32);
  const Complex<T> scaled{z.re * scale * scale, z.im * scale * scale};
  const T larger = real::sqrt((real::abs(scaled.re) + norm(scaled)) / 2) / scale;
  const T smaller = real::abs(z.im) / (2 * larger);
  return z.re >= 0 ? Complex<T>{larger, real::copysign(smaller, z.im)}
                   : Complex<T>{smaller, real::copysign(larger, z.im)};
}

// Small whole exponents multiply, as in NumPy, so that i squared is exactly -1.
template <class T>
KS_FN Complex<T> power(Complex<T> base, Complex<T> exponent) {
  if (exponent.im == 0 && real::abs(exponent.re) < 100 && real::fract(exponent.re) == 0) {
    return powi(base, i32(exponent.re));
  }
  if (base == Complex<T>{0, 0} && exponent.re > 0) return {0, 0};
  return exp(exponent * ln(base));
}

}  // namespace complex
}  // namespace ks
