// A warp's share of a product, and the operands that are broadcast to it.
#pragma once

#include "gemm/gating.cuh"
#include "gemm/order.cuh"
#include "prelude/block.cuh"

namespace ks::gemm {

// 16 rows of the output, from `corner` on, as tensor cores leave them in a warp: of each group of 8 columns,
// a lane has one pair in an upper row and the same in a lower. Only a RAGGED strip can pass the last column.
template <int COLUMNS_, bool RAGGED_, Gating GATING = Gating::NONE, class Value_ = f32>
struct Strip {
  using Value = Value_;
  using Pair = Vector<Value, 2>;
  static constexpr int COLUMNS = COLUMNS_, GROUPS = COLUMNS / 8;
  static constexpr bool RAGGED = RAGGED_;
  // A gated product has its second side in `partners`.
  Value *values, *partners;
  u32 item;
  Cell corner;
  u32 m, n;

  static KS_FN u32 lane() { return threadIdx.x % WARP_SIZE; }
  KS_FN bool is_outside() const { return corner.row >= m || corner.column >= n; }
  KS_FN bool is_short() const { return corner.row + 16 > m; }
  KS_FN bool has_column(u32 column) const { return !RAGGED || column < n; }
  KS_FN bool holds(Cell cell, int side = 0) const { return cell.row < m && has_column(cell.column + side); }
  // The nearest column that has `span` columns from it on.
  KS_FN u32 clamp(u32 column, u32 span = 1) const { return RAGGED ? least(column, n - span) : column; }

  // One side, as a strip of the product.
  KS_FN Strip<COLUMNS, RAGGED, Gating::NONE, Value> side(int which) const {
    const Cell start = {corner.row, side_start<GATING>(which, corner.column, COLUMNS, n)};
    return {which == 0 ? values : partners, nullptr, item, start, m, side_end<GATING>(which, n)};
  }

  KS_FN Cell cell(int group, int half) const {
    return {corner.row + lane() / 4 + 8 * half, corner.column + lane() % 4 * 2 + 8 * group};
  }
  KS_FN Pair get(int group, int half) const {
    return {values[4 * group + 2 * half], values[4 * group + 2 * half + 1]};
  }
  KS_FN void set(int group, int half, Pair pair) const {
    values[4 * group + 2 * half] = pair[0];
    values[4 * group + 2 * half + 1] = pair[1];
  }

  // The pair, with zeros for what is outside the output.
  KS_FN Pair inside(int group, int half) const {
    const Pair pair = get(group, half);
    return {holds(cell(group, half), 0) ? pair[0] : 0, holds(cell(group, half), 1) ? pair[1] : 0};
  }

  template <class Visit>
  KS_FN void for_each(Visit visit) const {
    KS_UNROLL
    for (int i = 0; i < 2 * GROUPS; ++i) visit(i / 2, i % 2);
  }

  // Replaces each value by `function` of it and of that element of each field.
  template <class Function, class... Fields>
  KS_FN void map(Function function, const Fields&... fields) const {
    for_each([&](int group, int half) {
      const auto both = [&](Pair x, const auto&... more) {
        return Pair{function(x[0], more[0]...), function(x[1], more[1]...)};
      };
      set(group, half, both(get(group, half), fields.load(*this, group, half)...));
    });
  }

  // The same, for a function that must not see what is outside the output, as it might report a bad index.
  template <class Function, class... Fields>
  KS_FN void map_inside(Function function, const Fields&... fields) const {
    for_each([&](int group, int half) {
      const Cell first = cell(group, half);
      const auto both = [&](Pair x, const auto&... more) {
        return Pair{holds(first, 0) ? function(x[0], more[0]...) : 0,
                    holds(first, 1) ? function(x[1], more[1]...) : 0};
      };
      set(group, half, both(get(group, half), fields.load(*this, group, half)...));
    });
  }
};

enum class Across { NOT, IN_PAIRS, STRIDED };

// Elements in memory that are broadcast to the output. Past its edges a load takes the nearest.
template <class T, bool BY_ROW, Across ACROSS>
struct Field {
  using Element = T;
  T* data;
  i64 item_stride, row_stride, column_stride;

  template <class Strip>
  KS_FN T* at(const Strip& strip, u32 row, u32 column) const {
    T* const line = data + strip.item * item_stride + (BY_ROW ? least(row, strip.m - 1) * row_stride : 0);
    return line + (ACROSS == Across::STRIDED    ? column * column_stride
                   : ACROSS == Across::IN_PAIRS ? column
                                                : 0);
  }

  template <class Strip>
  KS_FN Vector<T, 2> load(const Strip& strip, int group, int half) const {
    const Cell cell = strip.cell(group, half);
    // A constant from the first group's address takes no instruction, where one from its column would.
    if constexpr (ACROSS == Across::IN_PAIRS && !Strip::RAGGED)
      return *vector_at<2>(at(strip, cell.row, strip.cell(0, half).column) + 8 * group);
    if constexpr (ACROSS == Across::IN_PAIRS)
      return *vector_at<2>(at(strip, cell.row, strip.clamp(cell.column, 2)));
    return {*at(strip, cell.row, strip.clamp(cell.column)),
            *at(strip, cell.row, strip.clamp(cell.column + 1))};
  }

  template <class Strip>
  KS_FN void store(const Strip& strip, Cell cell, Vector<T, 2> pair) const {
    if constexpr (ACROSS == Across::IN_PAIRS) {
      if (strip.holds(cell)) *vector_at<2>(at(strip, cell.row, cell.column)) = pair;
    } else {
      if (strip.holds(cell, 0)) *at(strip, cell.row, cell.column) = pair[0];
      if (strip.holds(cell, 1)) *at(strip, cell.row, cell.column + 1) = pair[1];
    }
  }

  // Asks for a strip's part while its product is made. A vector's is small enough to wait in the L1 cache.
  template <class Strip>
  KS_FN void prefetch([[maybe_unused]] const Strip& strip) const {
#ifdef __CUDA_ARCH__
    if constexpr (!BY_ROW || ACROSS == Across::NOT) {
      const u32 row = strip.corner.row + strip.lane() % 16;
      const u32 column = strip.clamp(strip.corner.column + strip.lane() % strip.GROUPS * 8);
      asm volatile("prefetch.global.L1 [%0];" ::"l"(at(strip, row, column)));
    } else {
      KS_UNROLL
      for (u32 i = 0; i < strip.COLUMNS; i += 32) {
        const u32 column =
            strip.clamp(strip.corner.column + least<u32>(i + strip.lane() / 16 * 16, strip.COLUMNS - 1));
        asm volatile(
            "prefetch.global.L2 [%0];" ::"l"(at(strip, strip.corner.row + strip.lane() % 16, column)));
      }
    }
#endif
  }
};

// For a step or a field that has nothing to ask for ahead of time.
struct Unfetched {
  template <class Strip>
  KS_FN void prefetch(const Strip&) const {}
};

// A field that is one value.
template <class T>
struct Constant : Unfetched {
  alignas(8) T value;

  template <class Strip>
  KS_FN Vector<T, 2> load(const Strip&, int, int) const {
    return {value, value};
  }
};

// A field of each element's number, in row-major order.
struct Position : Unfetched {
  u64 item_rows;

  template <class Strip>
  KS_FN Vector<u64, 2> load(const Strip& strip, int group, int half) const {
    const Cell cell = strip.cell(group, half);
    const u64 number = (strip.item * item_rows + cell.row) * strip.n + cell.column;
    return {number, number + 1};
  }
};

// A field of each element's position along one axis of [item, row, column].
template <int AXIS>
struct Coordinate : Unfetched {
  template <class Strip>
  KS_FN Vector<u64, 2> load(const Strip& strip, int group, int half) const {
    const Cell cell = strip.cell(group, half);
    const u64 position = AXIS == 0 ? strip.item : AXIS == 1 ? cell.row : cell.column;
    return {position, position + (AXIS == 2)};
  }
};

// A field of the up that goes with each gate.
struct Partner : Unfetched {
  template <class Strip>
  KS_FN auto load(const Strip& strip, int group, int half) const {
    return strip.side(1).get(group, half);
  }
};

}  // namespace ks::gemm
