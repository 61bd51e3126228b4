// Counters by which the blocks of one launch wait for each other.
#pragma once

#include "prelude/block.cuh"
#ifndef __CUDACC_RTC__
#include "prelude/host/atomics.cuh"

extern "C" int sched_yield();
#endif

namespace ks {

// These two raise a counter after all that this block wrote before its last barrier.

KS_FN void raise_by(i32* counter, i32 amount) {
#ifdef __CUDACC_RTC__
  asm volatile("red.release.gpu.add.s32 [%0], %1;" ::"l"(counter), "r"(amount) : "memory");
#else
  atomicAdd(counter, amount);
#endif
}

KS_FN void raise_to(i32* counter, i32 value) {
#ifdef __CUDACC_RTC__
  asm volatile("red.release.gpu.max.s32 [%0], %1;" ::"l"(counter), "r"(value) : "memory");
#else
  atomicMax(counter, value);
#endif
}

// Returns the value that was reached. After a barrier, the block can read what was written before it was.
KS_FN i32 spin_until(i32* counter, i32 wanted) {
  i32 reached = 0;
  while (reached < wanted) {
#ifdef __CUDACC_RTC__
    asm volatile("ld.acquire.gpu.s32 %0, [%1];" : "=r"(reached) : "l"(counter) : "memory");
#else
    reached = atomicAdd(counter, 0);
    if (reached < wanted) sched_yield();
#endif
  }
  return reached;
}

}  // namespace ks
