// More of CUDA's built-in functions and types, which only kernels written by hand use.
#pragma once

using size_t = decltype(sizeof(0));

// clang-format off
struct alignas(8) float2 { float x, y; };
struct alignas(16) float4 { float x, y, z, w; };
struct alignas(16) double2 { double x, y; };
struct alignas(8) int2 { int x, y; };
struct alignas(16) int4 { int x, y, z, w; };
struct alignas(8) uint2 { unsigned x, y; };
struct alignas(16) uint4 { unsigned x, y, z, w; };
inline float2 make_float2(float x, float y) { return {x, y}; }
inline float4 make_float4(float x, float y, float z, float w) { return {x, y, z, w}; }

template <class A, class B> inline auto min(A a, B b) { return a < b || b != b ? a + B() : A() + b; }
template <class A, class B> inline auto max(A a, B b) { return a > b || b != b ? a + B() : A() + b; }
template <class T> inline T abs(T x) { return x > 0 ? x : 0 - x; }
template <class T> inline bool isnan(T x) { return __builtin_isnan(x); }
template <class T> inline bool isinf(T x) { return __builtin_isinf(x); }
template <class T> inline bool isfinite(T x) { return __builtin_isfinite(x); }
template <class T> __forceinline__ T __ldg(const T* address) { return *address; }
// clang-format on

inline float rsqrtf(float x) { return 1 / sqrtf(x); }
inline double rsqrt(double x) { return 1 / sqrt(x); }
inline float __expf(float x) { return expf(x); }
inline float __logf(float x) { return logf(x); }
inline float __fdividef(float a, float b) { return a / b; }
inline float __int_as_float(int x) { return ks::bit_cast<float>(x); }
inline float __uint_as_float(unsigned x) { return ks::bit_cast<float>(x); }
inline int __float_as_int(float x) { return ks::bit_cast<int>(x); }
inline unsigned __float_as_uint(float x) { return ks::bit_cast<unsigned>(x); }
inline int __popc(unsigned x) { return __popcll(x); }
inline int __clz(int x) { return __clzll(unsigned(x)) - 32; }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline unsigned __brev(unsigned x) { return __brevll(x) >> 32; }

KS_UNWATCHED inline void __threadfence() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
inline void __threadfence_block() {}

namespace ks::host {

// Replaces the value at `address` by `change` of it in one step, and returns the old one.
template <class T, class Change>
KS_UNWATCHED __attribute__((noinline)) T update(T* address, Change change) {
#ifdef KS_CHECKED
  report(Event::ATOMIC, address, sizeof(T), __builtin_return_address(0));
#endif
  T old, changed;
  __atomic_load(address, &old, __ATOMIC_RELAXED);
  do {
    changed = change(old);
  } while (!__atomic_compare_exchange(address, &old, &changed, true, __ATOMIC_SEQ_CST, __ATOMIC_RELAXED));
  return old;
}

}  // namespace ks::host

#define KS_ATOMIC(name, result)                                                                       \
  template <class T, class Operand>                                                                   \
  __forceinline__ T name(T* address, Operand operand) {                                               \
    return ks::host::update(address, [x = T(operand)]([[maybe_unused]] T old) { return T(result); }); \
  }

KS_ATOMIC(atomicAdd, old + x)
KS_ATOMIC(atomicSub, old - x)
KS_ATOMIC(atomicMin, min(old, x))
KS_ATOMIC(atomicMax, max(old, x))
KS_ATOMIC(atomicAnd, old bitand x)
KS_ATOMIC(atomicOr, old bitor x)
KS_ATOMIC(atomicXor, old xor x)
KS_ATOMIC(atomicExch, x)
#undef KS_ATOMIC

template <class T, class Expected, class Operand>
__forceinline__ T atomicCAS(T* address, Expected expected, Operand operand) {
  return ks::host::update(address, [=](T old) { return old == T(expected) ? T(operand) : old; });
}
