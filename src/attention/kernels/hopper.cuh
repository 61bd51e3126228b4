// Attention for many queries on sm_90, by wgmma.
//
// A block stays, and takes one tile of 128 queries after another. Its first warpgroup fetches. The other two
// have half of the queries each, and take turns at the tensor cores: one multiplies while the other weighs.
#pragma once

#include "attention/cache.cuh"
#include "attention/softmax.cuh"
#include "prelude/hopper.cuh"

namespace ks::attention {

constexpr u32 WARPGROUP = 128;
constexpr u32 CONSUMERS = 2 * WARPGROUP;

// Barrier 0 is the whole block's.
constexpr u32 PRODUCERS_BARRIER = 1, FIRST_TURN_BARRIER = 2;

KS_FN void sync_at(u32 barrier, u32 threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}
KS_FN void arrive_at(u32 barrier, u32 threads) {
  asm volatile("bar.arrive %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}

// A tile's rows are cut into slabs of 64 columns, each swizzled.
constexpr u32 SLAB_COLUMNS = 64, SLAB_PITCH = 128;

template <int ROWS, int SIZE>
struct alignas(1024) Tile {
  static constexpr int SLABS = (SIZE + SLAB_COLUMNS - 1) / SLAB_COLUMNS;
  static constexpr u32 SLAB_BYTES = ROWS * SLAB_PITCH;

  u8 slabs[SLABS][SLAB_BYTES];

  KS_FN u8* chunk(u32 row, u32 number) {
    constexpr u32 SLAB_CHUNKS = SLAB_PITCH / CHUNK_BYTES;
    return slabs[number / SLAB_CHUNKS] +
           hopper::swizzle<SLAB_PITCH>(row * SLAB_PITCH + number % SLAB_CHUNKS * CHUNK_BYTES);
  }

  // What moves a descriptor on to 16 columns from `column`.
  static KS_FN u32 advance_to(u32 column) {
    return (column / SLAB_COLUMNS * SLAB_BYTES + column % SLAB_COLUMNS * 2) / CHUNK_BYTES;
  }
};

// Both sides count the tiles that have passed through it.
template <int STAGES>
struct Ring {
  hopper::Barrier full[STAGES], empty[STAGES];

  KS_FN void initialize() {
    for (int stage = 0; stage < STAGES; ++stage)
      full[stage].initialize(1), empty[stage].initialize(CONSUMERS);
  }

  KS_FN void await_room(u32 count) { empty[count % STAGES].wait(count / STAGES % 2 ^ 1); }
  KS_FN void await_tile(u32 count) { full[count % STAGES].wait(count / STAGES % 2); }
  KS_FN void release(u32 count) { empty[count % STAGES].arrive(); }
};

// An operand as the TMA sees it: a head is one item. It mirrors `Mapped` in hopper.rs.
struct Mapped {
  hopper::TensorMap map;
  u32 batch_step, head_step;

  template <class Tile>
  KS_FN void load(Tile& tile, u32 batch, u32 head, u32 row, hopper::Barrier& full) const {
    full.arrive_expecting(sizeof(Tile));
    KS_UNROLL
    for (int slab = 0; slab < Tile::SLABS; ++slab)
      map.load<1>(tile.slabs[slab], slab * SLAB_PITCH, row, batch * batch_step + head * head_step, full);
  }
};

// `Products` has the two wgmma instructions.
template <class Form, class Products, int KEYS, int QUERY_STAGES>
struct Hopper {
  using Element = typename Form::Element;
  using Cached = typename Form::Cached;

  static constexpr int SIZE = Form::SIZE;
  static constexpr int QUERIES = 128, STAGES = 2;
  using QueryTile = Tile<QUERIES, SIZE>;
  using KeyTile = Tile<KEYS, SIZE>;
  static constexpr int SUMS = KeyTile::SLABS * SLAB_COLUMNS / 2;

  // The TMA neither converts nor follows pages. Nor does it know a length, past which may lie NaN.
  static constexpr bool ALWAYS_COPIES = Form::PAGE_KEYS > 0 || sizeof(Cached) == 1;
  static constexpr bool MAY_COPY = ALWAYS_COPIES || Form::HAS_LENGTHS;
  // The fewest with which it does not spill.
  static constexpr int PRODUCER_REGISTERS = sizeof(Cached) == 1 && KEYS == 128 ? 88
                                            : ALWAYS_COPIES                    ? 72
                                            : MAY_COPY                         ? 56
                                                                               : 40;
  // A block starts with 168 for each thread.
  static constexpr int CONSUMER_REGISTERS = (3 * 168 - PRODUCER_REGISTERS) / 2;

  struct Shared {
    QueryTile queries[QUERY_STAGES];
    KeyTile keys[STAGES], values[STAGES];
    Ring<QUERY_STAGES> query_ring;
    Ring<STAGES> key_ring, value_ring;
  };

  struct Task {
    i32 batch, head, first_query, length;
    Range seen, tiles;
  };

  // The tiles of queries and of keys that have passed.
  struct Counts {
    u32 queries = 0, keys = 0;
  };

  Mapped q, k, v;
  Problem<Form> problem;
  // Whether a block takes a late tile of queries and then an early one, which evens out a causal mask.
  bool takes_pairs;

  template <class Score>
  KS_FN void run(Score score) const {
    u8* start = dynamic_shared<u8>();
    Shared& shared =
        *reinterpret_cast<Shared*>(start + (0 - hopper::shared_address(start)) % alignof(Shared));
    if (threadIdx.x == 0) {
      shared.query_ring.initialize();
      shared.key_ring.initialize();
      shared.value_ring.initialize();
      hopper::publish_barriers();
    }
    __syncthreads();

    // The shuffle shows the compiler that a warp agrees on it.
    const u32 warpgroup = __shfl_sync(WHOLE_WARP, threadIdx.x / WARPGROUP, 0);
    Counts counts;
    if (warpgroup == 0) {
      hopper::set_registers<PRODUCER_REGISTERS, false>();
      if (MAY_COPY || threadIdx.x == 0) each_task([&](const Task& task) { produce(shared, task, counts); });
    } else {
      hopper::set_registers<CONSUMER_REGISTERS, true>();
      const u32 side = warpgroup - 1;
      if (side == 1) pass_turn(side);
      each_task([&](const Task& task) { consume(shared, task, side, counts, score); });
      if (side == 0) take_turn(side);
    }
  }

 private:
  static KS_FN void take_turn(u32 side) { sync_at(FIRST_TURN_BARRIER + side, CONSUMERS); }
  static KS_FN void pass_turn(u32 side) { arrive_at(FIRST_TURN_BARRIER + 1 - side, CONSUMERS); }

  // Neighbouring blocks have the same head, so they find its keys in the L2 cache.
  template <class Work>
  KS_FN void each_task(Work work) const {
    const u32 heads = problem.q.shape[1];
    const u32 tiles = (problem.queries() + QUERIES - 1) / QUERIES;
    const u32 head_turns = takes_pairs ? (tiles + 1) / 2 : tiles;
    const u32 turns = head_turns * heads * u32(problem.q.shape[0]);
    bool is_second = false;
    KS_ROLLED
    for (u32 turn = blockIdx.x; turn < turns; turn += is_second ? 0 : gridDim.x) {
      const u32 early = turn % head_turns;
      const u32 late = tiles - 1 - early;
      const u32 head = turn / head_turns;
      work(task_at(head / heads, head % heads, (is_second ? early : late) * QUERIES));
      is_second = takes_pairs && !is_second && early != late;
    }
  }

  KS_FN Task task_at(i32 batch, i32 head, i32 first_query) const {
    const i32 length = problem.length(batch);
    const auto seen_by = [&](i32 row) { return problem.query(batch, head, first_query + row, length).seen; };
    const Range seen = {seen_by(0).first, seen_by(QUERIES - 1).end};
    return {batch, head, first_query, length, seen, seen.tiles<KEYS>()};
  }

  // A tile's keys are needed a step before its values.
  KS_FN void produce(Shared& shared, const Task& task, Counts& counts) const {
    if (task.tiles.end == 0) return;
    if (threadIdx.x == 0) {
      const u32 stage = counts.queries % QUERY_STAGES;
      shared.query_ring.await_room(counts.queries);
      q.load(shared.queries[stage], task.batch, task.head, task.first_query, shared.query_ring.full[stage]);
    }
    ++counts.queries;
    KS_ROLLED
    for (i32 tile = task.tiles.first; tile <= task.tiles.end; ++tile) {
      if (tile < task.tiles.end) fetch(k, problem.k, task, tile, shared.keys, shared.key_ring, counts.keys);
      if (tile > task.tiles.first)
        fetch(v, problem.v, task, tile - 1, shared.values, shared.value_ring, counts.keys - 1);
      counts.keys += tile < task.tiles.end;
    }
  }

  KS_FN void fetch(const Mapped& mapped, const typename Problem<Form>::Cache& cache, const Task& task,
                   i32 tile, KeyTile* stages, Ring<STAGES>& ring, u32 count) const {
    KeyTile& to = stages[count % STAGES];
    hopper::Barrier& full = ring.full[count % STAGES];
    if (threadIdx.x == 0) ring.await_room(count);
    if (ALWAYS_COPIES || (MAY_COPY && !task.seen.covers(tile * KEYS, KEYS))) {
      sync_producers();
      copy_tile(cache, task, tile, to);
      hopper::publish_writes();
      sync_producers();
      if (threadIdx.x == 0) full.arrive();
    } else if (threadIdx.x == 0) {
      mapped.load(to, task.batch, task.head / problem.group, tile * KEYS, full);
    }
  }

  static KS_FN void sync_producers() {
    __syncwarp();
    sync_at(PRODUCERS_BARRIER, WARPGROUP);
  }

  // By halves, as a producer has too few registers for all of its rows.
  KS_FN void copy_tile(const typename Problem<Form>::Cache& cache, const Task& task, u32 tile,
                       KeyTile& to) const {
    using Gather = attention::Gather<Form, KEYS / 2, WARPGROUP>;
    KS_ROLLED
    for (u32 half = 0; half < 2; ++half) {
      const auto pages = Gather::look_up(problem, task.batch, 2 * tile + half, task.seen);
      const auto copy = [&](u32 row, auto... chunk) { copy_chunk(to, half * KEYS / 2 + row, chunk...); };
      Gather(problem, task.batch, 2 * tile + half, task.seen, pages)
          .each_chunk(cache, task.head / problem.group, copy);
    }
    end_copy_group();
    await_copy_groups<0>();
  }

  static KS_FN void copy_chunk(KeyTile& to, u32 row, u32 chunk, const u8* from, bool is_present) {
    if constexpr (sizeof(Cached) == 1) {
      using Words = Vector<u32, 4>;
      const Words codes = is_present ? *reinterpret_cast<const Words*>(from) : Words{};
      KS_UNROLL
      for (int half = 0; half < 2; ++half) {
        Words pairs;
        KS_UNROLL
        for (int i = 0; i < 4; ++i)
          pairs[i] = pack_bytes<Element, Cached>(codes[2 * half + i / 2], i % 2 * 2, i % 2 * 2 + 1);
        *reinterpret_cast<Words*>(to.chunk(row, 2 * chunk + half)) = pairs;
      }
    } else {
      start_copy<CHUNK_BYTES>(to.chunk(row, chunk), from, is_present ? CHUNK_BYTES : 0);
    }
  }

  template <class Score>
  KS_FN void consume(Shared& shared, const Task& task, u32 side, Counts& counts, Score score) const {
    const i32 index = task.first_query + (threadIdx.x - WARPGROUP) / WARP_SIZE * WARP_ROWS + lane_row();
    const auto query = [&](i32 own) { return problem.query(task.batch, task.head, own, task.length); };
    Softmax<Form> softmax = {problem, {query(index), query(index + 8)}};
    f32 sums[SUMS] = {};
    if (task.tiles.end > 0) sweep(shared, task.tiles, side, counts, softmax, sums, score);
    softmax.finish();
    KS_UNROLL
    for (int half = 0; half < 2; ++half) store(softmax, sums, half, index + 8 * half < problem.queries());
  }

  // Each turn multiplies one tile's keys, and the values of the tile before.
  template <class Score>
  KS_FN void sweep(Shared& shared, Range tiles, u32 side, Counts& counts, Softmax<Form>& softmax,
                   f32 (&sums)[SUMS], Score score) const {
    const u8* own_queries =
        shared.queries[counts.queries % QUERY_STAGES].slabs[0] + side * QueryTile::SLAB_BYTES / 2;
    f32 scores[KEYS / 2];
    u32 weights[KEYS / 4];

    shared.query_ring.await_tile(counts.queries);
    shared.key_ring.await_tile(counts.keys);
    take_turn(side);
    multiply_keys(own_queries, shared.keys[counts.keys % STAGES], scores);
    pass_turn(side);
    hopper::await_products<0>();
    hopper::pin(scores);
    shared.key_ring.release(counts.keys);
    softmax.weigh(scores, tiles.first * KEYS, score);
    softmax.round(scores, weights);

    KS_ROLLED
    for (i32 tile = tiles.first + 1; tile < tiles.end; ++tile) {
      const u32 earlier = counts.keys++;
      shared.key_ring.await_tile(counts.keys);
      take_turn(side);
      multiply_keys(own_queries, shared.keys[counts.keys % STAGES], scores);
      shared.value_ring.await_tile(earlier);
      multiply_values(weights, shared.values[earlier % STAGES], sums);
      pass_turn(side);

      hopper::await_products<1>();
      hopper::pin(scores);
      shared.key_ring.release(counts.keys);
      softmax.weigh(scores, tile * KEYS, score);
      hopper::await_products<0>();
      hopper::pin(sums);
      hopper::pin(weights);
      shared.value_ring.release(earlier);
      softmax.round(scores, weights);
      softmax.shrink(sums);
    }
    shared.query_ring.release(counts.queries++);

    shared.value_ring.await_tile(counts.keys);
    multiply_values(weights, shared.values[counts.keys % STAGES], sums);
    hopper::await_products<0>();
    hopper::pin(sums);
    hopper::pin(weights);
    shared.value_ring.release(counts.keys++);
  }

  static KS_FN void multiply_keys(const u8* queries, const KeyTile& keys, f32 (&scores)[KEYS / 2]) {
    const u64 a = hopper::describe(queries);
    const u64 b = hopper::describe(&keys);
    hopper::begin_products();
    Products::start_scores(scores, a, b);
    KS_UNROLL
    for (int column = 16; column < SIZE; column += 16)
      Products::add_scores(scores, a + QueryTile::advance_to(column), b + KeyTile::advance_to(column));
    hopper::end_products();
  }

  // The values are turned, so their descriptor also says how far apart the slabs are.
  static KS_FN void multiply_values(u32 (&weights)[KEYS / 4], const KeyTile& values, f32 (&sums)[SUMS]) {
    const u64 b = hopper::describe(&values) | KeyTile::SLAB_BYTES / CHUNK_BYTES << 16;
    hopper::pin(sums);
    hopper::pin(weights);
    hopper::begin_products();
    KS_UNROLL
    for (int key = 0; key < KEYS; key += 16)
      Products::add_values(sums, weights + key / 4, b + key * SLAB_PITCH / CHUNK_BYTES);
    hopper::end_products();
  }

  // Neighbours swap a pair, so that a quad writes a whole sector at once.
  KS_FN void store(const Softmax<Form>& softmax, const f32 (&sums)[SUMS], int half, bool is_wanted) const {
    const Query& query = softmax.queries[half];
    const f32 normalizer = softmax.tallies[half].normalizer(problem);
    const bool is_odd = lane_in_quad() % 2;
    Element* row =
        &problem.out(query.batch, query.head, query.index, 0) + (is_odd ? 6 : 0) + 2 * lane_in_quad();
    KS_UNROLL
    for (int column = 0; column < SIZE; column += 16) {
      const f32* own = sums + column / 2 + 2 * half;
      const u32 left = pack<Element>(own[0] * normalizer, own[1] * normalizer);
      const u32 right = pack<Element>(own[4] * normalizer, own[5] * normalizer);
      const u32 other = shuffle_xor(is_odd ? left : right, 1);
      if (is_wanted) store_pairs(row + column, is_odd ? other : left, is_odd ? right : other);
    }
    if (is_wanted && lane_in_quad() == 0) softmax.tallies[half].store_logsumexp(problem, query);
  }
};

}  // namespace ks::attention
