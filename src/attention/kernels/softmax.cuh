// The online softmax, on scores as tensor cores leave them.
//
// Lane 4 g + t has rows g and g + 8 of its warp's 16. Of each 8 columns it has 2 t and 2 t + 1, first in the
// upper row and then in the lower.
#pragma once

#include "attention/problem.cuh"

namespace ks::attention {

constexpr int WARP_ROWS = 16;
// The lanes that share a row.
constexpr u32 QUAD = 4;

KS_FN u32 lane_row() { return threadIdx.x % WARP_SIZE / QUAD; }
KS_FN u32 lane_in_quad() { return threadIdx.x % QUAD; }

// Where a lane's element lies: in which of its two rows, and in which column.
KS_FN int half_of(int element) { return element / 2 % 2; }
KS_FN i32 column_of(int element) { return element / 4 * 8 + element % 2 + 2 * lane_in_quad(); }

KS_FN f32 minus_infinity() { return bit_cast<f32>(0xff800000); }

// Two numbers in a word, as tensor cores take them.
template <class Element>
KS_FN u32 pack(f32 low, f32 high) {
#if __CUDA_ARCH__ >= 800
  u32 pair;
  if constexpr (SAME<Element, f16>) asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  if constexpr (SAME<Element, bf16>) asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
#else
  return narrow<Element>(low).code | u32(narrow<Element>(high).code) << 16;
#endif
}

// The same for two bytes of a word of FP8, which are exact in either type.
template <class Element, class Cached>
KS_FN u32 pack_bytes(u32 word, int low, int high) {
  const auto byte = [=](int place) { return widen(bit_cast<Cached>(u8(word >> 8 * place))); };
  return pack<Element>(byte(low), byte(high));
}

KS_FN void store_pairs(void* to, u32 first, u32 second) {
  *static_cast<u64*>(to) = first | u64(second) << 32;
}

// Gives exp(slope * (score - top)), where no score is above `top`.
struct Weigher {
  f32 top, binary_slope;

  // If every score is masked, any finite top gives them no weight.
  KS_FN Weigher(f32 top, f32 slope) : top(top == minus_infinity() ? 0 : top), binary_slope(slope * LOG2_E) {}

  // One fused multiply-add would be quicker, but large scores would not cancel in it.
  KS_FN f32 operator()(f32 score) const {
    f32 power = (score - top) * binary_slope;
#ifdef __CUDA_ARCH__
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(power));
    return power;
#else
    return real::exp2(power);
#endif
  }

  static constexpr f32 LOG2_E = 1.44269504f;
};

// A query's greatest score so far, and the sum of its weights against that.
struct Tally {
  f32 top = minus_infinity();
  f32 total = 0;

  // What turns the weighted sum of values into the result. With no key it is 0.
  template <class Form>
  KS_FN f32 normalizer(const Problem<Form>& problem) const {
    return total == 0 ? 0 : problem.value_scale / total;
  }

  template <class Form>
  KS_FN void store_logsumexp(const Problem<Form>& problem, const Query& query) const {
    if (problem.logsumexp.first == nullptr) return;
    problem.logsumexp(query.batch, query.head, query.index) = top * problem.slope() + real::ln(total);
  }
};

// For a lane's two queries. Each lane of a quad totals its own columns until `finish`.
template <class Form>
struct Softmax {
  const Problem<Form>& problem;
  Query queries[2];
  Tally tallies[2];
  // What the sums of earlier tiles must be multiplied by, after `weigh`.
  f32 shrinks[2];

  // Turns the products with the keys from `first_key` on into weights.
  template <int COUNT, class Score>
  KS_FN void weigh(f32 (&scores)[COUNT], i32 first_key, Score score) {
    constexpr int KEYS = 2 * COUNT;
    if constexpr (Form::SCALES_FIRST) adjust(scores, first_key, score);
    if (!queries[0].seen.covers(first_key, KEYS) || !queries[1].seen.covers(first_key, KEYS))
      hide(scores, first_key);
    const Weigher weighers[2] = {raise_top(scores, 0), raise_top(scores, 1)};
    KS_UNROLL
    for (int i = 0; i < COUNT; ++i) {
      scores[i] = weighers[half_of(i)](scores[i]);
      tallies[half_of(i)].total += scores[i];
    }
  }

  template <int COUNT>
  KS_FN void shrink(f32 (&sums)[COUNT]) const {
    KS_UNROLL
    for (int i = 0; i < COUNT; ++i) sums[i] *= shrinks[half_of(i)];
  }

  // Each four words are then the first operand of a product with 16 values.
  template <int COUNT>
  static KS_FN void round(const f32 (&weights)[COUNT], u32 (&words)[COUNT / 2]) {
    KS_UNROLL
    for (int i = 0; i < COUNT / 2; ++i)
      words[i] = pack<typename Form::Element>(weights[2 * i], weights[2 * i + 1]);
  }

  KS_FN void finish() {
    KS_UNROLL
    for (Tally& tally : tallies) tally.total = over_quad(tally.total, [](f32 a, f32 b) { return a + b; });
  }

 private:
  template <class Combine>
  static KS_FN f32 over_quad(f32 value, Combine combine) {
    value = combine(value, shuffle_xor(value, 1));
    return combine(value, shuffle_xor(value, 2));
  }

  // A bit for each of this lane's columns that is in the range, of a tile of at most 128.
  static KS_FN u32 columns_in(Range range, i32 first_key) {
    const auto before = [&](i32 key) {
      const u32 distance = least(greatest(key - first_key - column_of(0), 0), 128);
      return u32((u64(1) << (distance / 8 * 2 + least(distance % 8, 2u))) - 1);
    };
    return before(range.end) & ~before(range.first);
  }

  // Calls `visit(element, is_seen)` for each of this lane's elements.
  template <int COUNT, class Visit>
  KS_FN void each_element(i32 first_key, Visit visit) const {
    const u32 seen[2] = {columns_in(queries[0].seen, first_key), columns_in(queries[1].seen, first_key)};
    KS_UNROLL
    for (int i = 0; i < COUNT; ++i) visit(i, seen[half_of(i)] >> (i / 4 * 2 + i % 2) & 1);
  }

  template <int COUNT, class Score>
  KS_FN void adjust(f32 (&scores)[COUNT], i32 first_key, Score score) const {
    each_element<COUNT>(first_key, [&](int i, bool is_seen) {
      scores[i] = score(scores[i] * problem.scale, queries[half_of(i)], first_key + column_of(i), is_seen);
    });
  }

  template <int COUNT>
  KS_FN void hide(f32 (&scores)[COUNT], i32 first_key) const {
    each_element<COUNT>(first_key,
                        [&](int i, bool is_seen) { scores[i] = is_seen ? scores[i] : minus_infinity(); });
  }

  template <int COUNT>
  KS_FN Weigher raise_top(const f32 (&scores)[COUNT], int half) {
    const auto greater = [](f32 a, f32 b) { return fmaxf(a, b); };
    Tally& tally = tallies[half];
    f32 top = tally.top;
    KS_UNROLL
    for (int i = 2 * half; i < COUNT; i += 4) top = greater(top, greater(scores[i], scores[i + 1]));
    top = over_quad(top, greater);

    const Weigher weigher(top, problem.slope());
    shrinks[half] = weigher(tally.top);
    tally = {top, tally.total * shrinks[half]};
    return weigher;
  }
};

}  // namespace ks::attention
