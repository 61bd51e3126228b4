// Solves with R from the root down, or with its adjoint from the leaves up. A dead pivot's unknown is zero.
#pragma once

#include "sparse/tree.cuh"

namespace ks::linalg {

// For one warp, of which lane j has the value of a strip's column j. `r` is the rows of the strip's own
// pivots. Those lanes get their unknowns, and with the ADJOINT the others lose what these account for.
template <bool ADJOINT, class T>
KS_FN T solve_triangle(Matrix<T> r, T value) {
  const i32 own = lane();
  const Real<T> diagonal = own < r.rows ? re(r(own, own)) : 0;
  T line[STRIP];
  Cursor<T> from = ADJOINT ? r.column(own) : r.row(own);
  KS_GPU_UNROLL
  for (T& element : line) element = conj_if(ADJOINT, from.read(1));
  KS_GPU_UNROLL
  for (int step = 0; step < STRIP; ++step) {
    const i32 j = ADJOINT ? step : STRIP - 1 - step;
    if (j >= (ADJOINT ? r.rows : r.columns)) continue;
    if (own == j && j < r.rows) value = diagonal == 0 ? T{} : over(value, diagonal);
    const T known = Lanes<T>{value}[j];
    if (ADJOINT ? own > j : own < least(j, r.rows)) value = mul_add(-line[j], known, value);
  }
  return value;
}

// A block takes one front and one right-hand side.
template <class T, int WARPS, bool ADJOINT>
struct Substitute {
  using Block = Team<WARPS * WARP_SIZE>;

  Tree tree;
  Factors<T> factors;
  Span fronts;
  // R x = b has a row of b for each row of A, and R^H x = b a row of x, of which it writes only the live
  // ones.
  Batch<T> b, x;
  // For the adjoint: at each column of each front, its unknown if it is a pivot, else what is owed to it.
  Batch<T> carried;

  KS_FN void run() const {
    const u32 sides = x.first.columns, side = blockIdx.x % sides, task = blockIdx.x / sides;
    const u32 item = task % x.items;
    const Front front = tree.fronts[fronts.first + task / x.items];
    if constexpr (ADJOINT) {
      forward(item, front, b.at(item).column(side), x.at(item).column(side), carried.at(item).column(side));
    } else {
      backward(item, front, b.at(item).column(side), x.at(item).column(side));
    }
  }

  KS_FN void backward(u32 item, const Front& front, Line<T> given, Line<T> unknowns) const {
    __shared__ T known[STRIP];
    const i32* const columns = tree.columns + front.columns.first;
    Block::for_rows(front.pivots, [&](i32 i) {
      const i32 row = factors.pivot_rows[item][columns[i]];
      unknowns[columns[i]] = row < 0 ? T{} : given[row];
    });
    for (i32 number = front.strips.end - 1; number >= front.strips.first; --number) {
      const Strip& strip = tree.strips[number];
      const Matrix<T> r = factors.r_of(item, front, strip), triangle = r.from(strip.left, 0);
      const i32 j = threadIdx.x, column = j < r.columns ? columns[strip.left + j] : 0;
      __syncthreads();
      if (j < i32(WARP_SIZE)) {
        T value = j < r.columns ? unknowns[column] : T{};
        if (triangle.rows > 0) value = solve_triangle<false>(triangle, value);
        if (j < triangle.rows) unknowns[column] = value;
        if (j < STRIP) known[j] = value;
      }
      __syncthreads();
      Block::for_rows(least(r.rows, strip.left), [&](i32 i) {
        T& unknown = unknowns[columns[i]];
        T sum = unknown;
        Cursor<T> row = r.row(i);
        KS_GPU_UNROLL
        for (const T& factor : known) sum = mul_add(-row.read(1), factor, sum);
        unknown = sum;
      });
    }
  }

  KS_FN void forward(u32 item, const Front& front, Line<T> given, Line<T> unknowns, Line<T> all) const {
    using Adders = Team<Block::SIZE / STRIP, STRIP>;
    __shared__ T owed[STRIP];
    const Line<T> own = all.from(front.columns.first);
    for (i32 number = front.strips.first; number < front.strips.end; ++number) {
      const Strip strip = tree.strips[number];
      const Matrix<T> r = factors.r_of(item, front, strip), triangle = r.from(strip.left, 0);
      const Line<T> above = r.until(strip.left, STRIP).column(Adders::column());
      T sum{};
      Adders::for_rows(strip.links.length(), [&](i32 i) {
        const Link link = tree.links[strip.links.first + i];
        if (link.to == strip.left + Adders::column())
          sum = sum + all[tree.fronts[link.child].columns.first + link.from];
      });
      for (i32 i = Adders::row(); i < above.length; i += Adders::DOWN)
        sum = mul_add(-conj(above[i]), own[i], sum);
      sum = Adders::sum(sum);
      if (Adders::row() == 0) owed[Adders::column()] = sum;
      __syncthreads();

      const i32 j = threadIdx.x;
      if (j < i32(WARP_SIZE)) {
        const i32 column = j < triangle.rows ? tree.columns[front.columns.first + strip.left + j] : -1;
        T value = (j < STRIP ? owed[j] : T{}) + (column < 0 ? T{} : given[column]);
        if (triangle.rows > 0) value = solve_triangle<true>(triangle, value);
        if (j < r.columns) own[strip.left + j] = value;
        const i32 row = column < 0 ? -1 : factors.pivot_rows[item][column];
        if (row >= 0) unknowns[row] = value;
      }
      __syncthreads();
    }
  }
};

}  // namespace ks::linalg
