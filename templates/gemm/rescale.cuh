// The steps that multiply by several factors, whose product may be out of f32's range where the result is
// not.
//
// They compute in f32 while every partial product of the factors is moderate, and otherwise in f64.
#pragma once

#include "gemm/scales.cuh"
#include "gemm/strip.cuh"

namespace ks::gemm {

// A product of factors in f32.
struct Moderate {
  // Two such products multiply to a normal number, and so does one with any sum of FP8, NVFP4 or f16 terms.
  static constexpr f32 LEAST = 0x1p-60f, MOST = 0x1p40f;
  f32 value = 1;
  // Whether it has been within those bounds after each factor.
  bool holds = true;

  KS_FN void multiply(f32 factor) {
    value *= factor;
    holds &= fabsf(value) >= LEAST && fabsf(value) <= MOST;
  }
};

// Stands for a field of factors that a product does not have. It takes up a word all the same.
struct One : Unfetched {
  u64 unused;
};

// Multiplies by SCALARS numbers, and by the scales and the tensor scales that each row and each column has.
// WIDE says that the sums may be anywhere in f32's range, as those of bf16 and of scaled blocks are.
template <int SCALARS, bool WIDE, class Row0, class Row1, class Column0, class Column1>
struct Rescale {
  Factor scalars[SCALARS > 0 ? SCALARS : 1];
  Row0 row0;
  Row1 row1;
  Column0 column0;
  Column1 column1;

  template <class Strip>
  KS_FN void prefetch(const Strip& strip) const {
    row0.prefetch(strip);
    row1.prefetch(strip);
    column0.prefetch(strip);
    column1.prefetch(strip);
  }

  template <class Strip>
  KS_FN void operator()(const Strip& strip) const {
    const Moderate rows[] = {of_row<Moderate>(strip, 0), of_row<Moderate>(strip, 1)};
    bool holds = rows[0].holds && rows[1].holds;
    KS_UNROLL
    for (int group = 0; group < (CHECKS_COLUMNS ? strip.GROUPS : 0); ++group) {
      const auto columns = of_columns<Moderate>(strip, group);
      holds &= columns.sides[0].holds && columns.sides[1].holds;
    }

    // A single factor has no partial product.
    if (ROW_FACTORS + COLUMN_FACTORS == 1 || __builtin_expect(holds, true)) {
      multiply(strip, rows, [](f32 x, f32 row, f32 column) {
        return CHECKS_COLUMNS ? x * (row * column) : x * row * column;
      });
    } else {
      const Exact exact_rows[] = {of_row<Exact>(strip, 0), of_row<Exact>(strip, 1)};
      multiply(strip, exact_rows, [](f64 x, f64 row, f64 column) { return f32(x * row * column); });
    }
  }

 private:
  static constexpr int ROW_FACTORS = SCALARS + !SAME<Row0, One> + !SAME<Row1, One>;
  static constexpr int COLUMN_FACTORS = !SAME<Column0, One> + !SAME<Column1, One>;
  // Otherwise a sum times its row's factor is a normal number, and the column's factor comes last.
  static constexpr bool CHECKS_COLUMNS = COLUMN_FACTORS > (WIDE && ROW_FACTORS > 0 ? 0 : 1);

  struct Exact {
    f64 value = 1;

    KS_FN void multiply(f32 factor) { value *= factor; }
  };

  // The factors of a lane's two columns.
  template <class Product>
  struct Columns {
    Product sides[2];
  };

  template <class Product, class Strip>
  KS_FN Product of_row(const Strip& strip, int half) const {
    Product product;
    KS_UNROLL
    for (int i = 0; i < SCALARS; ++i) product.multiply(scalars[i].of(strip.item));
    if constexpr (!SAME<Row0, One>) product.multiply(row0.load(strip, 0, half)[0]);
    if constexpr (!SAME<Row1, One>) product.multiply(row1.load(strip, 0, half)[0]);
    return product;
  }

  template <class Product, class Strip>
  KS_FN Columns<Product> of_columns(const Strip& strip, int group) const {
    Columns<Product> columns;
    const auto include = [&](Pair pair) {
      columns.sides[0].multiply(pair[0]);
      columns.sides[1].multiply(pair[1]);
    };
    if constexpr (!SAME<Column0, One>) include(column0.load(strip, group, 0));
    if constexpr (!SAME<Column1, One>) include(column1.load(strip, group, 0));
    return columns;
  }

  // Replaces each value by `scaled` of it, its row's factor and its column's.
  template <class Strip, class Product, class Scaled>
  KS_FN void multiply(const Strip& strip, const Product (&rows)[2], Scaled scaled) const {
    strip.for_each([&](int group, int half) {
      const Pair x = strip.get(group, half);
      const auto columns = of_columns<Product>(strip, group);
      const auto one = [&](int side) { return scaled(x[side], rows[half].value, columns.sides[side].value); };
      strip.set(group, half, {one(0), one(1)});
    });
  }
};

// Adds a field times beta and, if it is SCALED, times its own scale. As in BLAS, a factor of zero leaves the
// field unread.
template <class Field, bool SCALED>
struct AddScaled {
  Field field;
  Factor factors[2];

  template <class Strip>
  KS_FN void prefetch(const Strip& strip) const {
    field.prefetch(strip);
  }

  template <class Strip>
  KS_FN void operator()(const Strip& strip) const {
    const f32 beta = factors[0].of(strip.item);
    const f32 scale = SCALED ? factors[1].of(strip.item) : 1;
    if (beta == 0 || scale == 0) return;
    const f32 factor = beta * scale;
    if (!SCALED || __builtin_expect(fabsf(factor) >= LEAST_NORMAL && is_finite(factor), true)) {
      strip.map([&](f32 x, f32 c) { return fmaf(factor, c, x); }, field);
    } else {
      strip.map([&](f32 x, f32 c) { return f32(f64(beta) * scale * c + x); }, field);
    }
  }
};

}  // namespace ks::gemm
