// How the f32 scales that change along K reach the warps of hopper.cuh.
//
// Scales of single rows travel with their stage. Those of 128 rows are few, so each warp loads its own.
#pragma once

#include "gemm/scales.cuh"
#include "prelude/hopper.cuh"

namespace ks::gemm {

// The scales of ROWS rows of an operand for one stage, if each row has its own. The TMA moves whole chunks of
// 16 bytes, so they lie as far into `values` as they do into their first chunk.
template <Scaling S, int ROWS>
struct alignas(16) RowScales {
  static constexpr bool STAGED = S == Scaling::VEC128;
  f32 values[STAGED ? ROWS + 4 : 4];

  // Returns the bytes that `barrier` must expect.
  KS_FN u32 fetch(const Scales<S>& from, u32 item, u32 row, u32 block, hopper::Barrier& barrier) {
    if (!STAGED || row >= from.lines) return 0;
    const u32 skipped = lead(from, item, row, block);
    const u32 left = from.lines - row;
    const f32* const first = reinterpret_cast<const f32*>(from.entry(item, row, block)) - skipped;
    const u32 count = skipped + least<u32>(left, ROWS);
    // The last chunk must not pass the end of the buffer.
    const bool is_last = from.blocks - block < 4 && left < ROWS + 4;
    const u32 whole = (is_last ? count : count + 3) & ~3;
    KS_ROLLED
    for (u32 i = whole; i < count; ++i) values[i] = first[i];
    if (whole > 0) hopper::load_bytes(values, first, 4 * whole, barrier);
    return 4 * whole;
  }

  static KS_FN u32 lead(const Scales<S>& from, u32 item, u32 row, u32 block) {
    return (item * u32(from.item_stride) + block * from.lines + row) % 4;
  }
};

// The scales of the blocks of 128 rows that ROWS rows can touch, if those start at a sum of multiples of ROWS
// and SHIFT.
template <Scaling S, int ROWS, int SHIFT = 0>
struct BlockScales {
  // So many rows always share a block.
  static constexpr int SPAN = least((ROWS | SHIFT) & -(ROWS | SHIFT), 128);
  static constexpr int COUNT = (ROWS - SPAN + 127) / 128 + 1;
  f32 values[COUNT];
  u32 offset;

  // Where a tile's scales start along K.
  struct Lines {
    const typename Scales<S>::Stored* starts[COUNT];
    u32 offset;

    KS_FN Lines(const Scales<S>& from, u32 item, u32 row) : offset(row % 128) {
      KS_UNROLL
      for (int i = 0; i < (S == Scaling::BLOCK128 ? COUNT : 0); ++i) {
        starts[i] = from.of_row(item, row + 128 * i);
        // Or the compiler would work it out again in every round.
        asm volatile("" : "+l"(starts[i]));
        __builtin_assume(__isGlobal(starts[i]));
      }
    }
  };

  KS_FN BlockScales(const Lines& lines, u32 block) : offset(lines.offset) {
    KS_UNROLL
    for (int i = 0; i < COUNT; ++i)
      values[i] = S == Scaling::BLOCK128 ? Scales<S>::value(lines.starts[i][block]) : 1;
  }

  // Of a constant row, twice.
  KS_FN Pair of(int row) const {
    const int first = row / SPAN * SPAN;
    const int line = first / 128;
    const f32 own = values[line];
    const f32 next = values[least(line + 1, COUNT - 1)];
    const f32 value = first % 128 > 0 && offset >= 128 - first % 128 ? next : own;
    return {value, value};
  }
};

}  // namespace ks::gemm
