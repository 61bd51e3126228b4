// Checks a choice of dead columns for a whole batch, as src/sparse/item/repair.rs does for one item.
//
// Random sums of the dead columns, each over its limit, are solved for. What the live columns leave of them
// must be small, and so must the multiples that they take.
#pragma once

#include "sparse/assess.cuh"
#include "sparse/substitute.cuh"

namespace ks::linalg {

// A thread takes a row.
template <class T, int THREADS>
struct SumDead {
  Pattern pattern;
  Values<T> values;
  Arrays<i32> pivot_rows;
  Threshold dead;
  Batch<T> sums;

  KS_FN void run() const {
    const u32 blocks = gridDim.x / sums.items;
    const u32 item = blockIdx.x / blocks;
    const i32 row = blockIdx.x % blocks * THREADS + threadIdx.x;
    const Line<T> out = sums.at(item).row(row);
    for (i32 side = 0; side < out.length; ++side) {
      T sum{};
      for (i32 k = pattern.row_starts[row]; k < pattern.row_starts[row + 1]; ++k) {
        const auto [entry, column] = pattern.terms[k];
        if (pivot_rows[item][column] >= 0 || values.lengths.line(item)[column] == 0) continue;
        const T scaled = times(values.entries.line(item)[entry], values.scales.line(item)[column]);
        sum = sum + times(scaled, probe(column, side) / values.limit(dead, item, column));
      }
      out[side] = sum;
    }
  }
};

// A block takes an item, and puts it in doubt unless it passes.
template <class T, int THREADS>
struct Confirm {
  using Block = Team<THREADS>;

  Values<T> values;
  Arrays<i32> pivot_rows;
  Threshold dead;
  // Q^H times the sums, which is used up, and their solutions.
  Batch<T> reflected, multiples;
  Arrays<i32> status;
  // The most that a multiple may be, for each root of the number of dead columns.
  f64 most_gain;

  KS_FN void run() const {
    const u32 item = blockIdx.x;
    const Matrix<T> left = reflected.at(item);
    const i32 sides = left.columns;
    i32 dead_count = 0;
    f64 gain = 0;
    Block::for_rows(multiples.first.rows, [&](i32 column) {
      const i32 row = pivot_rows[item][column];
      dead_count += row < 0;
      if (row < 0) return;
      gain = greater_size(gain,
                          squares(multiples.at(item).row(column)) * square(values.limit(dead, item, column)));
      for (i32 side = 0; side < sides; ++side) left(row, side) = T{};
    });
    __syncthreads();
    f64 remainder = 0;
    Block::for_rows(left.rows, [&](i32 row) { remainder += squares(left.row(row)); });

    const bool is_spanned = Block::sum(remainder) <= sides;
    const bool is_well_chosen = Block::max(gain) <= square(most_gain) * Block::sum(dead_count) * sides;
    if (threadIdx.x == 0 && !(is_spanned && is_well_chosen)) *status[item] = NOT_CONVERGED;
  }

  static KS_FN f64 square(f64 x) { return x * x; }

  static KS_FN f64 squares(Line<T> x) {
    f64 sum = 0;
    for (i32 i = 0; i < x.length; ++i) sum = add_square(sum, convert<Wide<T>>(x[i]));
    return sum;
  }
};

}  // namespace ks::linalg
