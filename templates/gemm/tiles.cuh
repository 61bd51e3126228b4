// How the TMA brings a stage of one operand of hopper.cuh, and how wgmma finds it there.
#pragma once

#include "gemm/codes.cuh"
#include "prelude/hopper.cuh"

namespace ks::gemm {

constexpr u32 STAGE_BYTES = 128;

// ROWS rows by STAGE_BYTES of K. Each of the BLOCKS that share it fetches a part for them all. A TURNED
// operand has 16-bit codes that run along its columns, and stays so in shared memory. The TMA counts it in
// UNITs of bytes.
template <u32 ROWS, u32 BLOCKS, bool TURNED, u32 UNIT>
struct OperandTile {
  static_assert(TURNED ? ROWS % 64 == 0 : ROWS / BLOCKS % 8 == 0, "a swizzle repeats after 8 rows");
  u8 bytes[ROWS * STAGE_BYTES];

  // Calls `move(offset, across, down)` with the place and the corner of each box that this block fetches.
  template <class Move>
  static KS_FN void for_each_box(u32 row, u32 round, Move move) {
    if constexpr (TURNED) {
      constexpr u32 SIDE = STAGE_BYTES / sizeof(u16);
      const u32 part = blockIdx.x % BLOCKS * (SIDE / BLOCKS);
      KS_UNROLL
      for (u32 first = 0; first < ROWS; first += SIDE)
        move((first + part) * STAGE_BYTES, (row + first) * sizeof(u16), round * SIDE + part);
    } else {
      const u32 part = blockIdx.x % BLOCKS * (ROWS / BLOCKS);
      move(part * STAGE_BYTES, round * (STAGE_BYTES / UNIT), row + part);
    }
  }

  static KS_FN void prefetch(const hopper::TensorMap& map, u32 item, u32 row, u32 round) {
    for_each_box(row, round, [&](u32, u32 across, u32 down) { map.prefetch(across, down, item); });
  }

  KS_FN void fetch(const hopper::TensorMap& map, u32 item, u32 row, u32 round, hopper::Barrier& full,
                   bool is_read_once = false) {
    for_each_box(row, round, [&](u32 offset, u32 across, u32 down) {
      is_read_once ? map.load_once<BLOCKS>(bytes + offset, across, down, item, full)
                   : map.load<BLOCKS>(bytes + offset, across, down, item, full);
    });
  }

  // Of the rows from `row` on, which is a multiple of 64.
  KS_FN u64 describe(u32 row) const {
    const u8* const first = bytes + row * STAGE_BYTES;
    return TURNED ? hopper::describe_turned(first) : hopper::describe(first);
  }

  // What takes that on by a quarter of the stage, which is one instruction's K.
  static constexpr u32 STEP = (TURNED ? 16 * STAGE_BYTES : STAGE_BYTES / 4) / 16;
};

}  // namespace ks::gemm
