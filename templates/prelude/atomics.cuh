// CUDA's atomic functions for every type that they make sense for, with one meaning on a GPU and on the host.
#pragma once

#include "prelude/core.cuh"

namespace ks {

template <int EXPONENT, int MANTISSA>
struct Narrow;
template <class T>
struct Complex;

namespace atomic {

#ifdef __CUDACC_RTC__

// Stores `desired` if `expected` is there, and returns what was there.
template <class Word>
KS_FN Word compare_and_swap(Word* address, Word expected, Word desired) {
  if constexpr (sizeof(Word) >= 4) {
    return ::atomicCAS(address, expected, desired);
  } else if constexpr (sizeof(Word) == 2) {
    u16 found;
    asm volatile("atom.cas.b16 %0, [%1], %2, %3;"
                 : "=h"(found)
                 : "l"(address), "h"(expected), "h"(desired)
                 : "memory");
    return found;
  } else {
    // No instruction swaps one byte, so its neighbour is written back as it was.
    const u32 is_odd = u64(address) % 2;
    const u32 shift = 8 * is_odd;
    u16* const pair = reinterpret_cast<u16*>(address - is_odd);
    u16 found = u16(expected << shift), guess;
    do {
      guess = found;
      found = compare_and_swap(pair, guess, u16(guess ^ (expected ^ desired) << shift));
    } while (found != guess && u8(found >> shift) == expected);
    return u8(found >> shift);
  }
}

// Replaces the value at `address` by `change` of it in one step, and returns the old one.
template <class T, class Change>
KS_FN T update(T* address, Change change) {
  Bits<T>* const word = reinterpret_cast<Bits<T>*>(address);
  Bits<T> found = *static_cast<volatile Bits<T>*>(word), guess;
  do {
    guess = found;
    found = compare_and_swap(word, guess, bit_cast<Bits<T>>(change(bit_cast<T>(guess))));
  } while (found != guess);
  return bit_cast<T>(found);
}

// Leaves a call to CUDA's own function if that takes T.
#define KS_UNLESS_CUDA_TAKES(...) class = char[ks::ONE_OF<T, __VA_ARGS__> ? -1 : 1]

#else

// In prelude/host/atomics.cuh.
template <class T, class Change>
KS_UNWATCHED __attribute__((noinline)) T update(T* address, Change change);

#define KS_UNLESS_CUDA_TAKES(...) class = void

#endif

template <class T, class Change>
KS_FN T change_whole(T* address, Change change) {
  static_assert(sizeof(T) <= 8 && alignof(T) == sizeof(T),
                "an atomic step changes one aligned word of up to 8 bytes");
  return update(address, change);
}

// One instruction where there is one, as a loop of swaps is slow when many threads share an address.
template <class T>
KS_FN T add(T* address, T x) {
#ifdef __CUDACC_RTC__
  if constexpr (ONE_OF<T, i32, u32, u64, f32, f64>) {
    return ::atomicAdd(address, x);
  } else if constexpr (SAME<T, i64>) {
    return ::atomicAdd(reinterpret_cast<u64*>(address), u64(x));
  } else if constexpr (SAME<T, Narrow<5, 10>>) {
    asm volatile("atom.add.noftz.f16 %0, [%1], %0;" : "+h"(x.code) : "l"(address) : "memory");
    return x;
  } else if constexpr (SAME<T, Narrow<8, 7>> && __CUDA_ARCH__ >= 900) {
    asm volatile("atom.add.noftz.bf16 %0, [%1], %0;" : "+h"(x.code) : "l"(address) : "memory");
    return x;
  } else
#endif
  {
    return change_whole(address, [x](T old) { return T(old + x); });
  }
}

// Each part is a step of its own.
template <class T>
KS_FN Complex<T> add(Complex<T>* address, Complex<T> x) {
  return {add(&address->re, x.re), add(&address->im, x.im)};
}

}  // namespace atomic
}  // namespace ks

template <class T, class Operand, KS_UNLESS_CUDA_TAKES(ks::i32, ks::u32, ks::u64, ks::f32, ks::f64)>
KS_FN T atomicAdd(T* address, Operand operand) {
  return ks::atomic::add(address, T(operand));
}

template <class T, class Operand, KS_UNLESS_CUDA_TAKES(ks::i32, ks::u32)>
KS_FN T atomicSub(T* address, Operand operand) {
  return ks::atomic::add(address, T(-T(operand)));
}

#define KS_ATOMIC(name, result, ...)                                                                 \
  template <class T, class Operand, KS_UNLESS_CUDA_TAKES(ks::i32, ks::u32, ks::u64, __VA_ARGS__)>    \
  KS_FN T name(T* address, Operand operand) {                                                        \
    return ks::atomic::change_whole(address,                                                         \
                                    [x = T(operand)]([[maybe_unused]] T old) { return T(result); }); \
  }

KS_ATOMIC(atomicMin, x < old ? x : old, ks::i64)
KS_ATOMIC(atomicMax, x > old ? x : old, ks::i64)
KS_ATOMIC(atomicAnd, old bitand x, ks::i64)
KS_ATOMIC(atomicOr, old bitor x, ks::i64)
KS_ATOMIC(atomicXor, old xor x, ks::i64)
KS_ATOMIC(atomicExch, x, ks::f32)
#undef KS_ATOMIC

// It compares bits, so that a loop of them ends at a NaN too.
template <class T, class Expected, class Operand, KS_UNLESS_CUDA_TAKES(ks::i32, ks::u32, ks::u64)>
KS_FN T atomicCAS(T* address, Expected expected, Operand operand) {
  using Word = ks::Bits<T>;
  const Word bits = ks::bit_cast<Word>(T(expected));
  return ks::atomic::change_whole(address,
                                  [=](T old) { return ks::bit_cast<Word>(old) == bits ? T(operand) : old; });
}

#undef KS_UNLESS_CUDA_TAKES
