// The factored matrix, M: where its entries are, and what they hold once they are summed and weighted.
#pragma once

#include "linalg/norms.cuh"
#include "sparse/tree.cuh"
#ifndef __CUDACC_RTC__
#include "prelude/host/atomics.cuh"
#endif

namespace ks::linalg {

// One entry of a row.
struct Term {
  i32 entry, column;
};

// Entries are numbered column by column. src/sparse/symbolic.rs writes the tables.
struct Pattern {
  const i32 *column_starts, *entry_rows;
  const i32* row_starts;
  const Term* terms;
  // Entry k is the sum of the values given at `origins`, from `origin_starts[k]` up to the next.
  const i32 *origin_starts, *origins;
  i32 rows;
  // Whether M is the adjoint of A.
  i32 is_adjoint;
  // The most entries that a row has.
  i64 fullest_row;
};

// A fraction of a column's own length, or of the longest column's.
struct Threshold {
  f64 fraction;
  i64 is_of_longest;
};

// A weight of zero drops its row, whatever that holds.
template <class T>
KS_FN T times_root(T element, Real<T> root) {
  return root == 0 ? T{} : times(element, root);
}

template <class T>
struct Values {
  Batch<T> entries;
  // Of each column: its length, and the power of two that brings that near 1. The factors are those of the
  // columns at these scales, whose sums of squares are safe.
  Batch<Real<T>> lengths, scales;
  // The square root of the weight of each row of A. It is empty if they have none.
  Batch<Real<T>> roots;
  Arrays<f64> longest;
  // The diagonal below the rows that come from A, if it is not zero.
  f64 damping;

  KS_FN bool is_finite(i64 item) const { return real::is_finite(*longest[item]); }

  // The scale of the longest column.
  KS_FN Real<T> overall_scale(i64 item) const { return balancing_scale(Real<T>(*longest[item])); }

  // Whether the damping is longer than every column without it.
  KS_FN bool is_damping_dominant(i64 item) const { return 1.4142 * damping > *longest[item]; }

  // A threshold as a length of the scaled column.
  KS_FN f64 limit(Threshold threshold, i64 item, i32 column) const {
    const f64 scale = scales.line(item)[column];
    if (threshold.is_of_longest) return threshold.fraction * *longest[item] * scale;
    return threshold.fraction * (lengths.line(item)[column] * scale);
  }

  // An element of one row of b.
  KS_FN T weighted(i64 item, i32 row, T element) const {
    return roots.first.rows == 0 ? element : times_root(element, roots.line(item)[row]);
  }
};

// LANES threads take a column, and a block serves one item. `longest` starts as zeros.
template <class T, int LANES>
struct GatherValues {
  using Team = linalg::Team<LANES>;

  Pattern pattern;
  Values<T> values;
  Batch<T> given;
  Batch<Real<T>> weights;

  KS_FN void run() const {
    const u32 blocks = gridDim.x / given.items;
    const u32 item = blockIdx.x / blocks;
    const u32 block = blockIdx.x % blocks;
    for (i64 row = block * blockDim.x + threadIdx.x; row < weights.first.rows; row += blocks * blockDim.x)
      values.roots.line(item)[row] = real::sqrt(weights.line(item)[row]);

    const i32 columns = values.lengths.first.rows;
    const i32 column = block * (blockDim.x / LANES) + Team::in_block();
    const i32 first = pattern.column_starts[least(column, columns)];
    const i32 end = pattern.column_starts[least(column + 1, columns)];
    const Line<T> entries = values.entries.line(item).leading(end).trailing(first);
    Team::for_rows(entries.length, [&](i32 i) { entries[i] = entry(item, column, first + i); });

    const Real<T> size = length_in_range(entries);
    if (Team::member() == 0) {
      values.lengths.line(item).set_if_present(column, size);
      values.scales.line(item).set_if_present(column, balancing_scale(size));
    }
    // Lengths are ordered as their bits are, with NaN on top.
    const f64 longest = linalg::Team<WARP_SIZE>::max(size);
    if (lane() == 0) atomicMax(reinterpret_cast<u64*>(values.longest[item]), bit_cast<u64>(longest));
  }

  // Finite entries whose length overflows get the greatest number, which scales them well enough.
  static KS_FN Real<T> length_in_range(Line<T> entries) {
    constexpr Real<T> GREATEST = SAME<Real<T>, f32> ? 0x1.fffffep127 : 0x1.fffffffffffffp1023;
    const Real<T> size = length<Team>(entries);
    if (!Team::anyone(size > GREATEST)) return size;
    return real::is_finite(largest<Team>(entries)) ? least(size, GREATEST) : size;
  }

  KS_FN T entry(u32 item, i32 column, i32 number) const {
    const Line<T> from = given.line(item);
    const i32 first = pattern.origin_starts[number];
    // The origins past the given values are the damping's.
    if (pattern.origins[first] >= from.length) return T(Real<T>(values.damping));

    T sum{};
    for (i32 k = first; k < pattern.origin_starts[number + 1]; ++k) sum = sum + from[pattern.origins[k]];
    sum = conj_if(pattern.is_adjoint, sum);
    if (weights.first.rows == 0) return sum;
    const i32 row_of_a = pattern.is_adjoint ? column : pattern.entry_rows[number];
    return times_root(sum, real::sqrt(weights.line(item)[row_of_a]));
  }
};

}  // namespace ks::linalg
