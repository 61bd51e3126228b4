// A warp's products of 16 by 8 by 16, and the loads of their operands. Without the instructions, which is
// before sm_80 and on the host, they are done by their definitions.
#pragma once

#include "attention/softmax.cuh"

namespace ks::attention {

constexpr int PATCH_ROWS = 16, PATCH_BYTES = 32;

// A patch of shared memory as four matrices of 8 by 8 halfwords, down and then across. Lane 4 g + t has pair
// t of each one's row g, or of its column g if it is turned.
template <bool IS_TURNED, int PITCH>
KS_FN Vector<u32, 4> load_patch(const u8* corner) {
  Vector<u32, 4> words;
#if __CUDA_ARCH__ >= 800
  const u32 lane = threadIdx.x % WARP_SIZE;
  const u32 row =
      __cvta_generic_to_shared(corner) + lane % PATCH_ROWS * PITCH + lane / PATCH_ROWS * CHUNK_BYTES;
#define KS_LOAD(form)                                                                     \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" form ".shared.b16 {%0, %1, %2, %3}, [%4];" \
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])           \
               : "r"(row)                                                                 \
               : "memory")
  if constexpr (IS_TURNED) KS_LOAD(".trans");
  if constexpr (!IS_TURNED) KS_LOAD("");
#undef KS_LOAD
#else
  KS_UNROLL
  for (int i = 0; i < 4; ++i) {
    const u8* matrix = corner + i % 2 * 8 * PITCH + i / 2 * CHUNK_BYTES;
    const auto at = [=](u32 along) -> u32 {
      const u32 row = IS_TURNED ? along : lane_row();
      const u32 column = IS_TURNED ? lane_row() : along;
      return *reinterpret_cast<const u16*>(matrix + row * PITCH + 2 * column);
    };
    words[i] = at(2 * lane_in_quad()) | at(2 * lane_in_quad() + 1) << 16;
  }
#endif
  return words;
}

// Adds a product to four sums. The operands' words are those of PTX's mma.
#if __CUDA_ARCH__ >= 800
template <class Element>
KS_FN void multiply(f32* sums, const u32* a, u32 b0, u32 b1) {
#define KS_MMA(type)                                                         \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                 \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])           \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
  if constexpr (SAME<Element, f16>) KS_MMA("f16");
  if constexpr (SAME<Element, bf16>) KS_MMA("bf16");
#undef KS_MMA
}
#else
template <class Element>
KS_CALLED Vector<f32, 4> product(u64 upper, u64 lower, u64 column) {
  using Terms = Vector<Element, 4>;
  const auto of_lane = [](u64 own, u32 lane) { return bit_cast<Terms>(__shfl_sync(WHOLE_WARP, own, lane)); };
  Vector<f32, 4> sums = {};
  for (u32 part = 0; part < QUAD; ++part) {
    const u32 row_lane = QUAD * lane_row() + part;
    const u32 column_lane = QUAD * column_of(0) + part;
    const Terms rows[2] = {of_lane(upper, row_lane), of_lane(lower, row_lane)};
    const Terms columns[2] = {of_lane(column, column_lane), of_lane(column, column_lane + QUAD)};
    KS_UNROLL
    for (int i = 0; i < 16; ++i) sums[i / 4] += widen(rows[i / 8][i % 4]) * widen(columns[i / 4 % 2][i % 4]);
  }
  return sums;
}

template <class Element>
KS_FN void multiply(f32* sums, const u32* a, u32 b0, u32 b1) {
  const auto join = [](u32 low, u32 high) { return low | u64(high) << 32; };
  const Vector<f32, 4> added = product<Element>(join(a[0], a[2]), join(a[1], a[3]), join(b0, b1));
  KS_UNROLL
  for (int i = 0; i < 4; ++i) sums[i] += added[i];
}
#endif

}  // namespace ks::attention
