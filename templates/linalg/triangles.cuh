// Solves with the two triangles of an LU or Cholesky factorisation.
#pragma once

#include "layout/alarm.cuh"
#include "linalg/matrix.cuh"
#include "linalg/team.cuh"

namespace ks::linalg {

template <class T>
struct Triangle {
  Batch<T> matrices;
  i32 has_unit_diagonal, conjugate;
};

// A team for each right-hand side, of which a thread has HEIGHT rows. The row swaps in `pivots` go with the
// triangle that has the unit diagonal: before a lower one, and after an upper one.
template <class T, int THREADS, int HEIGHT>
struct SolveTriangles {
  static_assert(THREADS <= WARP_SIZE);
  using Team = linalg::Team<THREADS>;
  // The columns that are loaded at once, ahead of the chain of steps that needs them.
  static constexpr int AHEAD = least(THREADS, int(128 / sizeof(T)) / HEIGHT);

  Triangle<T> lower, upper;
  Batch<T> b;
  Batch<i32> pivots;
  Alarm alarm;

  // An element of the diagonal. The reciprocal of a subnormal one would overflow, so both terms are lifted
  // first.
  struct Divisor {
    static constexpr Real<T> LEAST_NORMAL = SAME<Real<T>, f32> ? 0x1p-126 : 0x1p-1022;
    static constexpr Real<T> LIFT = SAME<Real<T>, f32> ? 0x1p24 : 0x1p53;

    Real<T> lift = 1;
    T inverse = T(1);

    static KS_FN Divisor of(T element) {
      const Real<T> lift = greater_size(Real<T>(0), element) < LEAST_NORMAL ? LIFT : 1;
      return {lift, T(1) / times(element, lift)};
    }

    KS_FN T divide(T x) const { return times(x, lift) * inverse; }
  };

  static KS_FN i32 row(int slot) { return slot * THREADS + Team::member(); }

  // The lane that holds row `i`.
  static KS_FN u32 holder(u32 i) { return lane() - Team::member() + i % THREADS; }

  KS_FN void run() const {
    const u32 item = Team::in_grid() / b.first.columns;
    const Line<T> side = b[item].column(Team::in_grid() % b.first.columns);
    T x[HEIGHT];
    i32 swapped[HEIGHT];
    KS_GPU_UNROLL
    for (int i = 0; i < HEIGHT; ++i) swapped[i] = row(i);
    // Cholesky has no pivots. This asks the batch, as teams past its end must join the shuffles too.
    if (pivots.first.rows > 0) undo_swaps(pivots.line(item), swapped);
    KS_GPU_UNROLL
    for (int i = 0; i < HEIGHT; ++i) x[i] = side.or_zero(lower.has_unit_diagonal ? swapped[i] : row(i));
    substitute<true>(lower, item, x);
    substitute<false>(upper, item, x);
    Team::sync();
    KS_GPU_UNROLL
    for (int i = 0; i < HEIGHT; ++i) side.set_if_present(upper.has_unit_diagonal ? swapped[i] : row(i), x[i]);
  }

  // The row that row `j` is swapped with. A pivot that names no row is reported, and swaps nothing.
  KS_FN i32 partner(Line<i32> swaps, i32 j) const {
    if (j >= swaps.length) return j;
    const i32 pivot = swaps[j];
    if (pivot >= 1 && pivot <= swaps.length) return pivot - 1;
    alarm.raise(pivot);
    return j;
  }

  // Replaces each position by the row that the swaps bring there.
  KS_FN void undo_swaps(Line<i32> swaps, i32 (&positions)[HEIGHT]) const {
    KS_GPU_UNROLL
    for (int slot = HEIGHT - 1; slot >= 0; --slot) {
      const Lanes<i32> partners{partner(swaps, row(slot))};
      KS_GPU_UNROLL
      for (i32 j = (slot + 1) * THREADS - 1; j >= slot * THREADS; --j) {
        const i32 other = partners[holder(j)];
        KS_GPU_UNROLL
        for (i32& position : positions) position = position == j ? other : position == other ? j : position;
      }
    }
  }

  template <bool FORWARD>
  static KS_FN void substitute(const Triangle<T>& triangle, u32 item, T (&x)[HEIGHT]) {
    const Matrix<T> matrix = triangle.matrices[item];
    KS_GPU_UNROLL
    for (int turn = 0; turn < HEIGHT; ++turn) {
      const int slot = FORWARD ? turn : HEIGHT - 1 - turn;
      Divisor divisor;
      if (!triangle.has_unit_diagonal && row(slot) < matrix.rows)
        divisor = Divisor::of(conj_if(triangle.conjugate, matrix(row(slot), row(slot))));
      KS_ROLLED
      for (i32 done = 0; done < THREADS; done += AHEAD) {
        const i32 first = slot * THREADS + (FORWARD ? done : THREADS - AHEAD - done);
        if (first < matrix.columns) sweep<FORWARD>(matrix, triangle.conjugate, first, slot, divisor, x);
      }
      x[slot] = divisor.divide(x[slot]);
    }
  }

  // Takes AHEAD unknowns, which are in `slot`, out of the rows that are still to be solved.
  template <bool FORWARD>
  static KS_FN void sweep(Matrix<T> matrix, bool conjugate, i32 first, int slot, Divisor divisor,
                          T (&x)[HEIGHT]) {
    const int top = FORWARD ? slot : 0;
    const int bottom = FORWARD ? HEIGHT : slot + 1;
    T block[HEIGHT][AHEAD];
    KS_GPU_UNROLL
    for (int i = top; i < bottom; ++i) {
      const Line<T> line = matrix.leading(matrix.rows, FORWARD ? row(i) : matrix.columns).row(row(i));
      Cursor<T> cursor = line.trailing(first);
      KS_GPU_UNROLL
      for (T& element : block[i])
        element = conj_if(conjugate, cursor.read_after(1, FORWARD ? -1 : row(i) - first));
    }
    KS_GPU_UNROLL
    for (int step = 0; step < AHEAD; ++step) {
      const int k = FORWARD ? step : AHEAD - 1 - step;
      const T known = Lanes<T>{divisor.divide(x[slot])}[holder(first + k)];
      KS_GPU_UNROLL
      for (int i = top; i < bottom; ++i) x[i] = mul_add(-block[i][k], known, x[i]);
    }
  }
};

}  // namespace ks::linalg
