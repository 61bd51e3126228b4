// The steps with factors of an epilogue in f64, which has the range for any order of multiplying.
#pragma once

#include "gemm/strip.cuh"
#include "prelude/cast.cuh"
#include "prelude/narrow.cuh"

namespace ks::gemm {

// A number for each item of a batch, from memory if it has an address.
struct DoubleFactor {
  const void* address;
  u32 item_stride, is_f32;
  f64 value;

  KS_FN f64 of(u32 item) const {
    const u64 index = u64(item) * item_stride;
    if (!address) return value;
    return is_f32 ? static_cast<const f32*>(address)[index] : static_cast<const f64*>(address)[index];
  }
};

// The nearest number that T holds, ties to even. An integer saturates.
template <class T, class Value>
KS_FN T nearest(Value x) {
  if constexpr (SAME<T, i32> && SAME<Value, f64>) {
    return saturate<T>(rint(x));
  } else {
    return narrow<T>(cast<T>(x));
  }
}

struct Multiply : Unfetched {
  DoubleFactor factor;

  template <class Strip>
  KS_FN void operator()(const Strip& strip) const {
    const f64 own = factor.of(strip.item);
    strip.map([&](f64 x) { return x * own; });
  }
};

// Adds a field times two factors. As in BLAS, a factor of zero leaves the field unread.
template <class Field>
struct AddMultiple {
  Field field;
  DoubleFactor factors[2];

  template <class Strip>
  KS_FN void prefetch(const Strip& strip) const {
    field.prefetch(strip);
  }

  template <class Strip>
  KS_FN void operator()(const Strip& strip) const {
    const f64 beta = factors[0].of(strip.item);
    const f64 scale = factors[1].of(strip.item);
    if (beta == 0 || scale == 0) return;
    strip.map([&](f64 x, auto c) { return fma(beta, scale * widen(c), x); }, field);
  }
};

// Stores the values times a factor if it is SCALED, and leaves the values.
template <class Field, bool SCALED>
struct StoreNearest : Unfetched {
  Field field;
  DoubleFactor factor;

  template <class Strip>
  KS_FN void operator()(const Strip& strip) const {
    using Element = typename Field::Element;
    const f64 scale = SCALED ? factor.of(strip.item) : 1;
    const auto stored = [&](auto x) { return SCALED ? nearest<Element>(x * scale) : nearest<Element>(x); };
    strip.for_each([&](int group, int half) {
      const auto pair = strip.get(group, half);
      field.store(strip, strip.cell(group, half), {stored(pair[0]), stored(pair[1])});
    });
  }
};

}  // namespace ks::gemm
