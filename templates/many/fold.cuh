// Folds a chunk into one state, for a second launch to fold those of all the chunks.
#pragma once

#include "many/chunk.cuh"
#include "prelude/block.cuh"

namespace ks::many {

// The first thread gets the result.
template <class Reducer, u32 THREADS, class Chunk, class... Operands>
KS_FN auto fold(const Chunk& chunk, typename Reducer::State identity, Operands... operands) {
  using State = typename Reducer::State;
  constexpr u32 WARPS = THREADS / WARP_SIZE;
  const auto combine = [](State a, State b) { return Reducer::combine(a, b); };
  State state = identity;
  chunk.each([&](const auto&... elements) { state = combine(state, Reducer::map(elements...)); },
             operands...);
  state = warp_reduce(state, combine);

  __shared__ State of_warp[WARPS];
  if (threadIdx.x % WARP_SIZE == 0) of_warp[threadIdx.x / WARP_SIZE] = state;
  __syncthreads();
  if (threadIdx.x == 0) {
    KS_ROLLED
    for (u32 warp = 1; warp < WARPS; ++warp) state = combine(state, of_warp[warp]);
  }
  return state;
}

}  // namespace ks::many
