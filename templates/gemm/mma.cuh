// A warp's matrix multiplication on sm_80 and later, and the same on the host.
#pragma once

#include "gemm/codes.cuh"
#include "prelude/block.cuh"

namespace ks::gemm {

// A run of 16, as pairs of f16 or bf16.
using Fragment = Run<f16, 16>;

// Adds a 16 by 8 product over one step to `d`. Lane 4 g + q brings run q of A's rows g and g + 8 and of B's
// row g.
#ifdef __CUDA_ARCH__
template <class Math>
KS_FN void multiply_step(f32* d, const Fragment& upper, const Fragment& lower, const Fragment& b) {
#define KS_MMA(type)                                                                                \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                                        \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                        \
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])                                              \
      : "r"(upper.words[i]), "r"(lower.words[i]), "r"(upper.words[i + 1]), "r"(lower.words[i + 1]), \
        "r"(b.words[i]), "r"(b.words[i + 1]))
  KS_UNROLL
  for (int i = 0; i < 8; i += 2) {
    if constexpr (SAME<Math, f16>) KS_MMA("f16");
    if constexpr (SAME<Math, bf16>) KS_MMA("bf16");
  }
#undef KS_MMA
}
#else
template <class Math>
KS_UNWATCHED __attribute__((noinline)) void multiply_step(f32* d, const Fragment& upper,
                                                          const Fragment& lower, const Fragment& b) {
  const u32* const fragments[3] = {upper.words, lower.words, b.words};
  f32 own[3][16];
  for (int i = 0; i < 48; ++i)
    own[i / 16][i % 16] = widen(reinterpret_cast<const Math*>(fragments[i / 16])[i % 16]);
  // The lanes are coroutines, so they can read each other's stacks until the second meeting.
  const auto lanes = reinterpret_cast<const f32(*const*)[16]>(host::meet(WHOLE_WARP, u64(own)));
  const u32 lane = threadIdx.x % WARP_SIZE;
  for (int i = 0; i < 16; ++i) {
    const f32 *row = lanes[lane / 4 * 4 + i % 4][i / 8], *column = lanes[lane % 4 * 8 + i % 8][2];
    f32 sum = 0;
    for (int k = 0; k < 16; ++k) sum += row[k] * column[k];
    d[i / 4] += sum;
  }
  host::meet(WHOLE_WARP, 0);
}
#endif

}  // namespace ks::gemm
