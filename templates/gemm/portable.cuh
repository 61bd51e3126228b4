// The GEMM for sm_80 and later, and for the host. Codes reach shared memory as they are stored. Each warp
// decodes its share in registers to f16 or bf16, and multiplies that by mma.sync.
//
// B is that instruction's first operand. Its registers mix two rows, which costs nothing for weights that are
// decoded anyway, while 16-bit rows of A go from shared memory straight to the second. With few rows the
// warps of a block are in slices that take different steps of K, so that no weight is decoded twice.
// On sm_90 the blocks of a cluster may share K out too, so that each reads less of A.
#pragma once

#include "gemm/epilogue.cuh"
#include "gemm/staged.cuh"

namespace ks::gemm {

template <class Config>
struct Portable : Config {
  using A = typename Config::A;
  using B = typename Config::B;
  using Math = typename Config::Math;
  using Config::TILE_M, Config::TILE_N, Config::WARPS_M, Config::WARPS_N, Config::WARPS_K, Config::STAGES,
      Config::CLUSTER;
  static constexpr int TILE_K = STEP * WARPS_K, THREADS = WARPS_M * WARPS_N * WARPS_K * WARP_SIZE;
  // N and TILE_N count the output's columns. Each side of a gated product has as many.
  static constexpr Gating GATING = Config::GATING;
  static constexpr int SIDES = gemm::SIDES<GATING>;
  // A warp's share of the product.
  static constexpr int ROWS = TILE_M / WARPS_M, COLUMNS = SIDES * TILE_N / WARPS_N;
  static_assert(ROWS % 8 == 0 && COLUMNS % 16 == 0 && TILE_N % 16 == 0);

  struct Problem {
    A a;
    B b;
    typename Config::Rows rows;
    u32 n, k;
  };

  template <class... Steps>
  static KS_FN void run(const Problem& problem, const Steps&... steps) {
    static_assert(sizeof(Stage) * STAGES <= Config::SHARED_BYTES && sizeof(Exchange) <= Config::SHARED_BYTES);
    admit_next_kernel();
    await_previous_kernel();
    const u32 across = (problem.n + TILE_N - 1) / TILE_N;
    const u32 tile = blockIdx.x / CLUSTER;
    // The grid has room for the most that any offsets can need.
    if (problem.rows.GROUPED && tile >= problem.rows.template slabs<TILE_M>() * across) return;
    const Place place = problem.rows.template place<TILE_M, TILE_N>(tile, TileCount{across});
    const u32 warp = threadIdx.x / WARP_SIZE;
    const u32 slice = warp / (WARPS_M * WARPS_N);
    const Cell own = {warp % WARPS_M * ROWS, warp / WARPS_M % WARPS_N * COLUMNS};

    Totals totals = {};
    multiply(totals, problem, place, own, slice);
    add_slices(totals, own, slice);
    CLUSTER > 1 ? cluster_sync() : __syncthreads();

    constexpr u32 WIDTH = Config::STRIP_COLUMNS, ACROSS = TILE_N / WIDTH;
    KS_ROLLED
    for (u32 number = warp * CLUSTER + blockIdx.x % CLUSTER; number < TILE_M / 16 * ACROSS;
         number += CLUSTER * THREADS / WARP_SIZE) {
      const Cell start = {number / ACROSS * 16, number % ACROSS * WIDTH};
      const Cell corner = {place.corner.row + start.row, place.corner.column + start.column};
      f32 sums[SIDES][WIDTH / 2];
      const Strip<WIDTH, true, GATING> strip = {sums[0], sums[SIDES - 1], place.item,
                                                corner,  place.end,       problem.n};
      if (strip.is_outside()) continue;
      KS_UNROLL
      for (int side = 0; side < SIDES; ++side)
        add_blocks(strip.side(side), {start.row, side_start<GATING>(side, start.column, WIDTH, TILE_N)});
      (steps(strip), ...);
    }
    if constexpr (CLUSTER > 1) outlive_cluster();
  }

 private:
  using StagedA = Staged<A, Math, TILE_M, WARPS_K, THREADS>;
  using StagedB = typename StagingOf<B, Math, TILE_N, WARPS_K, THREADS>::Type;
  // For each 16 columns and each 8 rows, a lane has two rows of one column and the same of another.
  using Totals = f32[COLUMNS / 16][ROWS / 2];
  // Each slice's totals, in place of the stages. The padding spreads a column over the banks.
  using Exchange = f32[WARPS_K][TILE_M][SIDES * TILE_N + 4];

  struct Stage {
    StagedA a;
    StagedB b[SIDES];
  };

  static KS_FN void multiply(Totals& totals, const Problem& problem, const Place& place, Cell own,
                             u32 slice) {
    const auto b_fetcher = [&](int side) -> typename StagedB::Fetcher {
      const u32 first = side_start<GATING>(side, place.corner.column, TILE_N, problem.n);
      return {problem.b, place.b_item, first, side_end<GATING>(side, problem.n)};
    };
    const typename StagedB::Fetcher b[] = {b_fetcher(0), b_fetcher(SIDES - 1)};
    const typename StagedA::Fetcher a(problem.a, place.a_item, place.corner.row, place.end);
    Stage* const stages = dynamic_shared<Stage>();
    const u32 rounds = (problem.k + TILE_K - 1) / TILE_K;
    const u32 rank = blockIdx.x % CLUSTER;
    const u32 first = rounds * rank / CLUSTER;
    const u32 end = rounds * (rank + 1) / CLUSTER;

    // Each turn fetches a round, and multiplies the one that was fetched STAGES - 1 turns before.
    KS_ROLLED
    for (u32 round = first, stage = 0; round < end + STAGES - 1; ++round) {
      const bool is_primed = round >= first + STAGES - 1;
      if (is_primed) {
        await_copy_groups<STAGES - 2>();
        __syncthreads();
      }
      if (round < least(end, problem.k / TILE_K)) {
        fetch<true>(a, b, stages[stage], round, problem.k);
      } else if (round < end) {
        fetch<false>(a, b, stages[stage], round, problem.k);
      }
      end_copy_group();
      stage = stage + 1 == STAGES ? 0 : stage + 1;
      const u32 k = (round - (STAGES - 1)) * TILE_K + slice * STEP;
      if (is_primed && k < problem.k) accumulate(totals, stages[stage], own, slice, k, problem.k);
    }
  }

  template <bool WHOLE>
  static KS_FN void fetch(const typename StagedA::Fetcher& a, const typename StagedB::Fetcher* b,
                          Stage& stage, u32 round, u32 k) {
    KS_UNROLL
    for (int side = 0; side < SIDES; ++side) b[side].template fetch<WHOLE>(stage.b[side], round, k);
    a.template fetch<WHOLE>(stage.a, round, k);
  }

  static KS_FN void accumulate(Totals& totals, const Stage& stage, Cell own, u32 slice, u32 k, u32 end) {
    constexpr bool PROMOTES = STEPPED<StagedA::S> || STEPPED<StagedB::S>;
    const u32 lane = threadIdx.x % WARP_SIZE;
    Fragment a[ROWS / 8][StagedA::PARTS], b[2][StagedB::PARTS];
    f32 a_scales[ROWS / 8][2], b_scales[2];
    KS_UNROLL
    for (int group = 0; group < ROWS / 8; ++group) {
      stage.a.decode_run(a[group], slice, own.row + 8 * group, k, end);
      KS_UNROLL
      for (int i = 0; i < 2; ++i)
        a_scales[group][i] = stage.a.stepped_scale(slice, own.row + 8 * group + lane % 4 * 2 + i);
    }
    KS_UNROLL
    for (int number = 0; number < COLUMNS / 16; ++number) {
      const u32 column = own.column + 16 * number;
      const u32 side = SIDES > 1 ? column / TILE_N : 0;
      KS_UNROLL
      for (int half = 0; half < 2; ++half) {
        const u32 first = column - side * TILE_N + 8 * half;
        stage.b[side].decode_run(b[half], slice, first, k, end);
        b_scales[half] = stage.b[side].stepped_scale(slice, first + lane / 4);
      }
      f32 *const total = totals[number], part[ROWS / 2] = {};
      KS_UNROLL
      for (int i = 0; i < StagedB::PARTS; ++i)
        multiply_step<Math>(PROMOTES ? part : total, b[0][i], b[1][i], a);
      KS_UNROLL
      for (int i = 0; i < (PROMOTES ? ROWS / 2 : 0); ++i)
        total[i] = fmaf(a_scales[i / 4][i % 2] * b_scales[i / 2 % 2], part[i], total[i]);
    }
  }

  // Leaves the block's sums in the first slice's place. Here and below the order is fixed.
  static KS_FN void add_slices(const Totals& totals, Cell own, u32 slice) {
    Exchange& exchange = *dynamic_shared<Exchange>();
    const u32 lane = threadIdx.x % WARP_SIZE;
    const u32 row = own.row + lane % 4 * 2;
    const u32 column = own.column + lane / 4;
    __syncthreads();
    KS_UNROLL
    for (int n = 0; n < COLUMNS / 16 * ROWS / 2; ++n) {
      const int number = n / (ROWS / 2);
      const int i = n % (ROWS / 2);
      exchange[slice][row + i / 4 * 8 + i % 2][column + 16 * number + i / 2 % 2 * 8] = totals[number][i];
    }
    if constexpr (WARPS_K > 1) {
      constexpr u32 FOURS = sizeof(exchange[0]) / 16;
      Vector<f32, 4>* const fours = dynamic_shared<Vector<f32, 4>>();
      __syncthreads();
      KS_ROLLED
      for (u32 at = threadIdx.x; at < FOURS; at += THREADS) {
        Vector<f32, 4> sum = fours[at];
        KS_UNROLL
        for (int other = 1; other < WARPS_K; ++other) add_to(sum, fours[other * FOURS + at]);
        fours[at] = sum;
      }
    }
  }

  // Fills a strip with the sums of the cluster's blocks, from `start` on.
  template <class Strip>
  static KS_FN void add_blocks(const Strip& strip, Cell start) {
    auto& sums = (*dynamic_shared<Exchange>())[0];
    const u32 row = start.row + strip.lane() / 4;
    const u32 column = start.column + strip.lane() % 4 * 2;
    strip.for_each([&](int group, int half) {
      Pair *const own = vector_at<2>(&sums[row + 8 * half][column + 8 * group]), sum = {};
      KS_UNROLL
      for (u32 rank = 0; rank < CLUSTER; ++rank) add_to(sum, *(CLUSTER > 1 ? cluster_peer(own, rank) : own));
      strip.set(group, half, sum);
    });
  }

  template <int COUNT>
  static KS_FN void add_to(Vector<f32, COUNT>& sum, Vector<f32, COUNT> terms) {
    KS_UNROLL
    for (int i = 0; i < COUNT; ++i) sum[i] += terms[i];
  }
};

}  // namespace ks::gemm
