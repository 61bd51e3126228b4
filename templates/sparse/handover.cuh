// Blocks of one launch that wait for each other.
//
// CUDA starts blocks in any order, so each draws a ticket and waits only for lower ones, which have started.
#pragma once

#include "prelude/block.cuh"
#ifndef __CUDACC_RTC__
#include "prelude/host/atomics.cuh"

extern "C" int sched_yield();
#endif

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
  if (threadIdx.x > 0) return;
#ifdef __CUDACC_RTC__
  asm volatile("red.release.gpu.max.s32 [%0], %1;" ::"l"(progress), "r"(stage) : "memory");
#else
  atomicMax(progress, stage);
#endif
}

// After this the block can read what was written before that stage was announced.
KS_FN void await(i32* progress, i32 stage) {
  for (i32 reached = 0; threadIdx.x == 0 && reached < stage;) {
#ifdef __CUDACC_RTC__
    asm volatile("ld.acquire.gpu.s32 %0, [%1];" : "=r"(reached) : "l"(progress) : "memory");
#else
    if ((reached = atomicAdd(progress, 0)) < stage) sched_yield();
#endif
  }
  __syncthreads();
}

}  // namespace ks
