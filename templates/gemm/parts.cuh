// What split.cuh and hopper.cuh agree on, of f32s that are split into bf16s.
#pragma once

#include "prelude/core.cuh"

namespace ks::gemm {

constexpr u32 SPLIT_PARTS = 3, SPLIT_K = 64;
// Both operands are multiplied by this. Tensor cores truncate, and then do so far below any subnormal result.
constexpr f32 SPLIT_SCALE = 0x1p6f;
// From the least on, a value's last bit is one that bf16 has. Below the greatest, SPLIT_K products cannot
// overflow.
constexpr f32 LEAST_SPLIT = 0x1p-116f, GREATEST_SPLIT = 0x1p54f;

}  // namespace ks::gemm
