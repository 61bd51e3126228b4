// Complex numbers, laid out and aligned as num-complex has them.
#pragma once

#include "prelude/real.cuh"

namespace ks {

template <class T>
struct Complex {
  T re, im;

  // Not an aggregate: in a conditional, NVRTC 13.0 leaves the second member of one's `{re}` uninitialised.
  Complex() = default;
  constexpr KS_FN Complex(T re, T im = 0) : re(re), im(im) {}

  friend KS_FN Complex operator-(Complex z) { return {-z.re, -z.im}; }
  friend KS_FN Complex operator+(Complex a, Complex b) { return {a.re + b.re, a.im + b.im}; }
  friend KS_FN Complex operator-(Complex a, Complex b) { return {a.re - b.re, a.im - b.im}; }
  friend KS_FN bool operator==(Complex a, Complex b) { return a.re == b.re && a.im == b.im; }
  friend KS_FN bool operator!=(Complex a, Complex b) { return !(a == b); }

  // The plain formula, for inner loops. `complex::mul` also serves operands near the largest float.
  friend KS_FN Complex operator*(Complex a, Complex b) {
    return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
  }
};

using c32 = Complex<f32>;
using c64 = Complex<f64>;

namespace complex {

// clang-format off
template <class T> KS_FN Complex<T> from_parts(T re, T im) { return {re, im}; }
template <class T> KS_FN T re(Complex<T> z) { return z.re; }
template <class T> KS_FN T im(Complex<T> z) { return z.im; }
template <class T> KS_FN Complex<T> conj(Complex<T> z) { return {z.re, -z.im}; }
template <class T> KS_FN T norm(Complex<T> z) { return real::hypot(z.re, z.im); }
template <class T> KS_FN T norm_sqr(Complex<T> z) { return z.re * z.re + z.im * z.im; }
template <class T> KS_FN T arg(Complex<T> z) { return real::atan2(z.im, z.re); }
template <class T> KS_FN bool is_nan(Complex<T> z) { return z != z; }
template <class T> KS_FN bool is_infinite(Complex<T> z) { return real::is_infinite(z.re) || real::is_infinite(z.im); }
template <class T> KS_FN bool is_finite(Complex<T> z) { return real::is_finite(z.re) && real::is_finite(z.im); }
template <class T> KS_FN T larger_part(Complex<T> z) { return real::max(real::abs(z.re), real::abs(z.im)); }
// clang-format on

// Whether a few operations on z neither overflow nor round its larger part as a subnormal.
template <class T>
KS_FN bool is_moderate(Complex<T> z) {
  constexpr T LIMIT = SAME<T, f32> ? 0x1p100 : 0x1p960;
  const T size = larger_part(z);
  return size < LIMIT && size > 1 / LIMIT;
}

// fraction * 2^exponent. Its range has no practical limit, so it serves for numbers that are not moderate.
template <class T>
struct Scaled {
  Complex<T> fraction;
  i64 exponent;

  // The fraction's larger part is from 1 to 2, unless z is zero or not finite.
  static KS_FN Scaled of(Complex<T> z, i64 exponent = 0) {
    if (!is_finite(z) || larger_part(z) == 0) return {z, exponent};
    const i32 shift = SAME<T, f32> ? ::ilogbf(larger_part(z)) : ::ilogb(f64(larger_part(z)));
    return {Scaled{z, -shift}.rounded(), exponent + shift};
  }

  KS_FN Scaled operator*(Scaled other) const {
    return of(fraction * other.fraction, exponent + other.exponent);
  }

  KS_FN Complex<T> rounded() const {
    // Any shift this far overflows or underflows.
    constexpr i64 FAR = 1 << 12;
    const i32 shift = exponent > FAR ? FAR : exponent < -FAR ? -FAR : exponent;
    return {real::scalbn(fraction.re, shift), real::scalbn(fraction.im, shift)};
  }
};

// Smith's method, which never squares the divisor.
template <class T>
KS_FN Complex<T> smith_quotient(Complex<T> a, Complex<T> b) {
  if (b.re == 0 && b.im == 0) return {a.re / real::abs(b.re), a.im / real::abs(b.re)};
  if (real::abs(b.re) >= real::abs(b.im)) {
    const T ratio = b.im / b.re;
    const T scale = b.re + b.im * ratio;
    return {(a.re + a.im * ratio) / scale, (a.im - a.re * ratio) / scale};
  }
  const T ratio = b.re / b.im;
  const T scale = b.im + b.re * ratio;
  return {(a.re * ratio + a.im) / scale, (a.im * ratio - a.re) / scale};
}

template <class T>
KS_CALLED Complex<T> scaled_quotient(Complex<T> a, Complex<T> b) {
  const auto above = Scaled<T>::of(a);
  const auto below = Scaled<T>::of(b);
  return Scaled<T>{smith_quotient(above.fraction, below.fraction), above.exponent - below.exponent}.rounded();
}

template <class T>
KS_FN Complex<T> div(Complex<T> a, Complex<T> b) {
  const bool is_safe = (is_moderate(a) || larger_part(a) == 0) && is_moderate(b);
  return is_safe ? smith_quotient(a, b) : scaled_quotient(a, b);
}

template <class T>
KS_FN Complex<T> recip(Complex<T> z) {
  return div(Complex<T>{1, 0}, z);
}

// A part of the plain product that did not overflow is kept, as scaling can lose a tiny one.
template <class T>
KS_CALLED Complex<T> scaled_product(Complex<T> a, Complex<T> b) {
  const Complex<T> plain = a * b;
  if (!is_finite(a) || !is_finite(b)) return plain;
  const Complex<T> scaled = (Scaled<T>::of(a) * Scaled<T>::of(b)).rounded();
  return {real::is_finite(plain.re) ? plain.re : scaled.re, real::is_finite(plain.im) ? plain.im : scaled.im};
}

template <class T>
KS_FN Complex<T> mul(Complex<T> a, Complex<T> b) {
  const Complex<T> plain = a * b;
  return is_finite(plain) ? plain : scaled_product(a, b);
}

template <class T>
KS_CALLED Complex<T> scaled_power(Complex<T> base, i32 exponent) {
  const Scaled<T> one{{1, 0}, 0};
  const Scaled<T> power = real::raised(Scaled<T>::of(base), real::magnitude(exponent), one);
  if (exponent >= 0) return power.rounded();
  return Scaled<T>{smith_quotient(one.fraction, power.fraction), -power.exponent}.rounded();
}

template <class T>
KS_FN Complex<T> powi(Complex<T> base, i32 exponent) {
  const Complex<T> one{1, 0};
  const Complex<T> power = real::raised(base, real::magnitude(exponent), one);
  if (!is_moderate(power)) return scaled_power(base, exponent);
  return exponent < 0 ? smith_quotient(one, power) : power;
}

template <class T>
KS_CALLED T scaled_log_norm(Complex<T> z) {
  constexpr T LN_2 = 0.6931471805599453;
  const auto scaled = Scaled<T>::of(z);
  return real::ln(norm(scaled.fraction)) + T(scaled.exponent) * LN_2;
}

template <class T>
KS_FN Complex<T> ln(Complex<T> z) {
  if (!is_moderate(z)) return {scaled_log_norm(z), arg(z)};
  // Near the unit circle, rounding the norm would lose most of its distance from 1.
  const T larger = larger_part(z);
  const T smaller = real::abs(z.re) < real::abs(z.im) ? z.re : z.im;
  const T square_less_1 = (larger - 1) * (larger + 1) + smaller * smaller;
  return {real::abs(square_less_1) < T(0.5) ? real::ln_1p(square_less_1) / 2 : real::ln(norm(z)), arg(z)};
}

template <class T>
KS_FN Complex<T> exp(Complex<T> z) {
  const T length = real::exp(z.re);
  if (z.im == 0) return {length, z.im};
  // The angle is lost, but the length may be all that matters.
  if (real::is_infinite(z.re) && !real::is_finite(z.im)) return {length, length == 0 ? 0 : z.im - z.im};
  const Complex<T> direction{real::cos(z.im), real::sin(z.im)};
  if (!real::is_infinite(length)) return {length * direction.re, length * direction.im};
  // The parts may be finite where the length is not.
  const T root = real::exp(z.re / 2);
  return {root * direction.re * root, root * direction.im * root};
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

template <class T>
KS_FN Complex<T> operator/(Complex<T> a, Complex<T> b) {
  return complex::div(a, b);
}

}  // namespace ks
