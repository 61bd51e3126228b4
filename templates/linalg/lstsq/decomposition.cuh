// What is known of each matrix once its rank has been found. codegen/src/linalg/lstsq/rank.rs lays it out.
#pragma once

#include "linalg/lstsq/units.cuh"
#include "linalg/matrix.cuh"
#include "linalg/status.cuh"
#include "linalg/team.cuh"

namespace ks::linalg {

// When a pivot counts toward the rank.
struct RankRule {
  // It must be over this fraction: of the first pivot if the caller chose it, and else of its column's
  // length.
  f64 tolerance;
  i64 is_chosen;
};

struct Finding {
  f64 condition;
  // Of the pivots' triangle, with its columns at unit length. Only the default rule finds it.
  f64 inverse_norm;
  i32 rank, status;
  // Whether `Pivoted::first` is used, and whether `Pivoted::second` is.
  i32 is_pivoted, is_repivoted;
};
static_assert(sizeof(Finding) == 32);

// The balanced R, and each column's exponent and length.
template <class T>
struct Reduced {
  Batch<T> r;
  Batch<i32> exponents;
  Batch<Real<T>> lengths;
  Finding* findings;
};

// The factorisations of pivot.cuh, in order.
enum Factorization : i32 { FIRST, SECOND, ADJOINT };

// A complete orthogonal decomposition of R, in packed form.
template <class T>
struct Pivoted {
  // The pivoted QR that finds the rank.
  Batch<T> first;
  // That of the rows which count, pivoted again in the user's units.
  Batch<T> second;
  // The QR of those rows' adjoint, each over its pivot's power of two. The pivots are in reverse order on
  // both axes, which makes it a triangle on top of a rectangle.
  Batch<T> adjoint;
  // A column for each of the three.
  Batch<T> taus;
  // The column of A at each position: in the first, and in the end.
  Batch<i32> first_order, order;

  KS_FN Matrix<T> matrix(u32 item, Factorization which, i32 rank) const {
    if (which == FIRST) return first[item];
    if (which == SECOND) return second[item].leading(rank, second.first.columns);
    return adjoint[item].leading(adjoint.first.rows, rank);
  }

  // Reflector k acts on row k, and on the rows from this one.
  static KS_FN i32 tail(Factorization which, i32 k, i32 rank) { return which == ADJOINT ? rank : k + 1; }

  // The position that a row or a column of the adjoint stands for.
  static KS_FN i32 position(i32 i, i32 rank) { return i < rank ? rank - 1 - i : i; }
};

// sum + a b. On the host a fused one is a call, which would be most of the time that pivoting takes.
template <class T>
KS_FN T add_product(T sum, T a, T b) {
#ifdef __CUDACC_RTC__
  return mul_add(a, b, sum);
#else
  if constexpr (IS_COMPLEX<T>) {
    return {sum.re + (a.re * b.re - a.im * b.im), sum.im + (a.re * b.im + a.im * b.re)};
  } else {
    return sum + a * b;
  }
#endif
}

// Visits this thread's share of `x`, beside that of `v`. It loads several before it visits any.
template <class Team, class T, class Visit>
KS_FN void for_pairs(Line<T> v, Line<T> x, Visit visit) {
  // A warp of a crew has a long column to itself, and little else to hide the wait.
  constexpr int AHEAD = Team::DOWN == WARP_SIZE && Team::ACROSS > 1 ? least<int>(64 / sizeof(T), 8) : 4;
  i32 i = Team::row();
  KS_ROLLED
  for (; i + (AHEAD - 1) * Team::DOWN < x.length; i += AHEAD * Team::DOWN) {
    T of_v[AHEAD], of_x[AHEAD];
    KS_UNROLL
    for (int k = 0; k < AHEAD; ++k) {
      of_v[k] = v[i + k * Team::DOWN];
      of_x[k] = x[i + k * Team::DOWN];
    }
    KS_UNROLL
    for (int k = 0; k < AHEAD; ++k) visit(k % 2, i + k * Team::DOWN, of_v[k], of_x[k]);
  }
  KS_ROLLED
  for (; i < x.length; i += Team::DOWN) visit(0, i, v[i], x[i]);
}

// Applies the reflector that `packed` has on row k and from row `tail` to the column that this thread shares.
// It returns this thread's share of the squares of the new tail, and does not synchronise.
template <class Team, class T>
KS_FN Real<T> reflect_split(Line<T> packed, T tau, i32 k, i32 tail, Line<T> column) {
  const Line<T> v = packed.trailing(tail);
  const Line<T> x = column.trailing(tail);
  const T head = Team::row() == 0 ? column.or_zero(k) : T{};
  // Two sums each, so that neighbouring steps do not wait for each other.
  T dots[2] = {head, T{}};
  for_pairs<Team>(v, x,
                  [&](int sum, i32, T v_i, T x_i) { dots[sum] = add_product(dots[sum], conj(v_i), x_i); });
  const T weight = -(tau * Team::sum(dots[0] + dots[1]));
  if (Team::row() == 0) column.set_if_present(k, head + weight);
  T squares[2] = {};
  for_pairs<Team>(v, x, [&](int sum, i32 i, T v_i, T x_i) {
    const T reflected = add_product(x_i, v_i, weight);
    x[i] = reflected;
    squares[sum] = add_product(squares[sum], conj(reflected), reflected);
  });
  return re(squares[0]) + re(squares[1]);
}

}  // namespace ks::linalg
