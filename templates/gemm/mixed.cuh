// The mixed-input GEMM for sm_90: 16-bit rows of A by quantised weights, which are decoded in registers.
//
// Only wgmma's first operand can come from registers, so the weights are that, and the rows of A are its
// narrow side. One warp has the TMA fetch each round of K into a ring of stages, and helper warps add the
// scales. Each warpgroup decodes a batch of its 64 weight rows while the tensor cores multiply its last
// batch.
//
// Warpgroups in different SLICES share each round out, and the blocks of a CLUSTER share a tile's rounds out:
// those of every tile, or only those of a last wave that would leave half the GPU idle. Their sums, which are
// transposed, meet in the next few stages of the ring, and are added in a fixed order.
#pragma once

#include "gemm/epilogue.cuh"
#include "gemm/fragments.cuh"
#include "gemm/ring.cuh"
#include "layout/space.cuh"

namespace ks::gemm {

template <class Config>
struct Mixed : Config {
  using B = typename Config::B;
  using Math = typename Config::Math;
  // TILE_N counts the output's columns. Each side of a gated product has as many.
  using Config::TILE_M, Config::TILE_N, Config::ROUND_K, Config::STAGES, Config::SLICES, Config::CLUSTER;
  // The rows of A whose sums fit a stage.
  using Config::CHUNK_M;

  static constexpr Gating GATING = Config::GATING;
  static constexpr int SIDES = gemm::SIDES<GATING>;
  static constexpr u32 WEIGHT_ROWS = SIDES * TILE_N;
  static constexpr u32 SLABS = WEIGHT_ROWS / 64, GROUPS = SLABS * SLICES;
  // With the warp that fetches, they fill a warpgroup.
  static constexpr u32 HELPERS = 3;
  static constexpr u32 THREADS = 128 * GROUPS + WARP_SIZE * (1 + HELPERS);
  static_assert(STAGES >= 3, "a warp holds two stages, and waits for a third");
  static_assert(HELPERS <= STAGES, "a helper must not get two phases ahead");

  struct Problem {
    hopper::TensorMap a, codes;
    B b;
    typename Config::Rows rows;
    // An operand that the whole batch shares has one item.
    u32 a_items, b_items;
    // The rows of A that a box has. There may be fewer than a tile's, whose others then hold anything.
    u32 box_rows;
    u32 n;
    // The first tiles, which a block makes alone. They are whole waves, or all there are.
    u32 whole_tiles;
    Axis<u32> tiles_across;
  };

  template <class... Steps>
  static KS_FN void run(const Problem& problem, const Steps&... steps) {
    static_assert(sizeof(Shared) <= Config::SHARED_BYTES && sizeof(Sums) <= sizeof(Stage) &&
                  CHUNKS <= STAGES);
    extern __shared__ __align__(1024) u8 memory[];
    Shared& shared = *reinterpret_cast<Shared*>(memory);
    // The shuffle tells the compiler that a warp agrees, which keeps descriptors in uniform registers.
    const u32 warp = __shfl_sync(WHOLE_WARP, threadIdx.x / WARP_SIZE, 0);
    const bool is_fetcher = threadIdx.x == 128 * GROUPS;

    if (is_fetcher) {
      problem.codes.prefetch();
      problem.a.prefetch();
    }
    if (threadIdx.x < STAGES) {
      shared.full[threadIdx.x].initialize(1 + WARP_SIZE * OwnFragments::NEEDS_HELPER);
      shared.empty[threadIdx.x].initialize(128 * GROUPS);
      hopper::publish_barriers();
    }
    __syncthreads();
    admit_next_kernel();
    if (!Config::Rows::GROUPED && is_fetcher) prefetch_weights(problem);
    await_previous_kernel();

    if (warp < 4 * GROUPS) {
      if constexpr (Config::REGISTERS > 0) hopper::set_registers<Config::REGISTERS, true>();
      make_tiles(problem, shared, warp, steps...);
    } else {
      if constexpr (Config::REGISTERS > 0) hopper::set_registers<Config::PRODUCER_REGISTERS, false>();
      if (is_fetcher) fetch(problem, shared);
      if constexpr (OwnFragments::NEEDS_HELPER) {
        if (warp > 4 * GROUPS) help(problem, shared, warp - 4 * GROUPS - 1);
      }
      // A cluster shares at most one tile, and these meet where its sums are whole.
      if (CLUSTER > 1 && whole_tiles(problem) + blockIdx.x / CLUSTER < tiles(problem)) cluster_sync();
    }
    if constexpr (CLUSTER > 1) outlive_cluster();
  }

 private:
  static constexpr u32 SLICE_K = ROUND_K / SLICES;
  // The columns of K that a warpgroup decodes at once. An author's op needs more registers for each.
  static constexpr u32 BATCH = least(SLICE_K / 2, B::IS_CUSTOM ? 32u : 64u);
  using OwnFragments = Fragments<B, Math, WEIGHT_ROWS, ROUND_K, SLICE_K, BATCH, Config::COPY_BYTES>;
  using OwnRing = Ring<STAGES>;
  // The columns of A in a box, whose rows have 128 bytes.
  static constexpr u32 BOX_K = 64, STEP_K = 16, STEPS = BATCH / STEP_K;
  // Whether a round's first codes are loaded during the round before. That pays only where decoding sets the
  // pace, and an author's op loads as it decodes.
  static constexpr bool LOADS_AHEAD = TILE_M <= 32 && !B::IS_CUSTOM;
  static constexpr u32 CHUNKS = (TILE_M + CHUNK_M - 1) / CHUNK_M;
  static constexpr u32 CODE_BOXES = OwnFragments::ROW_BYTES / OwnFragments::BOX_BYTES;

  // A lane's upper row and its lower one.
  using Held = typename OwnFragments::Held[2];
  using Decoded = u32[STEPS][4];
  using Totals = f32[TILE_M / 2];
  // The padding spreads a column over the banks.
  using Sums = f32[SLICES][CHUNK_M][WEIGHT_ROWS + 4];

  struct alignas(1024) Stage {
    u8 a[ROUND_K / BOX_K][TILE_M * BOX_K * sizeof(Math)];
    OwnFragments b;
  };

  struct Shared {
    Stage stages[STAGES];
    hopper::Barrier full[STAGES], empty[STAGES];
  };

  // The rounds that a block of the cluster takes. It has at least one.
  struct Share {
    // The blocks that make the tile, and which of them this is.
    u32 blocks, rank;
    u32 first, end;

    KS_FN Share(const Problem& problem, bool is_shared, u32 cluster_rank = blockIdx.x % CLUSTER)
        : blocks(is_shared ? CLUSTER : 1), rank(is_shared ? cluster_rank : 0) {
      const u32 rounds = (problem.b.columns + ROUND_K - 1) / ROUND_K;
      first = is_shared ? rounds * rank / CLUSTER : 0;
      end = is_shared ? rounds * (rank + 1) / CLUSTER : rounds;
      __builtin_assume(first < end);
    }

    KS_FN u32 rounds() const { return end - first; }
  };

  static KS_FN u32 tiles(const Problem& problem) {
    return problem.rows.template slabs<TILE_M>() * problem.tiles_across.size;
  }

  static KS_FN u32 whole_tiles(const Problem& problem) {
    return CLUSTER == 1 ? tiles(problem) : Config::HAS_WHOLE_WAVES ? problem.whole_tiles : 0;
  }

  static KS_FN Place place_of(const Problem& problem, u32 number) {
    return problem.rows.template place<TILE_M, TILE_N>(number, problem.tiles_across);
  }

  // Visits the block's tiles, with its share of each.
  template <class Visit>
  static KS_FN void for_each_tile(const Problem& problem, Visit visit) {
    const u32 all = tiles(problem);
    const u32 whole = whole_tiles(problem);
    KS_ROLLED
    for (u32 turn = blockIdx.x;; turn += gridDim.x) {
      const bool is_shared = CLUSTER > 1 && turn >= whole;
      const u32 number = is_shared ? whole + (turn - whole) / CLUSTER : turn;
      if (number >= all) return;
      visit(place_of(problem, number), Share(problem, is_shared));
    }
  }

  // The first of the weight rows that make one side of a tile.
  static KS_FN u32 b_row(const Problem& problem, const Place& place, int side) {
    return side_start<GATING>(side, place.corner.column, TILE_N, problem.n);
  }

  // Starts on the first tile's weights while the previous kernel ends.
  static KS_FN void prefetch_weights(const Problem& problem) {
    if constexpr (CODE_BOXES > 0) {
      constexpr u32 BOXES = (32 << 10) / (TILE_N * OwnFragments::BOX_BYTES);
      const bool is_shared = CLUSTER > 1 && whole_tiles(problem) == 0;
      const Place place = place_of(problem, is_shared ? blockIdx.x / CLUSTER : blockIdx.x);
      const u32 first = Share(problem, is_shared).first * OwnFragments::ROW_BYTES;
      KS_ROLLED
      for (u32 i = 0; i < BOXES; ++i)
        problem.codes.prefetch(first + i / SIDES * OwnFragments::BOX_BYTES, b_row(problem, place, i % SIDES),
                               least(place.b_item, problem.b_items - 1));
    }
  }

  static KS_FN void fetch(const Problem& problem, Shared& shared) {
    OwnRing ring;
    for_each_tile(problem, [&](const Place& place, const Share& share) {
      const bool reads_b_once = place.rows <= TILE_M && problem.b_items == problem.rows.items;
      const u32 a_item = least(place.a_item, problem.a_items - 1);
      const u32 b_item = least(place.b_item, problem.b_items - 1);
      KS_ROLLED
      for (u32 round = share.first; round < share.end; ++round, ring.advance()) {
        Stage& stage = shared.stages[ring.stage];
        hopper::Barrier& full = shared.full[ring.stage];
        shared.empty[ring.stage].wait(ring.phase ^ 1);
        KS_UNROLL
        for (int i = 0; i < int(CODE_BOXES * SIDES); ++i) {
          u8* const to = stage.b.box(i / SIDES, i % SIDES * TILE_N);
          const u32 byte = round * OwnFragments::ROW_BYTES + i / SIDES * OwnFragments::BOX_BYTES;
          const u32 row = b_row(problem, place, i % SIDES);
          reads_b_once ? problem.codes.template load_once<1>(to, byte, row, b_item, full)
                       : problem.codes.template load<1>(to, byte, row, b_item, full);
        }
        KS_UNROLL
        for (u32 box = 0; box < ROUND_K / BOX_K; ++box)
          problem.a.template load<1>(stage.a[box], (round * ROUND_K + box * BOX_K) * sizeof(Math),
                                     place.corner.row, a_item, full);
        full.arrive_expecting(problem.box_rows * ROUND_K * sizeof(Math) +
                              WEIGHT_ROWS * OwnFragments::ROW_BYTES);
      }
      // These stages are left empty, for the sums.
      KS_ROLLED
      for (u32 chunk = 0; chunk < CHUNKS; ++chunk, ring.advance()) {
        shared.empty[ring.stage].wait(ring.phase ^ 1);
        shared.full[ring.stage].arrive();
      }
    });
  }

  // The helpers take the stages by turns, so that each can wait for memory while the others work.
  static KS_FN void help(const Problem& problem, Shared& shared, u32 helper) {
    OwnRing ring;
    u32 turn = 0;
    for_each_tile(problem, [&](const Place& place, const Share& share) {
      const auto row_of = [&](u32 own) {
        const int side = SIDES > 1 ? own / TILE_N : 0;
        return least(b_row(problem, place, side) + own - side * TILE_N, SIDES * problem.n - 1);
      };
      const typename OwnFragments::template Helper<decltype(row_of)> filler = {problem.b, place.b_item,
                                                                               row_of};
      KS_ROLLED
      for (u32 round = share.first; round < share.end + CHUNKS; ++round) {
        const auto await_room = [&] { shared.empty[ring.stage].wait(ring.phase ^ 1); };
        if (turn == helper) {
          round < share.end ? filler.fill(shared.stages[ring.stage].b, round, await_room) : await_room();
          shared.full[ring.stage].arrive();
        }
        turn = turn + 1 == HELPERS ? 0 : turn + 1;
        ring.advance();
      }
    });
  }

  // Every lane arrives, as each has read the stage itself.
  static KS_FN void release(Shared& shared, u32 stage, bool is_held = true) {
    shared.empty[stage].arrive_if(is_held);
  }

  template <class... Steps>
  static KS_FN void make_tiles(const Problem& problem, Shared& shared, u32 warp, const Steps&... steps) {
    const u32 slice = warp / 4 / SLABS;
    // A lane has this weight row and the one 8 on.
    const u32 row = warp / 4 % SLABS * 64 + warp % 4 * 16 + threadIdx.x % WARP_SIZE / 4;
    OwnRing ring;
    for_each_tile(problem, [&](const Place& place, const Share& share) {
      Totals totals = {};
      multiply(totals, problem, share, shared, ring, row, slice);
      const u32 first_stage = ring.stage;
      store_sums(totals, shared, ring, row, slice);
      share.blocks > 1 ? cluster_sync() : hopper::sync_first<128 * GROUPS>();
      finish(problem, share, shared, place, first_stage, warp, steps...);
      // The TMA writes these stages next.
      hopper::publish_writes();
      KS_UNROLL
      for (u32 chunk = 0; chunk < CHUNKS; ++chunk) release(shared, stage_after(first_stage, chunk));
    });
  }

  static KS_FN u32 stage_after(u32 stage, u32 steps) {
    return stage + steps - (stage + steps >= STAGES ? STAGES : 0);
  }

  // Each batch's codes are loaded before the batch before it is multiplied.
  static KS_FN void multiply(Totals& totals, const Problem& problem, const Share& share, Shared& shared,
                             OwnRing& ring, u32 row, u32 slice) {
    constexpr u32 BATCHES = SLICE_K / BATCH;
    static_assert(BATCHES % 2 == 0 && SLICE_K % BOX_K == 0, "batches use two sets of registers by turns");
    const typename OwnFragments::Cursor cursor = {row, slice};
    const u64 first_a = hopper::describe(shared.stages[0].a[slice * (SLICE_K / BOX_K)]);
    Held held;
    u32 stage = 0;
    u32 previous = 0;
    const auto load = [&](u32 round, u32 batch) {
      if (batch == 0) shared.full[ring.stage].wait(ring.phase);
      // The stage after the last round's is for the sums, so a load ahead reads the last round again.
      const u32 from = LOADS_AHEAD && round == share.end ? stage : ring.stage;
      KS_UNROLL
      for (u32 i = 0; i < 2; ++i)
        held[i].load(shared.stages[from].b, cursor, 8 * i, batch, problem.b.columns - round * ROUND_K);
    };

    if (LOADS_AHEAD) load(share.first, 0);
    KS_ROLLED
    for (u32 round = share.first; round < share.end; ++round) {
      stage = ring.stage;
      if (!LOADS_AHEAD) load(round, 0);
      KS_UNROLL
      for (u32 batch = 0; batch < BATCHES; ++batch) {
        Decoded weights;
        decode(weights, problem.b, held, batch);
        if (batch + 1 == BATCHES) ring.advance();
        if (LOADS_AHEAD || batch + 1 < BATCHES) load(round + (batch + 1) / BATCHES, (batch + 1) % BATCHES);
        start_products(totals, weights, first_a + stage * u32(sizeof(Stage) / 16), batch);
        hopper::await_products<1>();
        if (batch == 0) release(shared, previous, round > share.first);
      }
      previous = stage;
    }
    hopper::await_products<0>();
    hopper::pin(totals);
    release(shared, previous);
  }

  // A step's registers are the upper and the lower row of one octet, and then of the next.
  static KS_FN void decode(Decoded& weights, const B& b, const Held& held, u32 batch) {
    KS_UNROLL
    for (u32 step = 0; step < STEPS; ++step) {
      KS_UNROLL
      for (u32 i = 0; i < 4; ++i) weights[step][i] = held[i % 2].decode(b, batch, 2 * step + i / 2);
      hopper::pin(weights[step]);
    }
  }

  // `a` describes the slice's first box.
  static KS_FN void start_products(Totals& totals, const Decoded& weights, u64 a, u32 batch) {
    hopper::pin(totals);
    hopper::begin_products();
    KS_UNROLL
    for (u32 step = 0; step < STEPS; ++step) {
      const u32 k = batch * BATCH + step * STEP_K;
      const u32 byte = k / BOX_K * sizeof(Stage::a[0]) + k % BOX_K * sizeof(Math);
      Config::multiply(totals, weights[step], a + byte / 16);
    }
    hopper::end_products();
  }

  static KS_FN Sums& sums_in(Shared& shared, u32 stage) {
    return *reinterpret_cast<Sums*>(&shared.stages[stage]);
  }

  static KS_FN void store_sums(const Totals& totals, Shared& shared, OwnRing& ring, u32 row, u32 slice) {
    KS_UNROLL
    for (u32 chunk = 0; chunk < CHUNKS; ++chunk, ring.advance()) {
      shared.full[ring.stage].wait(ring.phase);
      auto* const own = sums_in(shared, ring.stage)[slice] + threadIdx.x % 4 * 2;
      KS_UNROLL
      for (u32 i = 0; i < least(CHUNK_M, TILE_M - chunk * CHUNK_M) / 2; ++i) {
        const f32 total = totals[chunk * CHUNK_M / 2 + i];
        own[i / 4 * 8 + i % 2][row + i / 2 % 2 * 8] = total * OwnFragments::SHORTFALL;
      }
    }
  }

  // Takes the tile's strips through the epilogue, shared out over the cluster's warps.
  template <class... Steps>
  static KS_FN void finish(const Problem& problem, const Share& share, Shared& shared, const Place& place,
                           u32 first_stage, u32 warp, const Steps&... steps) {
    constexpr u32 WIDTH = Config::STRIP_COLUMNS, ACROSS = TILE_N / WIDTH;
    KS_ROLLED
    for (u32 number = warp * share.blocks + share.rank; number < TILE_M / 16 * ACROSS;
         number += share.blocks * 4 * GROUPS) {
      const Cell start = {number / ACROSS * 16, number % ACROSS * WIDTH};
      // Whatever follows from a column that never changes would be held in registers through the loop.
      const u32 column = place.corner.column + start.column;
      const Cell corner = {place.corner.row + start.row, ACROSS > 1 ? column : kept(column)};
      f32 values[SIDES][WIDTH / 2];
      const Strip<WIDTH, true, GATING> strip = {values[0], values[SIDES - 1], place.item,
                                                corner,    place.end,         problem.n};
      if (strip.is_outside()) continue;
      KS_UNROLL
      for (int side = 0; side < SIDES; ++side) {
        const Cell first = {start.row, side_start<GATING>(side, start.column, WIDTH, TILE_N)};
        share.blocks > 1 ? add_up<CLUSTER>(strip.side(side), problem, share, shared, first_stage, first)
                         : add_up<1>(strip.side(side), problem, share, shared, first_stage, first);
      }
      (steps(strip), ...);
    }
  }

  // Fills a strip with the sums of all the slices of all the tile's BLOCKS, from `start` on.
  template <u32 BLOCKS, class Strip>
  static KS_FN void add_up(const Strip& strip, const Problem& problem, const Share& share, Shared& shared,
                           u32 first_stage, Cell start) {
    const u32 row = start.row % CHUNK_M + strip.lane() / 4;
    const u32 column = start.column + strip.lane() % 4 * 2;
    // A wide strip has no registers for more than one part's loads.
    constexpr u32 TOGETHER = Config::STRIP_COLUMNS * SIDES > 64 ? 1 : BLOCKS * SLICES;
    strip.for_each([&](int group, int half) { strip.set(group, half, Pair{-0.0f, -0.0f}); });
#pragma unroll TOGETHER
    for (u32 part = 0; part < BLOCKS * SLICES; ++part) {
      // Each block of a cluster has its sums in the stages after its own rounds.
      const u32 rank = part / SLICES;
      const u32 rounds = Share(problem, BLOCKS > 1, rank).rounds();
      const u32 first = BLOCKS > 1 ? (first_stage + STAGES + rounds - share.rounds()) % STAGES : first_stage;
      Sums& own = sums_in(shared, stage_after(first, start.row / CHUNK_M));
      const auto& terms = (BLOCKS > 1 ? *cluster_peer(&own, rank) : own)[part % SLICES];
      strip.for_each([&](int group, int half) {
        const Pair term = *vector_at<2>(&terms[row + 8 * half][column + 8 * group]);
        const Pair sum = strip.get(group, half);
        strip.set(group, half, Pair{sum[0] + term[0], sum[1] + term[1]});
      });
    }
  }
};

}  // namespace ks::gemm
