// Takes one triangle out of packed factors.
#pragma once

#include "linalg/matrix.cuh"
#include "prelude/block.cuh"

namespace ks::linalg {

// Writes R with zeros below it, or else V with its unit diagonal. Where `packed` ends, V is the identity.
template <class T, int THREADS>
struct Extract {
  Batch<T> packed, out;
  i32 upper;
  // Whether neighbouring threads take neighbouring columns.
  i32 by_rows;

  KS_FN void run() const {
    const i64 inner = by_rows ? out.first.columns : out.first.rows,
              area = i64(out.first.rows) * out.first.columns;
    for (i64 at = i64(blockIdx.x) * THREADS + threadIdx.x; at < area * out.items;
         at += i64(gridDim.x) * THREADS) {
      const i64 item = at / area;
      const i32 near = at % area % inner, far = at % area / inner;
      const i32 i = by_rows ? far : near, j = by_rows ? near : far;
      const bool is_stored = upper ? i <= j : i > j;
      out[item](i, j) = is_stored ? packed[item].column(j).or_zero(i) : from_real<T>(i == j);
    }
  }
};

}  // namespace ks::linalg
