// Sorts very short rows: each element counts those that go before it.
#pragma once

#include "sort/keys.cuh"

namespace ks::sort {

// A block has as many whole rows as it has threads for.
template <u32 THREADS>
struct Counting {
  template <class LineOf>
  static KS_FN void run(LineOf line_of, i64 rows, u32 length, const Pass& pass) {
    using Line = decltype(line_of(0));
    using Key = Bits<typename Line::Value>;
    __shared__ Key keys[THREADS];
    const u32 rows_of_block = THREADS / length;
    const u32 row_in_block = threadIdx.x / length;
    const u32 own = threadIdx.x % length;
    const i64 row = i64(blockIdx.x) * rows_of_block + row_in_block;
    const bool is_real = row_in_block < rows_of_block && row < rows;

    const Line line = line_of(is_real ? row : 0);
    const auto value = line.value(own);
    const Key key = key_of(value, pass.is_descending);
    keys[threadIdx.x] = key;
    __syncthreads();
    if (!is_real) return;

    u32 rank = 0;
    for (u32 other = 0; other < length; ++other) {
      const Key other_key = keys[row_in_block * length + other];
      rank += other < own ? other_key <= key : other_key < key;
    }
    if (rank < pass.kept) line.write(rank, value, line.position(own));
  }
};

}  // namespace ks::sort
