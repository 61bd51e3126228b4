// CUDA's keywords, indices and basic functions, for an ordinary C++ compiler.
#pragma once

#include "prelude/host/frame.cuh"
#include "prelude/host/math.cuh"

#define __global__ static inline
#define __device__
#define __host__
#define __constant__ const
#define __grid_constant__
#define __forceinline__ inline __attribute__((always_inline))
#define __noinline__ __attribute__((noinline))
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
// A block never leaves its thread, and a thread runs one block at a time.
#define __shared__ thread_local

// A kernel is reached through prelude/host/entry.cuh, so it needs no symbol of its own.
#define KS_ENTRY __global__

#define memcpy __builtin_memcpy

constexpr int warpSize = 32;

inline unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }

inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
  return (unsigned __int128)a * b >> 64;
}

inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned count) {
  return ((unsigned long long)high << 32 | low) >> (count & 31);
}

inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __clzll(long long x) { return x == 0 ? 64 : __builtin_clzll(x); }

inline unsigned long long __brevll(unsigned long long x) {
  unsigned long long reversed = 0;
  for (int bit = 0; bit < 64; ++bit) reversed = reversed << 1 | (x >> bit & 1);
  return reversed;
}
