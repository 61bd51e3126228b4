// Keeps what a QR leaves of a problem: R, as many rows of Q^H b, and under those the length of its other
// rows. That is a problem with the same solutions and residuals, so those of several blocks of rows can be
// stacked.
#pragma once

#include "linalg/lstsq/units.cuh"
#include "linalg/norms.cuh"
#include "linalg/tile.cuh"

namespace ks::linalg {

// Balances and reduces problems that fit in registers. Under its diagonal `r` gets anything.
template <class T, int DOWN, int ACROSS, int HEIGHT, int WIDTH>
struct ReduceTile {
  using Tile = linalg::Tile<T, DOWN, ACROSS, HEIGHT, WIDTH>;
  using Team = typename Tile::Team;
  using Column = typename Tile::Column;
  using R = Real<T>;

  Batch<T> a, b, r, c;
  Batch<i32> a_exponents, b_exponents;

  static KS_FN auto side_by_side(Matrix<T> left, Matrix<T> right) {
    return [=](i32 j) { return j < left.columns ? left.column(j) : right.column(j - left.columns); };
  }

  KS_FN void run() const {
    const u32 item = Team::in_grid();
    const i32 unknowns = a.first.columns;
    const i32 kept = r.first.rows;
    Tile tile;
    tile.load(side_by_side(a[item], b[item]));
    KS_GPU_UNROLL
    for (int slot = 0; slot < WIDTH; ++slot) {
      const i32 j = Tile::column(slot);
      const i32 exponent = balance(tile.columns[slot]);
      if (Team::row() == 0) a_exponents.line(item).set_if_present(j, exponent);
      if (Team::row() == 0 && j >= unknowns) b_exponents.line(item).set_if_present(j - unknowns, exponent);
    }
    tile.factor(kept, {});
    tile.store(side_by_side(r[item], c[item].leading(kept, c.first.columns)));
    KS_GPU_UNROLL
    for (int slot = 0; slot < WIDTH; ++slot) {
      const i32 side = Tile::column(slot) - unknowns;
      const bool is_side = side >= 0 && side < c.first.columns;
      if (!Team::anyone(is_side)) continue;
      const R rest = length_from(tile.columns[slot], kept);
      if (is_side && Team::row() == 0) c[item].column(side).set_if_present(kept, T(rest));
    }
  }

  // The leading 32 bits of a magnitude, which order as it does, and cost less to compare.
  static KS_FN i32 leading_bits(R x) { return bit_cast<Bits<R>>(x) >> (8 * sizeof(R) - 32) & 0x7fffffff; }

  // Returns the exponent.
  static KS_FN i32 balance(Column& column) {
    constexpr int BIAS = Format<R>::BIAS;
    i32 bits = 0;
    KS_GPU_UNROLL
    for (int i = 0; i < HEIGHT; ++i)
      bits = higher(bits, higher(leading_bits(re(column[i])), leading_bits(im(column[i]))));
    const i32 field = Team::reduce(bits, higher) >> Format<R>::FRACTION_BITS % 32;
    const i32 exponent = least(field, 2 * BIAS - 1) - BIAS;
    KS_GPU_UNROLL
    for (int i = 0; i < HEIGHT; ++i) column[i] = times(column[i], power_of_two<R>(-exponent));
    return field > 2 * BIAS ? NOT_FINITE_COLUMN : exponent + EXPONENT_BIAS;
  }

  // It spoils the column.
  static KS_FN R length_from(Column& column, i32 first) {
    KS_GPU_UNROLL
    for (int i = 0; i < HEIGHT; ++i) column[i] = Tile::row(i) < first ? T{} : column[i];
    const i32 exponent = balance(column) - EXPONENT_BIAS;
    R squares = 0;
    KS_GPU_UNROLL
    for (int i = 0; i < HEIGHT; ++i) squares = add_square(squares, column[i]);
    return shifted(real::sqrt(Team::sum(squares)), exponent);
  }
};

// Stacks what is kept of each `leaves` items of `from` in one item of `to`, over zeros. A team takes a
// column.
template <class T, int THREADS>
struct StackLeaves {
  using Team = linalg::Team<THREADS>;

  Batch<T> from, to;
  u32 leaves;
  // How many rows R has.
  i32 kept;
  // Whether `from` holds the factors, and not Q^H b.
  i64 is_triangle;

  KS_FN void run() const {
    const u32 leaf = Team::in_grid() / from.first.columns;
    const i32 j = Team::in_grid() % from.first.columns;
    if (leaf >= from.items) return;
    const Line<T> column = from[leaf].column(j);
    const Line<T> top = column.leading(is_triangle ? least(kept, j + 1) : kept);
    const Real<T> rest = is_triangle ? 0 : length<Team>(column.trailing(kept));
    const Line<T> out = to[leaf / leaves].column(j).trailing(leaf % leaves * (kept + 1));
    const bool is_last = leaf % leaves == leaves - 1;
    Team::for_rows(is_last ? out.length : kept + 1,
                   [&](i32 i) { out[i] = i == kept ? T(rest) : top.or_zero(i); });
  }
};

}  // namespace ks::linalg
