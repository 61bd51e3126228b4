// How hopper.cuh gathers the picked rows of A while it multiplies the earlier ones.
//
// The TMA takes only rows that lie evenly. Threads could copy them into each stage, but would do so again for
// each tile across, and that makes a product of FP8 a third slower. So idle warps copy each row once, to the
// workspace, and the thread that fetches waits until a tile's rows are there.
#pragma once

#include "gemm/order.cuh"
#include "prelude/block.cuh"

namespace ks::gemm {

// Rows are made of whole pieces of 16 bytes.
struct Gathering {
  const u8* source;
  u8* picked;
  // The row of the source for each, or PADDING.
  const u32* picks;
  GatheringProgress* progress;
  u64 source_stride;
  u32 rows, row_bytes;

  // A warp copies rows until `end` or later has been taken. They are taken in order by warps that are
  // running, so none waits for a block that has not started.
  KS_FN void copy_rows(u32 end) const {
    const u32 lane = threadIdx.x % WARP_SIZE;
    for (u32 row = 0; row < least(end, rows);) {
      if (lane == 0) row = atomicAdd(&progress->taken, 1);
      row = __shfl_sync(WHOLE_WARP, row, 0);
      if (row >= rows) return;
      copy_row(row, lane);
      __syncwarp();
      if (lane < 2) count(lane == 0 ? &progress->done : progress->of_run(row));
    }
  }

  // Waits until the TMA may fetch these rows. It says whether that is so of all, which spares later tiles the
  // few microseconds that asking takes.
  KS_FN bool await_rows(u32 first, u32 end) const {
    const bool has_all = read(&progress->done) == rows;
    KS_ROLLED
    for (u32 row = first / COUNTED_ROWS * COUNTED_ROWS; !has_all && row < end; row += COUNTED_ROWS) {
      while (read(progress->of_run(row)) < least(rows - row, COUNTED_ROWS)) continue;
    }
    asm volatile("fence.proxy.async.global;" ::: "memory");
    return has_all;
  }

 private:
  static KS_FN void count(u32* rows) {
    asm volatile("red.release.gpu.global.add.u32 [%0], 1;" ::"l"(rows) : "memory");
  }

  static KS_FN u32 read(const u32* rows) {
    u32 count;
    asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(count) : "l"(rows) : "memory");
    return count;
  }

  KS_FN void copy_row(u32 row, u32 lane) const {
    constexpr u32 TOGETHER = 4;
    const u32 pick = picks[row];
    const u32 pieces = row_bytes / sizeof(uint4);
    const auto* const from =
        reinterpret_cast<const uint4*>(source + (pick == PADDING ? 0 : pick * source_stride));
    auto* const to = reinterpret_cast<uint4*>(picked) + u64(row) * pieces;
    KS_ROLLED
    for (u32 first = lane; first < pieces; first += TOGETHER * WARP_SIZE) {
      uint4 held[TOGETHER] = {};
      KS_UNROLL
      for (u32 i = 0; i < TOGETHER; ++i) {
        if (pick != PADDING && first + i * WARP_SIZE < pieces) held[i] = from[first + i * WARP_SIZE];
      }
      KS_UNROLL
      for (u32 i = 0; i < TOGETHER; ++i) {
        if (first + i * WARP_SIZE < pieces) to[first + i * WARP_SIZE] = held[i];
      }
    }
  }
};

}  // namespace ks::gemm
