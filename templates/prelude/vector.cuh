// Moves up to 16 bytes in one access.
#pragma once

#include "prelude/core.cuh"

namespace ks {

template <class T, int WIDTH>
struct Vector {
  T lanes[WIDTH];

  KS_FN T& operator[](int lane) { return lanes[lane]; }
  KS_FN const T& operator[](int lane) const { return lanes[lane]; }
};

// Raw bytes, in the form that the compiler moves with one instruction.
template <int BYTES>
struct alignas(BYTES) Chunk {
  static_assert(BYTES <= 16 && (BYTES & (BYTES - 1)) == 0);
  using Word = typename UnsignedOf<(BYTES < 4 ? BYTES : 4)>::Type;
  Word words[BYTES / sizeof(Word)];
};

template <int BYTES>
KS_FN Chunk<BYTES>* chunk_at(const void* address) {
  return static_cast<Chunk<BYTES>*>(const_cast<void*>(address));
}

// `from` must be aligned to the whole vector, unless that is one element and AS_CHUNK is off.
template <int WIDTH, bool AS_CHUNK = (WIDTH > 1), class T>
KS_FN Vector<T, WIDTH> load_vector(const T* from) {
  if constexpr (!AS_CHUNK) {
    static_assert(WIDTH == 1);
    return {*from};
  } else {
    const auto chunk = *chunk_at<WIDTH * sizeof(T)>(from);
    return bit_cast<Vector<T, WIDTH>>(chunk);
  }
}

template <int WIDTH, bool AS_CHUNK = (WIDTH > 1), class T>
KS_FN void store_vector(T* to, const Vector<T, WIDTH>& vector) {
  if constexpr (!AS_CHUNK) {
    static_assert(WIDTH == 1);
    *to = vector[0];
  } else {
    *chunk_at<WIDTH * sizeof(T)>(to) = bit_cast<Chunk<WIDTH * sizeof(T)>>(vector);
  }
}

// The chunk that starts `skip` bytes into `low` and runs on into `high`. It moves whole words by selection,
// because indexing with `skip` would put them in local memory.
template <int BYTES>
KS_FN Chunk<BYTES> splice(Chunk<BYTES> low, Chunk<BYTES> high, u32 skip) {
  static_assert(BYTES >= 4);
  constexpr int WORDS = BYTES / 4;
  u32 words[2 * WORDS];
  KS_UNROLL
  for (int i = 0; i < WORDS; ++i) words[i] = low.words[i], words[WORDS + i] = high.words[i];
  KS_UNROLL
  for (int step = WORDS / 2; step > 0; step /= 2) {
    KS_UNROLL
    for (int i = 0; i < WORDS + step; ++i) words[i] = skip & (4 * step) ? words[i + step] : words[i];
  }
  KS_UNROLL
  for (int i = 0; i < WORDS; ++i) low.words[i] = __funnelshift_r(words[i], words[i + 1], 8 * skip);
  return low;
}

}  // namespace ks
