// The threads that work on one matrix.
#pragma once

#include "linalg/numbers.cuh"
#include "prelude/block.cuh"

namespace ks::linalg {

KS_FN u32 lane() { return threadIdx.x % WARP_SIZE; }

// A value from each lane of a warp. All lanes make it together, and each reads as often as the others.
#ifdef __CUDACC_RTC__
template <class T>
struct Lanes {
  T own;

  KS_FN T operator[](u32 source) const {
    u32 words[sizeof(T) / 4];
    memcpy(words, &own, sizeof(T));
    KS_UNROLL
    for (u32& word : words) word = __shfl_sync(WHOLE_WARP, word, source);
    return bit_cast<T>(words);
  }
};
#else
template <class T>
struct Lanes {
  T own;
  // The lanes are coroutines, so they can read each other's stacks until they meet again.
  const u64* addresses = host::meet(WHOLE_WARP, u64(&own));

  ~Lanes() { host::meet(WHOLE_WARP, 0); }
  KS_UNWATCHED T operator[](u32 source) const { return *reinterpret_cast<const T*>(addresses[source]); }
};
#endif

// DOWN threads share a column, and ACROSS such groups take columns in turn; both are powers of two. A team
// larger than a warp is its whole block. Teams of 2 to 16 share a warp, and must take the same steps.
template <int DOWN_, int ACROSS_ = 1>
struct Team {
  static constexpr int DOWN = DOWN_, ACROSS = ACROSS_, SIZE = DOWN * ACROSS;
  // The same threads, all on one column.
  using Flat = Team<SIZE>;

  static KS_FN u32 in_block() { return SIZE > WARP_SIZE ? 0 : threadIdx.x / SIZE; }
  static KS_FN u32 in_grid() { return blockIdx.x * (blockDim.x / SIZE) + in_block(); }
  static KS_FN i32 member() { return threadIdx.x % SIZE; }
  static KS_FN i32 row() { return threadIdx.x % DOWN; }
  static KS_FN i32 column() { return threadIdx.x % SIZE / DOWN; }

  static KS_FN void sync() {
    if constexpr (SIZE > WARP_SIZE) __syncthreads();
    if constexpr (SIZE > 1 && SIZE <= WARP_SIZE) __syncwarp();
  }

  // Whether to take a step that `wanted` asks for: so that the lanes of a warp stay together, all do.
  static KS_FN bool anyone(bool wanted) { return DOWN == 1 ? wanted : __any_sync(WHOLE_WARP, wanted); }

  // The same among all that take the same steps: the warp, or the block that is one team.
  static KS_FN bool any_in_step(bool wanted) {
    return SIZE > WARP_SIZE ? __syncthreads_or(wanted) : __any_sync(WHOLE_WARP, wanted);
  }

  // Combines the values of the threads that share a column, and gives each the result.
  template <class V, class Combine>
  static KS_FN V reduce(V value, Combine combine) {
    KS_GPU_UNROLL
    for (u32 distance = 1; distance < DOWN && distance < WARP_SIZE; distance *= 2) {
      const V other = Lanes<V>{value}[lane() ^ distance];
      value = combine(value, other);
    }
    if constexpr (DOWN > WARP_SIZE) {
      static_assert(ACROSS == 1);
      __shared__ V of_warp[DOWN / WARP_SIZE];
      if (lane() == 0) of_warp[threadIdx.x / WARP_SIZE] = value;
      sync();
      value = Team<DOWN / WARP_SIZE>::reduce(of_warp[lane() % (DOWN / WARP_SIZE)], combine);
      sync();
    }
    return value;
  }

  template <class V>
  static KS_FN V sum(V value) {
    return reduce(value, [](V a, V b) { return a + b; });
  }

  template <class R>
  static KS_FN R max(R size) {
    return reduce(size, [](R a, R b) { return greater_size(a, b); });
  }

  // Visits this thread's share of the rows below `end`.
  template <class Visit>
  static KS_FN void for_rows(i32 end, Visit visit) {
    // A warp or part of one mostly takes a step or two, which would not repay the start of an unrolled loop.
    if constexpr (DOWN > 1 && DOWN <= WARP_SIZE) {
      KS_ROLLED
      for (i32 i = row(); i < end; i += DOWN) visit(i);
    } else {
      for (i32 i = row(); i < end; i += DOWN) visit(i);
    }
  }
};

}  // namespace ks::linalg
