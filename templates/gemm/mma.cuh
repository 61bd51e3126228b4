// A warp's matrix multiplication on sm_80 and later, and the same on the host.
#pragma once

#include "gemm/codes.cuh"
#include "prelude/block.cuh"

namespace ks::gemm {

// A run of 16, as pairs of f16 or bf16.
using Fragment = Run<f16, 16>;

// Adds products of 16 by 8 over one step to `d`, one for each group of 8 rows in `b`, whose parts are summed.
// Lane 4 g + q brings run q of the first operand's rows g and g + 8, and of each group's row g.
#ifdef __CUDA_ARCH__
template <class Math, int GROUPS, int PARTS>
KS_FN void multiply_step(f32* d, const Fragment& upper, const Fragment& lower,
                         const Fragment (&b)[GROUPS][PARTS]) {
#define KS_MMA(type)                                                                                \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                                        \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                        \
      : "+f"(own[0]), "+f"(own[1]), "+f"(own[2]), "+f"(own[3])                                      \
      : "r"(upper.words[i]), "r"(lower.words[i]), "r"(upper.words[i + 1]), "r"(lower.words[i + 1]), \
        "r"(column.words[i]), "r"(column.words[i + 1]))
  KS_UNROLL
  for (int i = 0; i < 8; i += 2) {
    KS_UNROLL
    for (int n = 0; n < GROUPS * PARTS; ++n) {
      f32* const own = d + n % GROUPS * 4;
      const Fragment& column = b[n % GROUPS][n / GROUPS];
      if constexpr (SAME<Math, f16>) KS_MMA("f16");
      if constexpr (SAME<Math, bf16>) KS_MMA("bf16");
    }
  }
#undef KS_MMA
}
#else
template <class Math, int GROUPS, int PARTS>
KS_UNWATCHED
    __attribute__((noinline)) void multiply_step(f32* d, const Fragment& upper, const Fragment& lower,
                                                 const Fragment (&b)[GROUPS][PARTS]) {
  f32 own[2 + GROUPS * PARTS][16];
  for (int n = 0; n < 2 + GROUPS * PARTS; ++n) {
    const Fragment& fragment = n == 0 ? upper : n == 1 ? lower : b[(n - 2) / PARTS][(n - 2) % PARTS];
    for (int k = 0; k < 16; ++k) own[n][k] = widen(reinterpret_cast<const Math*>(fragment.words)[k]);
  }
  // The lanes are coroutines, so they can read each other's stacks until the second meeting.
  const auto lanes = reinterpret_cast<const f32(*const*)[16]>(host::meet(WHOLE_WARP, u64(own)));
  const u32 lane = threadIdx.x % WARP_SIZE;
  for (int n = 0; n < GROUPS * PARTS; ++n) {
    for (int i = 0; i < 16; ++i) {
      const f32 *row = lanes[lane / 4 * 4 + i % 4][i / 8], *column = lanes[lane % 4 * 8 + i % 8][2 + n];
      f32 sum = 0;
      for (int k = 0; k < 16; ++k) sum += row[k] * column[k];
      d[n / PARTS * 4 + i / 4] += sum;
    }
  }
  host::meet(WHOLE_WARP, 0);
}
#endif

// Whether tensor cores make sums of this type from operands that are not rounded first.
template <class Sum>
#ifdef __CUDA_ARCH__
constexpr bool HAS_TENSOR_SUMS = !SAME<Sum, f32>;
#else
constexpr bool HAS_TENSOR_SUMS = false;
#endif

// Adds products of 16 by 8 to a lane's pairs of its upper and its lower row. A term is an f64 or four i8s.
// Lane 4 g + q brings term q of the first operand's rows g and g + 8, and of the second's row g.
template <class Sum, class Term>
KS_FN void multiply_terms(Sum (&upper_sums)[2], Sum (&lower_sums)[2], Term upper, Term lower, Term column) {
#define KS_MMA(shape_and_types, sum, term)                                                       \
  asm("mma.sync.aligned." shape_and_types " {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};" \
      : sum(upper_sums[0]), sum(upper_sums[1]), sum(lower_sums[0]), sum(lower_sums[1])           \
      : term(upper), term(lower), term(column))
#define KS_HALF_MMA(sums, row)                                                          \
  asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};" \
      : "+d"(sums[0]), "+d"(sums[1])                                                    \
      : "d"(row), "d"(column))
#if __CUDA_ARCH__ >= 900
  if constexpr (SAME<Sum, f64>) KS_MMA("m16n8k4.row.col.f64.f64.f64.f64", "+d", "d");
#elif __CUDA_ARCH__ >= 800
  if constexpr (SAME<Sum, f64>) KS_HALF_MMA(upper_sums, upper);
  if constexpr (SAME<Sum, f64>) KS_HALF_MMA(lower_sums, lower);
#endif
#if __CUDA_ARCH__ >= 800
  if constexpr (SAME<Sum, i32>) KS_MMA("m16n8k16.row.col.s32.s8.s8.s32", "+r", "r");
#endif
#undef KS_HALF_MMA
#undef KS_MMA
}

}  // namespace ks::gemm
