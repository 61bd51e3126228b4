// Applies blocks of reflectors, C -= V T (V^H C), on tensor cores.
#pragma once

#include "linalg/matrix.cuh"
#include "linalg/mma.cuh"
#include "prelude/copy.cuh"

namespace ks::linalg {

// A warp holds 16 columns of C transposed, in HEIGHT fragments, which are in turn a left factor and a sum.
// DOWN warps share those columns, and a block has ACROSS such groups. If C's rows fit, it is read and written
// once. Otherwise it passes through twice for each block of reflectors.
template <class T, int BLOCK, int HEIGHT, int DOWN, int ACROSS>
struct BlockReflectors {
  static constexpr int ROWS = 8 * HEIGHT * DOWN, SQUARES = BLOCK / 8, WARPS = DOWN * ACROSS;
  using W = Wide<T>;
  using Strip = Fragment<W>[HEIGHT];
  // The transpose of V^H C, for a warp's columns.
  using Weights = Fragment<W>[SQUARES];

  struct Shared {
    Square<W> v[ROWS / 8][SQUARES], t[SQUARES][SQUARES];
    // Only allocated if warps share columns.
    Pair<W> partial[ACROSS][DOWN][2 * SQUARES * WARP_SIZE];
  };

  // The rows of C that are on chip start at `top`, and those from `first` to `end` meet this block.
  struct Window {
    i32 top, first, end;

    KS_FN i32 first_square() const { return u32(first - least(first, top)) / 8; }
    KS_FN i32 end_square() const { return u32(least(end - top, ROWS) + 7) / 8; }
  };

  i32 adjoint, conjugate;

  static KS_FN u32 warp() { return threadIdx.x / WARP_SIZE; }
  // Dealt round the warps, so that all stay busy as the triangle shrinks.
  static KS_FN i32 square_of(int slot) { return slot * DOWN + warp() % DOWN; }

  // Applies the first `blocks` to the first 16 * ACROSS columns of `c`. It synchronises before it reads.
  KS_FN void apply(Matrix<T> v, Matrix<T> t, i32 blocks, Matrix<T> c) const {
    Shared& shared = *dynamic_shared<Shared>();
    const i32 rows = c.rows;
    const i32 size = t.rows;
    const Matrix<T> own = c.trailing(0, warp() / DOWN * 16);
    const bool streams = rows > ROWS;

    Strip strip;
    for (i32 step = 0; step < blocks; ++step) {
      const i32 first = (adjoint ? step : blocks - 1 - step) * size;
      const i32 start = streams ? first : 0;
      const Matrix<T> block = v.trailing(0, first).leading(rows, size);
      const auto bring = [&](i32 top, bool with_t) {
        __syncthreads();
        if (with_t) fetch_t(t.trailing(0, first).leading(size, size), shared);
        fetch_v(block, {top, first, rows}, shared);
        if (streams || step == 0) load(strip, own.trailing(top, 0));
        settle(block, {top, first, rows}, with_t, shared);
        __syncthreads();
      };

      Weights weights = {};
      for (i32 top = start; top < rows; top += ROWS) {
        bring(top, top == start);
        project(strip, {top, first, rows}, shared, weights);
      }
      if constexpr (DOWN > 1) sum_over_warps(weights, shared);
      multiply_by_t(weights, shared);
      for (i32 top = start; top < rows; top += ROWS) {
        if (streams) bring(top, false);
        update(strip, {top, first, rows}, shared, weights);
        if (streams || step == blocks - 1) store(strip, own.trailing(top, 0));
      }
    }
  }

  // A lane's pair is rows t and t + 4 of a square, so that each access of a warp fills whole sectors.
  template <class Visit>
  static KS_FN void for_elements(Strip& strip, Matrix<T> own, Visit visit) {
    KS_GPU_UNROLL
    for (int half = 0; half < 2; ++half) {
      Cursor<T> line = own.column(8 * half + lane_group()).trailing(8 * square_of(0) + lane() % 4);
      KS_GPU_UNROLL
      for (int i = 0; i < 2 * HEIGHT; ++i)
        visit(strip[i / 2].half[half].at[i % 2], line, i % 2 ? 8 * DOWN - 4 : 4);
    }
  }

  static KS_FN void load(Strip& strip, Matrix<T> own) {
    for_elements(strip, own, [](W& x, Cursor<T>& from, i32 step) { x = convert<W>(from.read(step)); });
  }

  static KS_FN void store(Strip& strip, Matrix<T> own) {
    for_elements(strip, own, [](W& x, Cursor<T>& to, i32 step) { to.write(step, convert<T>(x)); });
  }

  // A thread's share of a row of V, which is every fourth element. A warp so takes 8 rows of 4 columns at
  // once, which suits either order in memory.
  struct Share {
    Square<W>* squares;
    Line<T> line;
    // Where in `line` the reflectors' stored parts end.
    i32 diagonal;

    // Rows are paired as those of C are.
    KS_FN W& place(u32 j) const { return squares[j / 8](lane_pair() + lane() / 4 % 2, j % 8 + lane() / 8); }
  };

  template <class Visit>
  static KS_FN void for_v(Matrix<T> block, Window window, Shared& shared, Visit visit) {
    KS_ROLLED
    for (i32 square = window.first_square() + warp(); square < window.end_square(); square += WARPS) {
      const i32 row = window.top + 8 * square + lane() % 8;
      const i32 column = lane() / 8;
      visit(Share{shared.v[square], block.row(row).trailing(column), row - window.first - column});
    }
  }

  // Visits this thread's share of T, and its places. The weights are transposed, so T is too.
  template <class Visit>
  KS_FN void for_t(Shared& shared, Visit visit) const {
    KS_GPU_UNROLL
    for (u32 done = 0; done < BLOCK * BLOCK; done += WARPS * WARP_SIZE) {
      const u32 i = threadIdx.x % BLOCK;
      const u32 j = (done + threadIdx.x) / BLOCK;
      const u32 row = adjoint ? i : j;
      const u32 column = adjoint ? j : i;
      if (WARPS * WARP_SIZE > BLOCK * BLOCK && j >= BLOCK) return;
      visit(i, j, shared.t[row / 8][column / 8](row % 8, column % 8));
    }
  }

  // Starts to copy an element, or zero, to its place. It is still a T there until `settle`.
  static KS_FN void fetch(W& place, const T* element, bool is_stored) {
    using R = Real<T>;
    KS_GPU_UNROLL
    for (int part = 0; part < 1 + IS_COMPLEX<T>; ++part) {
      start_copy<sizeof(R)>(reinterpret_cast<R*>(&place) + part, reinterpret_cast<const R*>(element) + part,
                            is_stored ? sizeof(R) : 0);
    }
  }

  static KS_FN W settled(const W& place, bool conjugates) {
    return convert<W>(conj_if(conjugates, reinterpret_cast<const T&>(place)));
  }

  static KS_FN void fetch_v(Matrix<T> block, Window window, Shared& shared) {
    for_v(block, window, shared, [&](Share share) {
      Cursor<T> cursor = share.line;
      KS_GPU_UNROLL
      for (int j = 0; j < BLOCK; j += 4, cursor.advance(4))
        fetch(share.place(j), cursor.rest.data, j < least(share.diagonal, share.line.length));
    });
  }

  KS_FN void fetch_t(Matrix<T> block, Shared& shared) const {
    for_t(shared, [&](i32 i, i32 j, W& place) { fetch(place, &block(i, j), i <= j && j < block.columns); });
  }

  // Waits for this thread's copies, widens and conjugates them where they lie, and adds V's ones.
  KS_FN void settle(Matrix<T> block, Window window, bool with_t, Shared& shared) const {
    end_copy_group();
    await_copy_groups<0>();
    for_v(block, window, shared, [&](Share share) {
      if constexpr (!SAME<T, f64>) {
        W values[BLOCK / 4];
        KS_GPU_UNROLL
        for (int j = 0; j < BLOCK; j += 4) values[j / 4] = settled(share.place(j), conjugate);
        KS_GPU_UNROLL
        for (int j = 0; j < BLOCK; j += 4) share.place(j) = values[j / 4];
      }
      if (share.diagonal >= 0 && share.diagonal < share.line.length && share.diagonal % 4 == 0)
        share.place(share.diagonal) = W(1);
    });
    if (with_t && !SAME<T, f64>)
      for_t(shared, [&](i32, i32, W& place) { place = settled(place, adjoint != conjugate); });
  }

  // Visits this warp's fragments that meet the block, and their rows of V.
  template <class Visit>
  static KS_FN void for_fragments(Strip& strip, Window window, Shared& shared, Visit visit) {
    KS_GPU_UNROLL
    for (int slot = HEIGHT - 1; slot >= 0; --slot) {
      if (square_of(slot) < window.first_square()) break;
      if (square_of(slot) < window.end_square()) visit(strip[slot], shared.v[square_of(slot)]);
    }
  }

  static KS_FN void project(Strip& strip, Window window, Shared& shared, Weights& weights) {
    for_fragments(strip, window, shared, [&](Fragment<W>& fragment, Square<W>* v) {
      KS_GPU_UNROLL
      for (int j = 0; j < SQUARES; ++j) multiply(weights[j], fragment, conjugated(v[j].factor()));
    });
  }

  static KS_FN void sum_over_warps(Weights& weights, Shared& shared) {
    constexpr int PAIRS = 2 * SQUARES;
    auto& partial = shared.partial[warp() / DOWN];
    KS_GPU_UNROLL
    for (int k = 0; k < PAIRS; ++k)
      partial[warp() % DOWN][k * WARP_SIZE + lane()] = weights[k / 2].half[k % 2];
    __syncthreads();
    for (u32 at = threadIdx.x % (DOWN * WARP_SIZE); at < PAIRS * WARP_SIZE; at += DOWN * WARP_SIZE) {
      Pair<W> sum = partial[0][at];
      KS_GPU_UNROLL
      for (int other = 1; other < DOWN; ++other) {
        const Pair<W> more = partial[other][at];
        sum = {sum.at[0] + more.at[0], sum.at[1] + more.at[1]};
      }
      partial[0][at] = sum;
    }
    __syncthreads();
    KS_GPU_UNROLL
    for (int k = 0; k < PAIRS; ++k) weights[k / 2].half[k % 2] = partial[0][k * WARP_SIZE + lane()];
  }

  // And by -1, so that the update adds.
  KS_FN void multiply_by_t(Weights& weights, Shared& shared) const {
    Weights product = {};
    KS_GPU_UNROLL
    for (int i = 0; i < SQUARES; ++i) {
      KS_GPU_UNROLL
      for (int j = 0; j < SQUARES; ++j) {
        if (adjoint ? i <= j : i >= j) multiply(product[j], weights[i], shared.t[i][j].factor());
      }
    }
    KS_GPU_UNROLL
    for (int j = 0; j < SQUARES; ++j) weights[j] = {negated(product[j].half[0]), negated(product[j].half[1])};
  }

  static KS_FN void update(Strip& strip, Window window, Shared& shared, const Weights& weights) {
    for_fragments(strip, window, shared, [&](Fragment<W>& fragment, Square<W>* v) {
      KS_GPU_UNROLL
      for (int j = 0; j < SQUARES; ++j) multiply(fragment, weights[j], v[j].transposed());
    });
  }
};

// The kernel, with a thread block for each tile of columns.
template <class T, int BLOCK, int HEIGHT, int DOWN, int ACROSS>
struct ApplyBlocks {
  Batch<T> v, t, c;
  BlockReflectors<T, BLOCK, HEIGHT, DOWN, ACROSS> reflectors;
  // Whether C starts as the identity, whose columns no later reflector changes.
  i64 is_identity;

  KS_FN void run() const {
    // Backwards, as the last items' V is still in L2 from building T.
    const u32 tile = gridDim.x - 1 - blockIdx.x;
    const u32 tiles = ceil_div(c.first.columns, 16 * ACROSS);
    const u32 item = tile / tiles;
    const i32 left = tile % tiles * 16 * ACROSS;
    const i32 count = is_identity ? least(v.first.columns, left + 16 * ACROSS) : v.first.columns;
    reflectors.apply(v.at(item), t.at(item), ceil_div(count, t.first.rows), c.at(item).trailing(0, left));
  }
};

}  // namespace ks::linalg
