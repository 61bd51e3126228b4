// How picked rows of A reach a stage of hopper.cuh. The TMA takes only rows that lie evenly, so two warps
// copy them, 16 bytes to a thread.
#pragma once

#include "gemm/order.cuh"
#include "prelude/copy.cuh"
#include "prelude/hopper.cuh"

namespace ks::gemm {

// The rows that are picked from. They are made of whole pieces of 16 bytes.
struct Source {
  const u8* data;
  // The row for each of the product's, or PADDING.
  const u32* picks;
  u32 row_stride, row_bytes;
};

// The picks of a tile of ROWS rows. Eight threads share every eighth row, which the swizzle treats alike.
template <u32 ROWS>
struct alignas(16) TilePicks {
  static constexpr u32 LINE_BYTES = 128, ACROSS = LINE_BYTES / 16, DOWN = 8, THREADS = ACROSS * DOWN;
  static constexpr u32 OWN_ROWS = ROWS / DOWN;
  u32 picks[DOWN][OWN_ROWS];

  static KS_FN u32 first_row() { return threadIdx.x / ACROSS % DOWN; }

  KS_FN void load(const Source& source, const Place& place) {
    __syncwarp();
    KS_UNROLL
    for (u32 i = threadIdx.x % ACROSS; i < OWN_ROWS; i += ACROSS) {
      const u32 row = place.corner.row + first_row() + i * DOWN;
      picks[first_row()][i] = row < place.end ? source.picks[row] : PADDING;
    }
    __syncwarp();
  }

  // Each thread arrives at `full` when its bytes have.
  KS_FN void fetch(const Source& source, u8* tile, u32 round, hopper::Barrier& full) const {
    constexpr u32 TOGETHER = least(OWN_ROWS, 4u);
    const u32 own_byte = threadIdx.x % ACROSS * 16;
    const u32 byte = round * LINE_BYTES + own_byte;
    // Past the end of K, every row is padding.
    const u32 end = byte < source.row_bytes ? PADDING : 0;
    u8* const to = tile + hopper::swizzle<LINE_BYTES>(first_row() * LINE_BYTES + own_byte);
    const u8* from = source.data + byte;
    // Or the compiler would add its two parts to each row's.
    asm volatile("" : "+l"(from));
    KS_UNROLL
    for (u32 i = 0; i < OWN_ROWS; i += TOGETHER) {
      const auto some = *vector_at<TOGETHER>(picks[first_row()] + i);
      KS_UNROLL
      for (u32 n = 0; n < TOGETHER; ++n)
        start_copy_or_zeros(some[n] < end, to + (i + n) * DOWN * LINE_BYTES,
                            from + u64(some[n]) * source.row_stride);
    }
    full.arrive_after_copies();
  }
};

}  // namespace ks::gemm
