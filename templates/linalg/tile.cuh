// Reflectors made and applied one at a time, on a matrix that a team holds in its registers.
#pragma once

#include "linalg/matrix.cuh"
#include "linalg/reflector.cuh"
#include "prelude/vector.cuh"

namespace ks::linalg {

// Rows and columns are dealt round the team, so that every thread stays busy as the triangle shrinks. A
// thread has HEIGHT slots of each of WIDTH columns. Slot numbers must be constants once loops are unrolled.
template <class T, int DOWN, int ACROSS, int HEIGHT, int WIDTH>
struct Tile {
  static_assert(DOWN <= WARP_SIZE);
  using Team = linalg::Team<DOWN, ACROSS>;
  using Column = T[HEIGHT];

  // A reflector in shared memory, laid out for each thread to read its rows in whole vectors.
  struct Posted {
    static constexpr int RUN = 16 / sizeof(T), RUNS = ceil_div(HEIGHT, RUN);
    Vector<T, RUN> runs[RUNS][DOWN];
    T tau;

    KS_FN void write(const Column& v, int top = 0) {
      KS_GPU_UNROLL
      for (int run = top / RUN; run < RUNS; ++run) {
        Vector<T, RUN> values = {};
        KS_GPU_UNROLL
        for (int i = run * RUN; i < least(HEIGHT, (run + 1) * RUN); ++i) values[i % RUN] = v[i];
        runs[run][Team::row()] = values;
      }
    }

    KS_FN void read(Column& v, int top) const {
      KS_GPU_UNROLL
      for (int run = top / RUN; run < RUNS; ++run) {
        const Vector<T, RUN> values = runs[run][Team::row()];
        KS_GPU_UNROLL
        for (int i = run * RUN; i < least(HEIGHT, (run + 1) * RUN); ++i) v[i] = values[i % RUN];
      }
    }
  };

  struct Dots {
    T of[WIDTH];
  };

  Column columns[WIDTH];

  static KS_FN i32 row(int slot) { return slot * DOWN + Team::row(); }
  static KS_FN i32 column(int slot) { return slot * ACROSS + Team::column(); }

  // Visits each element with its place in memory: `line(j)` says where column j lies.
  template <class Place, class Visit>
  KS_FN void for_elements(Place line, Visit visit) {
    KS_GPU_UNROLL
    for (int j = 0; j < WIDTH; ++j) {
      Cursor<T> own = line(column(j)).trailing(Team::row());
      KS_GPU_UNROLL
      for (int i = 0; i < HEIGHT; ++i) visit(columns[j][i], own);
    }
  }

  template <class Place>
  KS_FN void load(Place line) {
    for_elements(line, [](T& x, Cursor<T>& from) { x = from.read(DOWN); });
  }

  template <class Place>
  KS_FN void store(Place line) {
    for_elements(line, [](T& x, Cursor<T>& to) { to.write(DOWN, x); });
  }

  // Applies a reflector that is zero above slot `top` to the columns from slot `left` on, or after it.
  KS_FN void reflect(const Posted& posted, int top = 0, int left = 0, bool spares_left = false) {
    Column v;
    posted.read(v, top);
    Dots dots = {};
    KS_GPU_UNROLL
    for (int j = left; j < WIDTH; ++j) {
      KS_GPU_UNROLL
      for (int i = top; i < HEIGHT; ++i) dots.of[j] = mul_add(conj(v[i]), columns[j][i], dots.of[j]);
    }
    dots = Team::reduce(dots, [&](Dots sums, const Dots& more) {
      KS_GPU_UNROLL
      for (int j = left; j < WIDTH; ++j) sums.of[j] = sums.of[j] + more.of[j];
      return sums;
    });
    const T factor = -posted.tau;
    KS_GPU_UNROLL
    for (int j = left; j < WIDTH; ++j) {
      const T weight = j == left && spares_left ? T{} : factor * dots.of[j];
      KS_GPU_UNROLL
      for (int i = top; i < HEIGHT; ++i) columns[j][i] = mul_add(v[i], weight, columns[j][i]);
    }
  }

  // Turns column j, which is in slot `left`, into its reflector, and posts the adjoint.
  KS_FN void post_reflector(i32 j, int left, Posted& posted, Line<T> taus) {
    const u32 first_owner = Team::in_block() * Team::SIZE + j % u32(ACROSS) * DOWN;
    if (Team::SIZE > WARP_SIZE && first_owner / WARP_SIZE != threadIdx.x / WARP_SIZE) return;
    const bool owns = column(left) == j;
    // Only the slots from `top` to `bottom` can hold the diagonal.
    const int top = left * ACROSS / DOWN;
    const int bottom = ((left + 1) * ACROSS - 1) / DOWN;

    Column v = {};
    T diagonal{};
    KS_GPU_UNROLL
    for (int i = top; i < HEIGHT; ++i) {
      if (i > bottom || row(i) > j) v[i] = columns[left][i];
      if (i <= bottom && row(i) == j) diagonal = columns[left][i];
    }
    if constexpr (DOWN > 1) diagonal = Lanes<T>{diagonal}[lane() - Team::row() + j % u32(DOWN)];
    const auto for_tail = [&](auto visit) {
      KS_GPU_UNROLL
      for (int i = top; i < HEIGHT; ++i) visit(v[i]);
    };
    const Reflector<T> made = make_reflector<Team>(diagonal, for_tail, owns);
    if (!owns) return;

    KS_GPU_UNROLL
    for (int i = top; i < HEIGHT; ++i) {
      if (i > bottom || row(i) > j) columns[left][i] = v[i];
      if (i <= bottom && row(i) == j) {
        columns[left][i] = T(made.beta);
        v[i] = T(1);
      }
    }
    posted.write(v, top);
    if (Team::row() == 0) {
      posted.tau = conj(made.tau);
      taus.set_if_present(j, made.tau);
    }
  }

  // Makes `count` reflectors, and applies each to all the columns after it. A team needs two `Posted` of
  // dynamic shared memory.
  KS_FN void factor(i32 count, Line<T> taus) {
    // Two in turn, so that one barrier a step is enough.
    Posted* const posted = dynamic_shared<Posted>() + 2 * Team::in_block();
    KS_GPU_UNROLL
    for (int left = 0; left < least(WIDTH, ceil_div(HEIGHT * DOWN, ACROSS)); ++left) {
      KS_ROLLED
      for (i32 j = left * ACROSS; j < least(count, (left + 1) * ACROSS); ++j) {
        post_reflector(j, left, posted[j & 1], taus);
        Team::sync();
        reflect(posted[j & 1], left * ACROSS / DOWN, left, column(left) <= j);
      }
    }
  }
};

// QR of `a`, to `factors`. They may be the same, but a compiler that knew so would keep every address in
// registers.
template <class T, int DOWN, int ACROSS, int HEIGHT, int WIDTH>
struct FactorTile {
  using Tile = linalg::Tile<T, DOWN, ACROSS, HEIGHT, WIDTH>;

  Batch<T> a, factors, tau;

  KS_FN void run() const {
    const u32 item = Tile::Team::in_grid();
    Tile tile;
    tile.load([&](i32 j) { return a[item].column(j); });
    tile.factor(least(a.first.rows, a.first.columns), tau.line(item));
    tile.store([&](i32 j) { return factors[item].column(j); });
  }
};

// Q times `c`, with no T. A team takes a tile of columns, and stages DEPTH reflectors a group at a time.
template <class T, int DOWN, int ACROSS, int HEIGHT, int WIDTH, int DEPTH>
struct ReflectTile {
  using Tile = linalg::Tile<T, DOWN, ACROSS, HEIGHT, WIDTH>;
  using Team = typename Tile::Team;
  static constexpr int STAGED = DEPTH * ACROSS;

  Batch<T> v, tau, c;
  i32 adjoint, conjugate;

  KS_FN void run() const {
    const u32 tiles = ceil_div(c.first.columns, ACROSS * WIDTH);
    const u32 item = Team::in_grid() / tiles;
    const Matrix<T> own = c[item].trailing(0, Team::in_grid() % tiles * ACROSS * WIDTH);
    const auto line = [&](i32 j) { return own.column(j); };
    const i32 count = v.first.columns;
    auto* const posted = dynamic_shared<typename Tile::Posted>() + STAGED * Team::in_block();
    Tile tile;
    tile.load(line);
    for (i32 done = 0; done < count; done += STAGED) {
      if (done > 0) Team::sync();
      KS_GPU_UNROLL
      for (int slot = 0; slot < DEPTH; ++slot) {
        const i32 step = least(done + Tile::column(slot), count - 1);
        stage(item, adjoint ? step : count - 1 - step, posted[Tile::column(slot)]);
      }
      Team::sync();
      KS_ROLLED
      for (i32 step = 0; step < least(count - done, STAGED); ++step) tile.reflect(posted[step]);
    }
    tile.store(line);
  }

  KS_FN void stage(u32 item, i32 j, typename Tile::Posted& posted) const {
    Cursor<T> packed = v[item].column(j).trailing(Team::row());
    typename Tile::Column column;
    KS_GPU_UNROLL
    for (int i = 0; i < HEIGHT; ++i)
      column[i] = conj_if(conjugate, packed.read_packed(DOWN, j - Team::row()));
    posted.write(column);
    if (Team::row() == 0) posted.tau = conj_if(adjoint != conjugate, tau.line(item).or_zero(j));
  }
};

}  // namespace ks::linalg
