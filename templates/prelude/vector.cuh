// Moves up to 16 bytes in one access.
#pragma once

#include "prelude/core.cuh"

namespace ks {

// One instruction moves it if it has 1, 2, 4, 8 or 16 bytes, so then it is aligned to its size.
template <class T, int WIDTH>
struct alignas(16 % (WIDTH * sizeof(T)) == 0 ? WIDTH * sizeof(T) : alignof(T)) Vector {
  T lanes[WIDTH];

  KS_FN T& operator[](int lane) { return lanes[lane]; }
  KS_FN const T& operator[](int lane) const { return lanes[lane]; }
};

// The elements from `first` on, which must be aligned to the whole vector.
template <int WIDTH, class T>
KS_FN Vector<T, WIDTH>* vector_at(T* first) {
  return reinterpret_cast<Vector<T, WIDTH>*>(first);
}

template <int WIDTH, class T>
KS_FN const Vector<T, WIDTH>* vector_at(const T* first) {
  return reinterpret_cast<const Vector<T, WIDTH>*>(first);
}

// The words that start `skip` bytes into `low` and run on into `high`. It moves whole words by selection,
// because indexing with `skip` would put them in local memory.
template <int WORDS>
KS_FN Vector<u32, WORDS> splice(Vector<u32, WORDS> low, Vector<u32, WORDS> high, u32 skip) {
  u32 words[2 * WORDS];
  KS_UNROLL
  for (int i = 0; i < WORDS; ++i) words[i] = low[i], words[WORDS + i] = high[i];
  KS_UNROLL
  for (int step = WORDS / 2; step > 0; step /= 2) {
    KS_UNROLL
    for (int i = 0; i < WORDS + step; ++i) words[i] = skip & (4 * step) ? words[i + step] : words[i];
  }
  KS_UNROLL
  for (int i = 0; i < WORDS; ++i) low[i] = __funnelshift_r(words[i], words[i + 1], 8 * skip);
  return low;
}

}  // namespace ks
