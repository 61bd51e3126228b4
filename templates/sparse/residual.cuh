// Measures b - A x with A itself, so that it is true whatever became of the rank.
#pragma once

#include "linalg/norms.cuh"
#include "linalg/status.cuh"
#include "sparse/tree.cuh"
#ifndef __CUDACC_RTC__
#include "prelude/host/atomics.cuh"
#endif

namespace ks::linalg {

struct Term {
  i32 value, column;
};

// A block takes one right-hand side. An item that has none still gets a block, for its rank and status.
template <class T, int THREADS>
struct Residual {
  using Block = Team<THREADS>;

  Batch<T> values, b, x, difference;
  Batch<Real<T>> residual;
  // The status starts as OK.
  Arrays<i32> status, rank, found_rank;
  Arrays<f64> longest;
  const i32* row_starts;
  const Term* terms;

  KS_FN void run() const {
    const u32 sides = gridDim.x / x.items, item = blockIdx.x / sides, side = blockIdx.x % sides;
    const Line<T> a = values.line(item), given = b.at(item).column(side), solution = x.at(item).column(side);
    const Line<T> left = difference.at(item).column(side);
    Block::for_rows(left.length, [&](i32 i) {
      T sum = given[i];
      for (i32 k = row_starts[i]; k < row_starts[i + 1]; ++k)
        sum = mul_add(-a[terms[k].value], solution[terms[k].column], sum);
      left[i] = sum;
    });

    Real<T> size = length<Block>(left);
    if (!real::is_finite(size) || !real::is_finite(*longest[item])) {
      size = not_a_number();
      Block::for_rows(solution.length, [&](i32 i) { solution[i] = from_parts<T>(size, size); });
      if (threadIdx.x == 0) atomicExch(status[item], NOT_FINITE);
    }
    if (threadIdx.x == 0) residual.line(item).set_if_present(side, size);
    if (threadIdx.x == 0 && side == 0) *rank[item] = *found_rank[item];
  }
};

}  // namespace ks::linalg
