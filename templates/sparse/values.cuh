// Brings a matrix's values into the order of its columns, and measures those.
#pragma once

#include "linalg/norms.cuh"
#include "sparse/tree.cuh"
#ifndef __CUDACC_RTC__
#include "prelude/host/atomics.cuh"
#endif

namespace ks::linalg {

// LANES threads take a column, and a block serves one item.
template <class T, int LANES>
struct GatherValues {
  Batch<T> given, values;
  // The power of two that brings each column's length near 1, so that sums of squares are safe.
  Batch<Real<T>> scales;
  // Value i is the sum of those given at `origins`, from `origin_starts[i]` up to the next.
  const i32 *column_starts, *origin_starts, *origins;
  // It starts as zeros, and gets the bits of each item's greatest length, which order as the lengths do.
  u64* longest;

  KS_FN void run() const {
    using Team = linalg::Team<LANES>;
    const u32 blocks = gridDim.x / values.items, item = blockIdx.x / blocks;
    const i32 column = blockIdx.x % blocks * (blockDim.x / LANES) + Team::in_block();
    const i32 first = column_starts[least(column, scales.first.rows)];
    const i32 end = column_starts[least(column + 1, scales.first.rows)];
    const Line<T> from = given.line(item), own = values.line(item).until(end).from(first);
    Team::for_rows(own.length, [&](i32 i) {
      T sum{};
      for (i32 k = origin_starts[first + i]; k < origin_starts[first + i + 1]; ++k)
        sum = sum + from[origins[k]];
      own[i] = sum;
    });

    const Real<T> size = length<Team>(own), most = linalg::Team<WARP_SIZE>::max(size);
    if (Team::member() == 0) scales.line(item).set_if_present(column, balancing_scale(size));
    if (lane() == 0) atomicMax(&longest[item], bit_cast<u64>(f64(most)));
  }
};

}  // namespace ks::linalg
