// Attention for any GPU and for the host, and for few queries on Hopper too.
//
// A block takes some rows of one key head, where a row is a query of one of the heads that share it. Its
// warps divide those rows, and each tile of keys. Several blocks may split the tiles.
#pragma once

#include "attention/cache.cuh"
#include "attention/shares.cuh"
#include "attention/warp.cuh"

namespace ks::attention {

template <class Form, int ROW_WARPS, int KEY_WARPS, int KEYS, int STAGES>
struct Portable {
  using Element = typename Form::Element;
  using Cached = typename Form::Cached;
  using Share = attention::Share<Form::SIZE>;

  static constexpr int SIZE = Form::SIZE;
  static constexpr int THREADS = ROW_WARPS * KEY_WARPS * WARP_SIZE;
  static constexpr int ROWS = ROW_WARPS * WARP_ROWS;
  static constexpr int WARP_KEYS = KEYS / KEY_WARPS;
  static constexpr bool IS_FP8 = sizeof(Cached) == 1;
  static constexpr int ROW_BYTES = SIZE * sizeof(Cached);
  // An odd number of chunks spreads a column over the banks.
  static constexpr int PITCH = ROW_BYTES + CHUNK_BYTES;

  using Gather = attention::Gather<Form, KEYS, THREADS>;

  struct Stage {
    u8 keys[KEYS * PITCH], values[KEYS * PITCH];
  };

  // What a block works on.
  struct Task {
    i32 batch, key_head, length;
    u32 first_row, split;
  };

  Problem<Form> problem;
  // Null if the splits are one cluster, which folds them itself.
  Share* shares;
  u32 splits;

  template <class Score>
  KS_FN void run(Score score) const {
    const Task task = own_task();
    const u32 row = warp() % ROW_WARPS * WARP_ROWS + lane_row();
    Softmax<Form> softmax = {problem, {query(task, row), query(task, row + 8)}};
    f32 sums[SIZE / 2] = {};
    sweep(task, softmax, sums, score);
    admit_next_kernel();

    softmax.finish();
    // The shares take the place of the stages.
    __syncthreads();
    post(softmax, sums, dynamic_shared<Share>() + key_warp() * ROWS + row);
    fold(task);
  }

 private:
  static KS_FN u32 warp() { return threadIdx.x / WARP_SIZE; }
  static KS_FN u32 key_warp() { return warp() / ROW_WARPS; }

  KS_FN u32 all_rows() const { return problem.queries() * problem.group; }

  // Late queries see the most keys, so they start first.
  KS_FN Task own_task() const {
    const u32 row_tiles = (all_rows() + ROWS - 1) / ROWS;
    const u32 key_heads = problem.k.shape[1];
    const u32 unsplit = blockIdx.x / splits;
    const u32 head = unsplit / row_tiles;
    const i32 batch = head / key_heads;
    const u32 first_row = (row_tiles - 1 - unsplit % row_tiles) * ROWS;
    return {batch, i32(head % key_heads), problem.length(batch), first_row, blockIdx.x % splits};
  }

  KS_FN Query query(const Task& task, u32 row) const {
    const u32 own = task.first_row + row;
    const i32 head = task.key_head * problem.group + own % problem.group;
    return problem.query(task.batch, head, own / problem.group, task.length);
  }

  // Takes this block's tiles through the softmax, while later ones are on their way.
  template <class Score>
  KS_FN void sweep(const Task& task, Softmax<Form>& softmax, f32 (&sums)[SIZE / 2], Score score) const {
    const Range seen = {query(task, 0).seen.first, query(task, ROWS - 1).seen.end};
    const Range all = seen.tiles<KEYS>();
    const i32 each = (all.end - all.first + splits - 1) / splits;
    const i32 first = all.first + task.split * each;
    const i32 count = least(each, all.end - first);
    const auto stage = [](u32 step) -> Stage& { return dynamic_shared<Stage>()[step % STAGES]; };
    const auto look_up = [&](i32 step) { return Gather::look_up(problem, task.batch, first + step, seen); };
    auto pages = look_up(0);
    const auto fetch = [&](i32 step) {
      const auto next_pages = look_up(step + 1);
      if (step < count)
        start_copies(Gather(problem, task.batch, first + step, seen, pages), task, stage(step));
      end_copy_group();
      pages = next_pages;
    };

    KS_UNROLL
    for (int step = 0; step < STAGES - 1; ++step) fetch(step);
    u32 q[SIZE / 4];
    load_queries(softmax.queries, q);
    KS_ROLLED
    for (i32 step = 0; step < count; ++step) {
      await_copy_groups<STAGES - 2>();
      __syncthreads();
      fetch(step + STAGES - 1);

      const u32 own_keys = key_warp() * WARP_KEYS;
      f32 scores[WARP_KEYS / 2] = {};
      u32 weights[WARP_KEYS / 4];
      multiply_keys(q, stage(step).keys + own_keys * PITCH, scores);
      softmax.weigh(scores, (first + step) * KEYS + own_keys, score);
      softmax.shrink(sums);
      softmax.round(scores, weights);
      multiply_values(weights, stage(step).values + own_keys * PITCH, sums);
    }
  }

  KS_FN void start_copies(const Gather& gather, const Task& task, Stage& stage) const {
    const auto into = [](u8* rows) {
      return [=](u32 row, u32 chunk, const u8* from, bool is_present) {
        u8* to = rows + row * PITCH + chunk * CHUNK_BYTES;
        start_copy<CHUNK_BYTES>(to, from, is_present ? CHUNK_BYTES : 0);
      };
    };
    gather.each_chunk(problem.k, task.key_head, into(stage.keys));
    gather.each_chunk(problem.v, task.key_head, into(stage.values));
  }

  // A word of FP8 keys has four neighbouring columns, so the queries' are taken in that order too.
  KS_FN void load_queries(const Query (&queries)[2], u32 (&words)[SIZE / 4]) const {
    KS_UNROLL
    for (int i = 0; i < SIZE / 4; ++i) {
      const Query& own = queries[i % 2];
      const int is_second = i / 2 % 2;
      const u32 within = IS_FP8 ? 4 * lane_in_quad() + 2 * is_second : 2 * lane_in_quad() + 8 * is_second;
      const Element* row = &problem.q(own.batch, own.head, own.index, 0);
      words[i] = *reinterpret_cast<const u32*>(row + i / 4 * 16 + within);
    }
  }

  static KS_FN void multiply_keys(const u32* q, const u8* keys, f32 (&scores)[WARP_KEYS / 2]) {
    KS_UNROLL
    for (int across = 0; across < ROW_BYTES / PATCH_BYTES; ++across) {
      KS_UNROLL
      for (int down = 0; down < WARP_KEYS / PATCH_ROWS; ++down) {
        const auto patch = load_patch<false, PITCH>(keys + down * PATCH_ROWS * PITCH + across * PATCH_BYTES);
        KS_UNROLL
        for (int i = 0; i < (IS_FP8 ? 4 : 2); ++i) {
          f32* own = scores + 8 * down + 4 * (i % 2);
          if constexpr (IS_FP8) {
            multiply<Element>(own, q + 8 * across + 4 * (i / 2), pair(patch[i], 0, 1), pair(patch[i], 2, 3));
          } else {
            multiply<Element>(own, q + 4 * across, patch[i], patch[i + 2]);
          }
        }
      }
    }
  }

  static KS_FN void multiply_values(const u32* weights, const u8* values, f32 (&sums)[SIZE / 2]) {
    KS_UNROLL
    for (int down = 0; down < WARP_KEYS / PATCH_ROWS; ++down) {
      KS_UNROLL
      for (int across = 0; across < ROW_BYTES / PATCH_BYTES; ++across) {
        const auto patch = load_patch<true, PITCH>(values + down * PATCH_ROWS * PITCH + across * PATCH_BYTES);
        KS_UNROLL
        for (int i = 0; i < (IS_FP8 ? 4 : 2); ++i) {
          if constexpr (IS_FP8) {
            const auto column = [&](u32 word) { return pair(word, i % 2, i % 2 + 2); };
            const int left = i / 2 * 2;
            multiply<Element>(sums + 16 * across + 4 * i, weights + 4 * down, column(patch[left]),
                              column(patch[left + 1]));
          } else {
            multiply<Element>(sums + 8 * across + 4 * i, weights + 4 * down, patch[2 * i], patch[2 * i + 1]);
          }
        }
      }
    }
  }

  static KS_FN u32 pair(u32 word, int low, int high) { return pack_bytes<Element, Cached>(word, low, high); }

  // FP8 values are turned in pairs. So of each 16 columns, the even ones are summed first.
  static KS_FN u32 sum_column(int element) {
    const u32 column = column_of(element);
    return IS_FP8 ? column / 16 * 16 + column % 8 * 2 + column / 8 % 2 : column;
  }

  static KS_FN void post(const Softmax<Form>& softmax, const f32 (&sums)[SIZE / 2], Share* upper) {
    KS_UNROLL
    for (int i = 0; i < SIZE / 2; ++i)
      reinterpret_cast<f32*>(upper[8 * half_of(i)].pieces)[sum_column(i)] = sums[i];
    if (lane_in_quad() != 0) return;
    upper[0].tally = softmax.tallies[0];
    upper[8].tally = softmax.tallies[1];
  }

  // The blocks of a cluster take turns at the pieces, and read each other's shares.
  KS_FN void fold(const Task& task) const {
    constexpr u32 PIECES = SIZE / PIECE;
    const u32 blocks = shares == nullptr ? splits : 1;
    const u32 rows = least<u32>(ROWS, all_rows() - task.first_row);
    cluster_sync();
    KS_ROLLED
    for (u32 turn = cluster_rank() * THREADS + threadIdx.x; turn < rows * PIECES; turn += blocks * THREADS) {
      const u32 row = turn / PIECES;
      const u32 piece = turn % PIECES;
      const auto share = [=](u32 i) {
        return cluster_peer(dynamic_shared<Share>() + i % KEY_WARPS * ROWS + row, i / KEY_WARPS);
      };
      const Folded folded(blocks * KEY_WARPS, share, piece, problem.slope());
      const Query own = query(task, row);
      if (shares == nullptr) {
        folded.store(problem, own, piece);
      } else {
        const u64 number = (own.batch * problem.q.shape[1] + own.head) * problem.queries() + own.index;
        folded.keep(shares[number * splits + task.split], piece);
      }
    }
    outlive_cluster();
  }
};

}  // namespace ks::attention
