// Singular values and Hermitian eigenvalues of a small matrix by one-sided Jacobi, which rotates pairs of
// columns in shared memory until all are orthogonal.
#pragma once

#include "linalg/norms.cuh"
#include "linalg/status.cuh"
#include "prelude/vector.cuh"

namespace ks::linalg {

// DOWN threads share a pair of columns, with RUNS vectors of each a thread, and ACROSS pairs turn at once. If
// there are two SETS of columns, the second starts as the identity and gathers the rotations.
template <class T, int DOWN, int ACROSS, int RUNS, int SETS>
struct alignas(16) Jacobi {
  using Team = linalg::Team<DOWN, ACROSS>;
  using Flat = typename Team::Flat;
  using R = Real<T>;
  static constexpr int RUN = 16 / sizeof(T), ROWS = DOWN * RUNS * RUN, MAX_SWEEPS = 60;
  static constexpr R EPSILON = SAME<R, f32> ? 0x1p-23 : 0x1p-52;
  // Where the largest element is brought, so that no fourth power which matters leaves f32's range.
  static constexpr R LARGEST = 1024;
  using Run = Vector<T, RUN>;

  // An odd number of runs keeps neighbouring columns on different banks.
  Run runs[SETS][2 * ACROSS][RUNS | 1][DOWN];
  R keys[2 * ACROSS];

  // What the matrix was multiplied by, besides LARGEST. One that is not finite is replaced by zeros.
  struct Loaded {
    R scale;
    bool is_finite;

    KS_FN T scaled(T x) const { return is_finite ? times(times(x, scale), LARGEST) : T{}; }
    KS_FN R unscaled(R x) const { return x / LARGEST / scale; }
  };

  struct Gram {
    R left, right;
    T cross;

    KS_FN Gram operator+(Gram other) const {
      return {left + other.left, right + other.right, cross + other.cross};
    }
  };

  struct Rotation {
    R cosine;
    T sine;

    KS_FN void apply(Run left, Run right, Run& new_left, Run& new_right) const {
      Run turned[2];
      KS_GPU_UNROLL
      for (int k = 0; k < RUN; ++k) {
        turned[0][k] = mul_add(-conj(sine), right[k], times(left[k], cosine));
        turned[1][k] = mul_add(sine, left[k], times(right[k], cosine));
      }
      new_left = turned[0];
      new_right = turned[1];
    }
  };

  static KS_FN Jacobi& of_team() { return dynamic_shared<Jacobi>()[Team::in_block()]; }

  KS_FN Line<T> column(i32 j, int set = 0) { return {reinterpret_cast<T*>(runs[set][j]), 1, ROWS}; }

  // Outside the sweeps, the threads of a pair have the same two columns throughout.
  template <class Visit>
  static KS_FN void for_own_columns(Visit visit) {
    KS_ROLLED
    for (i32 j = Team::column(); j < 2 * ACROSS; j += ACROSS) visit(j);
  }

  template <class Visit>
  KS_FN void for_own_elements(Visit visit) {
    for_own_columns([&](i32 j) { Team::for_rows(ROWS, [&](i32 i) { visit(column(j)[i], i, j); }); });
  }

  template <class Element>
  KS_FN Loaded load(Element element) {
    R size = 0;
    for_own_elements([&](T& x, i32 i, i32 j) {
      x = element(i, j);
      size = greater_size(size, x);
      if constexpr (SETS == 2) column(j, 1)[i] = T(i == j);
    });
    size = Flat::max(size);
    const Loaded loaded = {balancing_scale(size), real::is_finite(size)};
    for_own_elements([&](T& x, i32, i32) { x = loaded.scaled(x); });
    return loaded;
  }

  // Sweeps over all pairs of the first `count` columns, as a tournament does, until none turns.
  KS_FN bool orthogonalize(i32 count) {
    const i32 last = (count - 1) | 1;
    const i32 seat = Team::column();
    const R tolerance = EPSILON * (1 + real::sqrt(R(count)) / 2);
    bool has_turned = true;
    Team::sync();
    for (int sweep = 0; sweep < MAX_SWEEPS && Team::any_in_step(has_turned); ++sweep) {
      has_turned = false;
      KS_ROLLED
      for (i32 round = 0; round < last; ++round) {
        const i32 ahead = round + seat;
        const i32 behind = round - seat;
        const i32 left = ahead < last ? ahead : ahead - last;
        const i32 right = seat == 0 ? last : behind < 0 ? behind + last : behind;
        has_turned |= turn(left, right, 2 * seat < last, tolerance);
        Team::sync();
      }
    }
    return Flat::max(R(has_turned)) == 0;
  }

  KS_FN bool turn(i32 p, i32 q, bool is_seated, R tolerance) {
    Run left[RUNS] = {}, right[RUNS] = {};
    Gram gram = {};
    KS_GPU_UNROLL
    for (int run = 0; run < RUNS; ++run) {
      if (is_seated) {
        left[run] = runs[0][p][run][Team::row()];
        right[run] = runs[0][q][run][Team::row()];
      }
      KS_GPU_UNROLL
      for (int k = 0; k < RUN; ++k) {
        const T x = left[run][k];
        const T y = right[run][k];
        gram = {add_square(gram.left, x), add_square(gram.right, y), mul_add(conj(x), y, gram.cross)};
      }
    }
    gram = Team::sum(gram);
    // A column that is lost in the matrix's rounding would never settle, and does not need to.
    constexpr R NEGLIGIBLE = LARGEST * EPSILON / 4;
    const R coupling = add_square(R(0), gram.cross);
    if (least(gram.left, gram.right) < NEGLIGIBLE * NEGLIGIBLE) return false;
    if (coupling <= tolerance * tolerance * gram.left * gram.right) return false;

    const R half_gap = (gram.right - gram.left) / 2;
    const R adjacent = real::abs(half_gap) + real::sqrt(add_square(coupling, half_gap));
    const R inverse = 1 / real::sqrt(add_square(coupling, adjacent));
    const Rotation rotation = {adjacent * inverse, times(gram.cross, half_gap < 0 ? -inverse : inverse)};
    KS_GPU_UNROLL
    for (int run = 0; run < RUNS; ++run)
      rotation.apply(left[run], right[run], runs[0][p][run][Team::row()], runs[0][q][run][Team::row()]);
    if constexpr (SETS == 2) {
      KS_GPU_UNROLL
      for (int run = 0; run < RUNS; ++run)
        left[run] = runs[1][p][run][Team::row()], right[run] = runs[1][q][run][Team::row()];
      KS_GPU_UNROLL
      for (int run = 0; run < RUNS; ++run)
        rotation.apply(left[run], right[run], runs[1][p][run][Team::row()], runs[1][q][run][Team::row()]);
    }
    return true;
  }

  // Visits this thread's among the first `count` columns, each with its place when sorted by `key(j)`.
  template <class Key, class Visit>
  KS_FN void in_order(i32 count, Key key, Visit visit) {
    for_own_columns([&](i32 j) {
      const R value = key(j);
      if (Team::row() == 0) keys[j] = value;
    });
    Team::sync();
    for_own_columns([&](i32 j) {
      i32 place = 0;
      for (i32 k = 0; k < count; ++k) place += keys[k] < keys[j] || (keys[k] == keys[j] && k < j);
      if (j < count) visit(j, place, keys[j]);
    });
  }

  // `largest` is this thread's greatest result.
  static KS_FN void report(Line<i32> status, Loaded loaded, bool has_converged, R largest) {
    const bool is_finite = real::is_finite(Flat::max(largest)) && loaded.is_finite;
    status.set_if_present(Team::member(), !is_finite ? NOT_FINITE : has_converged ? OK : NOT_CONVERGED);
  }
};

// A V = W for a square A. W's columns are U's times the singular values, at some scale; a QR of it gives a U
// that is unitary even where those values vanish.
template <class T, int DOWN, int ACROSS, int RUNS, int SETS>
struct Svd {
  using Jacobi = linalg::Jacobi<T, DOWN, ACROSS, RUNS, SETS>;
  using Team = typename Jacobi::Team;
  using R = Real<T>;

  Batch<T> a, w, vh;
  Batch<R> values;
  Batch<i32> status;
  // Whether A is only the upper triangle of `a`.
  i64 is_triangle;

  KS_FN void run() const {
    const u32 item = Team::in_grid();
    const i32 n = a.first.columns;
    Jacobi& jacobi = Jacobi::of_team();
    const auto loaded =
        jacobi.load([&](i32 i, i32 j) { return is_triangle && i > j ? T{} : a[item].column(j).or_zero(i); });
    const bool has_converged = jacobi.orthogonalize(n);
    R largest = 0;
    const auto key = [&](i32 j) { return -length<Team>(jacobi.column(j)); };
    jacobi.in_order(n, key, [&](i32 j, i32 place, R negated) {
      const R value = loaded.unscaled(-negated);
      largest = greater_size(largest, value);
      if (Team::row() == 0) values.line(item).set_if_present(place, value);
      if constexpr (SETS == 2) {
        Team::for_rows(n, [&](i32 i) {
          w[item].column(place).set_if_present(i, jacobi.column(j)[i]);
          vh[item].row(place).set_if_present(i, conj(jacobi.column(j, 1)[i]));
        });
      }
    });
    Jacobi::report(status.line(item), loaded, has_converged, largest);
  }
};

// Of the Hermitian matrix in the lower triangle of `a`. Shifted well clear of singular, its eigenvectors are
// its left singular vectors, so no rotations need gathering.
template <class T, int DOWN, int ACROSS, int RUNS>
struct Eigh {
  using Jacobi = linalg::Jacobi<T, DOWN, ACROSS, RUNS, 1>;
  using Team = typename Jacobi::Team;
  using R = Real<T>;

  Batch<T> a, vectors;
  Batch<R> values;
  Batch<i32> status;
  // Whether the matrix is the conjugate of that, as the transpose of an upper triangle gives.
  i64 conjugate;

  KS_FN void run() const {
    const u32 item = Team::in_grid();
    const i32 n = a.first.columns;
    const Matrix<T> lower = a[item];
    Jacobi& jacobi = Jacobi::of_team();
    const auto loaded = jacobi.load([&](i32 i, i32 j) {
      const T stored = i < j ? conj(lower.column(i).or_zero(j)) : lower.column(j).or_zero(i);
      return i == j ? T(re(stored)) : stored;
    });
    R squares = 0;
    jacobi.for_own_elements([&](T& x, i32, i32) { squares = add_square(squares, x); });
    const T shift = T(R(1.25) * real::sqrt(Jacobi::Flat::sum(squares)) + 1);
    jacobi.for_own_elements([&](T& x, i32 i, i32 j) { x = i == j && j < n ? x + shift : x; });

    const bool has_converged = jacobi.orthogonalize(n);
    R largest = 0;
    const auto key = [&](i32 j) { return normalize_and_measure(jacobi.column(j), lower, loaded); };
    jacobi.in_order(n, key, [&](i32 j, i32 place, R scaled) {
      const R value = loaded.unscaled(scaled);
      largest = greater_size(largest, value);
      if (Team::row() == 0) values.line(item).set_if_present(place, value);
      const Line<T> out = vectors[item].column(place);
      Team::for_rows(out.length, [&](i32 i) { out[i] = conj_if(conjugate, jacobi.column(j)[i]); });
    });
    Jacobi::report(status.line(item), loaded, has_converged, largest);
  }

  // Returns z^H A z, which is free of the shift's rounding.
  static KS_FN R normalize_and_measure(Line<T> z, Matrix<T> lower, typename Jacobi::Loaded loaded) {
    const R size = real::sqrt(scaled_squares<Team>(z, 1));
    Team::for_rows(z.length, [&](i32 i) { z[i] = over(z[i], size); });
    Team::sync();
    R quotient = 0;
    Team::for_rows(lower.rows, [&](i32 i) {
      T sum{};
      for (i32 k = 0; k < i; ++k) sum = mul_add(loaded.scaled(lower(i, k)), z[k], sum);
      quotient += re(conj(z[i]) * (sum + sum + times(z[i], re(loaded.scaled(lower(i, i))))));
    });
    return Team::sum(quotient);
  }
};

}  // namespace ks::linalg
