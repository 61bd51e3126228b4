// Takes one triangle out of packed factors.
#pragma once

#include "linalg/matrix.cuh"
#include "prelude/block.cuh"

namespace ks::linalg {

// SIGNS is a diagonal matrix with the signs of R's diagonal. Where `packed` ends, it and V are the identity.
enum class Part : i32 { V, R, SIGNS };

template <class T, int THREADS>
struct Extract {
  Batch<T> packed, out;
  Part part;
  // Whether neighbouring threads take neighbouring columns.
  i32 by_rows;

  KS_FN void run() const {
    const i64 inner = by_rows ? out.first.columns : out.first.rows;
    const i64 area = i64(out.first.rows) * out.first.columns;
    for (i64 at = i64(blockIdx.x) * THREADS + threadIdx.x; at < area * out.items;
         at += i64(gridDim.x) * THREADS) {
      const i64 item = at / area;
      const i32 near = at % area % inner;
      const i32 far = at % area / inner;
      const i32 i = by_rows ? far : near;
      const i32 j = by_rows ? near : far;
      out[item](i, j) = element(packed[item].column(j), i, j);
    }
  }

  KS_FN T element(Line<T> column, i32 i, i32 j) const {
    if (part == Part::SIGNS) return T(i != j ? 0 : re(column.or_zero(i)) < 0 ? -1 : 1);
    return (part == Part::R) == (i <= j) ? column.or_zero(i) : T(i == j);
  }
};

}  // namespace ks::linalg
