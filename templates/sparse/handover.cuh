// Blocks of one launch that wait for each other.
//
// CUDA starts blocks in any order, so each draws a ticket and waits only for lower ones, which have started.
#pragma once

#include "linalg/signals.cuh"

namespace ks {

// `drawn` starts at zero.
KS_FN u32 draw_ticket(i32* drawn) {
  __shared__ u32 ticket;
  if (threadIdx.x == 0) ticket = atomicAdd(drawn, 1);
  __syncthreads();
  return ticket;
}

// Raises `progress` to `stage`, after all that this block has written.
KS_FN void announce(i32* progress, i32 stage) {
  __syncthreads();
  if (threadIdx.x == 0) raise_to(progress, stage);
}

// After this the block can read what was written before that stage was announced.
KS_FN void await(i32* progress, i32 stage) {
  if (threadIdx.x == 0) spin_until(progress, stage);
  __syncthreads();
}

}  // namespace ks
