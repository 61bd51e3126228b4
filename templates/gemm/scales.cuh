// Where a matrix's scales lie, which is where cuBLASLt has them, and how a block's scale is chosen.
#pragma once

#include "gemm/codes.cuh"
#include "prelude/block.cuh"

namespace ks::gemm {

enum class Scaling { NONE, SCALAR, ROW, VEC128, BLOCK128, MX, NV };

// One-byte scales, in tiles of 128 rows by 4 blocks. A product multiplies them into the codes.
template <Scaling S>
constexpr bool TILED = S == Scaling::MX || S == Scaling::NV;

// f32 scales that change along K. A product multiplies its partial sums by them.
template <Scaling S>
constexpr bool STEPPED = S == Scaling::VEC128 || S == Scaling::BLOCK128;

// The codes of a row that share a tiled or a stepped scale.
template <Scaling S>
constexpr u32 BLOCK = S == Scaling::MX   ? 32
                      : S == Scaling::NV ? 16
                                         : 128;

constexpr u32 F32_INFINITY = 0x7f800000, F32_NAN = 0x7fc00000;
constexpr f32 LEAST_NORMAL = 0x1p-126f;

template <Scaling S>
struct Scales {
  using Stored = typename UnsignedOf<TILED<S> ? 1 : 4>::Type;
  static constexpr u32 ROWS_A_LINE = S == Scaling::BLOCK128 ? 128 : 1;

  Stored* data;
  i64 item_stride;
  // The sides of the plain, row-major form.
  u32 lines, blocks;

  KS_FN u32 padded_lines() const { return TILED<S> ? (lines + 127) & ~127 : lines; }
  KS_FN u32 padded_blocks() const { return TILED<S> || S == Scaling::BLOCK128 ? (blocks + 3) & ~3 : blocks; }

  // A scale's index is the sum of a part for its line and a part for its block.
  KS_FN u64 line_offset(u32 line) const {
    if constexpr (TILED<S>) return u64(line & ~127) * padded_blocks() + (line % 32 * 16 + line / 32 % 4 * 4);
    return S == Scaling::BLOCK128 ? u64(line) * padded_blocks() : line;
  }

  KS_FN u64 block_offset(u32 block) const {
    return TILED<S> ? block / 4 * 512 + block % 4 : S == Scaling::BLOCK128 ? block : u64(block) * lines;
  }

  KS_FN Stored* entry(u32 item, u32 line, u32 block) const {
    return data + item * item_stride + line_offset(line) + block_offset(block);
  }

  // The same parts for an element. Past the matrix's edge they are the nearest one's.
  KS_FN Stored* of_row(u32 item, u32 row) const {
    return entry(item, least(row / ROWS_A_LINE, lines - 1), 0);
  }
  KS_FN u64 column_offset(u32 column) const { return block_offset(least(column / BLOCK<S>, blocks - 1)); }
  KS_FN Stored* of(u32 item, u32 row, u32 column) const { return of_row(item, row) + column_offset(column); }

  static KS_FN f32 value(Stored stored) {
    if constexpr (S == Scaling::MX)
      return bit_cast<f32>(stored == 0xff ? F32_NAN : greatest(u32(stored) << 23, 1u << 22));
    if constexpr (S == Scaling::NV) return widen(bit_cast<e4m3>(u8(stored & 0x7f)));
    return bit_cast<f32>(u32(stored));
  }
};

// A number for each item of a batch, or for each of its rows, from memory if it has an address.
struct Factor {
  const f32* address;
  u32 item_stride;
  f32 value;

  KS_FN f32 of(u32 item, u32 row = 0) const {
    return address ? address[u64(item) * item_stride + row] : value;
  }
};

// The greater magnitude, or NaN if either is.
KS_FN f32 amax(f32 a, f32 b) {
#if __CUDA_ARCH__ >= 800
  asm("max.NaN.f32 %0, %1, %2;" : "=f"(a) : "f"(fabsf(a)), "f"(fabsf(b)));
  return a;
#else
  return bit_cast<f32>(greatest(bit_cast<u32>(a) & 0x7fffffff, bit_cast<u32>(b) & 0x7fffffff));
#endif
}

KS_FN f64 amax(f64 a, f64 b) {
  return bit_cast<f64>(greatest(bit_cast<u64>(fabs(a)), bit_cast<u64>(fabs(b))));
}

// Over each group of LANES neighbouring threads.
template <u32 LANES, class Value>
KS_FN Value amax_of_lanes(Value largest) {
  KS_UNROLL
  for (u32 distance = 1; distance < LANES; distance *= 2)
    largest = amax(largest, shuffle_xor(largest, distance));
  return largest;
}

KS_FN bool is_finite(f32 x) { return fabsf(x) < bit_cast<f32>(F32_INFINITY); }

// `y`, or NaN if `x` is not finite. An FP8 code would saturate, and pass an infinity off as a number.
KS_FN f32 nan_unless_finite(f32 x, f32 y) { return fmaf(x, 0, y); }

// Divides many numbers by one. A correction by the remainder rounds as a division would. A subnormal
// divisor's reciprocal may overflow, so it gives zeros, as a zero one does.
struct Divisor {
  f32 value, reciprocal;

  explicit KS_FN Divisor(f32 x) : value(x), reciprocal(fabsf(x) < LEAST_NORMAL ? 0 : 1 / x) {}

  KS_FN f32 divide(f32 x) const {
    const f32 estimate = x * reciprocal;
    return fmaf(-fmaf(estimate, value, -x), reciprocal, estimate);
  }
};

// The f32 scale that takes `largest` to `code`.
KS_FN f32 f32_scale(f32 largest, f32 code, f32 least_scale = LEAST_NORMAL) {
  return is_finite(largest) ? greatest(largest / code, least_scale) : bit_cast<f32>(F32_NAN);
}

// The scale of a block whose greatest magnitude is known. It is NaN if that is not finite.
// FLOOR takes the OCP's rule for MX, which may clip, in place of rounding up.
template <class Code, Scaling S, bool FLOOR = false>
struct BlockScale {
  typename Scales<S>::Stored stored;
  Divisor divisor;

  // `tensor_scale` counts for NVFP4 alone.
  explicit KS_FN BlockScale(f32 largest, f32 tensor_scale = 1)
      : stored(choose(largest, tensor_scale)), divisor(Scales<S>::value(stored) * tensor_scale) {
    if constexpr (S == Scaling::MX)
      divisor.reciprocal = bit_cast<f32>(stored == 0xff ? F32_NAN : (254 - stored) << 23);
  }

  // What the codes should be nearest to.
  KS_FN Pair reduce(Pair x) const {
    if constexpr (S == Scaling::MX) return {x[0] * divisor.reciprocal, x[1] * divisor.reciprocal};
    return {divisor.divide(x[0]), divisor.divide(x[1])};
  }

 private:
  static KS_FN u32 choose(f32 largest, f32 tensor_scale) {
    if constexpr (S == Scaling::MX) {
      const u32 top = bit_cast<u32>(LARGEST<Code>);
      const u32 carry = FLOOR ? 0 : ~top & 0x7fffff;
      const int exponent = int((bit_cast<u32>(largest) + carry) >> 23) - int(top >> 23) + 127;
      return is_finite(largest) ? greatest(exponent, 0) : 0xff;
    } else if constexpr (S == Scaling::NV) {
      const f32 wanted = largest / (LARGEST<Code> * tensor_scale);
      return wanted < 0x1p120f ? narrow<e4m3>(wanted).code : 0x7f;
    } else {
      return bit_cast<u32>(f32_scale(largest, LARGEST<Code>));
    }
  }
};

}  // namespace ks::gemm
