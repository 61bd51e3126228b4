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

  static KS_FN void multiply(Totals& totals, const Problem& problem, const Place& place, Cell own,
                             u32 slice) {
    Stage* const stages = dynamic_shared<Stage>();
    const u32 rounds = (problem.k + ROUND_K - 1) / ROUND_K;
    const auto fetch = [&](Stage& stage, u32 round) {
      stage.a.fetch(problem.a, place.a_item, place.corner.row, place.end, round);
      KS_UNROLL
      for (int side = 0; side < SIDES; ++side) {
        const u32 first = side_start<GATING>(side, place.corner.column, TILE_N, problem.n);
        stage.b[side].fetch(problem.b, place.b_item, first, side_end<GATING>(side, problem.n), round);
      }
    };

    // Each turn fetches a round, and multiplies the one that was fetched STAGES - 1 turns before.
    KS_ROLLED
    for (u32 round = 0, stage = 0; round < rounds + STAGES - 1; ++round) {
      const bool is_primed = round >= STAGES - 1;
      if (is_primed) {
        await_copy_groups<STAGES - 2>();
        __syncthreads();
      }
      if (round < rounds) fetch(stages[stage], round);
      end_copy_group();
      stage = stage + 1 == STAGES ? 0 : stage + 1;
      if (!is_primed) continue;
      if constexpr (HAS_TENSOR_SUMS<Sum>) {
        add_by_tensor_cores(totals, stages[stage], own, slice);
      } else {
        add_by_lanes(totals, stages[stage], own, slice);
      }
    }
  }

  static KS_FN void add_by_tensor_cores(Totals& totals, const Stage& stage, Cell own, u32 slice) {
    // Four i8s make a term, and an f32 is widened to one.
    using Unit = typename Either<SAME<Element, i8>, u32, Element>::Type;
    using Terms = Vector<typename Either<SAME<Element, i8>, u32, f64>::Type, 2>;
    const u32 row = threadIdx.x % WARP_SIZE / 4;
    KS_UNROLL
    for (u32 first = 0; first < PIECES * sizeof(Piece) / sizeof(Unit); first += 8) {
      const u32 number = first + threadIdx.x % 4;
      const auto of_a = [&](int group) {
        const int rows = int(own.row) + 8 * group;
        return Terms{stage.a.template read<Unit>(slice, rows, row, number),
                     stage.a.template read<Unit>(slice, rows, row, number + 4)};
      };
      Terms columns[COLUMN_GROUPS];
      KS_UNROLL
      for (int n = 0; n < 2 * COLUMN_GROUPS; ++n)
        columns[n / 2][n % 2] =
            stage.template read_b<Unit>(slice, int(own.column) + n / 2 * 8, row, number + n % 2 * 4);
      KS_UNROLL
      for (int i = 0; i < ROW_GROUPS; i += 2) {
        const Terms upper = of_a(i);
        const Terms lower = of_a(i + 1);
        KS_UNROLL
        for (int j = 0; j < COLUMN_GROUPS; ++j)
          multiply_terms(totals[i][j], totals[i + 1][j], upper, lower, columns[j]);
      }
    }
  }

  // A step's sums start from zero, which keeps most roundings small.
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
