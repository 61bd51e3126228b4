// Reads a problem as the caller gave it: weighting its rows, adding those that damp it, and balancing it.
#pragma once

#include "linalg/lstsq/units.cuh"
#include "linalg/norms.cuh"
#ifndef __CUDACC_RTC__
#include "prelude/host/atomics.cuh"
#endif

namespace ks::linalg {

// A product that may be out of range, so it is formed only once it is balanced.
template <class T>
struct Entry {
  T value;
  f64 factor;

  KS_FN i32 exponent() const {
    const f64 size = greater_size(Real<T>(0), value);
    if (factor == 0) return 0;
    if (!real::is_finite(size) || !real::is_finite(factor)) return NOT_FINITE_COLUMN;
    return size == 0 ? 0 : EXPONENT_BIAS + ::ilogb(size) + factor_exponent();
  }

  // A column that is not finite turns to zeros, as its exponent tells of it.
  KS_FN T balanced(i32 column_exponent) const {
    if (factor == 0 || column_exponent == NOT_FINITE_COLUMN) return T{};
    const i32 own = factor_exponent();
    const T moved = shifted(value, own + EXPONENT_BIAS - column_exponent);
    return factor == 1 ? moved : times(moved, real::scalbn(factor, -own));
  }

  KS_FN i32 factor_exponent() const { return factor == 1 ? 0 : ::ilogb(factor); }
};

// The matrices [damping I; sqrt(weights) given]. With the damping on top, Householder's method stays accurate
// however far it outweighs the rest.
template <class T>
struct Source {
  Batch<T> given;
  // It has no items if there are no weights.
  Batch<Real<T>> weights;
  f64 damping;
  i64 damped_rows;

  KS_FN i32 rows() const { return damped_rows + given.first.rows; }

  // Past the last row there are zeros.
  KS_FN Entry<T> operator()(u32 item, i32 i, i32 j) const {
    if (i < damped_rows) return {T(i == j), damping};
    const i32 row = i - damped_rows;
    const f64 root = weights.items == 0 ? 1 : real::sqrt(f64(weights.line(item).or_zero(row)));
    return {given[item].column(j).or_zero(row), root};
  }
};

// A run of rows in one column. A warp has LANES rows of neighbouring columns, which suits either order in
// memory.
template <int LANES, int ROWS>
struct Run {
  using Team = linalg::Team<LANES>;
  static constexpr int AHEAD = 4;

  u32 item;
  i32 column, first, end;

  KS_FN Run(i32 rows, u32 columns) {
    const u32 runs = ceil_div(rows, ROWS);
    const u32 run = Team::in_grid() / columns;
    item = run / runs;
    column = Team::in_grid() % columns;
    first = run % runs * ROWS;
    end = least(first + ROWS, rows);
  }

  // Visits this thread's rows, and a few past the last, with their entries.
  template <class T, class Visit>
  KS_FN void read(const Source<T>& source, Visit visit) const {
    for (i32 top = first + Team::row(); top < end; top += AHEAD * LANES) {
      Entry<T> entries[AHEAD];
      KS_GPU_UNROLL
      for (int k = 0; k < AHEAD; ++k) entries[k] = source(item, top + k * LANES, column);
      KS_GPU_UNROLL
      for (int k = 0; k < AHEAD; ++k) visit(top + k * LANES, entries[k]);
    }
  }
};

// Finds each column's exponent. They start as zeros.
template <class T, int LANES, int ROWS>
struct MeasureColumns {
  using Team = linalg::Team<LANES>;

  Source<T> source;
  Batch<i32> exponents;

  KS_FN void run() const {
    const Run<LANES, ROWS> own(source.rows(), source.given.first.columns);
    i32 exponent = 0;
    own.read(source, [&](i32, Entry<T> entry) { exponent = higher(exponent, entry.exponent()); });
    exponent = Team::reduce(exponent, higher);
    if (Team::member() > 0 || own.item >= exponents.items) return;
    // Most runs of a tall column have nothing to add, and would only queue for its address.
    i32* const highest = &exponents.line(own.item)[own.column];
    if (exponent > *static_cast<volatile i32*>(highest)) atomicMax(highest, exponent);
  }
};

// Writes the balanced columns, and zeros in any further rows.
template <class T, int LANES, int ROWS>
struct BalanceColumns {
  Source<T> source;
  Batch<i32> exponents;
  Batch<T> out;

  KS_FN void run() const {
    const Run<LANES, ROWS> own(out.first.rows, out.first.columns);
    if (own.item >= out.items) return;
    const i32 exponent = exponents.line(own.item)[own.column];
    const Line<T> column = out[own.item].column(own.column);
    own.read(source, [&](i32 i, Entry<T> entry) { column.set_if_present(i, entry.balanced(exponent)); });
  }
};

// The weighted b - A x, balanced as b is, from the balanced solutions `y`. A thread takes each element.
template <class T>
struct FindMisfit {
  Source<T> a, b;
  Batch<i32> a_exponents, b_exponents;
  Batch<T> y, out;

  KS_FN void run() const {
    const i64 at = i64(blockIdx.x) * blockDim.x + threadIdx.x;
    const i32 row = at % out.first.rows;
    const i32 side = at / out.first.rows % out.first.columns;
    const i64 item = at / out.first.rows / out.first.columns;
    if (item >= out.items) return;
    const Line<T> solution = y[item].column(side);
    T misfit = b(item, row, side).balanced(b_exponents.line(item)[side]);
    for (i32 j = 0; j < solution.length; ++j)
      misfit = mul_add(a(item, row, j).balanced(a_exponents.line(item)[j]), -solution[j], misfit);
    out[item](row, side) = misfit;
  }
};

// Replaces each residual that is not NaN by the length of that misfit, in the user's units.
template <class T, int THREADS>
struct MeasureMisfit {
  using Team = linalg::Team<THREADS>;

  Batch<T> misfit;
  Batch<i32> b_exponents;
  Batch<Real<T>> residual;

  KS_FN void run() const {
    const u32 item = Team::in_grid() / misfit.first.columns;
    const u32 side = Team::in_grid() % misfit.first.columns;
    if (item >= misfit.items) return;
    const Real<T> found = length<Team>(misfit[item].column(side));
    Real<T>& out = residual.line(item)[side];
    if (Team::member() == 0 && out == out) out = shifted(found, b_exponents.line(item)[side] - EXPONENT_BIAS);
  }
};

}  // namespace ks::linalg
