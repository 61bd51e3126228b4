// LU and Cholesky of a small matrix, with each row in one thread's registers.
#pragma once

#include "linalg/matrix.cuh"
#include "linalg/status.cuh"
#include "linalg/team.cuh"
#include "prelude/vector.cuh"

namespace ks::linalg {

// Indices must be constants once loops are unrolled.
template <class T, int N, int THREADS>
struct Row {
  static constexpr int RUN = 16 / sizeof(T);
  static_assert(N % RUN == 0 && N <= THREADS);
  using Team = linalg::Team<THREADS>;
  using Run = Vector<T, RUN>;

  T at[N];

  // A line in shared memory for step j. Two take turns, so that one barrier a step is enough, and a spare run
  // keeps neighbouring teams on different banks.
  static KS_FN Run* posted(int j) {
    return dynamic_shared<Run>() + Team::in_block() * (2 * N / RUN + 1) + j % 2 * N / RUN;
  }
  static KS_FN T& posted(int j, i32 index) { return reinterpret_cast<T*>(posted(j))[index]; }

  KS_FN void load(Cursor<T> from) {
    KS_GPU_UNROLL
    for (T& x : at) x = from.read(1);
  }

  KS_FN void store(Cursor<T> to) const {
    KS_GPU_UNROLL
    for (const T& x : at) to.write(1, x);
  }

  // Posts this row from column j on.
  KS_FN void post(int j) const {
    KS_GPU_UNROLL
    for (int run = j / RUN; run < N / RUN; ++run) {
      Run values;
      KS_GPU_UNROLL
      for (int k = 0; k < RUN; ++k) values[k] = at[run * RUN + k];
      posted(j)[run] = values;
    }
  }

  // Subtracts a multiple of the posted line from the columns after j.
  KS_FN void subtract(int j, T multiple) {
    KS_GPU_UNROLL
    for (int run = (j + 1) / RUN; run < N / RUN; ++run) {
      const Run values = posted(j)[run];
      KS_GPU_UNROLL
      for (int k = run * RUN; k < (run + 1) * RUN; ++k) {
        if (k > j) at[k] = mul_add(-multiple, values[k % RUN], at[k]);
      }
    }
  }

  // Of all the team's rows.
  KS_FN bool is_finite() const {
    T zero{};
    KS_GPU_UNROLL
    for (const T& x : at) zero = mul_add(x, T{}, zero);
    return Team::sum(re(zero)) == 0;
  }
};

// Partial pivoting as in LAPACK's getrf. Rows never move: a thread keeps track of its row's position.
template <class T, int N, int THREADS>
struct FactorLu {
  using Row = linalg::Row<T, N, THREADS>;
  using Team = typename Row::Team;

  Batch<T> a;
  Batch<i32> pivots, status;

  KS_FN void run() const {
    const u32 item = Team::in_grid();
    i32 position = Team::member();
    i32 own_pivot = 0;
    i32 code = OK;
    Row row;
    row.load(a[item].row(position));
    KS_GPU_UNROLL
    for (int j = 0; j < N; ++j) {
      if (j >= pivots.first.rows) break;
      const i32 chosen = choose(row.at[j], position, position >= j && position < a.first.rows);
      if (position == chosen) row.post(j);
      position = position == chosen ? j : position == j ? chosen : position;
      if (Team::member() == j) own_pivot = chosen + 1;
      Team::sync();
      const T pivot = Row::posted(j, j);
      if (pivot == T{} && code == OK) code = failure_at(SINGULAR, j);
      if (position > j && pivot != T{}) {
        row.at[j] = row.at[j] / pivot;
        row.subtract(j, row.at[j]);
      }
    }
    row.store(a[item].row(position));
    pivots.line(item).set_if_present(Team::member(), own_pivot);
    status.line(item).set_if_present(Team::member(), row.is_finite() ? code : NOT_FINITE);
  }

  // The position of the largest, and the first among equals. It rides in the last bits of an f64 magnitude,
  // so that one maximum of integers decides, NaN or not. Magnitudes are rounded up to make room, so zero
  // stays the least.
  static KS_FN i32 choose(T x, i32 position, bool is_eligible) {
    const u64 size = bit_cast<u64>(f64(real::abs(re(x)) + real::abs(im(x))));
    const u64 key = is_eligible ? ((size + THREADS - 1) | (THREADS - 1)) - position : 0;
    return ~Team::reduce(key, [](u64 a, u64 b) { return a < b ? b : a; }) % THREADS;
  }
};

// Overwrites the lower triangle with L, and touches nothing above it.
template <class T, int N, int THREADS>
struct FactorCholesky {
  using Row = linalg::Row<T, N, THREADS>;
  using Team = typename Row::Team;

  Batch<T> a;
  Batch<i32> status;

  KS_FN void run() const {
    const u32 item = Team::in_grid();
    const i32 own = Team::member();
    const Line<T> line = a[item].leading(N, own + 1).row(own);
    Row row;
    row.load(line);
    i32 code = row.is_finite() ? OK : NOT_FINITE;
    KS_GPU_UNROLL
    for (int j = 0; j < N; ++j) {
      if (j >= a.first.rows) break;
      // Column j is also the conjugate of the row that an LU would post.
      if (own < N) Row::posted(j, own) = conj(row.at[j]);
      Team::sync();
      const Real<T> square = re(Row::posted(j, j));
      const Real<T> root = real::sqrt(square);
      const Real<T> inverse = 1 / root;
      if (!(square > 0) && code == OK) code = failure_at(NOT_POSITIVE_DEFINITE, j);
      row.at[j] = own == j ? T(root) : times(row.at[j], inverse);
      row.subtract(j, times(row.at[j], inverse));
    }
    row.store(line);
    status.line(item).set_if_present(own, code);
  }
};

}  // namespace ks::linalg
