// Solves with R from the root down, or with its adjoint from the leaves up. A dead pivot's unknown is zero.
#pragma once

#include "sparse/tree.cuh"

namespace ks::linalg {

// One unknown of several right-hand sides.
template <class T, int COUNT>
struct Sides {
  T at[COUNT];
};

// A probe is a random right-hand side, whose solution shows where R is nearly singular. It has mean 0 and
// variance 1, and is the same every time.
KS_FN f32 probe(u32 column, u32 number) {
  constexpr u64 ODD = 0x9e3779b97f4a7c15;
  u64 bits = (u64(number) << 32 | column) + 1;
  for (int round = 0; round < 3; ++round) bits = (bits ^ bits >> 29) * ODD;
  constexpr f32 ROOT_OF_3 = 1.7320508f;
  return f32(i32(bits >> 32)) * (ROOT_OF_3 * 0x1p-31f);
}

// A probe's solution stops here, as an infinity would spread NaN to columns that have nothing to do with it.
template <class T>
KS_FN T saturated(T x) {
  constexpr Real<T> MOST = 0x1p100;
  return from_parts<T>(real::clamp(re(x), -MOST, MOST), real::clamp(im(x), -MOST, MOST));
}

// For one warp, of which lane j has the values of a strip's column j. `r` is the rows of the strip's own
// pivots. Those lanes get their unknowns, and with the ADJOINT the others lose what these account for.
template <bool ADJOINT, class T, int COUNT>
KS_FN void solve_triangle(Matrix<T> r, Sides<T, COUNT>& values, i32 first_probe) {
  const i32 own = lane();
  const Real<T> diagonal = own < r.rows ? re(r(own, own)) : 0;
  const Real<T> reciprocal = 1 / diagonal;
  T line[STRIP];
  Cursor<T> from = ADJOINT ? r.column(own) : r.row(own);
  KS_GPU_UNROLL
  for (T& element : line) element = conj_if(ADJOINT, from.read(1));
  KS_GPU_UNROLL
  for (int step = 0; step < STRIP; ++step) {
    const i32 j = ADJOINT ? step : STRIP - 1 - step;
    if (j >= (ADJOINT ? r.rows : r.columns)) continue;
    if (own == j && j < r.rows) {
      KS_GPU_UNROLL
      for (int k = 0; k < COUNT; ++k) {
        const T unknown = diagonal == 0 ? T{} : times(values.at[k], reciprocal);
        values.at[k] = k < first_probe ? unknown : saturated(unknown);
      }
    }
    const Sides<T, COUNT> known = Lanes<Sides<T, COUNT>>{values}[j];
    if (ADJOINT ? own > j : own < least(j, r.rows)) {
      KS_GPU_UNROLL
      for (int k = 0; k < COUNT; ++k) values.at[k] = mul_add(-line[j], known.at[k], values.at[k]);
    }
  }
}

// A block takes one front and up to COUNT right-hand sides, which share each read of R.
template <class T, int WARPS, int COUNT>
struct BackSubstitute {
  using Block = Team<WARPS * WARP_SIZE>;
  using Row = Sides<T, COUNT>;

  Tree tree;
  Factors<T> factors;
  Span fronts;
  // `b` has a row for each row of M. Any further columns of `x` are probes.
  Batch<T> b, x;

  KS_FN void run() const {
    const u32 groups = ceil_div(x.first.columns, COUNT);
    const i32 first_side = blockIdx.x % groups * COUNT;
    const u32 task = blockIdx.x / groups;
    const u32 item = task % x.items;
    const Front front = tree.fronts[fronts.first + task / x.items];
    const Matrix<T> given = b.at(item).trailing(0, first_side);
    const Matrix<T> unknowns = x.at(item).trailing(0, first_side).leading(x.first.rows, COUNT);

    Block::for_rows(front.pivots, [&](i32 i) {
      const i32 column = tree.columns[front.columns.first + i];
      const i32 row = factors.pivot_rows[item][column];
      for (i32 k = 0; k < unknowns.columns; ++k)
        unknowns(column, k) = row < 0             ? T{}
                              : k < given.columns ? given(row, k)
                                                  : T(probe(column, k - given.columns));
    });
    for (i32 number = front.strips.end - 1; number >= front.strips.first; --number)
      solve_strip(item, front, tree.strips[number], unknowns, given.columns);
  }

  // Finds a strip's unknowns, and takes what they account for from the pivots to its left.
  KS_FN void solve_strip(u32 item, const Front& front, const Strip& strip, Matrix<T> unknowns,
                         i32 first_probe) const {
    __shared__ Row known[STRIP];
    const i32* const columns = tree.columns + front.columns.first;
    const Matrix<T> r = factors.r_of(item, front, strip);
    const Matrix<T> triangle = r.trailing(strip.left, 0);
    const i32 j = threadIdx.x;
    const i32 column = j < r.columns ? columns[strip.left + j] : unknowns.rows;
    __syncthreads();
    if (j < i32(WARP_SIZE)) {
      Row values = load(unknowns.row(column));
      if (triangle.rows > 0) solve_triangle<false>(triangle, values, first_probe);
      if (j < triangle.rows) store(unknowns.row(column), values);
      if (j < STRIP) known[j] = values;
    }
    __syncthreads();
    Block::for_rows(least(r.rows, strip.left), [&](i32 i) {
      const Line<T> own = unknowns.row(columns[i]);
      Row sums = load(own);
      Cursor<T> row = r.row(i);
      KS_GPU_UNROLL
      for (const Row& solved : known) {
        const T factor = -row.read(1);
        KS_GPU_UNROLL
        for (int k = 0; k < COUNT; ++k) sums.at[k] = mul_add(factor, solved.at[k], sums.at[k]);
      }
      store(own, sums);
    });
  }

  static KS_FN Row load(Line<T> from) {
    Row values;
    KS_GPU_UNROLL
    for (int k = 0; k < COUNT; ++k) values.at[k] = from.or_zero(k);
    return values;
  }

  static KS_FN void store(Line<T> to, const Row& values) {
    KS_GPU_UNROLL
    for (int k = 0; k < COUNT; ++k) to.set_if_present(k, values.at[k]);
  }
};

// A block takes one front and one right-hand side.
template <class T, int WARPS>
struct ForwardSubstitute {
  using Block = Team<WARPS * WARP_SIZE>;

  Tree tree;
  Factors<T> factors;
  Span fronts;
  // `x` has a row for each row of M, of which only the live columns' are written.
  Batch<T> b, x;
  // At each column of each front: its unknown if it is a pivot, else what is owed to it.
  Batch<T> carried;

  KS_FN void run() const {
    const u32 side = blockIdx.x % x.first.columns;
    const u32 task = blockIdx.x / x.first.columns;
    const u32 item = task % x.items;
    const Front front = tree.fronts[fronts.first + task / x.items];
    solve(item, front, b.at(item).column(side), x.at(item).column(side), carried.at(item).column(side));
  }

  KS_FN void solve(u32 item, const Front& front, Line<T> given, Line<T> unknowns, Line<T> all) const {
    using Adders = Team<Block::SIZE / STRIP, STRIP>;
    __shared__ T owed[STRIP];
    const Line<T> own = all.trailing(front.columns.first);
    for (i32 number = front.strips.first; number < front.strips.end; ++number) {
      const Strip strip = tree.strips[number];
      const Matrix<T> r = factors.r_of(item, front, strip);
      const Matrix<T> triangle = r.trailing(strip.left, 0);
      const Line<T> above = r.leading(strip.left, STRIP).column(Adders::column());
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
        Sides<T, 1> sides{(j < STRIP ? owed[j] : T{}) + (column < 0 ? T{} : given[column])};
        if (triangle.rows > 0) solve_triangle<true>(triangle, sides, 1);
        const T value = sides.at[0];
        if (j < r.columns) own[strip.left + j] = value;
        const i32 row = column < 0 ? DEAD : factors.pivot_rows[item][column];
        if (row >= 0) unknowns[row] = value;
      }
      __syncthreads();
    }
  }
};

}  // namespace ks::linalg
