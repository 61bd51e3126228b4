// The GEMM for sm_90: one persistent block a multiprocessor, whose warps pass tiles round a ring of stages.
//
// One thread has the TMA fetch 128 bytes of K for both operands, and one warp fetches the scales that change
// along K. One or two warpgroups multiply by wgmma. Its FP8 sums keep only 13 bits, so each stage's product
// starts from zero and is then promoted: scaled, and added to an f32 total. While one warpgroup promotes, the
// other has the tensor cores. Blocks of a cluster make neighbouring tiles, and each fetches a part of the
// operand that they share for both.
#pragma once

#include "gemm/epilogue.cuh"
#include "prelude/copy.cuh"
#include "prelude/hopper.cuh"

namespace ks::gemm {

template <class Config>
struct Hopper : Config {
  using Config::A_SCALING, Config::B_SCALING, Config::CODE_BYTES, Config::N, Config::K, Config::STAGES;
  using Config::TILE_M, Config::TILE_N, Config::CLUSTER_M, Config::CLUSTER_N, Config::B_SPAN;
  // The output leaves through SLOTS boxes of each warp, or with no slots by a step of the epilogue.
  using Config::BOX_BYTES, Config::SLOTS;
  using Output = typename Config::Output;

  static constexpr int STAGE_BYTES = 128, STAGE_K = STAGE_BYTES / CODE_BYTES,
                       ROUNDS = (K + STAGE_K - 1) / STAGE_K;
  // A warpgroup multiplies 64 rows in a pass. In a lower tile it reads on past them, and ignores those.
  static constexpr int GROUPS = TILE_M > 64 ? 2 : 1, PASSES = TILE_M > 128 ? 2 : 1,
                       THREADS = 128 * (GROUPS + 1);
  static constexpr int CLUSTER = CLUSTER_M * CLUSTER_N;
  static constexpr bool SCALED = STEPPED<A_SCALING> || STEPPED<B_SCALING>,
                        PROMOTES = SCALED || CODE_BYTES == 1;
  static constexpr int A_SCALES = STEPPED<A_SCALING> ? 64 * GROUPS * PASSES : 0;
  static constexpr int B_SCALES = STEPPED<B_SCALING> ? TILE_N / B_SPAN : 0;
  static_assert(CLUSTER_M == 1 || CLUSTER_N == 1);
  static_assert(TILE_M / CLUSTER_N % 8 == 0 && TILE_N / CLUSTER_M % 8 == 0, "a swizzle repeats after 8 rows");

  struct Problem {
    hopper::TensorMap a, b, d;
    Scales<A_SCALING> a_scales;
    Scales<B_SCALING> b_scales;
    // An operand that the whole batch shares has one item.
    u32 m, items, a_items, b_items;
  };

  template <class... Steps>
  static KS_FN void run(const Problem& problem, const Steps&... steps) {
    static_assert(sizeof(Shared) <= Config::SHARED_BYTES);
    extern __shared__ __align__(1024) u8 memory[];
    Shared& shared = *reinterpret_cast<Shared*>(memory);
    // The shuffle tells the compiler that a warp agrees, which keeps descriptors in uniform registers.
    const u32 warp = __shfl_sync(WHOLE_WARP, threadIdx.x / WARP_SIZE, 0);

    if (threadIdx.x == 128 * GROUPS) problem.a.prefetch(), problem.b.prefetch();
    if (threadIdx.x < STAGES) {
      shared.full[threadIdx.x].initialize(1 + SCALED * WARP_SIZE);
      shared.empty[threadIdx.x].initialize(4 * GROUPS * CLUSTER);
      hopper::publish_barriers();
    }
    CLUSTER > 1 ? cluster_sync() : __syncthreads();
    admit_next_kernel();
    await_previous_kernel();

    if (warp >= 4 * GROUPS) {
      if constexpr (GROUPS == 2) hopper::set_registers<40, false>();
      if (threadIdx.x == 128 * GROUPS) fetch_codes(problem, shared);
      if (SCALED && warp == 4 * GROUPS + 1) fetch_scales(problem, shared);
    } else {
      if constexpr (GROUPS == 2) hopper::set_registers<232, true>();
      make_tiles(problem, shared, warp, steps...);
    }
    // A block must outlive its peer's signals.
    if constexpr (CLUSTER > 1) cluster_sync();
  }

 private:
  using Accumulators = f32[TILE_N / 2];
  static constexpr int STRIP_COLUMNS = Config::STRIP_COLUMNS, STRIPS = TILE_N / STRIP_COLUMNS;
  using OwnStrip = Strip<STRIP_COLUMNS, N % STRIP_COLUMNS != 0>;

  struct Shared {
    u8 a[STAGES][TILE_M * STAGE_BYTES], b[STAGES][TILE_N * STAGE_BYTES];
    u8 boxes[4 * GROUPS][SLOTS > 0 ? SLOTS * 16 * BOX_BYTES : 2];
    // A's for each row, then B's for each B_SPAN of columns.
    alignas(8) f32 scales[STAGES][(A_SCALES + B_SCALES + 2) / 2 * 2];
    hopper::Barrier full[STAGES], empty[STAGES];
  };

  // Every role goes round the stages in the same order, on from one tile to the next.
  struct Ring {
    u32 stage = 0, phase = 0;

    KS_FN void advance() {
      if (++stage == STAGES) stage = 0, phase ^= 1;
    }
  };

  // A cluster's second tile may lie outside the output. It is made all the same, for its peer's sake.
  template <class Visit>
  static KS_FN void for_each_tile(const Problem& problem, Visit visit) {
    constexpr u32 HEIGHT = TILE_M * CLUSTER_M, WIDTH = TILE_N * CLUSTER_N, ACROSS = (N + WIDTH - 1) / WIDTH;
    const u32 down = (problem.m + HEIGHT - 1) / HEIGHT, rank = blockIdx.x % CLUSTER;
    KS_ROLLED
    for (u32 number = blockIdx.x / CLUSTER; number < problem.items * down * ACROSS;
         number += gridDim.x / CLUSTER) {
      const Place place = place_tile<HEIGHT, WIDTH>(number, down, ACROSS);
      visit(place.item, Cell{place.corner.row + rank % CLUSTER_M * TILE_M,
                             place.corner.column + rank % CLUSTER_N * TILE_N});
    }
  }

  static KS_FN void fetch_codes(const Problem& problem, Shared& shared) {
    const u32 a_part = blockIdx.x % CLUSTER_N * (TILE_M / CLUSTER_N),
              b_part = blockIdx.x % CLUSTER_M * (TILE_N / CLUSTER_M);
    Ring ring;
    for_each_tile(problem, [&](u32 item, Cell corner) {
      KS_ROLLED
      for (u32 byte = 0; byte < ROUNDS * STAGE_BYTES; byte += STAGE_BYTES, ring.advance()) {
        hopper::Barrier& full = shared.full[ring.stage];
        shared.empty[ring.stage].wait(ring.phase ^ 1);
        full.arrive_expecting((TILE_M + TILE_N) * STAGE_BYTES);
        problem.b.template load<CLUSTER_M>(shared.b[ring.stage] + b_part * STAGE_BYTES, byte,
                                           corner.column + b_part, least(item, problem.b_items - 1), full);
        problem.a.template load<CLUSTER_N>(shared.a[ring.stage] + a_part * STAGE_BYTES, byte,
                                           corner.row + a_part, least(item, problem.a_items - 1), full);
      }
    });
  }

  // Has a warp fetch the scales at `k` of COUNT rows that are SPAN apart.
  template <int COUNT, int SPAN, class From>
  static KS_FN void fetch_each(f32* to, const From& from, u32 item, u32 first_row, u32 k) {
    // The warp has too few registers for more addresses than this.
#pragma unroll 4
    for (int step = 0; step < COUNT; step += WARP_SIZE) {
      const u32 i = step + threadIdx.x % WARP_SIZE;
      if (step + WARP_SIZE <= COUNT || i < COUNT)
        start_copy<4>(to + i, from.of(item, first_row + i * SPAN, k));
    }
  }

  static KS_FN void fetch_scales(const Problem& problem, Shared& shared) {
    Ring ring;
    for_each_tile(problem, [&](u32 item, Cell corner) {
      KS_ROLLED
      for (u32 k = 0; k < ROUNDS * STAGE_K; k += STAGE_K, ring.advance()) {
        f32* const scales = shared.scales[ring.stage];
        shared.empty[ring.stage].wait(ring.phase ^ 1);
        fetch_each<least(A_SCALES, TILE_M), 1>(scales, problem.a_scales, item, corner.row, k);
        fetch_each<B_SCALES, B_SPAN>(scales + A_SCALES, problem.b_scales, item, corner.column, k);
        shared.full[ring.stage].arrive_after_copies();
      }
    });
    end_copy_group();
    await_copy_groups<0>();
  }

  template <class... Steps>
  static KS_FN void make_tiles(const Problem& problem, Shared& shared, u32 warp, const Steps&... steps) {
    const u32 group_row = warp / 4 * PASSES * 64, warp_row = group_row + warp % 4 * 16;
    Ring ring;
    u32 slot = 0;
    for_each_tile(problem, [&](u32 item, Cell corner) {
      Accumulators totals[PASSES] = {};
      const auto for_each_strip = [&](auto visit) {
        KS_UNROLL
        for (int i = 0; i < PASSES * STRIPS; ++i) {
          const u32 pass = i / STRIPS, column = i % STRIPS * STRIP_COLUMNS;
          const Cell own = {corner.row + warp_row + 64 * pass, corner.column + column};
          const OwnStrip strip = {totals[pass] + column / 2, item, own, problem.m, N};
          if (warp_row < TILE_M && !strip.is_outside()) visit(strip);
        }
      };
      for_each_strip([&](const OwnStrip& strip) { (steps.prefetch(strip), ...); });
      if constexpr (PROMOTES) {
        multiply_promoting(totals, shared, ring, group_row, warp_row);
      } else {
        multiply(totals, shared, ring, group_row);
      }
      for_each_strip([&](const OwnStrip& strip) {
        (steps(strip), ...);
        if constexpr (SLOTS > 0) store(strip, problem.d, shared.boxes[warp], slot);
      });
    });
    hopper::await_store_reads<0>();
  }

  // Starts the product of one stage, for the 64 rows from `row` on.
  static KS_FN void start_pass(Accumulators& d, Shared& shared, u32 stage, u32 row, bool accumulate) {
    const u64 a = hopper::describe(shared.a[stage] + row * STAGE_BYTES),
              b = hopper::describe(shared.b[stage]);
    KS_UNROLL
    for (int i = 0; i < 4; ++i) Config::multiply(d, a + 2 * i, b + 2 * i, accumulate || i > 0);
  }

  static KS_FN void release(Shared& shared, u32 stage) {
    const u32 lane = threadIdx.x % WARP_SIZE;
    __syncwarp();
    if (lane < CLUSTER) CLUSTER > 1 ? shared.empty[stage].arrive_in(lane) : shared.empty[stage].arrive();
  }

  // Keeps one stage's product in flight while the next is started.
  static KS_FN void multiply(Accumulators (&totals)[PASSES], Shared& shared, Ring& ring, u32 group_row) {
    const auto pin = [&] {
      KS_UNROLL
      for (Accumulators& total : totals) hopper::pin(total);
    };
    u32 previous = 0;
    KS_ROLLED
    for (u32 round = 0; round < ROUNDS; ++round, previous = ring.stage, ring.advance()) {
      shared.full[ring.stage].wait(ring.phase);
      pin();
      hopper::begin_products();
      KS_UNROLL
      for (int pass = 0; pass < PASSES; ++pass)
        start_pass(totals[pass], shared, ring.stage, group_row + 64 * pass, true);
      hopper::end_products();
      hopper::await_products<1>();
      if (round > 0) release(shared, previous);
    }
    hopper::await_products<0>();
    pin();
    release(shared, previous);
  }

  static KS_FN void multiply_promoting(Accumulators (&totals)[PASSES], Shared& shared, Ring& ring,
                                       u32 group_row, u32 warp_row) {
    const u32 lane = threadIdx.x % WARP_SIZE;
    Accumulators part;
#pragma unroll 4
    for (u32 round = 0; round < ROUNDS; ++round, ring.advance()) {
      const f32* const scales = shared.scales[ring.stage];
      // For each group of 8 columns, B's scales for this lane's pair.
      Pair b_scales[TILE_N / 8];
      shared.full[ring.stage].wait(ring.phase);
      KS_UNROLL
      for (int pass = 0; pass < PASSES; ++pass) {
        hopper::pin(part);
        hopper::begin_products();
        start_pass(part, shared, ring.stage, group_row + 64 * pass, false);
        hopper::end_products();

        Pair a_scales = {1, 1};
        if constexpr (A_SCALES > 0) {
          const f32* const own = scales + warp_row + 64 * pass + lane / 4;
          a_scales = {own[0], own[8]};
        }
        KS_UNROLL
        for (int group = 0; group < (pass == 0 ? TILE_N / 8 : 0); ++group) {
          const f32 common = B_SCALES > 0 ? scales[A_SCALES + 8 * group / B_SPAN] : 1;
          b_scales[group] = B_SCALES == TILE_N ? *vector_at<2>(scales + A_SCALES + 8 * group + lane % 4 * 2)
                                               : Pair{common, common};
        }

        hopper::await_products<0>();
        hopper::pin(part);
        if (pass == PASSES - 1) release(shared, ring.stage);
        KS_UNROLL
        for (int i = 0; i < TILE_N / 2; ++i) {
          totals[pass][i] = fmaf(a_scales[i / 2 % 2] * b_scales[i / 4][i % 2], part[i], totals[pass][i]);
        }
      }
    }
  }

  // Hands a strip to the TMA box by box, so that the warp goes on while it is written.
  static KS_FN void store(const OwnStrip& strip, const hopper::TensorMap& d, u8* boxes, u32& slot) {
    constexpr int GROUP_BYTES = BITS<Output>, BOX_GROUPS = BOX_BYTES / GROUP_BYTES;
    const u32 lane = strip.lane();
    KS_UNROLL
    for (int first = 0; first < strip.GROUPS; first += BOX_GROUPS, slot = slot + 1 == SLOTS ? 0 : slot + 1) {
      u8* const box = boxes + slot * 16 * BOX_BYTES;
      if (lane == 0) hopper::await_store_reads<SLOTS - 1>();
      __syncwarp();
      KS_UNROLL
      for (int i = 0; i < 2 * BOX_GROUPS; ++i) {
        auto codes = encode<Output>(strip.get(first + i / 2, i % 2));
        const u32 offset = lane / 4 * BOX_BYTES + i / 2 * GROUP_BYTES + lane % 4 * sizeof(codes);
        *reinterpret_cast<decltype(codes)*>(
            box + hopper::swizzle<BOX_BYTES>(offset + i % 2 * 8 * BOX_BYTES)) = codes;
      }
      hopper::publish_writes();
      __syncwarp();
      if (lane == 0)
        d.store(box, strip.corner.column * u64(BITS<Output>) / 8 + first * GROUP_BYTES, strip.corner.row,
                strip.item);
    }
  }
};

}  // namespace ks::gemm
