// Splits f32s into three bf16s each, which hold all their bits, so that wgmma can multiply them.
//
// Each 64 columns of a row become their 64 first parts, then their second and their third. That is exact only
// within a range. A value outside it, or one that is not finite, marks the product as unusual, and direct.cuh
// then makes it in place of hopper.cuh.
#pragma once

#include "gemm/expand.cuh"
#include "gemm/parts.cuh"

namespace ks::gemm {

template <class Source>
struct Split {
  Source source;
  Rows<bf16, true> parts;
  u32 items;
  u32* is_unusual;

  KS_FN void run() const {
    const struct {
      u32 rows, columns;
    } whole = {parts.rows, parts.columns / SPLIT_PARTS};
    const OctetPlace place(whole);
    if (place.item >= items) return;
    const bool is_inside = place.column < source.columns;
    Octet rest = is_inside ? source.octet(place.item, place.row, place.column) : Octet{};

    bool is_usual = true;
    KS_UNROLL
    for (f32& x : rest.lanes) {
      is_usual &= x == 0 || (fabsf(x) >= LEAST_SPLIT && fabsf(x) < GREATEST_SPLIT);
      x *= SPLIT_SCALE;
    }
    if (!is_usual) *is_unusual = 1;

    const u32 column = place.column / SPLIT_K * SPLIT_K * SPLIT_PARTS + place.column % SPLIT_K;
    KS_UNROLL
    for (u32 part = 0; part < SPLIT_PARTS; ++part) {
      const auto run = encode_run<bf16, OCTET>([&](int i) { return Pair{rest[2 * i], rest[2 * i + 1]}; });
      parts.store(place.item, place.row, column + part * SPLIT_K, run);
      KS_UNROLL
      for (u32 i = 0; i < OCTET; ++i) rest[i] -= decode(run, i / 2)[i % 2];
    }
  }
};

}  // namespace ks::gemm
