// A product's operands, whose values can be decoded one by one: floats, integer codes in groups, and blocks
// of an author's own format.
#pragma once

#include "gemm/groups.cuh"
#include "layout/alarm.cuh"

namespace ks::gemm {

// An unsigned code. A row has a plane with the low 4 bits of each, and then a plane with the rest. In every
// word of both, the even codes fill the low half and the odd ones the high half, so one shift and one mask
// give two neighbours. 8-bit codes are plain bytes.
template <int WIDTH>
struct Int;

template <int WIDTH>
constexpr int BITS<Int<WIDTH>> = WIDTH == 8 ? 8 : 4;

// The bits of each code in the second plane.
template <class Code>
constexpr int HIGH_BITS = 0;
template <int WIDTH>
constexpr int HIGH_BITS<Int<WIDTH>> = WIDTH % 4;

// Zero for a code that is no integer.
template <class Code>
constexpr u32 MIDDLE = 0;
template <int WIDTH>
constexpr u32 MIDDLE<Int<WIDTH>> = 1 << (WIDTH - 1);

// An octet is 8 neighbouring weights of a row, which are 4 pairs.
constexpr u32 OCTET = 8;
using Octet = Vector<f32, OCTET>;

constexpr KS_FN u32 twice(u32 half) { return half * 0x10001; }

KS_FN u32 rotate_right(u32 word, u32 count) { return __funnelshift_r(word, word, count); }

// A pair of integer codes, each in a half of the word, with the bits of `ones` set as well.
template <class Code>
KS_FN u32 integer_pair(const u32* low, const u32* high, u32 octet, u32 pair, u32 ones = 0) {
  if constexpr (BITS<Code> == 8) {
    return masked_or(permute_bytes(low[2 * octet], low[2 * octet + 1], 0x0100 + pair * 0x0202), twice(0xff),
                     ones);
  } else if constexpr (HIGH_BITS<Code> == 0) {
    return masked_or(low[octet] >> 4 * pair, twice(0xf), ones);
  } else {
    constexpr u32 WIDTH = HIGH_BITS<Code>, OCTETS = 4 / WIDTH;
    const u32 tops = rotate_right(high[octet / OCTETS], (octet % OCTETS * 4 + pair) * WIDTH - 4);
    const u32 bottoms = masked_or(low[octet] >> 4 * pair, twice(0xf), ones);
    return masked_or(tops, twice(((1 << WIDTH) - 1) << 4), bottoms);
  }
}

// An operand of a product, whose rows are contiguous. Strides are in bytes.
template <class Scales>
struct Operand {
  const u8* data;
  i64 item_stride, row_stride;
  Scales scales;
  u32 columns;
  // Only an author's format has one.
  Alarm alarm;

  KS_FN const u8* row_at(u32 item, u32 row) const { return data + item * item_stride + row * row_stride; }
};

// An operand of codes that are numbers, whose rows start at multiples of 16 bytes.
template <class Code_, Scaling S>
struct Floats : Operand<Scales<S>> {
  using Code = Code_;
  static constexpr Scaling SCALING = S;

  // The values from `column` on, and zeros past the row's end.
  KS_FN Octet octet(u32 item, u32 row, u32 column) const {
    using Codes = Run<Code, OCTET>;
    constexpr int WORDS = least<int>(sizeof(Codes), 16) / 4;
    const u8* const first = this->row_at(item, row) + column / OCTET * u64(sizeof(Codes));
    const u32 bytes = least(this->columns - column, OCTET) * BITS<Code> / 8;
    Codes codes = {};
    if (bytes == sizeof(Codes)) {
      codes = bit_cast<Codes>(
          *reinterpret_cast<const Vector<Vector<u32, WORDS>, sizeof(Codes) / 4 / WORDS>*>(first));
    } else {
      KS_UNROLL
      for (u32 i = 0; i < sizeof(Codes); ++i) codes.words[i / 4] |= i < bytes ? first[i] << i % 4 * 8 : 0;
    }
    const f32 scale = S == Scaling::NONE ? 1 : Scales<S>::value(*this->scales.of(item, row, column));
    Octet values;
    KS_UNROLL
    for (u32 i = 0; i < OCTET; ++i)
      values[i] = i * BITS<Code> < 8 * bytes ? decode(codes, i / 2)[i % 2] * scale : 0;
    return values;
  }
};

// Codes, and the scales of their groups.
template <class Code_, class Scales_>
struct Weights : Operand<Scales_> {
  using Code = Code_;
  using Scales = Scales_;
  static constexpr bool IS_CUSTOM = false;

  KS_FN const u8* high_plane(u32 item, u32 row) const { return this->row_at(item, row) + this->columns / 2; }

  // The integer codes' values from `column` on.
  KS_FN Octet octet(u32 item, u32 row, u32 column) const {
    const auto* const low = reinterpret_cast<const u32*>(this->row_at(item, row));
    const auto* const high = reinterpret_cast<const u32*>(high_plane(item, row));
    const auto stored = this->scales.load(this->scales.of_row(item, row), column);
    const Affine affine = Scales::affine(stored, column, MIDDLE<Code>);
    Octet values;
    KS_UNROLL
    for (u32 i = 0; i < OCTET; ++i) {
      const u32 code = integer_pair<Code>(low, high, column / OCTET, i / 2) >> i % 2 * 16 & 0xffff;
      const f32 scaled =
          affine.scale * (bit_cast<f32>(code | bit_cast<u32>(INTEGER_BIAS)) - INTEGER_BIAS - affine.zero);
      values[i] = Scales::OFFSET == Offset::MINIMUM ? scaled + affine.minimum : scaled;
    }
    return values;
  }
};

// Blocks of LENGTH weights in BYTES bytes. `Decoder::weight` calls the author's op.
template <class Decoder_>
struct Blocks : Operand<NoScales> {
  using Decoder = Decoder_;
  static constexpr bool IS_CUSTOM = true;

  KS_FN Octet octet(u32 item, u32 row, u32 column) const {
    const u8* const block = row_at(item, row) + u64(column / Decoder::LENGTH) * Decoder::BYTES;
    const u32 first = column / OCTET % (Decoder::LENGTH / OCTET) * OCTET;
    Octet values;
    KS_UNROLL
    for (u32 i = 0; i < OCTET; ++i) values[i] = Decoder::weight(block, first + i, alarm);
    return values;
  }
};

}  // namespace ks::gemm
