// More of CUDA's built-in functions and types, which only kernels written by hand use.
#pragma once

#include "prelude/host/atomics.cuh"

using size_t = decltype(sizeof(0));

extern "C" int printf(const char*, ...);
#define memset __builtin_memset

// clang-format off
#define KS_VECTORS(name, T)                                                   \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; };                          \
  struct name##3 { T x, y, z; };                                              \
  struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; }; \
  inline name##2 make_##name##2(T x, T y) { return {x, y}; }                  \
  inline name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }          \
  inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
KS_VECTORS(char, ks::i8) KS_VECTORS(uchar, ks::u8) KS_VECTORS(short, ks::i16) KS_VECTORS(ushort, ks::u16)
KS_VECTORS(int, ks::i32) KS_VECTORS(uint, ks::u32) KS_VECTORS(float, float)   KS_VECTORS(double, double)
#undef KS_VECTORS

inline float rsqrtf(float x) { return 1 / sqrtf(x); }
inline double rsqrt(double x) { return 1 / sqrt(x); }

// CUDA overloads these for float, which the narrow floats convert to. A template leaves the rest to C's own function.
#define KS_FOR_FLOAT(name)                                                    \
  template <class... T, class = char[(ks::SAME<decltype(+T()), float> && ...) ? 1 : -1]> \
  inline float name(T... x) { return name##f(x...); }
KS_FOR_FLOAT(fabs) KS_FOR_FLOAT(floor) KS_FOR_FLOAT(ceil) KS_FOR_FLOAT(trunc) KS_FOR_FLOAT(round) KS_FOR_FLOAT(rint)
KS_FOR_FLOAT(sqrt) KS_FOR_FLOAT(cbrt) KS_FOR_FLOAT(erf) KS_FOR_FLOAT(exp) KS_FOR_FLOAT(exp2) KS_FOR_FLOAT(log)
KS_FOR_FLOAT(log2) KS_FOR_FLOAT(sin) KS_FOR_FLOAT(cos) KS_FOR_FLOAT(tan) KS_FOR_FLOAT(tanh) KS_FOR_FLOAT(pow)
KS_FOR_FLOAT(fmod) KS_FOR_FLOAT(atan2) KS_FOR_FLOAT(copysign) KS_FOR_FLOAT(fma) KS_FOR_FLOAT(rsqrt)
KS_FOR_FLOAT(erfc) KS_FOR_FLOAT(lgamma) KS_FOR_FLOAT(tgamma) KS_FOR_FLOAT(expm1) KS_FOR_FLOAT(log10) KS_FOR_FLOAT(log1p)
KS_FOR_FLOAT(asin) KS_FOR_FLOAT(acos) KS_FOR_FLOAT(atan) KS_FOR_FLOAT(sinh) KS_FOR_FLOAT(cosh) KS_FOR_FLOAT(hypot)
KS_FOR_FLOAT(asinh) KS_FOR_FLOAT(acosh) KS_FOR_FLOAT(atanh) KS_FOR_FLOAT(ks_fmin) KS_FOR_FLOAT(ks_fmax)
#undef KS_FOR_FLOAT

template <class A, class B> inline auto min(A a, B b) { return a < b || b != b ? a + B() : A() + b; }
template <class A, class B> inline auto max(A a, B b) { return a > b || b != b ? a + B() : A() + b; }
template <class T> inline auto abs(T x) { return x > 0 ? +x : 0 - x; }
template <class T> inline bool isnan(T x) { return __builtin_isnan(+x); }
template <class T> inline bool isinf(T x) { return __builtin_isinf(+x); }
template <class T> inline bool isfinite(T x) { return __builtin_isfinite(+x); }
template <class T> inline bool signbit(T x) { return __builtin_signbit(+x); }
template <class T> __forceinline__ T __ldg(const T* address) { return *address; }
// clang-format on

inline float __expf(float x) { return expf(x); }
inline float __logf(float x) { return logf(x); }
inline float __log2f(float x) { return log2f(x); }
inline float __sinf(float x) { return sinf(x); }
inline float __cosf(float x) { return cosf(x); }
inline float __powf(float a, float b) { return powf(a, b); }
inline float __fmaf_rn(float a, float b, float c) { return fmaf(a, b, c); }
inline float __frcp_rn(float x) { return 1 / x; }
inline float __saturatef(float x) { return fminf(fmaxf(x, 0), 1); }
inline float __fdividef(float a, float b) { return a / b; }
inline float __int_as_float(int x) { return ks::bit_cast<float>(x); }
inline float __uint_as_float(unsigned x) { return ks::bit_cast<float>(x); }
inline int __float_as_int(float x) { return ks::bit_cast<int>(x); }
inline unsigned __float_as_uint(float x) { return ks::bit_cast<unsigned>(x); }
inline double __longlong_as_double(long long x) { return ks::bit_cast<double>(x); }
inline long long __double_as_longlong(double x) { return ks::bit_cast<long long>(x); }
inline int __popc(unsigned x) { return __popcll(x); }
inline int __clz(int x) { return __clzll(unsigned(x)) - 32; }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline unsigned __brev(unsigned x) { return __brevll(x) >> 32; }

KS_UNWATCHED inline void __threadfence() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
inline void __threadfence_block() {}
inline void __threadfence_system() { __threadfence(); }
