// The 16-bit and 8-bit floats. They are stored narrow and computed in f32.
#pragma once

#include "prelude/core.cuh"

// Whether `cvt` takes FP8. sm_89 has those instructions, but NVRTC 12.0 allows them only from sm_90.
#if __CUDA_ARCH__ >= 900 || \
    (__CUDA_ARCH__ == 890 && 100 * __CUDACC_VER_MAJOR__ + __CUDACC_VER_MINOR__ >= 1201)
#define KS_CONVERTS_FP8 1
#else
#define KS_CONVERTS_FP8 0
#endif

namespace ks {

template <int EXPONENT, int MANTISSA>
struct Narrow {
  using Code = typename UnsignedOf<(1 + EXPONENT + MANTISSA) / 8>::Type;
  Code code;

  Narrow() = default;
  explicit KS_FN Narrow(f32 x) : Narrow(narrow<Narrow>(x)) {}
  KS_FN operator f32() const { return widen(*this); }
};

using f16 = Narrow<5, 10>;
using bf16 = Narrow<8, 7>;
using e4m3 = Narrow<4, 3>;
using e5m2 = Narrow<5, 2>;

// Rounds to nearest, ties to even. The 8-bit formats saturate where the others overflow to infinity.
template <int EXPONENT, int MANTISSA>
struct Storage<Narrow<EXPONENT, MANTISSA>> {
  using T = Narrow<EXPONENT, MANTISSA>;
  using Code = typename T::Code;
  using Compute = f32;

  static constexpr bool HAS_INFINITY = !SAME<T, e4m3>;
  static constexpr int SIGN_SHIFT = 31 - EXPONENT - MANTISSA;
  static constexpr int DROPPED = 23 - MANTISSA;
  static constexpr u32 REBIAS = 127 - ((1 << (EXPONENT - 1)) - 1);
  static constexpr u32 MAGNITUDE = (1 << (EXPONENT + MANTISSA)) - 1;
  static constexpr u32 PAYLOAD = (1 << MANTISSA) - 1;
  static constexpr u32 LARGEST = (HAS_INFINITY ? MAGNITUDE - PAYLOAD : MAGNITUDE) - 1;
  static constexpr u32 F32_SIGN = 0x80000000, F32_INFINITY = 0x7f800000;

  static KS_FN f32 decode(u32 code) {
    const u32 sign = (code << SIGN_SHIFT) & F32_SIGN;
    const u32 magnitude = code & MAGNITUDE;
    if (magnitude > LARGEST) return bit_cast<f32>(sign | F32_INFINITY | (magnitude & PAYLOAD) << DROPPED);
    // One multiplication moves the exponent's bias and normalises subnormals.
    return bit_cast<f32>(sign | magnitude << DROPPED) * bit_cast<f32>((127 + REBIAS) << 23);
  }

  static KS_FN u32 encode_magnitude(u32 bits) {
    if (bits > F32_INFINITY) {
      const u32 payload = (bits >> DROPPED) & PAYLOAD;
      return (LARGEST + 1) | (payload ? payload : 1 << (MANTISSA - 1));
    }
    if (bits == F32_INFINITY) return LARGEST + HAS_INFINITY;
    if (bits < (REBIAS + 1) << 23) {
      // Adding a number whose last place is the smallest subnormal lets the adder do the rounding.
      const u32 anchor = (REBIAS + DROPPED + 1) << 23;
      return bit_cast<u32>(bit_cast<f32>(bits) + bit_cast<f32>(anchor)) - anchor;
    }
    const u32 half = (1 << (DROPPED - 1)) - 1 + ((bits >> DROPPED) & 1);
    const u32 code = (bits - (REBIAS << 23) + half) >> DROPPED;
    return code <= LARGEST ? code : LARGEST + (sizeof(T) > 1);
  }

  static KS_FN u32 encode(f32 x) {
    const u32 bits = bit_cast<u32>(x);
    return (bits & F32_SIGN) >> SIGN_SHIFT | encode_magnitude(bits & ~F32_SIGN);
  }

  template <bool EXACT>
  static KS_FN f32 widen(T x) {
    if constexpr (SAME<T, bf16>) return bit_cast<f32>(u32(x.code) << 16);
#ifdef __CUDA_ARCH__
    if constexpr (!EXACT && (HAS_INFINITY || KS_CONVERTS_FP8)) {
      u16 half = x.code;
      if constexpr (SAME<T, e5m2>) half <<= 8;
      if constexpr (SAME<T, e4m3>) {
        u32 pair;
        asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(pair) : "h"(half));
        half = u16(pair);
      }
      f32 wide;
      asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(half));
      return wide;
    }
#endif
    return decode(x.code);
  }

  template <bool EXACT>
  static KS_FN T narrow(f32 x) {
#ifdef __CUDA_ARCH__
    if constexpr (SAME<T, f16> || (SAME<T, bf16> ? __CUDA_ARCH__ >= 800 : KS_CONVERTS_FP8)) {
      u16 code;
      if constexpr (SAME<T, f16>) asm("cvt.rn.f16.f32 %0, %1;" : "=h"(code) : "f"(x));
      if constexpr (SAME<T, bf16>) asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(code) : "f"(x));
      if constexpr (SAME<T, e4m3>) asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %1;" : "=h"(code) : "f"(x));
      if constexpr (SAME<T, e5m2>) {
        asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %1;" : "=h"(code) : "f"(x));
        code += (bit_cast<u32>(x) & ~F32_SIGN) == F32_INFINITY;
      }
      if (!EXACT || x == x) return bit_cast<T>(Code(code));
    }
#endif
    return bit_cast<T>(Code(encode(x)));
  }
};

}  // namespace ks
