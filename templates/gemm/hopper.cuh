// The GEMM for sm_90: one persistent block a multiprocessor, whose warps pass tiles round a ring of stages.
//
// One thread has the TMA fetch 128 bytes of K for both operands, with their rows' scales. One or two
// warpgroups multiply by wgmma. Its FP8 sums keep only 13 bits, so each stage's product starts from zero and
// is then promoted: scaled, and added to an f32 total. While one warpgroup promotes, the other has the tensor
// cores. Blocks of a cluster make neighbouring tiles, and each fetches a part of the operand that they share
// for both. f32s come in the bf16 parts of split.cuh, and are promoted likewise.
#pragma once

#include "gemm/epilogue.cuh"
#include "gemm/gathered.cuh"
#include "gemm/parts.cuh"
#include "gemm/ring.cuh"
#include "gemm/stepped.cuh"
#include "gemm/tiles.cuh"
#include "layout/space.cuh"

namespace ks::gemm {

template <class Config>
struct Hopper : Config {
  using Config::A_SCALING, Config::B_SCALING, Config::CODE_BYTES, Config::STAGES;
  // The output's columns, and the stages that a tile goes through along K. Each is a multiple of its unit.
  // If it is CONSTANT it is that unit, and otherwise the problem has it.
  using Config::N_UNIT, Config::CONSTANT_N, Config::ROUNDS_UNIT, Config::CONSTANT_ROUNDS;
  using Config::TILE_M, Config::TILE_N, Config::CLUSTER_M, Config::CLUSTER_N;
  // The output leaves through SLOTS boxes of each warp, or with no slots by a step of the epilogue.
  using Config::BOX_BYTES, Config::SLOTS;
  using Output = typename Config::Output;
  // What wgmma sums in, and what the epilogue computes in.
  using Sum = typename Config::Sum;
  using Value = typename Config::Value;
  // Whether the operands are the parts of f32s, and whether the rows of A are picked from a source.
  using Config::IS_SPLIT, Config::GATHERS;

  // A warpgroup multiplies 64 rows in a pass. In a lower tile it reads on past them, and ignores those.
  static constexpr int GROUPS = TILE_M > 64 ? 2 : 1;
  static constexpr int PASSES = TILE_M > 128 ? 2 : 1;
  static constexpr int THREADS = 128 * (GROUPS + 1);
  static constexpr int CLUSTER = CLUSTER_M * CLUSTER_N;
  // N and TILE_N count the output's columns. Each side of a gated product has as many, and passes of its own.
  static constexpr Gating GATING = Config::GATING;
  static constexpr int SIDES = gemm::SIDES<GATING>;
  static constexpr bool GROUPED = Config::Rows::GROUPED;
  static constexpr bool PROMOTES =
      STEPPED<A_SCALING> || STEPPED<B_SCALING> || (CODE_BYTES == 1 && SAME<Sum, f32>);
  static_assert(CLUSTER_M == 1 || CLUSTER_N == 1);

  struct Problem {
    // The boxes of `short_a` have the rows that are left after the last whole tile.
    hopper::TensorMap a, short_a, b, d;
    Scales<A_SCALING> a_scales;
    Scales<B_SCALING> b_scales;
    typename Config::Rows rows;
    // An operand that the whole batch shares has one item.
    u32 a_items, b_items;
    u32 n, rounds;
    // Of what a cluster makes at once.
    Axis<u32> tiles_across;
    Gathering gathering;
    // If the operands are split, there is no work to do if this is set.
    const u32* is_unusual;
  };

  template <class... Steps>
  static KS_FN void run(const Problem& problem, const Steps&... steps) {
    static_assert(sizeof(Shared) <= Config::SHARED_BYTES);
    extern __shared__ __align__(1024) u8 memory[];
    Shared& shared = *reinterpret_cast<Shared*>(memory);
    // The shuffle tells the compiler that a warp agrees, which keeps descriptors in uniform registers.
    const u32 warp = __shfl_sync(WHOLE_WARP, threadIdx.x / WARP_SIZE, 0);

    if (threadIdx.x == 128 * GROUPS) {
      problem.a.prefetch();
      problem.short_a.prefetch();
      problem.b.prefetch();
    }
    if (threadIdx.x < STAGES) {
      shared.full[threadIdx.x].initialize(1);
      shared.empty[threadIdx.x].initialize(4 * GROUPS * CLUSTER);
      hopper::publish_barriers();
    }
    CLUSTER > 1 ? cluster_sync() : __syncthreads();
    admit_next_kernel();
    if (!GROUPED && threadIdx.x == 128 * GROUPS) prefetch_weights(problem);
    await_previous_kernel();
    if (IS_SPLIT && *problem.is_unusual) return;

    if (warp >= 4 * GROUPS) {
      if constexpr (GROUPS == 2) hopper::set_registers<40, false>();
      if (threadIdx.x == 128 * GROUPS) fetch(problem, shared);
      if (GATHERS && warp > 4 * GROUPS) problem.gathering.copy_rows(problem.gathering.rows);
    } else {
      if constexpr (GROUPS == 2) hopper::set_registers<232, true>();
      // These have nothing to multiply until the first rows are there.
      if constexpr (GATHERS) problem.gathering.copy_rows(BAND_ROWS / 2);
      make_tiles(problem, shared, warp, steps...);
    }
    // A block must outlive its peer's signals.
    if constexpr (CLUSTER > 1) cluster_sync();
  }

 private:
  using Ring = gemm::Ring<STAGES>;
  using Accumulators = Sum[TILE_N / 2];
  using Totals = Accumulators[SIDES * PASSES];
  static constexpr int STRIP_COLUMNS = Config::STRIP_COLUMNS, STRIPS = TILE_N / STRIP_COLUMNS;
  using OwnStrip = Strip<STRIP_COLUMNS, N_UNIT % STRIP_COLUMNS != 0, GATING, Value>;
  // The TMA rounds f32s to TF32 if it knows them for that.
  static constexpr u32 UNIT = CODE_BYTES == sizeof(f32) ? sizeof(f32) : 1;
  using ATile = OperandTile<TILE_M, CLUSTER_N, Config::A_TURNED, UNIT>;
  using BTile = OperandTile<TILE_N, CLUSTER_M, Config::B_TURNED, UNIT>;
  using AScales = RowScales<A_SCALING, TILE_M>;
  using BScales = RowScales<B_SCALING, TILE_N>;
  using ABlocks = BlockScales<A_SCALING, 64 * PASSES>;
  using BBlocks = BlockScales<B_SCALING, TILE_N, GATING == Gating::HALVES ? N_UNIT : 0>;

  struct Shared {
    ATile a[STAGES];
    BTile b[STAGES][SIDES];
    u8 boxes[4 * GROUPS][SLOTS > 0 ? SLOTS * 16 * BOX_BYTES : 4];
    AScales a_scales[STAGES];
    BScales b_scales[STAGES][SIDES];
    hopper::Barrier full[STAGES], empty[STAGES];
  };

  // What a cluster makes at once.
  static constexpr u32 HEIGHT = TILE_M * CLUSTER_M, WIDTH = TILE_N * CLUSTER_N;

  static KS_FN u32 columns_of(const Problem& problem) { return CONSTANT_N ? N_UNIT : problem.n; }

  static KS_FN u32 rounds_of(const Problem& problem) {
    const u32 rounds = CONSTANT_ROUNDS ? ROUNDS_UNIT : problem.rounds;
    __builtin_assume(rounds > 0);
    return rounds;
  }

  static KS_FN auto tiles_across(const Problem& problem) {
    if constexpr (CONSTANT_N) {
      return TileCount{(N_UNIT + WIDTH - 1) / WIDTH};
    } else {
      return problem.tiles_across;
    }
  }

  // A cluster's second tile may lie outside the output. It is made all the same, for its peer's sake.
  static KS_FN Place place_of(const Problem& problem, u32 number) {
    Place place = problem.rows.template place<HEIGHT, WIDTH>(number, tiles_across(problem));
    place.corner.row += blockIdx.x % CLUSTER_M * TILE_M;
    place.corner.column += blockIdx.x % CLUSTER_N * TILE_N;
    return place;
  }

  template <class Visit>
  static KS_FN void for_each_tile(const Problem& problem, Visit visit) {
    const u32 tiles = problem.rows.template slabs<HEIGHT>() * tiles_across(problem).size;
    KS_ROLLED
    for (u32 number = blockIdx.x / CLUSTER; number < tiles; number += gridDim.x / CLUSTER)
      visit(place_of(problem, number));
  }

  // The first of the rows of B that make one side of a tile.
  static KS_FN u32 b_row(const Problem& problem, const Place& place, int side) {
    return side_start<GATING>(side, place.corner.column, TILE_N, columns_of(problem));
  }

  // Starts on the first tile's weights while the previous kernel ends.
  static KS_FN void prefetch_weights(const Problem& problem) {
    const u32 ahead = least<u32>((32 << 10) / (SIDES * TILE_N * STAGE_BYTES), rounds_of(problem));
    const Place place = place_of(problem, blockIdx.x / CLUSTER);
    KS_ROLLED
    for (u32 i = 0; i < ahead * SIDES; ++i)
      BTile::prefetch(problem.b, least(place.b_item, problem.b_items - 1), b_row(problem, place, i % SIDES),
                      i / SIDES);
  }

  static KS_FN void fetch(const Problem& problem, Shared& shared) {
    Ring ring;
    bool has_all_rows = !GATHERS;
    for_each_tile(problem, [&](const Place& place) {
      if (!has_all_rows)
        has_all_rows =
            problem.gathering.await_rows(place.corner.row, least(place.corner.row + TILE_M, place.end));
      KS_ROLLED
      for (u32 round = 0; round < rounds_of(problem); ++round, ring.advance()) {
        shared.empty[ring.stage].wait(ring.phase ^ 1);
        fetch_stage(problem, shared, place, round, ring.stage);
      }
    });
  }

  // Gives the bytes that it fetches. The TMA is slow to fill rows past the last with zeros, so where it can
  // they are left to hold anything.
  static KS_FN u32 fetch_a(const Problem& problem, ATile& tile, const Place& place, u32 round,
                           hopper::Barrier& full) {
    constexpr bool CAN_BE_SHORT = !GROUPED && !Config::A_TURNED && CLUSTER_N == 1;
    const u32 row = place.corner.row;
    const u32 rows = CAN_BE_SHORT ? least<u32>(greatest<int>(place.rows - row, 0), TILE_M) : TILE_M;
    if (rows == 0) return 0;
    tile.fetch(rows < TILE_M ? problem.short_a : problem.a, least(place.a_item, problem.a_items - 1), row,
               round, full);
    return rows * STAGE_BYTES;
  }

  // All that the TMA brings.
  static KS_FN void fetch_stage(const Problem& problem, Shared& shared, const Place& place, u32 round,
                                u32 stage) {
    const bool reads_b_once = place.rows <= TILE_M * CLUSTER_M && problem.b_items == problem.rows.items;
    const u32 row = place.corner.row;
    const u32 block = round / CODE_BYTES;
    hopper::Barrier& full = shared.full[stage];
    KS_UNROLL
    for (int side = 0; side < SIDES; ++side)
      shared.b[stage][side].fetch(problem.b, least(place.b_item, problem.b_items - 1),
                                  b_row(problem, place, side), round, full, reads_b_once);
    u32 bytes = SIDES * sizeof(BTile) + fetch_a(problem, shared.a[stage], place, round, full);
    bytes += shared.a_scales[stage].fetch(problem.a_scales, place.a_item, row, block, full);
    KS_UNROLL
    for (int side = 0; side < SIDES; ++side)
      bytes += shared.b_scales[stage][side].fetch(problem.b_scales, place.b_item, b_row(problem, place, side),
                                                  block, full);
    full.arrive_expecting(bytes);
  }

  template <class... Steps>
  static KS_FN void make_tiles(const Problem& problem, Shared& shared, u32 warp, const Steps&... steps) {
    const u32 group_row = warp / 4 * PASSES * 64;
    const u32 warp_row = group_row + warp % 4 * 16;
    Ring ring;
    u32 slot = 0;
    for_each_tile(problem, [&](const Place& place) {
      Totals totals = {};
      const auto for_each_strip = [&](auto visit) {
        KS_UNROLL
        for (int i = 0; i < PASSES * STRIPS; ++i) {
          const u32 pass = i / STRIPS;
          const u32 column = i % STRIPS * STRIP_COLUMNS;
          Value converted[SIDES][STRIP_COLUMNS / 2];
          const auto values = [&](int side) {
            const u32 start = side_start<GATING>(side, column, STRIP_COLUMNS, TILE_N);
            return as_values(totals[start / TILE_N * PASSES + pass] + start % TILE_N / 2, converted[side]);
          };
          const Cell own = {place.corner.row + warp_row + 64 * pass, place.corner.column + column};
          const OwnStrip strip = {values(0), values(SIDES - 1), place.item,
                                  own,       place.end,         columns_of(problem)};
          if (warp_row < TILE_M && !strip.is_outside()) visit(strip);
        }
      };
      for_each_strip([&](const OwnStrip& strip) { (steps.prefetch(strip), ...); });
      if constexpr (IS_SPLIT) {
        multiply_parts(totals, shared, ring, group_row, rounds_of(problem));
      } else if constexpr (PROMOTES) {
        multiply_promoting(totals, problem, shared, ring, place, group_row, warp_row);
      } else {
        multiply(totals, shared, ring, group_row, rounds_of(problem));
      }
      for_each_strip([&](const OwnStrip& strip) {
        (steps(strip), ...);
        // A box would run on into the next group's rows, so a step stores the strip that ends a group.
        if constexpr (SLOTS > 0) {
          if (!GROUPED || !strip.is_short()) store(strip, problem.d, shared.boxes[warp], slot);
        }
      });
    });
    hopper::await_store_reads<0>();
  }

  // A strip's sums where they are, or in `room` if they must be converted.
  static KS_FN Value* as_values(Sum* sums, Value (&room)[STRIP_COLUMNS / 2]) {
    if constexpr (SAME<Sum, Value>) {
      return sums;
    } else {
      KS_UNROLL
      for (int i = 0; i < STRIP_COLUMNS / 2; ++i) room[i] = sums[i];
      return room;
    }
  }

  // Starts the product of two tiles, for the 64 rows from `row` on.
  static KS_FN void start_pass(Accumulators& d, const ATile& a_tile, const BTile& b_tile, u32 row,
                               bool accumulate) {
    const u64 a = a_tile.describe(row);
    const u64 b = b_tile.describe(0);
    KS_UNROLL
    for (int i = 0; i < 4; ++i)
      Config::multiply(d, a + ATile::STEP * i, b + BTile::STEP * i, accumulate || i > 0);
  }

  static KS_FN void release(Shared& shared, u32 stage) {
    const u32 lane = threadIdx.x % WARP_SIZE;
    __syncwarp();
    if (lane < CLUSTER) CLUSTER > 1 ? shared.empty[stage].arrive_in(lane) : shared.empty[stage].arrive();
  }

  // Keeps one stage's product in flight while the next is started.
  static KS_FN void multiply(Totals& totals, Shared& shared, Ring& ring, u32 group_row, u32 rounds) {
    const auto pin = [&] {
      KS_UNROLL
      for (Accumulators& total : totals) hopper::pin(total);
    };
    u32 previous = 0;
    KS_ROLLED
    for (u32 round = 0; round < rounds; ++round, previous = ring.stage, ring.advance()) {
      shared.full[ring.stage].wait(ring.phase);
      pin();
      hopper::begin_products();
      KS_UNROLL
      for (int i = 0; i < SIDES * PASSES; ++i)
        start_pass(totals[i], shared.a[ring.stage], shared.b[ring.stage][i / PASSES],
                   group_row + i % PASSES * 64, true);
      hopper::end_products();
      hopper::await_products<1>();
      if (round > 0) release(shared, previous);
    }
    hopper::await_products<0>();
    pin();
    release(shared, previous);
  }

  // Three stages have the parts of the same columns. Of their nine products, the three least are below f32's
  // last bit. The others are summed from the least up, as wgmma truncates.
  static KS_FN void multiply_parts(Totals& totals, Shared& shared, Ring& ring, u32 group_row, u32 rounds) {
    static_assert(PASSES == 1 && STAGES >= SPLIT_PARTS);
    constexpr int PAIRS[][2] = {{2, 0}, {0, 2}, {1, 1}, {1, 0}, {0, 1}, {0, 0}};
    Accumulators part;
    KS_ROLLED
    for (u32 round = 0; round < rounds; round += SPLIT_PARTS) {
      u32 stages[SPLIT_PARTS];
      KS_UNROLL
      for (u32& stage : stages) {
        shared.full[ring.stage].wait(ring.phase);
        stage = ring.stage;
        ring.advance();
      }
      KS_UNROLL
      for (int side = 0; side < SIDES; ++side) {
        hopper::pin(part);
        hopper::begin_products();
        KS_UNROLL
        for (int i = 0; i < 6; ++i)
          start_pass(part, shared.a[stages[PAIRS[i][0]]], shared.b[stages[PAIRS[i][1]]][side], group_row,
                     i > 0);
        hopper::end_products();
        hopper::await_products<0>();
        hopper::pin(part);
        KS_UNROLL
        for (u32 i = 0; i < (side == SIDES - 1 ? SPLIT_PARTS : 0); ++i) release(shared, stages[i]);
        KS_UNROLL
        for (int i = 0; i < TILE_N / 2; ++i)
          totals[side][i] = fmaf(part[i], 1 / (SPLIT_SCALE * SPLIT_SCALE), totals[side][i]);
      }
    }
  }

  // Calls `visit(round)` for each, in a loop that is unrolled. Where the rounds fill its turns, a turn has no
  // exit within it, so the compiler can start all of its loads of scales at once.
  template <class Visit>
  static KS_FN void for_each_round(const Problem& problem, Ring& ring, Visit visit) {
    constexpr u32 TURN = ROUNDS_UNIT % Config::UNROLL == 0 ? Config::UNROLL : 1;
    constexpr u32 UNROLLED_TURNS = Config::UNROLL / TURN;
#pragma unroll UNROLLED_TURNS
    for (u32 first = 0; first < rounds_of(problem); first += TURN) {
      KS_UNROLL
      for (u32 step = 0; step < TURN; ++step) {
        // It is so already, but this makes each stage's addresses constants.
        if constexpr (TURN % STAGES == 0) ring.stage = step % STAGES;
        visit(first + step);
        ring.advance();
      }
    }
  }

  static KS_FN void multiply_promoting(Totals& totals, const Problem& problem, Shared& shared, Ring& ring,
                                       const Place& place, u32 group_row, u32 warp_row) {
    const u32 lane = threadIdx.x % WARP_SIZE;
    const typename ABlocks::Lines a_lines(problem.a_scales, place.a_item, place.corner.row + group_row);
    const typename BBlocks::Lines b_lines[] = {
        {problem.b_scales, place.b_item, b_row(problem, place, 0)},
        {problem.b_scales, place.b_item, b_row(problem, place, SIDES - 1)}};
    Accumulators part;
    for_each_round(problem, ring, [&](u32 round) {
      const u32 block = round / CODE_BYTES;
      const ABlocks a_block(a_lines, block);
      const BBlocks b_blocks[] = {{b_lines[0], block}, {b_lines[SIDES - 1], block}};
      // Only a group's tiles can start within a chunk of scales.
      const u32 a_lead = AScales::lead(problem.a_scales, place.a_item, GROUPED ? place.corner.row : 0, block);
      const u32 b_lead = N_UNIT % 4 == 0 ? 0 : BScales::lead(problem.b_scales, place.b_item, 0, block);
      const f32* const a_rows = shared.a_scales[ring.stage].values + a_lead + warp_row % TILE_M + lane / 4;
      shared.full[ring.stage].wait(ring.phase);

      KS_UNROLL
      for (int side = 0; side < SIDES; ++side) {
        // For each group of 8 columns, B's scales for this lane's pair.
        const f32* const b_rows = shared.b_scales[ring.stage][side].values + b_lead + lane % 4 * 2;
        Pair b_scales[TILE_N / 8];
        KS_UNROLL
        for (int column = 0; column < TILE_N; column += 8) {
          b_scales[column / 8] = !BScales::STAGED  ? b_blocks[side].of(column)
                                 : N_UNIT % 2 == 0 ? *vector_at<2>(b_rows + column)
                                                   : Pair{b_rows[column], b_rows[column + 1]};
        }
        KS_UNROLL
        for (int pass = 0; pass < PASSES; ++pass) {
          const Pair a_scales =
              AScales::STAGED ? Pair{a_rows[64 * pass], a_rows[64 * pass + 8]} : a_block.of(0);
          hopper::pin(part);
          hopper::begin_products();
          start_pass(part, shared.a[ring.stage], shared.b[ring.stage][side], group_row + 64 * pass, false);
          hopper::end_products();
          hopper::await_products<0>();
          hopper::pin(part);
          if (side == SIDES - 1 && pass == PASSES - 1) release(shared, ring.stage);
          Accumulators& total = totals[side * PASSES + pass];
          KS_UNROLL
          for (int i = 0; i < TILE_N / 2; ++i)
            total[i] = fmaf(a_scales[i / 2 % 2] * b_scales[i / 4][i % 2], part[i], total[i]);
        }
      }
    });
  }

  static KS_FN auto as_stored(Vector<Value, 2> pair) {
    if constexpr (SAME<Value, f32>) {
      return encode<Output>(pair);
    } else {
      return Vector<Output, 2>{nearest<Output>(pair[0]), nearest<Output>(pair[1])};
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
        auto codes = as_stored(strip.get(first + i / 2, i % 2));
        // The swizzle flips bits of the column by the row, and repeats after 8 rows.
        const u32 own = hopper::swizzle<BOX_BYTES>(lane / 4 * BOX_BYTES + lane % 4 * sizeof(codes));
        const u32 offset = (own ^ i / 2 * GROUP_BYTES) + i % 2 * 8 * BOX_BYTES;
        *reinterpret_cast<decltype(codes)*>(box + offset) = codes;
      }
      hopper::publish_writes();
      __syncwarp();
      if (lane == 0)
        d.store(box, strip.corner.column * u64(BITS<Output>) / 8 + first * GROUP_BYTES, strip.corner.row,
                GROUPED ? 0 : strip.item);
    }
  }
};

}  // namespace ks::gemm
