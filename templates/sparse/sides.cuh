// Takes right-hand sides into the units of the factors, and solutions out of them.
#pragma once

#include "sparse/assess.cuh"

namespace ks::linalg {

// A block takes one right-hand side. It weights it, and scales it so that no step overflows.
template <class T, int THREADS>
struct ScaleSides {
  using Block = Team<THREADS>;

  Pattern pattern;
  Values<T> values;
  // Any rows of `scaled` past those of `b` are the damping's, and get zeros.
  Batch<T> b, scaled;
  Batch<Real<T>> side_scales;

  KS_FN void run() const {
    const u32 item = blockIdx.x / b.first.columns;
    const u32 side = blockIdx.x % b.first.columns;
    const Line<T> given = b.at(item).column(side);
    const Line<T> out = scaled.at(item).column(side);
    Block::for_rows(out.length,
                    [&](i32 i) { out[i] = i < given.length ? values.weighted(item, i, given[i]) : T{}; });

    const Real<T> scale = balancing_scale(largest<Block>(out));
    Block::for_rows(given.length, [&](i32 i) { out[i] = times(times(out[i], scale), row_scale(item, i)); });
    if (threadIdx.x == 0) side_scales.line(item)[side] = scale;
    if (!pattern.is_adjoint && values.is_damping_dominant(item)) move_to_damping(item, out, given.length);
  }

  // [b; 0] and [0; A^H b / damping] have one solution. Reflections would find a small one from the first as a
  // difference of large terms.
  KS_FN void move_to_damping(u32 item, Line<T> side, i32 rows_of_a) const {
    const Line<T> entries = values.entries.line(item);
    __syncthreads();
    Block::for_rows(side.length - rows_of_a, [&](i32 column) {
      T sum{};
      // A column's last entry is the damping.
      for (i32 k = pattern.column_starts[column]; k < pattern.column_starts[column + 1] - 1; ++k)
        sum = mul_add(conj(over(entries[k], values.damping)), side[pattern.entry_rows[k]], sum);
      side[rows_of_a + column] = sum;
    });
    __syncthreads();
    Block::for_rows(rows_of_a, [&](i32 i) { side[i] = T{}; });
  }

  // If A's adjoint is factored, it is A's rows that have been scaled.
  KS_FN Real<T> row_scale(u32 item, i32 row) const {
    if (!pattern.is_adjoint) return 1;
    return values.lengths.line(item)[row] == 0 ? 0
                                               : values.scales.line(item)[row] / values.overall_scale(item);
  }
};

// A thread takes an element of x. The first of each item also hands on what is known of the item.
template <class T, int THREADS>
struct UnscaleSolutions {
  Pattern pattern;
  Values<T> values;
  Batch<T> scaled, x;
  Batch<Real<T>> side_scales;
  Verdicts<T> known, told;

  KS_FN void run() const {
    const u32 blocks = gridDim.x / x.items;
    const u32 item = blockIdx.x / blocks;
    const i64 number = i64(blockIdx.x % blocks) * THREADS + threadIdx.x;
    if (number == 0) {
      *told.rank[item] = *known.rank[item];
      *told.status[item] = *known.status[item];
      *told.condition[item] = *known.condition[item];
    }
    if (number >= i64(x.first.rows) * x.first.columns) return;

    const i32 row = number / x.first.columns;
    const i32 side = number % x.first.columns;
    const Real<T> scale = pattern.is_adjoint ? values.overall_scale(item) : values.scales.line(item)[row];
    const Real<T> side_scale = side_scales.line(item)[side];
    const Line<T> found = scaled.at(item).column(side);
    const bool is_swamped = pattern.is_adjoint && values.is_damping_dominant(item);
    const T unknown = is_swamped ? from_damping(item, row, found.trailing(x.first.rows)) : found[row];
    // If both move it the same way their ratio may be out of range, and otherwise the first step may be.
    const bool are_opposed = (scale < 1) == (side_scale < 1);
    x.at(item)(row, side) =
        are_opposed ? times(unknown, scale / side_scale) : over(times(unknown, scale), side_scale);
  }

  // A wide A's x is A^H / damping times the damping's unknowns, which no cancellation has spoilt.
  KS_FN T from_damping(u32 item, i32 row, Line<T> unknowns) const {
    T sum{};
    for (i32 k = pattern.row_starts[row]; k < pattern.row_starts[row + 1]; ++k) {
      const Term term = pattern.terms[k];
      sum = mul_add(over(values.entries.line(item)[term.entry], values.damping), unknowns[term.column], sum);
    }
    return sum;
  }
};

}  // namespace ks::linalg
