// What a score op gets in place of functions that branch, so that a thread's scores can be interleaved.
#pragma once

#include "prelude/quick_division.cuh"
#include "prelude/real.cuh"

#ifdef __CUDA_ARCH__
namespace ks::real {

// PTX bounds its relative error by 2^-11, which is how finely an f16 query is rounded.
template <>
KS_FN f32 tanh<f32>(f32 x) {
  asm("tanh.approx.f32 %0, %0;" : "+f"(x));
  return x;
}

}  // namespace ks::real
#endif
