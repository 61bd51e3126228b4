// Builds a front from A and from what its children left. Rows are stacked and never added.
#pragma once

#include "sparse/tree.cuh"

namespace ks::linalg {

// One front of one item, as a block of WARPS sees it.
template <class T, int WARPS>
struct Assembly {
  using Block = Team<WARPS * WARP_SIZE>;

  Tree tree;
  Front front;
  const Outcome* outcomes;
  i32* rows;
  // For each source, how many up to and with it are present.
  i32* counts;
  // For each column of a front, where the row that starts there is: in that front for a pivot, else in its
  // parent. A dead pivot has DEAD or DISPLACED.
  i32* places;
  T* work;

  // Whatever is left under the rows of R is a trapezoid, and its rows beyond the last column are zero.
  KS_FN i32 passed_up(i32 child) const {
    const Front& of = tree.fronts[child];
    return least(outcomes[child].rows - outcomes[child].live, of.width() - of.pivots);
  }

  // The sum of `own` over the threads up to and with this one, and over all.
  struct Tally {
    i32 so_far, total;
  };

  static KS_FN Tally tally(bool own) {
    __shared__ i32 of_warp[WARPS];
    const u32 votes = __ballot_sync(WHOLE_WARP, own);
    const u32 warp = threadIdx.x / WARP_SIZE;
    if (lane() == 0) of_warp[warp] = __popcll(votes);
    __syncthreads();
    Tally sums{__popcll(votes & WHOLE_WARP >> (WARP_SIZE - 1 - lane())), 0};
    for (u32 other = 0; other < WARPS; ++other)
      sums.total += of_warp[other], sums.so_far += other < warp ? of_warp[other] : 0;
    __syncthreads();
    return sums;
  }

  // Gives a row to each source that is present, and returns their number.
  KS_FN i32 place_rows() const {
    i32 count = 0;
    for (i32 first = front.sources.first; first < front.sources.end; first += Block::SIZE) {
      const i32 at = first + threadIdx.x;
      const bool exists = at < front.sources.end;
      const Source source = exists ? tree.sources[at] : Source{};
      const bool is_present = exists && (source.child < 0 || source.row < passed_up(source.child));
      const Tally sums = tally(is_present);
      const i32 place = count + sums.so_far - 1;
      count += sums.total;
      if (exists) counts[at] = place + 1;
      if (!is_present) continue;

      i32 number = source.row;
      if (source.child >= 0) {
        const Front& child = tree.fronts[source.child];
        number = rows[child.sources.first + outcomes[source.child].live + source.row];
        places[child.columns.first + child.pivots + source.row] = place;
      }
      rows[front.sources.first + place] = number;
    }
    return count;
  }

  // How many rows start in a strip or before it.
  KS_FN i32 stair(const Strip& strip) const {
    return strip.sources == 0 ? 0 : counts[front.sources.first + strip.sources - 1];
  }

  // Fills a strip. `value(entry)` is what an entry of A holds.
  template <class Value>
  KS_FN void fill(const Strip& strip, Matrix<T> a, Value value) const {
    Block::for_rows(a.rows, [&](i32 i) {
      for (i32 j = 0; j < a.columns; ++j) a(i, j) = T{};
    });
    __syncthreads();
    Block::for_rows(strip.entries.length(), [&](i32 i) {
      const Entry entry = tree.entries[strip.entries.first + i];
      a(counts[entry.source] - 1, entry.column - strip.left) = value(entry);
    });
    constexpr i32 LANES = least<i32>(4 * WARPS, WARP_SIZE);
    for (i32 i = strip.links.first + threadIdx.x / LANES; i < strip.links.end; i += Block::SIZE / LANES) {
      const Link link = tree.links[i];
      copy_column<LANES>(link, a.column(link.to - strip.left));
    }
  }

  template <int LANES>
  KS_FN void copy_column(Link link, Line<T> to) const {
    // So many loads are in flight at once.
    constexpr int AHEAD = 4;
    const Front child = tree.fronts[link.child];
    const Strip& strip = tree.strips[child.strips.first + link.from / STRIP];
    const T* const from =
        work + strip.work + i64(link.from % STRIP) * strip.height + outcomes[link.child].live;
    const i32* const place = places + child.columns.first + child.pivots;
    const i32 count = least(passed_up(link.child), link.from - child.pivots + 1);
    for (i32 first = threadIdx.x % LANES; first < count; first += AHEAD * LANES) {
      T values[AHEAD];
      i32 targets[AHEAD];
      KS_GPU_UNROLL
      for (int k = 0; k < AHEAD; ++k) {
        const i32 i = least(first + k * LANES, count - 1);
        values[k] = from[i];
        targets[k] = place[i];
      }
      KS_GPU_UNROLL
      for (int k = 0; k < AHEAD; ++k) {
        if (first + k * LANES < count) to[targets[k]] = values[k];
      }
    }
  }
};

}  // namespace ks::linalg
