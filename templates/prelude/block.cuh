// Steps that the threads of a warp, a block or a cluster take together.
#pragma once

#include "prelude/core.cuh"

#ifndef __CUDACC_RTC__
#include "prelude/host/cooperative.cuh"
#endif

namespace ks {

constexpr u32 WARP_SIZE = 32;
constexpr u32 WHOLE_WARP = 0xffffffff;

// Applies a shuffle of one word to a value of any type.
template <class T, class Shuffle>
KS_FN T shuffle_words(T value, Shuffle shuffle) {
  u32 words[(sizeof(T) + 3) / 4] = {};
  memcpy(words, &value, sizeof(T));
  KS_UNROLL
  for (u32& word : words) word = shuffle(word);
  memcpy(&value, words, sizeof(T));
  return value;
}

// The value of the lane whose number differs from this one's by the bits of `distance`, for any type.
template <class T>
KS_FN T shuffle_xor(T value, u32 distance) {
  return shuffle_words(value, [=](u32 word) { return __shfl_xor_sync(WHOLE_WARP, word, distance); });
}

// Combines the values of a whole warp, and gives every lane the result.
template <class T, class Combine>
KS_FN T warp_reduce(T value, Combine combine) {
  KS_UNROLL
  for (u32 distance = WARP_SIZE / 2; distance > 0; distance /= 2) {
    value = combine(value, shuffle_xor(value, distance));
  }
  return value;
}

// The dynamic shared memory that the launch asked for, aligned to 16 bytes.
template <class T>
KS_FN T* dynamic_shared() {
#ifdef __CUDACC_RTC__
  extern __shared__ __align__(16) u8 dynamic_shared_bytes[];
  return reinterpret_cast<T*>(dynamic_shared_bytes);
#else
  return static_cast<T*>(host::frame->dynamic_shared);
#endif
}

// A kernel launched to overlap its predecessor waits here before it reads what that one wrote.
KS_FN void await_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// Lets a kernel that was launched to overlap this one get as far as await_previous_kernel().
KS_FN void admit_next_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// Before sm_90, and on the host, a cluster is one block.

KS_FN u32 cluster_rank() {
  u32 rank = 0;
#if __CUDA_ARCH__ >= 900
  asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
#endif
  return rank;
}

// Along x.
KS_FN u32 cluster_number() {
  u32 number = blockIdx.x;
#if __CUDA_ARCH__ >= 900
  asm("mov.u32 %0, %%clusterid.x;" : "=r"(number));
#endif
  return number;
}

KS_FN void cluster_sync() {
#if __CUDA_ARCH__ >= 900
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
#else
  __syncthreads();
#endif
}

// Keeps a block's shared memory alive until its peers are done with it. It orders nothing, so it does not
// wait for stores.
KS_FN void outlive_cluster() {
#if __CUDA_ARCH__ >= 900
  asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");
#endif
}

// The same shared variable in another block of this cluster.
template <class T>
KS_FN T* cluster_peer(T* shared, [[maybe_unused]] u32 rank) {
#if __CUDA_ARCH__ >= 900
  asm("mapa.u64 %0, %0, %1;" : "+l"(shared) : "r"(rank));
#endif
  return shared;
}

}  // namespace ks
