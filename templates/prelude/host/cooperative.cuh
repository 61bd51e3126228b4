// Barriers and shuffles. Including this makes the host device run a block's threads as coroutines.
#pragma once

#define KS_COOPERATIVE

namespace ks::host {

// Not inlined, so that its return address tells one barrier from another.
KS_UNWATCHED __attribute__((noinline)) inline const unsigned long long* meet(unsigned mask,
                                                                             unsigned long long value) {
  const Frame* const own_frame = frame;
  const dim3 own_index = threadIdx;
  const unsigned long long* values = frame->meet(frame->thread, mask, value, __builtin_return_address(0));
  frame = own_frame;
  threadIdx = own_index;
  return values;
}

KS_UNWATCHED inline unsigned long long brought_by(const unsigned long long* values, unsigned lane) {
  return values[lane];
}

inline unsigned lane() { return (threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)) % 32; }

template <class T>
__forceinline__ T shuffle(unsigned mask, T value, unsigned source) {
  static_assert(sizeof(T) <= 8);
  unsigned long long bits = 0;
  memcpy(&bits, &value, sizeof(T));
  bits = brought_by(meet(mask, bits), source % 32);
  memcpy(&value, &bits, sizeof(T));
  return value;
}

}  // namespace ks::host

__forceinline__ void __syncthreads() { ks::host::meet(0, 0); }
__forceinline__ void __syncwarp(unsigned mask = 0xffffffff) { ks::host::meet(mask, 0); }

__forceinline__ int __syncthreads_count(int vote) {
  return ks::host::brought_by(ks::host::meet(0, vote != 0), 0);
}
__forceinline__ int __syncthreads_or(int vote) { return __syncthreads_count(vote) != 0; }
__forceinline__ int __syncthreads_and(int vote) { return __syncthreads_count(!vote) == 0; }

template <class T>
__forceinline__ T __shfl_sync(unsigned mask, T value, int source, int width = 32) {
  return ks::host::shuffle(mask, value, (ks::host::lane() & -width) | (source & (width - 1)));
}

template <class T>
__forceinline__ T __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = 32) {
  const unsigned lane = ks::host::lane();
  return ks::host::shuffle(mask, value, lane % width >= delta ? lane - delta : lane);
}

template <class T>
__forceinline__ T __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = 32) {
  const unsigned lane = ks::host::lane();
  return ks::host::shuffle(mask, value, lane % width + delta < unsigned(width) ? lane + delta : lane);
}

template <class T>
__forceinline__ T __shfl_xor_sync(unsigned mask, T value, int bits, int width = 32) {
  const unsigned lane = ks::host::lane();
  const unsigned source = lane ^ bits;
  return ks::host::shuffle(mask, value, source / width <= lane / width ? source : lane);
}

__forceinline__ unsigned __ballot_sync(unsigned mask, int vote) {
  const unsigned long long* votes = ks::host::meet(mask, vote != 0);
  unsigned ballot = 0;
  for (unsigned lane = 0; lane < 32; ++lane)
    ballot |= unsigned(ks::host::brought_by(votes, lane) != 0) << lane;
  return ballot & mask;
}

template <class T>
__forceinline__ unsigned __match_any_sync(unsigned mask, T value) {
  static_assert(sizeof(T) <= 8);
  unsigned long long bits = 0;
  memcpy(&bits, &value, sizeof(T));
  const unsigned long long* values = ks::host::meet(mask, bits);
  unsigned peers = 0;
  for (unsigned lane = 0; lane < 32; ++lane)
    peers |= unsigned(ks::host::brought_by(values, lane) == bits) << lane;
  return peers & mask;
}

__forceinline__ int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }
__forceinline__ int __all_sync(unsigned mask, int vote) { return __ballot_sync(mask, !vote) == 0; }
