// The GEMM that multiplies f32, f64 and i8 as they are, for sm_80 and later, and for the host.
//
// Rows reach shared memory 128 bytes at a time. Sums of f64 and of i32 are made by tensor cores, and those of
// f32 by plain multiply-adds. With few rows the warps of a block are in slices that take different steps of
// K.
#pragma once

#include "gemm/epilogue.cuh"
#include "gemm/lines.cuh"
#include "gemm/mma.cuh"

namespace ks::gemm {

template <class Config>
struct Direct : Config {
  using A = typename Config::A;
  using B = typename Config::B;
  // What is multiplied, what it is summed in, and what the epilogue computes in.
  using Element = typename Config::Element;
  using Sum = typename Config::Sum;
  using Value = typename Config::Value;
  using Config::TILE_M, Config::TILE_N, Config::WARPS_M, Config::WARPS_N, Config::WARPS_K, Config::STAGES;
  static constexpr int THREADS = WARPS_M * WARPS_N * WARPS_K * WARP_SIZE;
  // N and TILE_N count the output's columns. Each side of a gated product has as many.
  static constexpr Gating GATING = Config::GATING;
  static constexpr int SIDES = gemm::SIDES<GATING>;

  struct Problem {
    A a;
    B b;
    typename Config::Rows rows;
    u32 n, k;
    // Unless it is null, there is work to do only if this is set. See split.cuh.
    const u32* is_unusual;
  };

  template <class... Steps>
  static KS_FN void run(const Problem& problem, const Steps&... steps) {
    static_assert(sizeof(Stage) * STAGES <= Config::SHARED_BYTES && sizeof(Exchange) <= Config::SHARED_BYTES);
    admit_next_kernel();
    await_previous_kernel();
    if (problem.is_unusual && !*problem.is_unusual) return;
    const u32 across = (problem.n + TILE_N - 1) / TILE_N;
    // The grid has room for the most that any offsets can need.
    if (problem.rows.GROUPED && blockIdx.x >= problem.rows.template slabs<TILE_M>() * across) return;
    const Place place = problem.rows.template place<TILE_M, TILE_N>(blockIdx.x, TileCount{across});
    const u32 warp = threadIdx.x / WARP_SIZE;
    const u32 slice = warp / (WARPS_M * WARPS_N);
    const Cell own = {warp % WARPS_M * ROWS, warp / WARPS_M % WARPS_N * COLUMNS};

    Totals totals = {};
    multiply(totals, problem, place, own, slice);
    __syncthreads();
    store_totals(totals, own, slice);
    __syncthreads();

    constexpr u32 WIDTH = Config::STRIP_COLUMNS, ACROSS = TILE_N / WIDTH;
    KS_ROLLED
    for (u32 number = warp; number < TILE_M / 16 * ACROSS; number += THREADS / WARP_SIZE) {
      const Cell start = {number / ACROSS * 16, number % ACROSS * WIDTH};
      const Cell corner = {place.corner.row + start.row, place.corner.column + start.column};
      Value values[SIDES][WIDTH / 2];
      const Strip<WIDTH, true, GATING, Value> strip = {values[0], values[SIDES - 1], place.item,
                                                       corner,    place.end,         problem.n};
      if (strip.is_outside()) continue;
      KS_UNROLL
      for (int side = 0; side < SIDES; ++side)
        add_slices(strip.side(side), {start.row, side_start<GATING>(side, start.column, WIDTH, TILE_N)});
      (steps(strip), ...);
    }
  }

 private:
  // A warp's share of the product, in groups of 8.
  static constexpr int ROWS = TILE_M / WARPS_M, COLUMNS = SIDES * TILE_N / WARPS_N;
  static constexpr int ROW_GROUPS = ROWS / 8, COLUMN_GROUPS = COLUMNS / 8;
  static_assert(ROWS % 16 == 0 && COLUMNS % 8 == 0 && TILE_N % 16 == 0);

  template <int COUNT>
  using LinesOf = Lines<Element, COUNT, WARPS_K, THREADS>;
  using Piece = typename LinesOf<TILE_M>::Piece;
  static constexpr u32 ROUND_K = LinesOf<TILE_M>::ROUND_K;
  // In each 8 by 8, a lane has the two neighbours that tensor cores leave it.
  using Totals = Sum[ROW_GROUPS][COLUMN_GROUPS][2];
  // Each slice's totals, in place of the stages. The padding spreads a column over the banks.
  using Exchange = Sum[WARPS_K][TILE_M][SIDES * TILE_N + 8];

  struct Stage {
    LinesOf<TILE_M> a;
    LinesOf<TILE_N> b[SIDES];

    // `Lines::read` of the rows of B that make the product's columns.
    template <class Unit>
    KS_FN Unit read_b(u32 slice, int first, u32 column, u32 number) const {
      const int side = SIDES > 1 ? first / int(TILE_N) : 0;
      return b[side].template read<Unit>(slice, first - side * TILE_N, column, number);
    }
  };

  // Four i8s make a term of the tensor cores, and an f32 is widened to one.
  using Unit = typename Either<SAME<Element, i8>, u32, Element>::Type;
  using Term = typename Either<SAME<Element, i8>, u32, f64>::Type;
  static constexpr u32 STEPS = PIECES * sizeof(Piece) / sizeof(Unit) / 4;

  // A lane's term of each group of rows and of columns, for one step of the tensor cores.
  struct Terms {
    Term rows[ROW_GROUPS], columns[COLUMN_GROUPS];

    KS_FN void load(const Stage& stage, Cell own, u32 slice, u32 step) {
      const u32 row = threadIdx.x % WARP_SIZE / 4;
      const u32 number = 4 * step + threadIdx.x % 4;
      KS_UNROLL
      for (int j = 0; j < COLUMN_GROUPS; ++j)
        columns[j] = stage.template read_b<Unit>(slice, int(own.column) + 8 * j, row, number);
      KS_UNROLL
      for (int i = 0; i < ROW_GROUPS; ++i)
        rows[i] = stage.a.template read<Unit>(slice, int(own.row) + 8 * i, row, number);
    }

    KS_FN void add_to(Totals& totals) const {
      KS_UNROLL
      for (int n = 0; n < ROW_GROUPS / 2 * COLUMN_GROUPS; ++n) {
        const int i = n / COLUMN_GROUPS * 2;
        const int j = n % COLUMN_GROUPS;
        multiply_terms(totals[i][j], totals[i + 1][j], rows[i], rows[i + 1], columns[j]);
      }
    }
  };

  // The stage that is being multiplied, and the one before it.
  struct Turn {
    u32 stage = STAGES - 1, vacant = 0;

    KS_FN void await_next() {
      await_copy_groups<STAGES - 2>();
      __syncthreads();
      vacant = stage;
      stage = stage + 1 == STAGES ? 0 : stage + 1;
    }
  };

  template <bool WHOLE>
  static KS_FN void fetch(const Problem& problem, const Place& place, Stage& stage, u32 round) {
    stage.a.template fetch<WHOLE>(problem.a, place.a_item, place.corner.row, place.end, round);
    KS_UNROLL
    for (int side = 0; side < SIDES; ++side) {
      const u32 first = side_start<GATING>(side, place.corner.column, TILE_N, problem.n);
      stage.b[side].template fetch<WHOLE>(problem.b, place.b_item, first, side_end<GATING>(side, problem.n),
                                          round);
    }
    end_copy_group();
  }

  // Each round is fetched while the one STAGES - 1 before it is multiplied. While those are whole the loop
  // has no branch, so its copies hide among the multiplications.
  static KS_FN void multiply(Totals& totals, const Problem& problem, const Place& place, Cell own,
                             u32 slice) {
    constexpr u32 AHEAD = STAGES - 1;
    Stage* const stages = dynamic_shared<Stage>();
    Turn turn;
    Terms terms;
    KS_ROLLED
    for (u32 round = 0; round < AHEAD; ++round) fetch<false>(problem, place, stages[round], round);
    turn.await_next();
    if (problem.k == 0) return;
    if constexpr (HAS_TENSOR_SUMS<Sum>) terms.load(stages[turn.stage], own, slice, 0);

    u32 round = AHEAD;
    KS_ROLLED
    for (; round < problem.k / ROUND_K; ++round) {
      fetch<true>(problem, place, stages[turn.vacant], round);
      add_round(totals, terms, turn, own, slice);
    }
    KS_ROLLED
    for (; round < (problem.k + ROUND_K - 1) / ROUND_K + AHEAD; ++round) {
      fetch<false>(problem, place, stages[turn.vacant], round);
      add_round(totals, terms, turn, own, slice);
    }
  }

  // `terms` are those of the round's first step, and become those of the next round's.
  static KS_FN void add_round(Totals& totals, Terms& terms, Turn& turn, Cell own, u32 slice) {
    const Stage* const stages = dynamic_shared<Stage>();
    if constexpr (HAS_TENSOR_SUMS<Sum>) {
      KS_UNROLL
      for (u32 step = 1; step <= STEPS; ++step) {
        const Terms current = terms;
        if (step == STEPS) turn.await_next();
        terms.load(stages[turn.stage], own, slice, step % STEPS);
        current.add_to(totals);
      }
    } else {
      add_by_lanes(totals, stages[turn.stage], own, slice);
      turn.await_next();
    }
  }

  // A round's sums start from zero, which keeps most roundings small.
  static KS_FN void add_by_lanes(Totals& totals, const Stage& stage, Cell own, u32 slice) {
    constexpr int LENGTH = sizeof(Piece) / sizeof(Element);
    const u32 lane = threadIdx.x % WARP_SIZE;
    Totals parts = {};
    KS_ROLLED
    for (u32 piece = 0; piece < PIECES; ++piece) {
      Piece columns[2 * COLUMN_GROUPS];
      KS_UNROLL
      for (int j = 0; j < 2 * COLUMN_GROUPS; ++j)
        columns[j] = stage.template read_b<Piece>(slice, own.column + j / 2 * 8, lane % 4 * 2 + j % 2, piece);
      KS_UNROLL
      for (int i = 0; i < ROW_GROUPS; ++i) {
        const Piece row = stage.a.template read<Piece>(slice, own.row + 8 * i, lane / 4, piece);
        KS_UNROLL
        for (int n = 0; n < 2 * COLUMN_GROUPS * LENGTH; ++n) {
          const int j = n % (2 * COLUMN_GROUPS);
          const int k = n / (2 * COLUMN_GROUPS);
          Sum& part = parts[i][j / 2][j % 2];
          part = multiply_add(Sum(row[k]), Sum(columns[j][k]), part);
        }
      }
    }
    for_each_total([&](int i, int j, int side) { totals[i][j][side] += parts[i][j][side]; });
  }

  template <class Visit>
  static KS_FN void for_each_total(Visit visit) {
    KS_UNROLL
    for (int n = 0; n < ROW_GROUPS * COLUMN_GROUPS * 2; ++n)
      visit(n / 2 / COLUMN_GROUPS, n / 2 % COLUMN_GROUPS, n % 2);
  }

  static KS_FN void store_totals(const Totals& totals, Cell own, u32 slice) {
    auto& sums = (*dynamic_shared<Exchange>())[slice];
    const u32 lane = threadIdx.x % WARP_SIZE;
    for_each_total([&](int i, int j, int side) {
      sums[own.row + 8 * i + lane / 4][own.column + 8 * j + lane % 4 * 2 + side] = totals[i][j][side];
    });
  }

  // Fills a strip with the sums of the slices, from `start` on. Their order is fixed.
  template <class Strip>
  static KS_FN void add_slices(const Strip& strip, Cell start) {
    const Exchange& exchange = *dynamic_shared<Exchange>();
    const u32 row = start.row + strip.lane() / 4;
    const u32 column = start.column + strip.lane() % 4 * 2;
    strip.for_each([&](int group, int half) {
      const auto total = [&](int side) {
        Sum sum = exchange[0][row + 8 * half][column + 8 * group + side];
        KS_UNROLL
        for (int slice = 1; slice < WARPS_K; ++slice)
          sum += exchange[slice][row + 8 * half][column + 8 * group + side];
        return Value(sum);
      };
      strip.set(group, half, {total(0), total(1)});
    });
  }
};

}  // namespace ks::gemm
