// The scales of weights that are decoded one by one: what takes each group of a row's codes to numbers.
//
// Each kind says how many weights a GROUP has, and how many a SPAN has whose scales `load` gets together from
// the line that `of_row` finds.
#pragma once

#include "gemm/scales.cuh"

namespace ks::gemm {

// What moves an integer code. With NONE, the middle code is zero.
enum class Offset { NONE, ZERO_POINT, MINIMUM };

// A weight is scale * (code - zero) + minimum.
struct Affine {
  f32 scale, zero, minimum;
};

// Each row has `blocks` elements to itself.
template <class T>
struct RowMajorScales {
  T* data;
  i64 item_stride;
  u32 lines, blocks;

  KS_FN T* of_row(u32 item, u32 row) const { return data + item * item_stride + u64(row) * blocks; }
};

// A scale for each SIZE weights, followed by their zero point or their minimum if they have one. A row's
// groups are a multiple of those that are loaded TOGETHER.
template <class T, u32 SIZE, Offset OFFSET_, u32 TOGETHER = 1>
struct GroupScales : RowMajorScales<T> {
  using Element = T;
  static constexpr Offset OFFSET = OFFSET_;
  static constexpr u32 GROUP = SIZE, SPAN = SIZE * TOGETHER, WIDTH = OFFSET == Offset::NONE ? 1 : 2;
  using Stored = Vector<T, WIDTH * TOGETHER>;

  KS_FN Stored load(const T* line, u32 column) const {
    return reinterpret_cast<const Stored*>(line)[column / SPAN];
  }

  static KS_FN Affine affine(const Stored& stored, u32 column, f32 middle) {
    const u32 first = column / GROUP % TOGETHER * WIDTH;
    const f32 scale = widen(stored[first]);
    const f32 offset = widen(stored[first + WIDTH - 1]);
    if constexpr (OFFSET == Offset::MINIMUM) return {scale, 0, offset};
    return {scale, OFFSET == Offset::NONE ? middle : offset, 0};
  }
};

// An f32 from here on has an integer in its low bits. A conversion would take a slower unit.
constexpr f32 INTEGER_BIAS = 0x1p23f;

KS_FN f32 biased_byte(u32 word, u32 byte) {
  return bit_cast<f32>(permute_bytes(word, bit_cast<u32>(INTEGER_BIAS), 0x7440 + byte));
}

// Those of GGUF's Q4_K and Q5_K: two f16s, and 6-bit multiples of each for 8 groups.
struct SuperBlockScales : RowMajorScales<u8> {
  static constexpr Offset OFFSET = Offset::MINIMUM;
  static constexpr u32 GROUP = 32, SPAN = 256;
  using Stored = Vector<u32, 4>;

  KS_FN Stored load(const u8* line, u32 column) const {
    return reinterpret_cast<const Stored*>(line)[column / SPAN];
  }

  static KS_FN Affine affine(const Stored& stored, u32 column, f32) {
    const u32 group = column % SPAN / GROUP;
    // The first four groups have a byte each. The rest have a nibble, and the top bits of those bytes.
    const auto multiple = [&](f32 unit, u32 bytes, u32 nibbles) {
      const u32 later = (nibbles & 0x0f0f0f0f) | (bytes >> 2 & 0x30303030);
      return fmaf(unit, biased_byte(group < 4 ? bytes & 0x3f3f3f3f : later, group % 4), -unit * INTEGER_BIAS);
    };
    const Pair units = widen_halves<f16>(stored[0]);
    return {multiple(units[0], stored[1], stored[3]), 0, multiple(-units[1], stored[2], stored[3] >> 4)};
  }
};

// Those of Q6_K: a signed byte for each of 16 groups, and the f16 that they are multiples of.
struct SignedSuperBlockScales : RowMajorScales<u8> {
  static constexpr Offset OFFSET = Offset::NONE;
  static constexpr u32 GROUP = 16, SPAN = 128, BLOCK = 256, BLOCK_WORDS = 5;
  struct Stored {
    u32 earlier, later, unit;
  };

  KS_FN Stored load(const u8* line, u32 column) const {
    const u32* const block = reinterpret_cast<const u32*>(line) + column / BLOCK * BLOCK_WORDS;
    const u32* const multiples = block + column % BLOCK / SPAN * 2;
    return {multiples[0], multiples[1], block[BLOCK_WORDS - 1]};
  }

  static KS_FN Affine affine(const Stored& stored, u32 column, f32 middle) {
    const u32 group = column % SPAN / GROUP;
    const f32 biased = biased_byte((group < 4 ? stored.earlier : stored.later) ^ 0x80808080, group % 4);
    return {widen_halves<f16>(stored.unit)[0] * (biased - (INTEGER_BIAS + 128)), middle, 0};
  }
};

// Those of MX and NVFP4, a word of four at a time. With no scales, it is never asked.
template <Scaling S>
struct TiledScales : Scales<S> {
  static constexpr Offset OFFSET = Offset::NONE;
  static constexpr u32 GROUP = BLOCK<S>, SPAN = 4 * GROUP;
  using Stored = u32;

  KS_FN Stored load(const u8* line, u32 column) const {
    return *reinterpret_cast<const u32*>(line + this->block_offset(column / SPAN * 4));
  }

  // Two scales, which are the low bytes of a word's halves, as f16s or bf16s. Those hold them exactly.
  template <class Half>
  static KS_FN u32 as_halves(u32 bytes) {
    if constexpr (S == Scaling::MX) {
      // ue8m0 is the exponent of a bf16, but that its least is subnormal and its greatest NaN.
      const u32 powers = greater_halves(bytes << 7, 0x00400040);
      return multiply_halves<bf16>(powers, 0, powers);
    } else {
      return to_halves<Half>(Run<e4m3, 4>{permute_bytes(bytes & 0x007f007f, 0, 0x2020)}, 0);
    }
  }
};

using NoScales = TiledScales<Scaling::NONE>;

}  // namespace ks::gemm
