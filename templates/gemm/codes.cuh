// The codes that a matrix is stored in, and the steps between them and numbers, two at a time.
#pragma once

#include "prelude/narrow.cuh"
#include "prelude/order.cuh"
#include "prelude/vector.cuh"

namespace ks::gemm {

// Four bits: 0, 0.5, 1, 1.5, 2, 3, 4 and 6, and a sign. The first of a pair is the low half of their byte.
struct e2m1;

template <class Code>
constexpr int BITS = 8 * sizeof(Code);
template <>
constexpr int BITS<e2m1> = 4;

template <class Code>
constexpr f32 LARGEST = SAME<Code, e2m1>   ? 6
                        : SAME<Code, e4m3> ? 448
                        : SAME<Code, i8>   ? 127
                                           : 57344;

using Pair = Vector<f32, 2>;

// Consecutive codes of a row.
template <class Code, int LENGTH>
struct Run {
  u32 words[LENGTH * BITS<Code> / 32];
};

KS_FN f32 multiply_add(f32 a, f32 b, f32 c) { return fmaf(a, b, c); }
KS_FN f64 multiply_add(f64 a, f64 b, f64 c) { return fma(a, b, c); }
KS_FN i32 multiply_add(i32 a, i32 b, i32 c) { return a * b + c; }

// Each nibble of `selector` picks one of the eight bytes; with its top bit set, copies of that byte's sign.
KS_FN u32 permute_bytes(u32 low, u32 high, u32 selector) {
  u32 picked = 0;
#ifdef __CUDA_ARCH__
  asm("prmt.b32 %0, %1, %2, %3;" : "=r"(picked) : "r"(low), "r"(high), "r"(selector));
#else
  for (int place = 0; place < 4; ++place, selector >>= 4) {
    const i8 byte = (u64(high) << 32 | low) >> 8 * (selector & 7);
    picked |= u32(u8(selector & 8 ? byte >> 7 : byte)) << 8 * place;
  }
#endif
  return picked;
}

// (bits & mask) | others, in one instruction. The compiler takes two if both of those are constants.
KS_FN u32 masked_or(u32 bits, u32 mask, u32 others) {
#ifdef __CUDA_ARCH__
  asm("lop3.b32 %0, %0, %1, %2, 0xea;" : "+r"(bits) : "r"(mask), "r"(others));
  return bits;
#else
  return (bits & mask) | others;
#endif
}

// The greater of each two unsigned halves, which is how magnitudes are ordered too, with NaN on top.
KS_FN u32 greater_halves(u32 a, u32 b) {
#ifdef __CUDA_ARCH__
  return __vmaxu2(a, b);
#else
  return greatest(a >> 16, b >> 16) << 16 | greatest(a & 0xffff, b & 0xffff);
#endif
}

// The numbers in a word of two f16 or two bf16.
template <class Half>
KS_FN Pair widen_halves(u32 halves) {
  if constexpr (SAME<Half, bf16>) return {bit_cast<f32>(halves << 16), bit_cast<f32>(halves & 0xffff0000)};
  return {widen(bit_cast<Half>(u16(halves))), widen(bit_cast<Half>(u16(halves >> 16)))};
}

// Adding 2^23 rounds a small number to an integer, ties to even. Codes grow with the magnitude along three
// straight lines of falling slope, so the least of those lines is the code.
KS_FN u32 e2m1_magnitude(f32 x) {
  constexpr f32 ROUNDER = 1 << 23;
  const f32 m = fabsf(x);
  const f32 code =
      fminf(fminf(fmaf(m, 2, ROUNDER), m + (ROUNDER + 2)), fminf(fmaf(m, 0.5f, ROUNDER + 4), ROUNDER + 7));
  return bit_cast<u32>(code) - bit_cast<u32>(ROUNDER);
}

// Packs the codes nearest to `pair(0)` and on. Signs and magnitudes gather apart, at an instruction each.
template <int PAIRS, class Pairs>
KS_FN u32 encode_e2m1(Pairs pair) {
  u32 magnitudes = 0;
  u32 tops = 0;
  KS_UNROLL
  for (int i = PAIRS - 1; i >= 0; --i) {
    const Pair x = pair(i);
    magnitudes = (magnitudes * 16 + e2m1_magnitude(x[1])) * 16 + e2m1_magnitude(x[0]);
    tops = (tops << 4 | bit_cast<u32>(x[1]) >> 28) << 4 | bit_cast<u32>(x[0]) >> 28;
  }
  return magnitudes | (tops & 0x88888888);
}

// The bits of the two nearest codes, ties to even. Codes of 8 bits and fewer saturate, at infinity too.
template <class Code>
KS_FN auto encode(Pair x) {
  if constexpr (SAME<Code, f32>) {
    return x;
  } else if constexpr (SAME<Code, e2m1>) {
    return u8(encode_e2m1<1>([&](int) { return x; }));
  } else if constexpr (SAME<Code, i8>) {
    const auto one = [](f32 x) { return u8(i8(rintf(fminf(fmaxf(x, -LARGEST<i8>), LARGEST<i8>)))); };
    return u16(one(x[0]) | one(x[1]) << 8);
  } else {
    typename UnsignedOf<2 * sizeof(Code)>::Type bits;
#if KS_CONVERTS_FP8
    if constexpr (SAME<Code, f16>) asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(bits) : "f"(x[0]), "f"(x[1]));
    if constexpr (SAME<Code, bf16>) asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(bits) : "f"(x[0]), "f"(x[1]));
    if constexpr (SAME<Code, e4m3>)
      asm("cvt.rn.satfinite.e4m3x2.f32 %0, %2, %1;" : "=h"(bits) : "f"(x[0]), "f"(x[1]));
    if constexpr (SAME<Code, e5m2>)
      asm("cvt.rn.satfinite.e5m2x2.f32 %0, %2, %1;" : "=h"(bits) : "f"(x[0]), "f"(x[1]));
#else
    const auto one = [](f32 x) -> u32 {
      return narrow<Code>(sizeof(Code) == 1 && fabsf(x) > LARGEST<Code> ? copysignf(LARGEST<Code>, x) : x)
          .code;
    };
    bits = one(x[0]) | one(x[1]) << BITS<Code>;
#endif
    return bits;
  }
}

// Adding minus zero changes nothing.
template <class Half>
KS_FN u32 multiply_halves(u32 a, u32 b, u32 addends = 0x80008000) {
#if __CUDA_ARCH__ >= 800
  if constexpr (SAME<Half, f16>) asm("fma.rn.f16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(addends));
  if constexpr (SAME<Half, bf16>) asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(addends));
  return a;
#else
  const Pair x = widen_halves<Half>(a), y = widen_halves<Half>(b), z = widen_halves<Half>(addends);
  return encode<Half>({x[0] * y[0] + z[0], x[1] * y[1] + z[1]});
#endif
}

// Pair i of a run as two f16 or two bf16, which hold every narrower code exactly. A code's bits are put at
// the bottom of the wider exponent, and a multiplication then moves the bias.
template <class Half, class Code, int LENGTH>
KS_FN u32 to_halves(const Run<Code, LENGTH>& run, int i) {
  constexpr u32 SIGNS = 0x80008000;
  const u32 word = run.words[i * BITS<Code> / 16];
  if constexpr (SAME<Code, Half>) {
    return word;
  } else if constexpr (SAME<Code, e2m1>) {
    const u32 codes = permute_bytes(word & 0x0f0f0f0f, word >> 4 & 0x0f0f0f0f, 0x8480 + i % 4 * 0x0101);
    if constexpr (SAME<Half, bf16>) return multiply_halves<bf16>(codes * 0x1040 & 0x81c081c0, 0x7e807e80);
    return multiply_halves<f16>((codes << 12 & SIGNS) | (codes << 9 & 0x0e000e00), 0x74007400);
  } else if constexpr (SAME<Half, bf16>) {
    return encode<bf16>(widen_halves<f16>(to_halves<f16>(run, i)));
  } else {
    const u32 high_bytes = permute_bytes(word, 0, i % 2 == 0 ? 0x1404 : 0x3424);
    if constexpr (SAME<Code, e5m2>) return high_bytes;
#if KS_CONVERTS_FP8
    u32 halves;
    asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(halves) : "h"(u16(word >> i % 2 * 16)));
    return halves;
#else
    // Only NaN's code carries into the top of the exponent.
    const u32 magnitudes = high_bytes >> 1 & 0x3f803f80, nans = (magnitudes + 0x00800080) & 0x40004000;
    return multiply_halves<f16>((high_bytes & SIGNS) | magnitudes | nans, 0x5c005c00);
#endif
  }
}

// Pair i of a run.
template <class Code, int LENGTH>
KS_FN Pair decode(const Run<Code, LENGTH>& run, int i) {
  if constexpr (SAME<Code, f32>) {
    return {bit_cast<f32>(run.words[2 * i]), bit_cast<f32>(run.words[2 * i + 1])};
  } else if constexpr (SAME<Code, i8>) {
    const u32 codes = run.words[i / 2] >> i % 2 * 16;
    return {f32(i8(codes)), f32(i8(codes >> 8))};
  } else if constexpr (SAME<Code, bf16>) {
    return widen_halves<bf16>(run.words[i]);
  } else {
    return widen_halves<f16>(to_halves<f16>(run, i));
  }
}

// The run whose pair i is nearest to `pair(i)`.
template <class Code, int LENGTH, class Pairs>
KS_FN Run<Code, LENGTH> encode_run(Pairs pair) {
  Run<Code, LENGTH> run = {};
  KS_UNROLL
  for (int i = 0; i < LENGTH / 2; ++i) {
    if constexpr (SAME<Code, e2m1>) {
      if (i % 4 == 0) run.words[i / 4] = encode_e2m1<4>([&](int j) { return pair(i + j); });
    } else if constexpr (SAME<Code, f32>) {
      const Pair x = pair(i);
      memcpy(&run.words[2 * i], &x, sizeof(x));
    } else {
      run.words[i * BITS<Code> / 16] |= u32(encode<Code>(pair(i))) << i * 2 * BITS<Code> % 32;
    }
  }
  return run;
}

}  // namespace ks::gemm
