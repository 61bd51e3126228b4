// Finds the shortest solution of each reduced problem, and returns it to the user's units.
#pragma once

#include "linalg/lstsq/decomposition.cuh"
#include "linalg/lstsq/triangle.cuh"
#ifndef __CUDACC_RTC__
#include "prelude/host/atomics.cuh"
#endif

namespace ks::linalg {

// A team for each right-hand side. If an item has several, `status` starts as zeros.
template <class T, int THREADS>
struct SolveLeastSquares {
  using Team = linalg::Team<THREADS>;
  using R = Real<T>;

  // These have one item if all share an A.
  Reduced<T> reduced;
  RankRule rule;
  Pivoted<T> pivoted;
  // The balanced Q^H b, with the length of its other rows as the last.
  Batch<T> c;
  Batch<i32> c_exponents;
  // The balanced solutions, and scratch of their shape.
  Batch<T> y, scratch;
  Batch<T> x;
  Batch<R> residual;
  Batch<i32> rank, status;
  Batch<R> condition;

  struct Fit {
    R residual;
    i32 status;
  };

  KS_FN void run() const {
    // An item with no right-hand side still has a rank.
    const u32 sides = higher(c.first.columns, 1);
    const u32 item = Team::in_grid() / sides;
    const u32 side = Team::in_grid() % sides;
    if (item >= rank.items) return;
    const u32 matrix = reduced.r.items == 1 ? 0 : item;
    const Finding found = reduced.findings[matrix];
    const i32 outcome = c.first.columns > 0 ? answer(matrix, found, item, side) : found.status;
    if (Team::member() > 0) return;

    if (side == 0) {
      rank.line(item)[0] = found.rank;
      condition.line(item).set_if_present(0, R(found.condition < 1 ? 1 : found.condition));
    }
    i32* const shared = &status.line(item)[0];
    if (sides == 1) {
      *shared = outcome;
    } else if (outcome == NOT_FINITE) {
      atomicExch(shared, outcome);
    } else if (outcome != OK) {
      atomicCAS(shared, OK, outcome);
    }
  }

  // Writes x and the residual, and returns the status.
  KS_FN i32 answer(u32 matrix, const Finding& found, u32 item, u32 side) const {
    const Line<T> right = c[item].column(side);
    const Line<T> solution = y[item].column(side);
    const Line<T> out = x[item].column(side);
    const i32 exponent = c_exponents.line(item)[side];
    Fit fit = {re(right[right.length - 1]), exponent == NOT_FINITE_COLUMN ? NOT_FINITE : found.status};
    if (fit.status != NOT_FINITE) {
      if (found.is_pivoted) {
        fit = solve_pivoted(matrix, found, right, solution, scratch[item].column(side));
      } else {
        substitute<Team, false>(reduced.r[matrix], solution, [&](i32 i) { return right[i]; });
      }
      fit.residual = shifted(fit.residual, exponent - EXPONENT_BIAS);
      R size = fit.residual;
      Team::for_rows(out.length, [&](i32 j) {
        const T value = shifted(solution[j], exponent - reduced.exponents.line(matrix)[j]);
        out[j] = value;
        size = greater_size(size, value);
      });
      if (!real::is_finite(Team::max(size))) fit.status = NOT_FINITE;
    }
    if (fit.status == NOT_FINITE) {
      fit.residual = not_a_number();
      Team::for_rows(out.length, [&](i32 j) { out[j] = from_parts<T>(fit.residual, fit.residual); });
    }
    if (Team::member() == 0) residual.line(item)[side] = fit.residual;
    return fit.status;
  }

  KS_FN Fit solve_pivoted(u32 matrix, const Finding& found, Line<T> right, Line<T> solution,
                          Line<T> work) const {
    const i32 rank = found.rank;
    i32 status = found.status;
    if (rank < solution.length && status == OK) {
      const R least_residual = project(matrix, rank, right, solution);
      solve_shortest(matrix, found, solution, work);
      // The rows that were dropped still act on the solution.
      const R residual = misfit(reduced.r[matrix], right, solution, work);
      if (rule.is_chosen || fits(matrix, found, right, solution, residual - least_residual))
        return {residual, OK};
      status = NOT_CONVERGED;
    }

    // The pivots' columns alone always fit, but are the shortest solution only at full rank.
    const R residual = project(matrix, rank, right, solution);
    substitute<Team, false>(pivoted.first[matrix], work.leading(rank), [&](i32 i) { return solution[i]; });
    const Line<i32> order = pivoted.first_order.line(matrix);
    Team::for_rows(order.length, [&](i32 at) { solution[order[at]] = work.leading(rank).or_zero(at); });
    Team::sync();
    return {residual, status};
  }

  // Writes the right-hand side of the rows that count to `out`, and returns the length of the rest.
  KS_FN R project(u32 matrix, i32 rank, Line<T> right, Line<T> out) const {
    const i32 rows = right.length - 1;
    Team::sync();
    Team::for_rows(rows, [&](i32 i) { out[i] = right[i]; });
    Team::sync();
    reflect(matrix, FIRST, rank, out.leading(rows));
    return real::c_hypot(re(right[rows]), length<Team>(out.leading(rows).trailing(rank)));
  }

  // `solution` starts as the right-hand side of the rows that count.
  KS_FN void solve_shortest(u32 matrix, const Finding& found, Line<T> solution, Line<T> work) const {
    const i32 rank = found.rank;
    const Line<i32> order = pivoted.order.line(matrix);
    const auto exponent = [&](i32 at) { return reduced.exponents.line(matrix)[order[at]]; };
    if (found.is_repivoted) reflect(matrix, SECOND, rank, solution.leading(rank));

    // A unit between the pivots' keeps both the large and the small unknowns in range.
    const i32 middle = rank > 0 ? (exponent(0) + exponent(rank - 1)) / 2 : 0;
    Team::for_rows(work.length - rank, [&](i32 i) { work[rank + i] = T{}; });
    substitute<Team, true>(pivoted.adjoint[matrix], work.leading(rank), [&](i32 i) {
      const i32 at = pivoted.position(i, rank);
      return shifted(solution[at], middle - exponent(at));
    });
    reflect(matrix, ADJOINT, rank, work);
    Team::sync();
    Team::for_rows(work.length, [&](i32 i) {
      const i32 at = pivoted.position(i, rank);
      solution[order[at]] = shifted(work[i], exponent(at) - middle);
    });
    Team::sync();
  }

  // The adjoint of a pivoted QR's Q, or the Q of the rows' adjoint.
  KS_FN void reflect(u32 matrix, Factorization which, i32 rank, Line<T> line) const {
    const Matrix<T> packed = pivoted.matrix(matrix, which, rank);
    KS_ROLLED
    for (i32 done = 0; done < rank; ++done) {
      const i32 k = which == ADJOINT ? rank - 1 - done : done;
      const T tau = conj_if(which != ADJOINT, pivoted.taus[matrix](k, which));
      reflect_split<Team>(packed.column(k), tau, k, pivoted.tail(which, k, rank), line);
      Team::sync();
    }
  }

  // The length of the residual.
  static KS_FN R misfit(Matrix<T> r, Line<T> right, Line<T> solution, Line<T> work) {
    Team::for_rows(r.rows, [&](i32 i) {
      T sum = right[i];
      // A warp's rows start together, so that it reads along columns.
      for (i32 j = i - Team::member() % WARP_SIZE; j < r.columns; ++j)
        sum = mul_add(j < i ? T{} : r(i, j), -solution[j], sum);
      work[i] = sum;
    });
    return real::c_hypot(re(right[r.rows]), length<Team>(work.leading(r.rows)));
  }

  // Whether the shortest solution fits about as well as the pivots' columns alone would, once it is rounded.
  // It may not if extreme units make it a small difference of large terms.
  KS_FN bool fits(u32 matrix, const Finding& found, Line<T> right, Line<T> solution, R excess) const {
    constexpr R EPSILON = Format<R>::EPSILON;
    // The terms may be this many times those of the pivots' own solution.
    constexpr f64 GROWTH = 8;
    const Line<R> lengths = reduced.lengths.line(matrix);
    R squares = 0;
    Team::for_rows(solution.length,
                   [&](i32 j) { squares = add_square(squares, times(solution[j], lengths[j])); });
    const f64 error = excess + EPSILON * real::sqrt(Team::sum(squares));
    const f64 allowed = real::sqrt(EPSILON) + GROWTH * rule.tolerance * found.inverse_norm;
    return error <= allowed * length<Team>(right);
  }
};

}  // namespace ks::linalg
