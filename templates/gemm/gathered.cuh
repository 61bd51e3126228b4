// How picked rows of A reach a stage of hopper.cuh. The TMA takes only rows that lie evenly, so a warpgroup
// copies them, 16 bytes to a thread.
#pragma once

#include "gemm/order.cuh"
#include "prelude/copy.cuh"
#include "prelude/hopper.cuh"

namespace ks::gemm {

// The rows that are picked from.
struct Source {
  const u8* data;
  u64 row_stride;
  // The row for each of the product's, or PADDING.
  const u32* picks;
  u32 row_bytes;
};

// The picks of a tile of ROWS rows. Eight threads share a few neighbouring rows.
template <u32 ROWS>
struct alignas(16) TilePicks {
  static constexpr u32 THREADS = 128, LINE_BYTES = 128, ACROSS = LINE_BYTES / 16;
  static constexpr u32 OWN_ROWS = ROWS * ACROSS / THREADS;
  u32 picks[ROWS];

  static KS_FN u32 first_row() { return threadIdx.x % THREADS / ACROSS * OWN_ROWS; }

  KS_FN void load(const Source& source, const Place& place) {
    __syncwarp();
    KS_UNROLL
    for (u32 i = threadIdx.x % ACROSS; i < OWN_ROWS; i += ACROSS) {
      const u32 row = place.corner.row + first_row() + i;
      picks[first_row() + i] = row < place.end ? source.picks[row] : PADDING;
    }
    __syncwarp();
  }

  // Each thread arrives at `full` when its bytes have.
  KS_FN void fetch(const Source& source, u8* tile, u32 round, hopper::Barrier& full) const {
    constexpr u32 TOGETHER = least(OWN_ROWS, 4u);
    const u32 own_byte = threadIdx.x % ACROSS * 16;
    const u32 byte = round * LINE_BYTES + own_byte;
    const u32 present = least(greatest<int>(source.row_bytes - byte, 0), 16);
    KS_UNROLL
    for (u32 i = 0; i < OWN_ROWS; i += TOGETHER) {
      const auto some = *vector_at<TOGETHER>(picks + first_row() + i);
      KS_UNROLL
      for (u32 n = 0; n < TOGETHER; ++n) {
        u8* const to = tile + hopper::swizzle<LINE_BYTES>((first_row() + i + n) * LINE_BYTES + own_byte);
        start_copy<16>(to, source.data + byte + some[n] * source.row_stride,
                       some[n] == PADDING ? 0 : present);
      }
    }
    full.arrive_after_copies();
  }
};

}  // namespace ks::gemm
