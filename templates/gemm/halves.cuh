// Decodes a pair of weights to the two f16s or bf16s of a register, in as few instructions as can be.
#pragma once

#include "gemm/weights.cuh"

namespace ks::gemm {

// Half `which` of a word, twice. An instruction on pairs takes that at no cost.
KS_FN u32 spread_half(u32 halves, int which) {
  u32 spread;
  if (which == 0)
    asm("{ .reg .b16 low, high; mov.b32 {low, high}, %1; mov.b32 %0, {low, low}; }"
        : "=r"(spread)
        : "r"(halves));
  if (which == 1)
    asm("{ .reg .b16 low, high; mov.b32 {low, high}, %1; mov.b32 %0, {high, high}; }"
        : "=r"(spread)
        : "r"(halves));
  return spread;
}

template <class Half>
KS_FN u32 add_halves(u32 a, u32 b) {
  if constexpr (SAME<Half, f16>) asm("add.rn.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  if constexpr (SAME<Half, bf16>) asm("add.rn.bf16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
}

// Each group has a factor: its scale in a half of a word, and if it has an offset, that in the other half.
// A zero point need not be whole, so its word is twice as long, with what rounding it took from each weight.
template <class Code, class Scales, class Half>
class HalfDecoder {
  static constexpr bool IS_BF16 = SAME<Half, bf16>, IS_INTEGER = MIDDLE<Code> > 0;
  // A multiplication moves FP4's exponent into place. NVFP4's scales have room to do that too, but for
  // SHORTFALL.
  static constexpr bool SCALE_MOVES_EXPONENT = IS_BF16 && SAME<Scales, TiledScales<Scaling::NV>>;

 public:
  static constexpr bool IS_SCALED = !SAME<Scales, NoScales>;
  static constexpr u32 GROUPS_OF_WORD = Scales::OFFSET == Offset::NONE ? 2 : 1;
  using Word = typename Either<Scales::OFFSET == Offset::ZERO_POINT, u64, u32>::Type;
  // What the sums must be multiplied by.
  static constexpr f32 SHORTFALL = SCALE_MOVES_EXPONENT ? 0x1p8f : 1;

  // The factors of the groups at two columns, or of the first if a word has one.
  static KS_FN Word factors(const typename Scales::Stored& first, u32 first_column,
                            const typename Scales::Stored& second, u32 second_column) {
    if constexpr (!IS_INTEGER) {
      const auto byte = [](u32 column) { return column % Scales::SPAN / Scales::GROUP; };
      const u32 scales = Scales::template as_halves<Half>(
          permute_bytes(first, 0, 0x4040 + byte(first_column) + (byte(second_column) << 8)));
      return SCALE_MOVES_EXPONENT ? multiply_halves<Half>(scales, twice(BF16_2_TO_118)) : scales;
    } else {
      const Affine affine = Scales::affine(first, first_column, MIDDLE<Code>);
      // Counting from the middle code halves the error of a rounded scale.
      if constexpr (Scales::OFFSET == Offset::MINIMUM)
        return encode<Half>({affine.scale, fmaf(affine.scale, MIDDLE<Code>, affine.minimum)});
      if constexpr (Scales::OFFSET == Offset::ZERO_POINT) {
        const u32 halves = encode<Half>({affine.scale, -(BIAS + affine.zero)});
        const f32 rounded_zero = -widen_halves<Half>(halves)[1] - BIAS;
        return Word(u64(encode<Half>({affine.scale * (rounded_zero - affine.zero), 0})) << 32 | halves);
      }
      return encode<Half>({affine.scale, Scales::affine(second, second_column, MIDDLE<Code>).scale});
    }
  }

  // A pair of an octet. Its group is the one at `place` in its word of factors.
  static KS_FN u32 decode(const u32* low, const u32* high, u32 octet, u32 pair, Word factors, u32 place) {
    const u32 codes = as_halves(low, high, octet, pair);
    const u32 scale = spread_half(factors, place);
    const u32 offset = spread_half(factors, 1);
    if constexpr (!IS_SCALED) return codes;
    if constexpr (!IS_INTEGER) return multiply_halves<Half>(codes, scale);
    if constexpr (Scales::OFFSET == Offset::ZERO_POINT)
      return multiply_halves<Half>(add_halves<Half>(codes, offset), scale,
                                   spread_half(u64(factors) >> 32, 0));
    const u32 centred =
        BIAS + MIDDLE<Code> == 0 ? codes : add_halves<Half>(codes, POWER + SIGNS + twice(MIDDLE<Code>));
    return Scales::OFFSET == Offset::MINIMUM ? multiply_halves<Half>(centred, scale, offset)
                                             : multiply_halves<Half>(centred, scale);
  }

 private:
  static constexpr u32 SIGNS = twice(0x8000);
  // The power of two whose last place is 1, so that a code can stand in its fraction.
  static constexpr u32 POWER = twice(IS_BF16 ? 0x4300 : 0x6400);
  // What `as_halves` adds to an integer.
  static constexpr f32 BIAS = !IS_BF16 ? 1024 : BITS<Code> == 8 ? -128 : 128;
  static constexpr u32 BF16_2_TO_118 = 0x7a80, BF16_2_TO_126 = 0x7e80, F16_2_TO_14 = 0x7400;

  // The type holds any code exactly.
  static KS_FN u32 as_halves(const u32* low, const u32* high, u32 octet, u32 pair) {
    if constexpr (SAME<Code, e2m1>) {
      // Each product puts a copy of the byte in both halves: one for the magnitudes, and one for the signs.
      const u32 byte = permute_bytes(low[octet], 0, 0x4440 + pair);
      const u32 magnitudes = byte * (IS_BF16 ? 0x40040 : 0x200200) & twice(IS_BF16 ? 0x01c0 : 0x0e00);
      const u32 tiny = masked_or(byte * 0x1001000, SIGNS, magnitudes);
      return SCALE_MOVES_EXPONENT ? tiny
                                  : multiply_halves<Half>(tiny, twice(IS_BF16 ? BF16_2_TO_126 : F16_2_TO_14));
    } else if constexpr (!IS_INTEGER) {
      return to_halves<Half>(
          Run<Code, 4>{permute_bytes(low[2 * octet], low[2 * octet + 1], 0x10 + pair * 0x22)}, 0);
    } else if constexpr (BITS<Code> == 8 && IS_BF16) {
      // The fraction has 7 bits. The eighth chooses between -256 and -128.
      const u32 codes = permute_bytes(low[2 * octet], low[2 * octet + 1], 0x0100 + pair * 0x0202);
      return add_halves<Half>(masked_or(codes, twice(0x7f), POWER),
                              masked_or(~codes, twice(0x80), POWER | SIGNS));
    } else {
      return integer_pair<Code>(low, high, octet, pair, POWER);
    }
  }
};

}  // namespace ks::gemm
