// Quantises to integers in groups, each to its nearest code, a group to a thread.
#pragma once

#include "gemm/convert.cuh"
#include "gemm/weights.cuh"

namespace ks::gemm {

// The least number of the type that is no less than x.
template <class T>
KS_FN T round_up(f32 x) {
  const T nearest = narrow<T>(x);
  if (!(widen(nearest) < x)) return nearest;
  return bit_cast<T>(Bits<T>(bit_cast<Bits<T>>(nearest) + (x > 0 ? 1 : -1)));
}

template <class In, class Out>
struct QuantizeGroups {
  using Source = typename In::Code;
  using Code = typename Out::Code;
  using Scales = typename Out::Scales;
  using T = typename Scales::Element;
  // The codes that fill whole words of both planes.
  static constexpr u32 UNIT = 32;
  static constexpr f32 TOP = 2 * MIDDLE<Code> - 1;
  In x;
  Out out;
  u32 items;

  KS_FN void run() const {
    const u32 groups = (x.columns + Scales::GROUP - 1) / Scales::GROUP;
    const u64 number = u64(blockIdx.x) * blockDim.x + threadIdx.x;
    if (number / groups / x.rows >= items) return;
    const u32 item = number / groups / x.rows;
    const u32 row = number / groups % x.rows;
    const u32 first = number % groups * Scales::GROUP;
    const u32 end = least(first + Scales::GROUP, x.columns);

    const auto stored = choose(item, row, first, end);
    reinterpret_cast<typename Scales::Stored*>(out.scales.of_row(item, row))[first / Scales::GROUP] = stored;
    KS_ROLLED
    for (u32 column = first; column < end; column += UNIT)
      write(item, row, column, Scales::affine(stored, 0, MIDDLE<Code>));
    if (HIGH_BITS<Code> == 0 || end < x.columns) return;
    // The second plane is padded to 16 bytes.
    KS_ROLLED
    for (u32 word = end / UNIT * HIGH_BITS<Code>; word % 4 != 0; ++word)
      words(out.high_plane(item, row))[word] = 0;
  }

 private:
  static KS_FN u32* words(const u8* bytes) { return reinterpret_cast<u32*>(const_cast<u8*>(bytes)); }

  // Scales are rounded up, so that no value clips. One that its type cannot hold becomes NaN.
  KS_FN typename Scales::Stored choose(u32 item, u32 row, u32 first, u32 end) const {
    f32 largest = 0;
    f32 low = Scales::OFFSET == Offset::MINIMUM ? GREATEST_FINITE<f32> : 0;
    f32 high = -low;
    KS_ROLLED
    for (u32 column = first; column < end; column += QUANTIZED_RUN) {
      const auto run = x.template load<QUANTIZED_RUN>(item, row, column);
      largest = amax(largest, amax(run));
      KS_UNROLL
      for (int i = 0; i < QUANTIZED_RUN; ++i) {
        low = fminf(low, decode(run, i / 2)[i % 2]);
        high = fmaxf(high, decode(run, i / 2)[i % 2]);
      }
    }
    if constexpr (Scales::OFFSET == Offset::MINIMUM) low = -widen(round_up<T>(-low));
    const f64 step =
        Scales::OFFSET == Offset::NONE ? f64(largest) / (MIDDLE<Code> - 1) : (f64(high) - low) / TOP;
    const f32 scale = widen(round_up<T>(step));
    const bool is_usable = is_finite(largest) && is_finite(scale) &&
                           (Scales::OFFSET != Offset::MINIMUM || is_finite(scale * TOP));

    typename Scales::Stored stored;
    const f32 zero = scale > 0 && is_usable ? fminf(rintf(fabsf(low) / scale), TOP) : 0;
    stored[Scales::WIDTH - 1] = narrow<T>(Scales::OFFSET == Offset::MINIMUM && is_usable ? low : zero);
    stored[0] = narrow<T>(is_usable ? scale : bit_cast<f32>(F32_NAN));
    return stored;
  }

  static KS_FN u32 nearest_code(f32 value, Affine affine) {
    const f32 steps = affine.scale > 0 ? rintf((value - affine.minimum) / affine.scale) : 0;
    const f32 code = fminf(fmaxf(steps + affine.zero, 0), TOP);
    // A finite value must come back finite in its own type.
    const f32 restored = affine.scale * (code - affine.zero) + affine.minimum;
    return fabsf(restored) > GREATEST_FINITE<Source> ? fmaxf(code - copysignf(1, restored), 0) : code;
  }

  KS_FN void write(u32 item, u32 row, u32 column, Affine affine) const {
    constexpr u32 HIGH = HIGH_BITS<Code>;
    const Run<Source, QUANTIZED_RUN> runs[] = {
        x.template load<QUANTIZED_RUN>(item, row, column),
        x.template load<QUANTIZED_RUN>(item, row, column + QUANTIZED_RUN)};
    u32 low[BITS<Code>] = {}, high[2] = {};
    // Sets the bits of code i in a plane that has `width` of each.
    const auto put = [](u32* plane, u32 width, u32 i, u32 bits) {
      const u32 place = i % (32 / width);
      plane[i * width / 32] |= bits << (width == 8 ? 8 * place : place / 2 * width + place % 2 * 16);
    };
    KS_UNROLL
    for (u32 i = 0; i < UNIT; ++i) {
      const u32 code = nearest_code(decode(runs[i / QUANTIZED_RUN], i % QUANTIZED_RUN / 2)[i % 2], affine);
      put(low, BITS<Code>, i, code % (1 << BITS<Code>));
      if constexpr (HIGH > 0) put(high, HIGH, i, code >> BITS<Code>);
    }
    KS_UNROLL
    for (u32 i = 0; i < BITS<Code>; ++i)
      words(out.row_at(item, row))[column / UNIT * BITS<Code> + i] = low[i];
    KS_UNROLL
    for (int i = 0; i < HIGH_BITS<Code>; ++i)
      words(out.high_plane(item, row))[column / UNIT * HIGH + i] = high[i];
  }
};

}  // namespace ks::gemm
