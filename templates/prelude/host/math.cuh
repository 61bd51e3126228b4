// The C maths library, declared here because its header would double a small kernel's compile time.
#pragma once

#define KS_UNARY(name)                      \
  extern "C" float name##f(float) noexcept; \
  extern "C" double name(double) noexcept;
#define KS_BINARY(name)                            \
  extern "C" float name##f(float, float) noexcept; \
  extern "C" double name(double, double) noexcept;

// clang-format off
KS_UNARY(fabs) KS_UNARY(floor) KS_UNARY(ceil) KS_UNARY(trunc) KS_UNARY(round) KS_UNARY(rint)
KS_UNARY(sqrt) KS_UNARY(cbrt) KS_UNARY(erf) KS_UNARY(erfc) KS_UNARY(lgamma) KS_UNARY(tgamma)
KS_UNARY(exp) KS_UNARY(exp2) KS_UNARY(expm1) KS_UNARY(log) KS_UNARY(log2) KS_UNARY(log10) KS_UNARY(log1p)
KS_UNARY(sin) KS_UNARY(cos) KS_UNARY(tan) KS_UNARY(asin) KS_UNARY(acos) KS_UNARY(atan)
KS_UNARY(sinh) KS_UNARY(cosh) KS_UNARY(tanh) KS_UNARY(asinh) KS_UNARY(acosh) KS_UNARY(atanh)
KS_BINARY(copysign) KS_BINARY(fmod) KS_BINARY(hypot) KS_BINARY(pow) KS_BINARY(atan2)
#undef KS_UNARY
#undef KS_BINARY
extern "C" float fmaf(float, float, float) noexcept;
// clang-format on
extern "C" double fma(double, double, double) noexcept;
extern "C" float scalbnf(float, int) noexcept;
extern "C" double scalbn(double, int) noexcept;
extern "C" int ilogbf(float) noexcept;
extern "C" int ilogb(double) noexcept;

// C leaves the order of -0 and +0 open, and CUDA does not.
namespace ks::host {
template <class T>
inline T least(T a, T b) {
  return a < b || b != b || (a == b && __builtin_signbit(a)) ? a : b;
}
}  // namespace ks::host

inline float ks_fminf(float a, float b) { return ks::host::least(a, b); }
inline double ks_fmin(double a, double b) { return ks::host::least(a, b); }
inline float ks_fmaxf(float a, float b) { return -ks::host::least(-a, -b); }
inline double ks_fmax(double a, double b) { return -ks::host::least(-a, -b); }
#define fminf ks_fminf
#define fmin ks_fmin
#define fmaxf ks_fmaxf
#define fmax ks_fmax
