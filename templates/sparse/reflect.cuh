// Applies the reflectors of fronts to the rows of a dense matrix.
#pragma once

#include "linalg/larfb.cuh"
#include "sparse/tree.cuh"

namespace ks::linalg {

// codegen/src/linalg/sparse/fronts.rs sizes its shared memory.
template <class T, int WARPS>
using StripReflectors = BlockReflectors<T, STRIP, IS_COMPLEX<T> ? 4 : 8, WARPS, 1>;

// Multiplies a front's rows, in a strip of `c`, by the reflectors of one of its strips.
template <class T, int WARPS>
KS_FN void apply_panel(StripReflectors<T, WARPS> form, const Factors<T>& factors, i64 item, i64 offset,
                       Panel panel, Matrix<T> c) {
  if (panel.count == 0) return;
  form.apply(factors.v(item, offset, panel), factors.t(item, offset, panel), 1,
             c.leading(panel.rows.end, STRIP).trailing(panel.rows.first, 0));
}

// A block takes one front and one strip of `c`. The fronts of a level share no row.
template <class T, int WARPS>
struct ReflectFronts {
  using Block = Team<WARPS * WARP_SIZE>;

  Tree tree;
  Factors<T> factors;
  Span fronts;
  // `gathered` has as many columns as `c`, and a row for each source of these fronts.
  Batch<T> c, gathered;
  StripReflectors<T, WARPS> form;

  KS_FN void run() const {
    const u32 tiles = ceil_div(c.first.columns, STRIP);
    const u32 task = blockIdx.x / tiles;
    const u32 item = task % c.items;
    const i32 number = fronts.first + task / c.items;
    const i32 left = blockIdx.x % tiles * STRIP;
    const Front front = tree.fronts[number];
    const i32* const rows = factors.rows[item] + front.sources.first;
    const Matrix<T> whole = c.at(item).trailing(0, left);
    const Matrix<T> own = gathered.at(item)
                              .trailing(front.sources.first - tree.fronts[fronts.first].sources.first, left)
                              .leading(factors.outcomes[item][number].rows, STRIP);

    for (i32 j = 0; j < own.columns; ++j)
      Block::for_rows(own.rows, [&](i32 i) { own(i, j) = whole(rows[i], j); });
    for (i32 step = 0; step < front.strips.length(); ++step) {
      const i32 strip = form.adjoint ? front.strips.first + step : front.strips.end - 1 - step;
      apply_panel(form, factors, item, tree.strips[strip].reflectors, factors.panels[item][strip], own);
    }
    __syncthreads();
    for (i32 j = 0; j < own.columns; ++j)
      Block::for_rows(own.rows, [&](i32 i) { whole(rows[i], j) = own(i, j); });
  }
};

}  // namespace ks::linalg
