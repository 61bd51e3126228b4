// Householder QR of one strip, in which a column may be found dead and then makes no reflector.
#pragma once

#include "linalg/reflector.cuh"
#include "sparse/tree.cuh"

namespace ks::linalg {

// A thread keeps to its own rows. One sweep of them applies a reflector and sums the products that decide the
// next, so the strip is read and written once a column. Columns must have been scaled to lengths near 1.
template <class T, int WARPS>
struct PanelFactor {
  static constexpr i32 THREADS = WARPS * WARP_SIZE;
  using Block = Team<THREADS>;
  // Those who finish the sums of one column.
  using Adders = Team<THREADS / STRIP, STRIP>;

  // Columns count from the one in hand.
  struct Shared {
    // Each thread's share of the products of that column with each, under the diagonal.
    T products[STRIP][THREADS + Adders::DOWN];
    T diagonal_row[STRIP];
    // The multiple of the reflector that is added to each.
    T weights[STRIP];
  };

  struct Sums {
    T product;
    Real<T> squares;
  };

  // Makes the reflectors in the first columns of `v`, and returns their number. `takes_row(j, row, length)`
  // says whether column j, of which this length is left, gets that row. `row` is -1 if none is left.
  template <class TakesRow>
  static KS_FN i32 run(Matrix<T> a, Matrix<T> v, T* taus, TakesRow takes_row) {
    Shared& shared = *dynamic_shared<Shared>();
    i32 count = 0;
    sweep<0>(a, 0, shared, [](i32, T*) {});
    for (i32 j = 0; j < a.columns; ++j) {
      __syncthreads();
      const bool has_row = count < a.rows;
      const Sums sums = add_up(has_row ? least(a.rows, THREADS) : 0, shared);
      const T alpha = has_row ? shared.diagonal_row[0] : T{};
      const Real<T> squares = add_square(sums.squares, alpha);
      // What is lost to underflow is far less than the rounding of a column of length 1.
      const bool is_seen = is_safe_sum(squares);
      const bool reflects = takes_row(j, has_row ? count : -1, is_seen ? real::sqrt(squares) : 0);
      const bool is_identity = !is_seen || (sums.squares == 0 && im(alpha) == 0);
      const Reflector<T> made =
          is_identity ? Reflector<T>{T{}, re(alpha), T{}} : reflector_for(alpha, sums.squares);
      if (reflects && Adders::row() == 0) {
        const T dot = mul_add(conj(made.factor), sums.product, shared.diagonal_row[Adders::column()]);
        shared.weights[Adders::column()] = -(conj(made.tau) * dot);
      }
      if (reflects && threadIdx.x == 0) taus[count] = made.tau;
      __syncthreads();

      const Matrix<T> rest = a.trailing(0, j);
      sweep<1>(rest, count + reflects, shared, [&](i32 i, T* x) {
        if (!reflects || i < count) return;
        const T unpacked = i == count ? T(1) : x[0] * made.factor;
        v(i, count) = unpacked;
        Cursor<T> row = rest.row(i);
        if (i == count) row.element() = T(made.beta);
        row.advance(1);
        KS_GPU_UNROLL
        for (int d = 1; d < STRIP; ++d) row.write(1, x[d] = mul_add(unpacked, shared.weights[d], x[d]));
      });
      count += reflects;
    }
    return count;
  }

  // Lets `update(i, x)` change each row, and then shares out what column NEXT needs if it has row `diagonal`.
  template <int NEXT, class Update>
  static KS_FN void sweep(Matrix<T> a, i32 diagonal, Shared& shared, Update update) {
    if (i32(threadIdx.x) >= a.rows) return;
    T products[STRIP] = {};
    KS_ROLLED
    for (i32 i = threadIdx.x; i < a.rows; i += THREADS) {
      T x[STRIP];
      Cursor<T> row = a.row(i);
      KS_GPU_UNROLL
      for (T& element : x) element = row.read(1);
      update(i, x);
      const T left = i > diagonal ? conj(x[NEXT]) : T{};
      KS_GPU_UNROLL
      for (int d = NEXT; d < STRIP; ++d) products[d] = mul_add(left, x[d], products[d]);
      if (i != diagonal) continue;
      KS_GPU_UNROLL
      for (int d = NEXT; d < STRIP; ++d) shared.diagonal_row[d - NEXT] = x[d];
    }
    KS_GPU_UNROLL
    for (int d = NEXT; d < STRIP; ++d) shared.products[d - NEXT][threadIdx.x] = products[d];
  }

  static KS_FN Sums add_up(i32 shares, const Shared& shared) {
    Sums sums{};
    for (i32 i = Adders::row(); i < shares; i += Adders::DOWN)
      sums = {sums.product + shared.products[Adders::column()][i], sums.squares + re(shared.products[0][i])};
    return Adders::reduce(sums,
                          [](Sums a, Sums b) { return Sums{a.product + b.product, a.squares + b.squares}; });
  }
};

}  // namespace ks::linalg
