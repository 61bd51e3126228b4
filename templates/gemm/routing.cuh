// What goes before a product whose rows are routed on the device. A bad offset or index is reported, and
// leads to no memory.
#pragma once

#include "gemm/convert.cuh"
#include "gemm/order.cuh"
#include "layout/alarm.cuh"

namespace ks::gemm {

// Integers of any type.
struct Indices {
  const void* values;
  u32 bytes, are_signed;

  // One that 32 bits do not hold becomes the greatest that is not padding.
  KS_FN u32 operator[](u32 position) const {
    const i64 index = as_given(position);
    return index >= -1 && index <= PADDING ? u32(index) : PADDING - 1;
  }

  KS_FN i64 as_given(u32 position) const {
    if (bytes == 4) return read<i32, u32>(position);
    if (bytes == 8) return read<i64, i64>(position);
    return bytes == 2 ? read<i16, u16>(position) : read<i8, u8>(position);
  }

 private:
  template <class Signed, class Unsigned>
  KS_FN i64 read(u32 position) const {
    const Signed index = static_cast<const Signed*>(values)[position];
    return are_signed ? i64(index) : i64(Unsigned(index));
  }
};

// Cuts each group into slabs of `height` rows, in one block. A group never starts before the last one ends.
struct ListSlabs {
  Groups groups;
  Indices offsets;
  u32 height;
  Alarm alarm;

  KS_FN void run() const {
    u32 row = least(offsets[0], groups.m);
    u32 listed = 0;
    if (threadIdx.x == 0 && offsets[0] > groups.m) alarm.raise(offsets.as_given(0));
    for (u32 item = threadIdx.x; item - threadIdx.x < groups.items; item += blockDim.x) {
      if (item < groups.items && is_bad(item + 1)) alarm.raise(offsets.as_given(item + 1));
      const u32 offset = item < groups.items ? least(offsets[item + 1], groups.m) : 0;
      const auto [first, end] = scan(offset, row, [](u32 a, u32 b) { return greatest(a, b); });
      const auto [own, next] =
          scan((end - first + height - 1) / height, listed, [](u32 a, u32 b) { return a + b; });
      for (u32 i = own; i < next; ++i) groups.list[i] = {item, first + (i - own) * height, end - first, end};
    }
    if (threadIdx.x == 0) *groups.count = listed;
  }

 private:
  // One that only follows a bad offset is not blamed.
  KS_FN bool is_bad(u32 position) const {
    const u32 offset = offsets[position];
    const u32 previous = offsets[position - 1];
    return offset > groups.m || (offset < previous && previous <= groups.m);
  }

  struct Span {
    u32 before, after;
  };

  // Combines each thread's value into `total` in turn, and tells what that was before and after this one's.
  template <class Combine>
  static KS_FN Span scan(u32 value, u32& total, Combine combine) {
    __shared__ u32 reached[MAX_THREADS];
    reached[threadIdx.x] = value = threadIdx.x == 0 ? combine(total, value) : value;
    __syncthreads();
    for (u32 distance = 1; distance < blockDim.x; distance *= 2) {
      if (threadIdx.x >= distance) value = combine(reached[threadIdx.x - distance], value);
      __syncthreads();
      reached[threadIdx.x] = value;
      __syncthreads();
    }
    const Span span = {threadIdx.x == 0 ? total : reached[threadIdx.x - 1], value};
    total = reached[blockDim.x - 1];
    __syncthreads();
    return span;
  }
};

// Checks the picks, and writes them as u32s, with PADDING for a bad one. It copies the picked rows' scales,
// which are zeros for padding. A thread has one row of one block. It also clears the counts of gathered.cuh.
template <Scaling S>
struct PickRows {
  Indices picks;
  u32* checked;
  GatheringProgress* progress;
  u32 source_rows, rows;
  Scales<S> source_scales, scales;
  Alarm alarm;

  KS_FN void run() const {
    const u32 blocks_down = (rows + blockDim.x - 1) / blockDim.x;
    const u32 block = blockIdx.x / blocks_down;
    const u32 row = blockIdx.x % blocks_down * blockDim.x + threadIdx.x;
    if (row >= rows) return;
    const u32 pick = picks[row];
    const bool is_row = pick < source_rows;
    if (block == 0) {
      if (row == 0) *progress = {};
      if (row % COUNTED_ROWS == 0) *progress->of_run(row) = 0;
      checked[row] = is_row ? pick : PADDING;
      if (!is_row && pick != PADDING) alarm.raise(picks.as_given(row));
    }
    if (S != Scaling::NONE && block < scales.blocks)
      *scales.entry(0, row, block) = is_row ? *source_scales.entry(0, pick, block) : 0;
  }
};

// Copies the codes of those rows, a tile to a block. Padding is a row of zeros.
template <class In, class Out>
struct GatherRows {
  In x;
  Out out;
  const u32* picks;

  KS_FN void run() const {
    const Picked picked = {*this, out.rows, out.columns};
    const Tile<typename In::Code, QUANTIZED_RUN> tile(picked, blockIdx.x);
    KS_UNROLL
    for (u32 i = 0; i < tile.COUNT; ++i) out.store(0, tile.row(i), tile.column, tile.runs[i]);
  }

 private:
  struct Picked {
    const GatherRows& gather;
    u32 rows, columns;

    template <int LENGTH>
    KS_FN auto load(u32 item, u32 row, u32 column) const {
      return gather.x.template load<LENGTH>(item, row < rows ? gather.picks[row] : PADDING, column);
    }
  };
};

}  // namespace ks::gemm
