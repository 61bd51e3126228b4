// What every kernel needs: type names, and the step between storage and compute types.
#pragma once

#ifdef __CUDACC_RTC__
#define KS_ENTRY extern "C" __global__
#define KS_UNROLL _Pragma("unroll")
#define KS_ROLLED _Pragma("unroll 1")
// NVRTC 12.0 has no offsetof.
#define KS_OFFSET_OF(member, ...) __INTADDR__(&((__VA_ARGS__*)0)->member)
#else
#include "prelude/host/builtins.cuh"
#define KS_UNROLL _Pragma("GCC unroll 16")
#define KS_ROLLED
#define KS_OFFSET_OF(member, ...) __builtin_offsetof(__VA_ARGS__, member)
#endif

#define KS_FN __device__ __forceinline__
// For code that is large or seldom runs.
#define KS_CALLED __device__ __noinline__

// These hold a kernel's parameter to the struct that Rust fills. The type comes last, as it may have commas.
#define KS_ASSERT_SIZE(size, ...) \
  static_assert(sizeof(__VA_ARGS__) == size, #__VA_ARGS__ " has another size in Rust")
#define KS_ASSERT_MEMBER(member, offset, size, ...) KS_ASSERT_PLACE(member, offset, size, false, __VA_ARGS__)
#define KS_ASSERT_POINTER(member, offset, ...) KS_ASSERT_PLACE(member, offset, 8, true, __VA_ARGS__)
#define KS_ASSERT_PLACE(member, offset, size, is_pointer, ...)                                              \
  static_assert(KS_OFFSET_OF(member, __VA_ARGS__) == offset && sizeof(((__VA_ARGS__*)0)->member) == size && \
                    ::ks::IsPointer<decltype(((__VA_ARGS__*)0)->member)>::VALUE == is_pointer,              \
                "the member " #member " of " #__VA_ARGS__                                                   \
                " has another offset or size in Rust, or is a pointer on one side")

namespace ks {

using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;
using f32 = float;
using f64 = double;

// A bool in memory. Any byte but zero is true, which C++'s own bool does not allow.
struct Flag {
  u8 byte;
};

template <class A, class B>
constexpr bool SAME = false;
template <class A>
constexpr bool SAME<A, A> = true;

template <class T, class... Types>
constexpr bool ONE_OF = (SAME<T, Types> || ...);

template <class T>
constexpr bool IS_FLOAT = SAME<T, f32> || SAME<T, f64>;

template <bool IS_FIRST, class First, class Second>
struct Either {
  using Type = First;
};
template <class First, class Second>
struct Either<false, First, Second> {
  using Type = Second;
};

// No variable template, as NVRTC gives each instance of one a byte of global memory.
// clang-format off
template <class T> struct IsPointer { enum { VALUE = false }; };
template <class T> struct IsPointer<T*> { enum { VALUE = true }; };
template <class T> struct IsPointer<T* const> : IsPointer<T*> {};
template <class T> struct IsPointer<T* __restrict__> : IsPointer<T*> {};
template <class T> struct IsPointer<T&> : IsPointer<T> {};
// clang-format on

template <int BYTES>
struct UnsignedOf;
// clang-format off
template <> struct UnsignedOf<1> { using Type = u8; };
template <> struct UnsignedOf<2> { using Type = u16; };
template <> struct UnsignedOf<4> { using Type = u32; };
template <> struct UnsignedOf<8> { using Type = u64; };
// clang-format on

// The unsigned integer as wide as T.
template <class T>
using Bits = typename UnsignedOf<sizeof(T)>::Type;

template <class To, class From>
KS_FN To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
}

// How a stored T becomes the type that ops compute in, and back. EXACT keeps a NaN's sign and payload,
// which the GPU's conversion instructions drop.
template <class T>
struct Storage {
  using Compute = T;
  template <bool EXACT>
  static KS_FN T widen(T x) {
    return x;
  }
  template <bool EXACT>
  static KS_FN T narrow(T x) {
    return x;
  }
};

template <>
struct Storage<Flag> {
  using Compute = bool;
  template <bool EXACT>
  static KS_FN bool widen(Flag x) {
    return x.byte != 0;
  }
  template <bool EXACT>
  static KS_FN Flag narrow(bool x) {
    return {u8(x)};
  }
};

template <class T>
using Compute = typename Storage<T>::Compute;

template <bool EXACT = false, class T>
KS_FN Compute<T> widen(T x) {
  return Storage<T>::template widen<EXACT>(x);
}

template <class T, bool EXACT = false>
KS_FN T narrow(Compute<T> x) {
  return Storage<T>::template narrow<EXACT>(x);
}

}  // namespace ks
