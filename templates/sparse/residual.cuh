// Measures b - A x with A itself, so that it is true whatever became of the rank.
#pragma once

#include "linalg/status.cuh"
#include "sparse/values.cuh"

namespace ks::linalg {

// A block takes one right-hand side, and flags its item if that or its solution is not finite.
template <class T, int THREADS>
struct Residual {
  using Block = Team<THREADS>;

  Pattern pattern;
  Values<T> values;
  Batch<T> b, x, difference;
  Batch<Real<T>> residual;
  Arrays<i32> status;

  KS_FN void run() const {
    const u32 item = blockIdx.x / x.first.columns;
    const u32 side = blockIdx.x % x.first.columns;
    const Line<T> given = b.at(item).column(side);
    const Line<T> solution = x.at(item).column(side);
    const Line<T> left = difference.at(item).column(side).leading(given.length);
    Block::for_rows(left.length, [&](i32 i) {
      left[i] = less_row(values.weighted(item, i, given[i]), values.entries.line(item), i, solution);
    });

    Real<T> size = length<Block>(left);
    if (!real::is_finite(size) || !values.is_finite(item)) {
      size = not_a_number();
      Block::for_rows(solution.length, [&](i32 i) { solution[i] = from_parts<T>(size, size); });
      if (threadIdx.x == 0) atomicExch(status[item], NOT_FINITE);
    }
    if (threadIdx.x == 0) residual.line(item)[side] = size;
  }

  // `sum` less one row of A times x. The damping's entries lie past the end of x.
  KS_FN T less_row(T sum, Line<T> entries, i32 row, Line<T> x) const {
    if (pattern.is_adjoint) {
      for (i32 k = pattern.column_starts[row]; k < pattern.column_starts[row + 1]; ++k)
        sum = mul_add(-conj(entries[k]), x.or_zero(pattern.entry_rows[k]), sum);
    } else {
      for (i32 k = pattern.row_starts[row]; k < pattern.row_starts[row + 1]; ++k)
        sum = mul_add(-entries[pattern.terms[k].entry], x[pattern.terms[k].column], sum);
    }
    return sum;
  }
};

}  // namespace ks::linalg
