// Finds the rank and the complete orthogonal decomposition of each R that the screen marked.
//
// By default the first QR pivots as if all columns had one length, so the rank owes nothing to their units.
// The shortest solution does depend on them, and would lean on the rounding in a long column before it used a
// short one. So if the lengths differ, the rows that count are pivoted again in the user's units, and a
// column is cleared as soon as only rounding is left of it, after Hough and Vavasis.
#pragma once

#include "linalg/lstsq/crew.cuh"
#include "linalg/lstsq/decomposition.cuh"
#include "linalg/lstsq/triangle.cuh"
#include "linalg/reflector.cuh"

namespace ks::linalg {

// Reflector k of a factorisation, which is to be applied to the columns after it.
struct PivotStep {
  Factorization which;
  i32 k, rank;
  // In the second, the most of a column's length that may be cleared.
  f32 ceiling;
};

// `crew_size` teams take each item.
template <class T, int DOWN, int ACROSS, int IS_SHARED>
struct PivotColumns {
  using Team = linalg::Team<DOWN, ACROSS>;
  using Flat = typename Team::Flat;
  using Crew = linalg::Crew<Team, PivotStep, IS_SHARED>;
  using R = Real<T>;

  // Columns whose lengths are within this many doublings of each other need no second QR.
  static constexpr i32 EVEN_DOUBLINGS = 4;
  // How many columns may be postponed, at the cost of a factorisation each.
  static constexpr i32 MAX_POSTPONED = 4;
  // The random combinations that follow how much rounding a column has gathered from the pivots.
  static constexpr int PROBES = 4;

  Reduced<T> reduced;
  RankRule rule;
  Pivoted<T> pivoted;
  // The rest is scratch. Two columns for estimates, and one for each probe.
  Batch<T> vectors;
  Batch<R> final_lengths;
  // The claim of the column at each position to be the next pivot.
  Batch<Magnitude> claims;
  // For each column of A.
  Batch<i32> is_postponed;
  Board<PivotStep>* boards;
  i64 crew_size;

  KS_FN void run() const {
    const u32 item = IS_SHARED ? blockIdx.x / u32(crew_size) : Team::in_grid();
    if (item >= reduced.r.items || !reduced.findings[item].is_pivoted) return;
    Crew crew = {boards + item, i32(crew_size)};
    if (!crew.join()) return crew.help(sweeper(item));
    decompose(item, crew);
    crew.dismiss();
  }

  KS_FN void decompose(u32 item, Crew& crew) const {
    const i32 unknowns = reduced.r.first.columns;
    Finding found = find_rank(item, crew);
    Flat::for_rows(unknowns, [&](i32 j) { pivoted.first_order.line(item)[j] = pivoted.order.line(item)[j]; });
    const bool is_deficient = found.rank > 0 && found.rank < unknowns;
    found.is_repivoted = is_deficient && !rule.is_chosen && !has_even_lengths(item);
    if (found.is_repivoted) {
      // Clearing so little of every column cannot lower the rank.
      const f32 ceiling = 1 / (4 * real::sqrt(f64(unknowns)) * found.inverse_norm);
      start_probes(item);
      const i32 rank = factor(item, crew, {SECOND, 0, found.rank, ceiling});
      if (rank < found.rank) found.status = NOT_CONVERGED;
    }
    if (is_deficient) factor_adjoint(item, crew, found);
    found.condition = found.rank > 0 ? find_condition(item, found.rank) : 1;

    Team::sync();
    if (Team::member() > 0) return;
    // Late blocks of the crew still read `is_pivoted`.
    Finding& out = reduced.findings[item];
    out.condition = found.condition;
    out.inverse_norm = found.inverse_norm;
    out.rank = found.rank;
    out.status = found.status;
    out.is_repivoted = found.is_repivoted;
  }

  // Large pivots can hide a singular triangle, as Kahan's does. The column that most makes it so then goes
  // last.
  KS_FN Finding find_rank(u32 item, Crew& crew) const {
    const Line<i32> order = pivoted.order.line(item);
    Flat::for_rows(order.length, [&](i32 j) { is_postponed.line(item)[j] = false; });
    Finding found = {};
    KS_ROLLED
    for (i32 postponed = 0;; ++postponed) {
      Flat::for_rows(order.length, [&](i32 j) { order[j] = j; });
      found.rank = factor(item, crew, {FIRST});
      if (rule.is_chosen || found.rank == 0) return found;

      const Estimator<Team, T> pivots = estimator(item, pivoted.first[item], found.rank);
      found.inverse_norm = pivots.inverse_norm([&](i32 j) { return reduced.lengths.line(item)[order[j]]; });
      // Honest pivots exceed the least singular value by up to about the root of their number.
      if (found.inverse_norm * rule.tolerance < 4 * real::sqrt(f64(found.rank))) return found;
      if (postponed == MAX_POSTPONED) break;
      const i32 worst =
          highest(0, found.rank, [&](i32 j) { return Magnitude::of(greater_size(R(0), pivots.v[j])); });
      if (Team::member() == 0) is_postponed.line(item)[order[worst]] = true;
      Team::sync();
    }
    if (!(2 * Format<R>::EPSILON * found.inverse_norm < 1)) found.status = NOT_CONVERGED;
    return found;
  }

  // Copies the triangle that comes before, and factors it until a pivot does not count. Returns how many did.
  KS_FN i32 factor(u32 item, Crew& crew, PivotStep step) const {
    const Matrix<T> from = step.which == FIRST ? reduced.r[item] : pivoted.first[item];
    const Matrix<T> a = pivoted.matrix(item, step.which, step.rank);
    const Line<i32> order = pivoted.order.line(item);
    const Line<R> lengths = reduced.lengths.line(item);
    const Line<i32> exponents = reduced.exponents.line(item);
    Team::sync();
    for_columns<Team>(0, a.columns, [&](i32 j) {
      const Line<T> column = a.column(j);
      Team::for_rows(column.length, [&](i32 i) { column[i] = i <= j ? from(i, j) : T{}; });
    });
    Flat::for_rows(a.columns, [&](i32 j) { post_claim(item, step.which, j, lengths[order[j]]); });
    Team::sync();

    KS_ROLLED
    for (step.k = 0; step.k < a.rows; ++step.k) {
      const i32 k = step.k;
      swap_columns(a, order, k, highest(k, a.columns, [&](i32 j) { return claims.line(item)[j]; }));
      const f64 pivot = make_step(item, step);
      if (pivot == 0) return k;
      if (step.which == FIRST && rule.is_chosen && rule.tolerance > 0) {
        const f64 ratio = shifted(pivot / real::abs(re(a(0, 0))), exponents[order[k]] - exponents[order[0]]);
        if (ratio <= rule.tolerance) return k;
      }
      if (step.which == FIRST && !rule.is_chosen && pivot <= rule.tolerance * lengths[order[k]]) return k;
      crew.share(step, ceil_div(a.columns - k - 1, ACROSS), sweeper(item));
    }
    return a.rows;
  }

  KS_FN void factor_adjoint(u32 item, Crew& crew, const Finding& found) const {
    const i32 rank = found.rank;
    const Matrix<T> rows = pivoted.matrix(item, found.is_repivoted ? SECOND : FIRST, rank);
    const Matrix<T> adjoint = pivoted.matrix(item, ADJOINT, rank);
    const auto exponent = [&](i32 at) { return reduced.exponents.line(item)[pivoted.order.line(item)[at]]; };
    Team::sync();
    // Neighbouring threads take neighbouring rows of R, as a strided store need not be waited for.
    for_columns<Team>(0, adjoint.rows, [&](i32 i) {
      if (i >= adjoint.rows) return;
      const i32 column = pivoted.position(i, rank);
      const i32 own_exponent = exponent(column);
      Team::for_rows(least(rank, column + 1), [&](i32 row) {
        adjoint(i, pivoted.position(row, rank)) =
            shifted(conj(rows(row, column)), own_exponent - exponent(row));
      });
    });
    Team::sync();
    KS_ROLLED
    for (PivotStep step = {ADJOINT, 0, rank}; step.k < rank; ++step.k) {
      make_step(item, step);
      crew.share(step, ceil_div(rank - step.k - 1, ACROSS), sweeper(item));
    }
  }

  // Makes the step's reflector, and returns the size of its pivot.
  KS_FN R make_step(u32 item, PivotStep step) const {
    const Line<T> column = pivoted.matrix(item, step.which, step.rank).column(step.k);
    const Line<T> tail = column.trailing(pivoted.tail(step.which, step.k, step.rank));
    const auto for_tail = [&](auto visit) { Flat::for_rows(tail.length, [&](i32 i) { visit(tail[i]); }); };
    const Reflector<T> made = make_reflector<Flat>(column[step.k], for_tail);
    Team::sync();
    if (Team::member() == 0) {
      column[step.k] = T(made.beta);
      pivoted.taus[item](step.k, step.which) = made.tau;
    }
    Team::sync();
    return real::abs(made.beta);
  }

  KS_FN auto sweeper(u32 item) const {
    return [this, item](PivotStep step, i32 task, i32 tasks) { sweep(item, step, task, tasks); };
  }

  // Applies the step to a task's share of the columns. What is left of each is summed afresh, as downdating
  // loses the small lengths that decide the rank.
  KS_FN void sweep(u32 item, PivotStep step, i32 task, i32 tasks) const {
    const Matrix<T> a = pivoted.matrix(item, step.which, step.rank);
    const i32 tail = pivoted.tail(step.which, step.k, step.rank);
    const T tau = conj(pivoted.taus[item](step.k, step.which));
    KS_ROLLED
    for (i32 left = step.k + 1 + task * ACROSS; left < a.columns; left += tasks * ACROSS) {
      const i32 j = left + Team::column();
      const R own_squares = reflect_split<Team>(a.column(step.k), tau, step.k, tail, a.column(j));
      if (step.which == ADJOINT) continue;

      const Line<T> rest = a.column(j).trailing(tail);
      const bool reports = Team::row() == 0 && j < a.columns;
      const R squares = Team::sum(own_squares);
      R remainder = real::sqrt(squares);
      // Only a chosen tolerance can be so low that it matters whether a square underflows.
      if (rule.is_chosen && Team::anyone(rest.length > 0 && !is_safe_sum(squares)))
        remainder = length<Team>(rest);
      if (step.which == SECOND) {
        const R noise = Team::sum(reports ? follow_rounding(item, step, a, j) : R(0));
        if (remainder <= noise) {
          Team::for_rows(rest.length, [&](i32 i) { rest[i] = T{}; });
          remainder = 0;
        }
      }
      if (reports) post_claim(item, step.which, j, remainder);
    }
  }

  KS_FN void post_claim(u32 item, Factorization which, i32 j, f64 remainder) const {
    const i32 column = pivoted.order.line(item)[j];
    if (rule.is_chosen || which == SECOND) {
      claims.line(item)[j] = Magnitude::of(remainder, reduced.exponents.line(item)[column]);
      return;
    }
    const f64 fraction = remainder == 0 ? 0 : remainder / reduced.lengths.line(item)[column];
    const f64 most = is_postponed.line(item)[column] ? 2 * rule.tolerance : 1;
    claims.line(item)[j] = Magnitude::of(least(fraction, most));
  }

  KS_FN Line<T> probes(u32 item, i32 column) const { return vectors[item].row(column).trailing(2); }

  KS_FN void start_probes(u32 item) const {
    const Line<R> lengths = reduced.lengths.line(item);
    Flat::for_rows(lengths.length, [&](i32 column) {
      for (int p = 0; p < PROBES; ++p)
        probes(item, column)[p] = T(lengths[column] * probe(PROBES * column + p));
    });
  }

  // Returns how much rounding may be left in column j. That is in proportion to the lengths of the columns
  // whose combination leaves it, which can be far more than its own if it is the difference of two others.
  KS_FN R follow_rounding(u32 item, PivotStep step, Matrix<T> a, i32 j) const {
    const Line<i32> order = pivoted.order.line(item);
    const Line<T> own = probes(item, order[j]);
    const Line<T> of_pivot = probes(item, order[step.k]);
    const T multiple = over(a(step.k, j), re(a(step.k, step.k)));
    T combined[PROBES];
    KS_GPU_UNROLL
    for (int p = 0; p < PROBES; ++p) combined[p] = mul_add(-multiple, of_pivot[p], own[p]);
    R squares = 0;
    KS_GPU_UNROLL
    for (int p = 0; p < PROBES; ++p) {
      own[p] = combined[p];
      squares = add_square(squares, combined[p]);
    }
    const R own_length = reduced.lengths.line(item)[order[j]];
    const R gathered = real::max(own_length, real::sqrt(squares / PROBES));
    return real::min(R(rule.tolerance) * gathered, step.ceiling * own_length);
  }

  KS_FN bool has_even_lengths(u32 item) const {
    const Line<R> lengths = reduced.lengths.line(item);
    i32 top = 0;
    i32 bottom = NOT_FINITE_COLUMN;
    Flat::for_rows(lengths.length, [&](i32 j) {
      if (lengths[j] == 0) return;
      const i32 exponent = Magnitude::of(lengths[j], reduced.exponents.line(item)[j]).exponent();
      top = higher(top, exponent);
      bottom = least(bottom, exponent);
    });
    return Flat::reduce(top, higher) - Flat::reduce(bottom, least<i32>) < EVEN_DOUBLINGS;
  }

  // From the last triangle, which has the singular values that count.
  KS_FN f64 find_condition(u32 item, i32 rank) const {
    const bool is_full = rank == reduced.r.first.columns;
    const Estimator<Team, T> last =
        estimator(item, pivoted.matrix(item, is_full ? FIRST : ADJOINT, rank), rank);
    const auto exponent = [&](i32 j) {
      return reduced.exponents.line(item)[pivoted.order.line(item)[is_full ? j : pivoted.position(j, rank)]];
    };
    measure_columns<Team>(last.upper, final_lengths.line(item).leading(rank));
    const f64 condition = last.ratios(final_lengths.line(item), exponent).condition;
    // The matrix is finite, so NaN is from an overflow.
    return condition == condition ? condition : shifted(1.0, NOT_FINITE_COLUMN);
  }

  KS_FN Estimator<Team, T> estimator(u32 item, Matrix<T> upper, i32 order) const {
    return {upper.leading(order, order), vectors[item].column(0).leading(order),
            vectors[item].column(1).leading(order)};
  }

  // The first position with the highest `magnitude`.
  template <class Measure>
  static KS_FN i32 highest(i32 first, i32 end, Measure magnitude) {
    struct Candidate {
      i64 order, position;
    };
    const auto better = [](Candidate a, Candidate b) {
      return b.order > a.order || (b.order == a.order && b.position < a.position) ? b : a;
    };
    Candidate best = {0, first};
    Flat::for_rows(end - first, [&](i32 j) { best = better(best, {magnitude(first + j).order, first + j}); });
    return Flat::reduce(best, better).position;
  }

  static KS_FN void swap_columns(Matrix<T> a, Line<i32> order, i32 j, i32 other) {
    if (j == other) return;
    const auto swap = [](auto& x, auto& y) {
      const auto first = x;
      x = y;
      y = first;
    };
    Flat::for_rows(a.rows, [&](i32 i) { swap(a(i, j), a(i, other)); });
    if (Team::member() == 0) swap(order[j], order[other]);
    Team::sync();
  }
};

}  // namespace ks::linalg
