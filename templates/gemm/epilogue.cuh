// What becomes of a product on its way out. An epilogue is a list of steps, which each warp takes in turn on
// a strip of its accumulators. Every GEMM kernel shares them.
#pragma once

#include "gemm/ceiling.cuh"
#include "gemm/doubles.cuh"
#include "gemm/rescale.cuh"

#ifndef __CUDACC_RTC__
#include "prelude/host/atomics.cuh"
#endif

namespace ks::gemm {

constexpr f64 LOG2_E = 1.4426950408889634;
// GELU's tanh form takes that of GELU_RATE * (x + GELU_CUBIC * x^3).
constexpr f64 GELU_RATE = 0.7978845608028654, GELU_CUBIC = 0.044715;

// 1 / (1 + 2^exponent)
KS_FN f32 falling_gate(f32 exponent) {
#ifdef __CUDA_ARCH__
  f32 gate;
  asm("{ .reg .f32 e; ex2.approx.ftz.f32 e, %1; add.f32 e, e, 1.0; rcp.approx.ftz.f32 %0, e; }"
      : "=f"(gate)
      : "f"(exponent));
  return gate;
#else
  return 1 / (1 + exp2f(exponent));
#endif
}

KS_FN f64 falling_gate(f64 exponent) { return 1 / (1 + exp2(exponent)); }

// GELU is x * gate(x). This way of writing it does not cancel for negative x.
template <class V>
KS_FN V gelu_gate(V x) {
  constexpr V RATE = -2 * V(GELU_RATE) * V(LOG2_E);
  return falling_gate(x * multiply_add(x * x, RATE * V(GELU_CUBIC), RATE));
}

// clang-format off
struct Relu { template <class V> KS_FN V operator()(V x) const { return x <= 0 ? 0 : x; } };
struct Gelu { template <class V> KS_FN V operator()(V x) const { return x * gelu_gate(x); } };
struct Plus { template <class V, class T> KS_FN V operator()(V x, T y) const { return x + V(widen(y)); } };
// clang-format on

struct InfinityToNan {
  KS_FN f32 operator()(f32 x) const { return nan_unless_finite(x, x); }
};

struct Swiglu {
  template <class V>
  KS_FN V operator()(V gate, V up) const {
    return gate * falling_gate(gate * -V(LOG2_E)) * up;
  }
};

struct TimesGeluSlope {
  template <class V, class T>
  KS_FN V operator()(V x, T stored) const {
    // The slope is 0 or 1 long before this, and the cube stays finite.
    constexpr V FAR = 100;
    const V input = widen(stored);
    const V at = input > FAR ? FAR : input < -FAR ? -FAR : input;
    const V gate = gelu_gate(at);
    const V inner_slope = 2 * V(GELU_RATE) * at * multiply_add(at * at, V(3 * GELU_CUBIC), V(1));
    return x * multiply_add(gate * (1 - gate), inner_slope, gate);
  }
};

// The steps.

template <class Function>
struct Map : Unfetched {
  template <class Strip>
  KS_FN void operator()(const Strip& strip) const {
    strip.map(Function{});
  }
};

template <class Function, class Field>
struct Zip : Field {
  template <class Strip>
  KS_FN void operator()(const Strip& strip) const {
    strip.map(Function{}, *this);
  }
};

// Takes a step on both sides of a gated product.
template <class Step>
struct OnSides : Step {
  template <class Strip>
  KS_FN void prefetch(const Strip& strip) const {
    Step::prefetch(strip.side(0));
    Step::prefetch(strip.side(1));
  }

  template <class Strip>
  KS_FN void operator()(const Strip& strip) const {
    Step::operator()(strip.side(0));
    Step::operator()(strip.side(1));
  }
};

// Takes a step on those strips alone that the end of their rows cuts short.
template <class Step>
struct IfShort : Step {
  template <class Strip>
  KS_FN void operator()(const Strip& strip) const {
    if (strip.is_short()) Step::operator()(strip);
  }
};

// Sorts interleaved sides into gates and ups. Each pair of the product is one column of the output, so two
// groups make one, and a lane's two columns come from two neighbouring lanes.
struct Unzip : Unfetched {
  template <class Strip>
  KS_FN void operator()(const Strip& strip) const {
    using Pair = typename Strip::Pair;
    const u32 lane = strip.lane();
    const u32 quarter = lane % 4;
    const u32 source = lane - quarter + quarter % 2 * 2;
    // Lanes 0 and 1 take from the first group and lanes 2 and 3 from the second, and no two from one lane at
    // once.
    const bool is_odd = quarter % 2;
    const bool takes_second = quarter / 2;
    const auto take = [](Pair pair, u32 from) {
      return shuffle_words(pair, [=](u32 word) { return __shfl_sync(WHOLE_WARP, word, from); });
    };
    Pair sorted[2 * Strip::GROUPS][2];
    strip.for_each([&](int group, int half) {
      const auto held = [&](int i) { return strip.side(i / Strip::GROUPS).get(i % Strip::GROUPS, half); };
      const Pair first = held(2 * group);
      const Pair second = held(2 * group + 1);
      const Pair early = take(is_odd ? second : first, source + takes_second);
      const Pair late = take(is_odd ? first : second, source + !takes_second);
      const Pair left = takes_second ? late : early;
      const Pair right = takes_second ? early : late;
      sorted[2 * group + half][0] = {left[0], right[0]}, sorted[2 * group + half][1] = {left[1], right[1]};
    });
    strip.for_each([&](int group, int half) {
      strip.side(0).set(group, half, sorted[2 * group + half][0]);
      strip.side(1).set(group, half, sorted[2 * group + half][1]);
    });
  }
};

// Adds `count` matrices, which lie as the items of a batch do.
template <class Field>
struct AddAll {
  Field field;
  u64 count;

  template <class Strip>
  KS_FN void prefetch(const Strip& strip) const {
    field.prefetch(strip);
  }

  template <class Strip>
  KS_FN void operator()(const Strip& strip) const {
    Field next = field;
    KS_ROLLED
    for (u64 done = 0; done < count; ++done, next.data += next.item_stride) strip.map(Plus{}, next);
  }
};

// Multiplies by d_scale. Its reciprocal is the scalar scale or NVFP4's tensor scale, if S says so.
template <class Code, Scaling S>
struct Scale : Unfetched {
  Factor d_scale;

  template <class Strip>
  KS_FN void operator()(const Strip& strip) const {
    const f32 factor = d_scale.of(strip.item);
    if constexpr (S != Scaling::NONE) {
      using Cap = Ceiling<Code, S, f32>;
      if (__builtin_expect(fabsf(factor) < 1 / Cap::safe_scale(), false)) strip.map(Cap(1 / fabsf(factor)));
    }
    strip.map([&](f32 x) { return x * factor; });
  }
};

// Raises a word that starts at zero. Magnitudes are ordered as their bits are, with NaN on top.
struct Amax : Unfetched {
  void* word;

  template <class Strip>
  KS_FN void operator()(const Strip& strip) const {
    using Value = typename Strip::Value;
    Value largest = 0;
    strip.for_each([&](int group, int half) {
      const auto pair = strip.inside(group, half);
      largest = amax(largest, amax(pair[0], pair[1]));
    });
    largest = amax_of_lanes<WARP_SIZE>(largest);
    if (strip.lane() == 0) atomicMax(static_cast<Bits<Value>*>(word), bit_cast<Bits<Value>>(largest));
  }
};

// Column j is bit j % 8 of a row's byte j / 8, set where the value is positive.
template <class Bytes>
struct SaveMask : Unfetched {
  Bytes mask;

  template <class Strip>
  KS_FN void operator()(const Strip& strip) const {
    KS_UNROLL
    for (int group = 0; group < strip.GROUPS; ++group) {
      const auto upper = strip.inside(group, 0);
      const auto lower = strip.inside(group, 1);
      u32 bits = (upper[0] > 0) | (upper[1] > 0) << 1 | (lower[0] > 0) << 8 | (lower[1] > 0) << 9;
      bits <<= strip.lane() % 4 * 2;
      bits |= shuffle_xor(bits, 1);
      bits |= shuffle_xor(bits, 2);
      const int half = strip.lane() % 4;
      const Cell cell = {strip.cell(group, half).row, strip.corner.column + 8 * group};
      if (half < 2 && strip.holds(cell)) *mask.at(strip, cell.row, cell.column / 8) = bits >> 8 * half;
    }
  }
};

template <class Bytes>
struct ApplyMask : Unfetched {
  Bytes mask;

  template <class Strip>
  KS_FN void operator()(const Strip& strip) const {
    strip.for_each([&](int group, int half) {
      const Cell cell = strip.cell(group, half);
      const u32 bits = *mask.at(strip, cell.row, strip.clamp(cell.column) / 8) >> cell.column % 8;
      const auto pair = strip.get(group, half);
      strip.set(group, half, {bits & 1 ? pair[0] : 0, bits & 2 ? pair[1] : 0});
    });
  }
};

// Sums each column of a strip into [item, strip, column], for a reduction to finish.
struct SumColumns : Unfetched {
  void* sums;

  template <class Strip>
  KS_FN void operator()(const Strip& strip) const {
    using Value = typename Strip::Value;
    Value* const own = static_cast<Value*>(sums) +
                       (u64(strip.item) * ((strip.m + 15) / 16) + strip.corner.row / 16) * strip.n;
    KS_UNROLL
    for (int i = 0; i < 2 * strip.GROUPS; ++i) {
      Value sum = strip.inside(i / 2, 0)[i % 2] + strip.inside(i / 2, 1)[i % 2];
      KS_UNROLL
      for (u32 distance = 4; distance < WARP_SIZE; distance *= 2) sum += shuffle_xor(sum, distance);
      const u32 column = strip.cell(i / 2, 0).column + i % 2;
      if (strip.lane() < 4 && strip.has_column(column)) own[column] = sum;
    }
  }
};

// Records the tensor scale that undoes a factor. Groups share one, and may leave out the first row.
template <bool GROUPED>
struct SaveReciprocal : Unfetched {
  Factor factor;
  f32* reciprocals;

  template <class Strip>
  KS_FN void operator()(const Strip& strip) const {
    const Cell cell = strip.cell(0, 0);
    if ((GROUPED ? blockIdx.x + threadIdx.x : cell.row + cell.column) == 0)
      reciprocals[GROUPED ? 0 : strip.item] = 1 / factor.of(strip.item);
  }
};

// Stores each block's scale, and leaves the values that its codes should be nearest to.
template <class Code, Scaling S>
struct Quantize : Unfetched {
  Scales<S> scales;

  template <class Strip>
  KS_FN void operator()(const Strip& strip) const {
    constexpr int GROUPS = BLOCK<S> / 8;
    static_assert(Strip::GROUPS % GROUPS == 0, "a warp must hold whole blocks");
    // Those of an upper and a lower row by turns.
    constexpr int BLOCKS = 2 * Strip::GROUPS / GROUPS;
    f32 amaxes[BLOCKS];
    f32 overall = 0;
    KS_UNROLL
    for (int i = 0; i < BLOCKS; ++i) {
      const int first = i / 2 * GROUPS;
      const int half = i % 2;
      f32 largest = 0;
      KS_UNROLL
      for (int group = first; group < first + GROUPS; ++group) {
        const Pair pair = strip.get(group, half);
        const u32 column = strip.cell(group, half).column;
        largest = amax(largest, amax(strip.has_column(column) ? pair[0] : 0,
                                     strip.has_column(column + 1) ? pair[1] : 0));
      }
      amaxes[i] = amax_of_lanes<4>(largest);
      overall = fmaxf(overall, amaxes[i]);
    }
    if constexpr (S == Scaling::MX) {
      const Ceiling<Code, S, f32> ceiling;
      if (__builtin_expect(overall > ceiling.bound, false)) strip.map(ceiling);
    }
    KS_UNROLL
    for (int i = 0; i < BLOCKS; ++i) {
      const int first = i / 2 * GROUPS;
      const int half = i % 2;
      const BlockScale<Code, S> scale(amaxes[i]);
      const Cell cell = strip.cell(first, half);
      if (strip.lane() % 4 == 0 && strip.holds(cell))
        *scales.entry(strip.item, cell.row, cell.column / BLOCK<S>) = scale.stored;
      KS_UNROLL
      for (int group = first; group < first + GROUPS; ++group)
        strip.set(group, half, scale.reduce(strip.get(group, half)));
    }
  }
};

// Stores the codes of the values times a factor, and leaves the values. If it MARKS, an infinity is stored as
// NaN.
template <class Code, class Field, bool MARKS>
struct Store : Unfetched {
  Field field;
  Factor factor;

  template <class Strip>
  KS_FN void operator()(const Strip& strip) const {
    const f32 scale = factor.of(strip.item);
    strip.for_each([&](int group, int half) {
      const Cell cell = strip.cell(group, half);
      const Pair pair = strip.get(group, half);
      const auto scaled = [&](f32 x) { return MARKS ? nan_unless_finite(x, x * scale) : x * scale; };
      const auto codes = encode<Code>({scaled(pair[0]), scaled(pair[1])});
      if constexpr (SAME<Code, e2m1>) {
        if (strip.holds(cell)) *field.at(strip, cell.row, cell.column / 2) = codes;
      } else {
        field.store(strip, cell, bit_cast<decltype(field.load(strip, group, half))>(codes));
      }
    });
  }
};

// Stores 16-bit codes 16 bytes at a time. The rows must be made of such pieces, and start at one.
template <class Code, class Field>
struct StoreOctets : Unfetched {
  Field field;

  template <class Strip>
  KS_FN void operator()(const Strip& strip) const {
    const u32 quarter = strip.lane() % 4;
    KS_UNROLL
    for (int n = 0; n < strip.GROUPS / 2; ++n) {
      const int first = n / 2 * 4;
      const int half = n % 2;
      Vector<u32, 4> words;
      KS_UNROLL
      for (int i = 0; i < 4; ++i) words[i] = encode<Code>(strip.get(first + i, half));
      // Four lanes transpose their pairs of four groups, so that each has one group whole.
      KS_UNROLL
      for (int i = 0; i < 4; ++i) {
        const int distance = i < 2 ? 1 : 2;
        const int left = i < 2 ? 2 * i : i - 2;
        const bool is_upper = quarter & distance;
        const u32 received = shuffle_xor(is_upper ? words[left] : words[left + distance], distance);
        words[left] = is_upper ? received : words[left];
        words[left + distance] = is_upper ? words[left + distance] : received;
      }
      const Cell cell = {strip.cell(0, half).row, strip.corner.column + 8 * (first + quarter)};
      if (strip.holds(cell))
        *reinterpret_cast<Vector<u32, 4>*>(field.at(strip, cell.row, cell.column)) = words;
    }
  }
};

}  // namespace ks::gemm
