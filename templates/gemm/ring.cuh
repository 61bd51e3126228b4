// The order in which the warps of a kernel for sm_90 go through the stages of shared memory.
#pragma once

#include "prelude/core.cuh"

namespace ks::gemm {

// Every role goes round the stages in the same order, on from one tile to the next.
template <u32 STAGES>
struct Ring {
  u32 stage = 0;
  u32 phase = 0;

  KS_FN void advance() {
    if (++stage == STAGES) {
      stage = 0;
      phase ^= 1;
    }
  }
};

}  // namespace ks::gemm
