// Estimates each R's condition, and marks those whose rank may not be full for pivoting.
#pragma once

#include "linalg/lstsq/decomposition.cuh"
#include "linalg/lstsq/triangle.cuh"

namespace ks::linalg {

template <class T, int DOWN, int ACROSS>
struct ScreenRank {
  using Team = linalg::Team<DOWN, ACROSS>;
  using Flat = typename Team::Flat;
  // No pivot is less than the least singular value, whose estimate must clear the tolerance by this factor.
  static constexpr f64 MARGIN = 2;
  // A tolerance that the caller chose may lie among the singular values, where the estimate is less sharp.
  static constexpr f64 CHOSEN_MARGIN = 100;

  Reduced<T> reduced;
  RankRule rule;
  // Two columns of scratch.
  Batch<T> vectors;

  KS_FN void run() const {
    const u32 item = Team::in_grid();
    if (item >= reduced.r.items) return;
    const Finding found = screen(item);
    if (Team::member() == 0) reduced.findings[item] = found;
  }

  KS_FN Finding screen(u32 item) const {
    const Matrix<T> r = reduced.r[item];
    const Line<i32> exponents = reduced.exponents.line(item);
    const Line<Real<T>> lengths = reduced.lengths.line(item);
    Finding found = {};
    i32 top = 0;
    Flat::for_rows(r.columns, [&](i32 j) { top = higher(top, exponents[j]); });
    if (Flat::reduce(top, higher) == NOT_FINITE_COLUMN) {
      found.condition = not_a_number();
      found.status = NOT_FINITE;
      return found;
    }
    found.condition = 1;
    if (r.columns == 0) return found;

    measure_columns<Team>(r, lengths);
    found.is_pivoted = true;
    if (r.rows < r.columns) return found;

    const Estimator<Team, T> estimator = {r, vectors[item].column(0), vectors[item].column(1)};
    const Ratios ratios = estimator.ratios(lengths, [&](i32 j) { return exponents[j]; });
    const f64 bar = rule.tolerance * (rule.is_chosen ? CHOSEN_MARGIN : MARGIN);
    // Scaling each column to unit length stretches it no less than the longest, so this settles either rule.
    bool is_full = bar * ratios.of_longest < 1;
    if (!is_full && !rule.is_chosen)
      is_full = bar * estimator.inverse_norm([&](i32 j) { return lengths[j]; }) < 1;
    found.condition = ratios.condition;
    found.rank = r.columns;
    found.is_pivoted = !is_full;
    return found;
  }
};

}  // namespace ks::linalg
