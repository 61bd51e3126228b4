// The order of a sort, as unsigned integers, and what all its kernels are given.
//
// A kernel works on a Line, which entry.cu.tera writes: one row, with `value(n)` and `position(n)` to read
// its n-th element and where that first stood, and `write(n, value, position)`.
#pragma once

#include "layout/nested.cuh"
#include "prelude/block.cuh"

namespace ks {

template <int EXPONENT, int MANTISSA>
struct Narrow;

namespace sort {

constexpr u32 DIGIT_BITS = 8;
constexpr u32 DIGITS = 1 << DIGIT_BITS;

struct Pass {
  // For each row, digit and tile, a count or an offset.
  void* counts;
  // How many elements of a row are written. A selection writes as many of each tile.
  i64 kept;
  u32 tiles;
  // The bits of the keys that count.
  u32 first_bit, end_bit;
  u32 is_descending;
};

// The greatest magnitude of a float that is not NaN.
template <class T>
constexpr KS_FN Bits<T> greatest_number() {
  if constexpr (SAME<T, f64>) return 0x7ff0000000000000;
  if constexpr (SAME<T, f32>) return 0x7f800000;
  if constexpr (SAME<T, Narrow<8, 7>>) return 0x7f80;
  if constexpr (SAME<T, Narrow<5, 10>>) return 0x7c00;
  if constexpr (SAME<T, Narrow<5, 2>>) return 0x7c;
  if constexpr (SAME<T, Narrow<4, 3>>) return 0x7e;
  return 0;
}

// Keys rise along the sorted row. The two zeros have one key, and NaN has the last, in either direction.
template <class T>
KS_FN Bits<T> key_of(T value, bool is_descending) {
  using Key = Bits<T>;
  constexpr Key ALL = Key(-1), SIGN = Key(ALL ^ ALL >> 1);
  const Key bits = bit_cast<Key>(value);
  const Key flip = is_descending ? ALL : 0;
  if constexpr (SAME<T, Flag>) {
    return Key(bits != 0) ^ flip;
  } else if constexpr (greatest_number<T>() == 0) {
    return bits ^ (ONE_OF<T, i8, i16, i32, i64> ? SIGN : 0) ^ flip;
  } else {
    const Key magnitude = bits & ~SIGN;
    const Key rising = bits & SIGN ? SIGN - magnitude : SIGN + magnitude;
    return magnitude > greatest_number<T>() ? ALL : Key(rising ^ flip);
  }
}

template <class Key>
KS_FN u32 digit_of(Key key, u32 first_bit) {
  return key >> first_bit & (DIGITS - 1);
}

}  // namespace sort
}  // namespace ks
