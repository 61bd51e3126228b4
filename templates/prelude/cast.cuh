// Conversions that round once and saturate, as Rust's `as` does.
#pragma once

#include "prelude/core.cuh"

namespace ks {

template <class T>
struct Complex;
template <class T>
constexpr bool IS_COMPLEX = false;
template <class T>
constexpr bool IS_COMPLEX<Complex<T>> = true;

// Truncates to f32 and sets the last bit if anything was lost. Rounding that to a narrower float gives what
// rounding x itself would.
template <class From>
KS_FN f32 round_to_odd(From x) {
  if constexpr (SAME<From, f32> || sizeof(From) <= 2) {
    return f32(x);
  } else if constexpr (SAME<From, f64>) {
    const f32 nearest = f32(x);
    if (nearest == x || x != x) return nearest;
    const bool went_outward = (nearest > x) == (x > 0);
    return bit_cast<f32>((bit_cast<u32>(nearest) - went_outward) | 1);
  } else if constexpr (sizeof(From) == 8) {
    const bool fits_f64 = x < From(1ll << 53) && (x > 0 || i64(x) > -(1ll << 53));
    const From sticky = (x & 0x7ff) != 0 ? 0x800 : 0;
    return round_to_odd(f64(fits_f64 ? x : (x & ~From(0x7ff)) | sticky));
  } else {
    return round_to_odd(f64(x));
  }
}

template <class To, class From>
KS_FN To saturate(From x) {
  constexpr To HIGHEST = To(Bits<To>(-1) >> (To(-1) < To(0))), LOWEST = To(~HIGHEST);
  return x != x ? To(0) : x >= From(HIGHEST) ? HIGHEST : x <= From(LOWEST) ? LOWEST : To(x);
}

// The value of the stored type To that is nearest to x.
template <class To, class From>
KS_FN Compute<To> cast(From x) {
  if constexpr (SAME<Compute<To>, bool>) {
    return x != From{};
  } else if constexpr (IS_COMPLEX<To> && IS_COMPLEX<From>) {
    return {cast<decltype(To::re)>(x.re), cast<decltype(To::re)>(x.im)};
  } else if constexpr (IS_COMPLEX<To>) {
    return {cast<decltype(To::re)>(x), 0};
  } else if constexpr (IS_COMPLEX<From>) {
    return cast<To>(x.re);
  } else if constexpr (!SAME<Compute<To>, To>) {
    return widen(narrow<To>(round_to_odd(x)));
  } else if constexpr (IS_FLOAT<From> && !IS_FLOAT<To>) {
    return saturate<To>(x);
  } else {
    return To(x);
  }
}

}  // namespace ks
