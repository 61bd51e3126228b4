// Folds what several warps or blocks have found for one query, each among its own keys.
#pragma once

#include "attention/softmax.cuh"

namespace ks::attention {

// The columns that a thread folds.
constexpr int PIECE = 4;

template <int SIZE>
struct Share {
  Vector<f32, PIECE> pieces[SIZE / PIECE];
  Tally tally;
};

struct Folded {
  Vector<f32, PIECE> sums = {};
  Tally tally;

  // One piece of `count` shares, in their order. `share(i)` gives each.
  template <class Shares>
  KS_FN Folded(u32 count, Shares share, u32 piece, f32 slope) {
    // Unrolled, so that many loads are on their way at once.
#pragma unroll 8
    for (u32 i = 0; i < count; ++i) tally.top = fmaxf(tally.top, share(i)->tally.top);
    const Weigher weigher(tally.top, slope);
#pragma unroll 8
    for (u32 i = 0; i < count; ++i) {
      const Tally own = share(i)->tally;
      const Vector<f32, PIECE> own_sums = share(i)->pieces[piece];
      const f32 weight = weigher(own.top);
      tally.total += weight * own.total;
      KS_UNROLL
      for (int j = 0; j < PIECE; ++j) sums[j] += weight * own_sums[j];
    }
  }

  template <int SIZE>
  KS_FN void keep(Share<SIZE>& share, u32 piece) const {
    share.pieces[piece] = sums;
    if (piece == 0) share.tally = tally;
  }

  template <class Form>
  KS_FN void store(const Problem<Form>& problem, const Query& query, u32 piece) const {
    using Element = typename Form::Element;
    const f32 normalizer = tally.normalizer(problem);
    const auto pair = [&](int j) { return pack<Element>(sums[j] * normalizer, sums[j + 1] * normalizer); };
    store_pairs(&problem.out(query.batch, query.head, query.index, piece * PIECE), pair(0), pair(2));
    if (piece == 0) tally.store_logsumexp(problem, query);
  }
};

// The launch that follows blocks which have left their shares in the workspace. A thread takes a piece.
template <class Form>
struct Fold {
  static constexpr u32 PIECES = Form::SIZE / PIECE;

  Problem<Form> problem;
  // For each query, that of each split.
  const Share<Form::SIZE>* shares;
  u32 splits;

  template <class Score>
  KS_FN void run(Score) const {
    const u64 thread = u64(blockIdx.x) * blockDim.x + threadIdx.x;
    const u64 row = thread / PIECES;
    const u64 head = row / problem.queries();
    const u32 heads = problem.q.shape[1];
    const Query query = {i32(head / heads), i32(head % heads), i32(row % problem.queries())};
    await_previous_kernel();
    if (query.batch >= problem.q.shape[0]) return;

    const auto share = [&](u32 split) { return shares + row * splits + split; };
    Folded(splits, share, thread % PIECES, problem.slope()).store(problem, query, thread % PIECES);
  }
};

}  // namespace ks::attention
