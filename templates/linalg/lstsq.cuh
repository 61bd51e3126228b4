// Least squares, once a plain QR has reduced A to R and each b to c = Q^H b.
#pragma once

#include "linalg/norms.cuh"
#include "linalg/status.cuh"
#include "linalg/unblocked.cuh"
#ifndef __CUDACC_RTC__
#include "prelude/host/atomics.cuh"
#endif

namespace ks::linalg {

// Of an R that is not finite.
constexpr i32 NO_RANK = -1;

// Overwrites y with its solution under an upper triangle whose diagonal is real, or under its adjoint.
template <class Team, bool ADJOINT, class T>
KS_FN void substitute(Matrix<T> upper, Line<T> y) {
  for (i32 left = y.length; left > 0; --left) {
    const i32 j = ADJOINT ? y.length - left : left - 1;
    Team::sync();
    const T known = over(y[j], re(upper(j, j)));
    Team::sync();
    if (Team::member() == 0) y[j] = known;
    Team::for_rows(left - 1, [&](i32 other) {
      const i32 i = ADJOINT ? j + 1 + other : other;
      y[i] = mul_add(ADJOINT ? conj(upper(j, i)) : upper(i, j), -known, y[i]);
    });
  }
  Team::sync();
}

// R P = Q2 R2 by column pivoting, unless R plainly has full rank and `is_pivoted` is 0. If R2 has fewer good
// rows than columns, their adjoint is Q3 R3.
template <class T>
struct Decomposition {
  Batch<T> pivoted, pivoted_tau, adjoint, adjoint_tau;
  Batch<i32> order, rank, is_pivoted;
};

// Finds the decomposition of each R, which `pivoted` starts with in its upper triangle.
template <class T, int DOWN, int ACROSS>
struct RevealRank {
  using Team = linalg::Team<DOWN, ACROSS>;
  using Flat = typename Team::Flat;
  using R = Real<T>;

  Decomposition<T> of;
  // Both are relative to the first pivot: see `counts`.
  f64 tolerance, rounding;

  struct Pivot {
    R squares;
    i32 column;
  };

  KS_FN void run() const {
    const u32 item = Team::in_grid();
    if (item >= of.rank.items) return;
    const Matrix<T> r = of.pivoted[item];
    const Line<T> scratch = of.adjoint.line(item);
    const R size = largest_above(r, 1), scale = balancing_scale(size);
    i32 rank = real::is_finite(size) ? r.columns : NO_RANK;
    const bool pivots =
        rank != NO_RANK && (r.rows < r.columns || !(has_plainly_full_rank(r, scale, scratch) ||
                                                    has_full_rank(r, scale, of.adjoint[item])));
    if (pivots) {
      factor_with_pivoting(r, of.pivoted_tau.line(item), of.order.line(item), scale);
      for (rank = 0; rank < r.rows && counts(r, rank, scratch);) ++rank;
      if (rank < r.columns)
        factor_adjoint(r, of.adjoint[item].until(r.columns, rank), of.adjoint_tau.line(item));
    }
    if (Team::member() == 0) of.rank.line(item)[0] = rank, of.is_pivoted.line(item)[0] = pivots;
  }

  // Of the elements that are less than `depth` below the diagonal.
  static KS_FN R largest_above(Matrix<T> r, i32 depth) {
    R size = 0;
    for (i32 j = Team::column(); j < r.columns; j += ACROSS)
      Team::for_rows(j + least(depth, r.rows - j), [&](i32 i) { size = greatest(size, r(i, j)); });
    return Flat::max(size);
  }

  // Substituting with magnitudes, so that nothing cancels, bounds the row sums of the scaled R's inverse. As
  // that R's parts are under 4, no pivot can be less than 1 / (6 n bound) of the first.
  KS_FN bool has_plainly_full_rank(Matrix<T> r, R scale, Line<T> sums) const {
    const auto magnitude = [&](T x) { return real::abs(re(x)) * scale + real::abs(im(x)) * scale; };
    Flat::for_rows(r.columns, [&](i32 i) { sums[i] = T(1); });
    R bound = 0;
    for (i32 j = r.columns - 1; j >= 0; --j) {
      Team::sync();
      const R known = re(sums[j]) / magnitude(r(j, j));
      Flat::for_rows(j, [&](i32 i) { sums[i] = T(re(sums[i]) + magnitude(r(i, j)) * known); });
      bound = greatest(bound, known);
    }
    return 6.0 * r.columns * bound * real::max(tolerance, rounding) < 1;
  }

  // That bound grows quickly with the order, unless R's diagonal dominates. No pivot is less than the
  // reciprocal of the inverse's Frobenius norm either, and a thread can find each row of the inverse by
  // itself.
  KS_FN bool has_full_rank(Matrix<T> r, R scale, Matrix<T> inverse) const {
    R inverse_squares = 0, longest_squares = 0;
    Team::sync();
    Flat::for_rows(r.rows, [&](i32 i) {
      // A warp's rows start together, so that it reads each element of R once.
      const i32 first = i - Flat::member() % WARP_SIZE;
      for (i32 j = first; j < r.columns; ++j) {
        T sum = T(i == j);
        for (i32 k = first; k < j; ++k) sum = mul_add(-inverse(i, k), times(r(k, j), scale), sum);
        inverse(i, j) = over(sum, re(r(j, j)) * scale);
        inverse_squares = add_square(inverse_squares, inverse(i, j));
      }
      longest_squares =
          greatest(longest_squares, scaled_squares<linalg::Team<1>>(r.column(i).until(i + 1), scale));
    });
    const f64 condition = real::sqrt(f64(Flat::sum(inverse_squares)) * Flat::max(longest_squares));
    Team::sync();
    // Doubled for the inverse's own rounding.
    return 2 * condition * real::max(tolerance, rounding) < 1;
  }

  static KS_FN void factor_with_pivoting(Matrix<T> r, Line<T> taus, Line<i32> order, R scale) {
    for (i32 j = Team::column(); j < r.rows; j += ACROSS)
      Team::for_rows(r.rows - j - 1, [&](i32 below) { r(j + 1 + below, j) = T{}; });
    Flat::for_rows(r.columns, [&](i32 j) { order[j] = j; });
    Team::sync();
    for (i32 j = 0; j < r.rows; ++j) {
      const Matrix<T> rest = r.from(j, j);
      Pivot longest = longest_column(rest, scale);
      if (!is_safe_sum(longest.squares)) {
        scale = balancing_scale(largest_above(rest, rest.rows));
        longest = longest_column(rest, scale);
      }
      const i32 pivot = j + longest.column;
      Team::sync();
      if (pivot != j) {
        Flat::for_rows(r.rows, [&](i32 i) { swap(r(i, j), r(i, pivot)); });
        if (Team::member() == 0) swap(order[j], order[pivot]);
        Team::sync();
      }
      eliminate<Team>(r, taus, j);
    }
  }

  template <class V>
  static KS_FN void swap(V& a, V& b) {
    const V first = a;
    a = b, b = first;
  }

  // Lengths are summed afresh, as downdating them loses the small ones that decide the rank.
  static KS_FN Pivot longest_column(Matrix<T> rest, R scale) {
    const auto longer = [](Pivot a, Pivot b) {
      return b.squares > a.squares || (b.squares == a.squares && b.column < a.column) ? b : a;
    };
    Pivot best = {0, 0};
    for (i32 j = Team::column(); j - Team::column() < rest.columns; j += ACROSS)
      best = longer(best, {scaled_squares<Team>(rest.column(j), scale), j});
    return Flat::reduce(best, longer);
  }

  // Whether pivot k adds to the rank. One that is over the tolerance, yet as small as the first pivot's
  // rounding, must also be over the rounding of the columns whose combination leaves it.
  KS_FN bool counts(Matrix<T> r, i32 k, Line<T> scratch) const {
    const f64 pivot = real::abs(re(r(k, k))), ratio = pivot / real::abs(re(r(0, 0)));
    if (!(ratio > tolerance)) return false;
    if (ratio > rounding) return true;
    Flat::for_rows(k, [&](i32 i) { scratch[i] = r(i, k); });
    substitute<Flat, false>(r, scratch.until(k));
    f64 combined = 0;
    for (i32 j = 0; j <= k; ++j)
      combined += (j < k ? norm(scratch[j]) : 1) * length<Flat>(r.column(j).until(j + 1));
    Team::sync();
    return pivot > rounding * combined;
  }

  static KS_FN void factor_adjoint(Matrix<T> r, Matrix<T> adjoint, Line<T> taus) {
    for (i32 j = Team::column(); j < adjoint.columns; j += ACROSS)
      Team::for_rows(adjoint.rows, [&](i32 i) { adjoint(i, j) = i >= j ? conj(r(j, i)) : T{}; });
    Team::sync();
    for (i32 j = 0; j < adjoint.columns; ++j) eliminate<Team>(adjoint, taus, j);
  }
};

// A team for each right-hand side. `c` and `y` are scratch, and `status` starts as zeros.
template <class T, int THREADS>
struct SolveLeastSquares {
  using Team = linalg::Team<THREADS>;
  using R = Real<T>;

  Decomposition<T> of;
  Batch<T> c, y, x;
  Batch<R> residual;
  Batch<i32> rank, status;

  KS_FN void run() const {
    // An item with no right-hand side still has a rank.
    const u32 sides = c.first.columns > 0 ? c.first.columns : 1;
    const u32 item = Team::in_grid() / sides, side = Team::in_grid() % sides;
    if (item >= rank.items) return;
    const i32 found = of.rank.line(item)[0];
    const bool leads = Team::member() == 0, is_pivoted = of.is_pivoted.line(item)[0];
    if (leads && side == 0) rank.line(item)[0] = found == NO_RANK ? 0 : found;

    bool is_finite = found != NO_RANK;
    if (c.first.columns > 0) {
      const Line<T> solution = y[item].column(side), out = x[item].column(side);
      const R left = is_finite ? solve(item, found, is_pivoted, c[item].column(side), solution) : 0;
      is_finite = is_finite && real::is_finite(greatest(left, largest<Team>(solution)));
      const R nan = not_a_number();
      Team::for_rows(out.length, [&](i32 j) {
        if (is_finite) out[is_pivoted ? of.order.line(item)[j] : j] = solution[j];
        if (!is_finite) out[j] = from_parts<T>(nan, nan);
      });
      if (leads) residual.line(item)[side] = is_finite ? left : nan;
    }
    if (leads && !is_finite) atomicExch(&status.line(item)[0], NOT_FINITE);
  }

  // Finds the shortest solution, in the pivots' order, and returns the length of its residual.
  KS_FN R solve(u32 item, i32 found, bool is_pivoted, Line<T> right, Line<T> solution) const {
    const Matrix<T> r = of.pivoted[item], adjoint = of.adjoint[item];
    for (i32 j = 0; is_pivoted && j < r.rows; ++j) reflect(r, j, conj(of.pivoted_tau.line(item)[j]), right);
    Team::for_rows(r.columns, [&](i32 i) { solution[i] = right.until(found).or_zero(i); });
    if (found == r.columns) {
      substitute<Team, false>(r, solution);
    } else {
      substitute<Team, true>(adjoint, solution.until(found));
      for (i32 j = found - 1; j >= 0; --j) reflect(adjoint, j, of.adjoint_tau.line(item)[j], solution);
    }

    // The rows that the tolerance dropped still act on the solution.
    const Line<T> rest = right.from(found);
    Team::for_rows(r.rows - found, [&](i32 i) {
      for (i32 j = found + i; j < r.columns; ++j) rest[i] = mul_add(r(found + i, j), -solution[j], rest[i]);
    });
    return length<Team>(rest);
  }

  static KS_FN void reflect(Matrix<T> packed, i32 j, T tau, Line<T> line) {
    reflect_column<Team>(packed.column(j).from(j), tau, line.until(packed.rows).from(j));
    Team::sync();
  }
};

}  // namespace ks::linalg
