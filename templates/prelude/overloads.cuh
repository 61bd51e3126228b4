// Calls that the host takes, and that NVRTC alone would lack or find ambiguous. CUDA's own overloads still
// win wherever one matches exactly.
#pragma once

#include "prelude/core.cuh"

#define KS_ONLY_IF(...) class = char[(__VA_ARGS__) ? 1 : -1]

// As in standard C++, integers and a mixture with a double are computed in double.
#define KS_IN_DOUBLE(name)                                                    \
  template <class... T, KS_ONLY_IF(!ks::SAME<decltype((+T() + ...)), float>)> \
  KS_FN auto name(T... x) -> decltype((double(x) + ...)) {                    \
    return ::name(double(x)...);                                              \
  }

// clang-format off
KS_IN_DOUBLE(fabs) KS_IN_DOUBLE(floor) KS_IN_DOUBLE(ceil) KS_IN_DOUBLE(trunc) KS_IN_DOUBLE(round) KS_IN_DOUBLE(rint)
KS_IN_DOUBLE(sqrt) KS_IN_DOUBLE(rsqrt) KS_IN_DOUBLE(cbrt) KS_IN_DOUBLE(erf) KS_IN_DOUBLE(erfc) KS_IN_DOUBLE(lgamma)
KS_IN_DOUBLE(tgamma) KS_IN_DOUBLE(exp) KS_IN_DOUBLE(exp2) KS_IN_DOUBLE(expm1) KS_IN_DOUBLE(log) KS_IN_DOUBLE(log2)
KS_IN_DOUBLE(log10) KS_IN_DOUBLE(log1p) KS_IN_DOUBLE(sin) KS_IN_DOUBLE(cos) KS_IN_DOUBLE(tan) KS_IN_DOUBLE(asin)
KS_IN_DOUBLE(acos) KS_IN_DOUBLE(atan) KS_IN_DOUBLE(sinh) KS_IN_DOUBLE(cosh) KS_IN_DOUBLE(tanh) KS_IN_DOUBLE(asinh)
KS_IN_DOUBLE(acosh) KS_IN_DOUBLE(atanh) KS_IN_DOUBLE(copysign) KS_IN_DOUBLE(fmod) KS_IN_DOUBLE(hypot) KS_IN_DOUBLE(pow)
KS_IN_DOUBLE(atan2) KS_IN_DOUBLE(fmin) KS_IN_DOUBLE(fmax) KS_IN_DOUBLE(fma)
#undef KS_IN_DOUBLE

#define KS_IN_COMMON_TYPE(name)                                                                \
  template <class A, class B, KS_ONLY_IF(!ks::SAME<decltype(+A()), decltype(+B())>)>           \
  KS_FN auto name(A a, B b) -> decltype(a + b) {                                               \
    return ::name(decltype(a + b)(a), decltype(a + b)(b));                                     \
  }
KS_IN_COMMON_TYPE(min) KS_IN_COMMON_TYPE(max)
#undef KS_IN_COMMON_TYPE

#define KS_BY_WORDS(name, Lane)                                                                \
  template <class T, KS_ONLY_IF(sizeof(T) <= 8)>                                               \
  KS_FN T name(unsigned mask, T value, Lane lane, int width = 32) {                            \
    unsigned words[(sizeof(T) + 3) / 4] = {};                                                  \
    memcpy(words, &value, sizeof(T));                                                          \
    for (unsigned& word : words) word = ::name(mask, word, lane, width);                       \
    memcpy(&value, words, sizeof(T));                                                          \
    return value;                                                                              \
  }
KS_BY_WORDS(__shfl_sync, int) KS_BY_WORDS(__shfl_up_sync, unsigned) KS_BY_WORDS(__shfl_down_sync, unsigned)
KS_BY_WORDS(__shfl_xor_sync, int)
#undef KS_BY_WORDS

template <class T, KS_ONLY_IF(ks::ONE_OF<T, ks::u32, unsigned long, ks::u64>)> KS_FN T abs(T x) { return x; }
template <class T> KS_FN T __ldg(const T* address) { return *address; }
// clang-format on

#undef KS_ONLY_IF
