// Says whether the rank that Heath's method found can be trusted, and estimates the condition number.
//
// Both come from R^-1 g for a few random g. Its element j has the variance 1 / d^2, where d is the distance
// of column j from the span of the other live columns.
#pragma once

#include "linalg/status.cuh"
#include "sparse/values.cuh"

namespace ks::linalg {

// What is known of each item, whatever the right-hand side.
template <class T>
struct Verdicts {
  Arrays<i32> rank, status;
  Arrays<Real<T>> condition;
};

// A block takes an item. One whose rank is in doubt gets NOT_CONVERGED, and the host then looks into it.
template <class T, int THREADS, int PROBES>
struct Assess {
  using Block = Team<THREADS>;
  using W = Wide<T>;
  static constexpr int PAIRS = PROBES * (PROBES - 1) / 2;
  // With up to this many entries in a row, the longest column gives M's norm within a factor of 2.
  static constexpr i64 FEW_IN_A_ROW = 16;

  Pattern pattern;
  Values<T> values;
  Arrays<i32> pivot_rows;
  // The probes' solutions, which are used up.
  Batch<T> probes;
  Verdicts<T> verdicts;
  // A live column is in doubt if it seems to be this near to the others.
  Threshold doubtful;
  // If a column is dead, they are all in doubt once 1 / d reaches this for any.
  f64 doubtful_growth;
  // The damping adds to the rank if it is over this fraction of the longest column.
  f64 least_damping;
  // The live columns that the factors do not show.
  i64 revived;

  struct Survey {
    i32 live, dead;
    // The greatest of 1 / d: for the scaled columns, for the columns of M, and against the threshold.
    f64 growth, reach, doubt;
  };

  KS_FN void run() const {
    const u32 item = blockIdx.x;
    const Survey survey = survey_columns(item);
    f64 inverse_norm = norm_of_inverse(item, survey.reach);
    const f64 norm = norm_of_matrix(item);
    if (threadIdx.x > 0) return;

    i32 rank = survey.live + revived;
    // A wide A above its damping has these singular values, and the damping itself for each further column.
    if (pattern.is_adjoint && values.damping > least_damping * *values.longest[item]) {
      rank += pattern.rows - 2 * probes.first.rows;
      inverse_norm = 1 / (values.damping * values.overall_scale(item));
    }
    const bool is_finite = values.is_finite(item);
    const bool is_in_doubt = survey.doubt >= 1 || (survey.dead > 0 && survey.growth >= doubtful_growth);
    *verdicts.rank[item] = rank;
    *verdicts.status[item] = !is_finite ? NOT_FINITE : is_in_doubt ? NOT_CONVERGED : OK;
    *verdicts.condition[item] = is_finite ? greater_size(1.0, norm * inverse_norm) : not_a_number();
  }

  // What turns an unknown of a scaled column into one of M, at its overall scale.
  KS_FN f64 relative_scale(u32 item, i32 column) const {
    return f64(values.scales.line(item)[column]) * (1 / values.overall_scale(item));
  }

  KS_FN Survey survey_columns(u32 item) const {
    Survey own{};
    Block::for_rows(probes.first.rows, [&](i32 j) {
      const bool is_live = pivot_rows[item][j] >= 0;
      own.live += is_live;
      // An empty column is dead beyond doubt.
      own.dead += !is_live && values.lengths.line(item)[j] > 0;
      f64 squares = 0;
      for (int k = 0; k < PROBES; ++k) squares = add_square(squares, convert<W>(probes.at(item)(j, k)));
      if (squares == 0) return;
      const f64 growth = real::sqrt(squares / PROBES);
      own.growth = greater_size(own.growth, growth);
      own.reach = greater_size(own.reach, growth * relative_scale(item, j));
      own.doubt = greater_size(own.doubt, growth * values.limit(doubtful, item, j));
    });
    return Block::reduce(own, [](const Survey& a, const Survey& b) {
      return Survey{a.live + b.live, a.dead + b.dead, greater_size(a.growth, b.growth),
                    greater_size(a.reach, b.reach), greater_size(a.doubt, b.doubt)};
    });
  }

  // The probes' squares estimate the sum of the squares of the inverse's singular values. How nearly parallel
  // the probes are tells what share of that the greatest has.
  KS_FN f64 norm_of_inverse(u32 item, f64 reach) const {
    struct Gram {
      f64 squares[PROBES];
      W products[PAIRS];
    };
    if (reach == 0) return 0;
    if (!real::is_finite(reach)) return bit_cast<f64>(u64(0x7ff) << 52);  // infinity

    Gram gram{};
    Block::for_rows(probes.first.rows, [&](i32 j) {
      const f64 scale = relative_scale(item, j) / reach;
      W x[PROBES];
      KS_GPU_UNROLL
      for (int a = 0, pair = 0; a < PROBES; ++a) {
        x[a] = convert<W>(probes.at(item)(j, a));
        if (x[a] != W(0)) x[a] = times(x[a], scale);
        gram.squares[a] = add_square(gram.squares[a], x[a]);
        KS_GPU_UNROLL
        for (int b = 0; b < a; ++b, ++pair)
          gram.products[pair] = mul_add(conj(x[a]), x[b], gram.products[pair]);
      }
    });
    gram = Block::reduce(gram, [](Gram a, const Gram& b) {
      for (int k = 0; k < PROBES; ++k) a.squares[k] += b.squares[k];
      for (int k = 0; k < PAIRS; ++k) a.products[k] = a.products[k] + b.products[k];
      return a;
    });

    f64 total = 0;
    f64 parallel = 0;
    f64 most_parallel = 0;
    for (const W& product : gram.products) parallel = add_square(parallel, product);
    for (const f64 squares : gram.squares) {
      most_parallel += squares * total;
      total += squares;
    }
    return reach * real::sqrt(total / PROBES * parallel / most_parallel);
  }

  // At its overall scale.
  KS_FN f64 norm_of_matrix(u32 item) const {
    const f64 scale = values.overall_scale(item);
    // The norm is from this to the root of a row's entries times this.
    const f64 longest = *values.longest[item] * scale;
    if (pattern.fullest_row <= FEW_IN_A_ROW)
      return longest * real::sqrt(real::sqrt(f64(pattern.fullest_row)));

    // A step of power iteration from the longest row.
    const Row row = longest_row(item);
    const Line<T> x = probes.at(item).column(0);
    Block::for_rows(x.length, [&](i32 j) { x[j] = T{}; });
    __syncthreads();
    const Line<T> entries = values.entries.line(item);
    const Term* const terms = pattern.terms + pattern.row_starts[row.number];
    Block::for_rows(pattern.row_starts[row.number + 1] - pattern.row_starts[row.number],
                    [&](i32 k) { x[terms[k].column] = conj(times(entries[terms[k].entry], scale)); });
    __syncthreads();
    f64 squares = 0;
    Block::for_rows(pattern.rows, [&](i32 i) {
      W sum{};
      for_entries(item, i, [&](i32 j, W entry) { sum = mul_add(entry, convert<W>(x[j]), sum); });
      squares = add_square(squares, sum);
    });
    squares = Block::sum(squares);
    return row.squares == 0 ? longest : greater_size(longest, real::sqrt(squares / row.squares));
  }

  struct Row {
    f64 squares;
    i64 number;
  };

  KS_FN Row longest_row(u32 item) const {
    const auto longer = [](Row a, Row b) {
      return a.squares > b.squares || (a.squares == b.squares && a.number < b.number) ? a : b;
    };
    Row own{};
    Block::for_rows(pattern.rows, [&](i32 i) {
      Row row{0, i};
      for_entries(item, i, [&](i32, W entry) { row.squares = add_square(row.squares, entry); });
      if (row.squares > own.squares) own = row;
    });
    return Block::reduce(own, longer);
  }

  // Visits the column and the value of each entry of a row, at the overall scale.
  template <class Visit>
  KS_FN void for_entries(u32 item, i32 row, Visit visit) const {
    const f64 scale = values.overall_scale(item);
    for (i32 k = pattern.row_starts[row]; k < pattern.row_starts[row + 1]; ++k) {
      const Term term = pattern.terms[k];
      visit(term.column, times(convert<W>(values.entries.line(item)[term.entry]), scale));
    }
  }
};

}  // namespace ks::linalg
