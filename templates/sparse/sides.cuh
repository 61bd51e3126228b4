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
    const T unknown = scaled.at(item)(row, side);
    // If both move it the same way their ratio may be out of range, and otherwise the first step may be.
    const bool are_opposed = (scale < 1) == (side_scale < 1);
    x.at(item)(row, side) =
        are_opposed ? times(unknown, scale / side_scale) : over(times(unknown, scale), side_scale);
  }
};

}  // namespace ks::linalg
