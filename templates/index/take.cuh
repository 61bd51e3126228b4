// Reads each element of the output from where its index says. A bad index gives zeros.
#pragma once

#include "index/picks.cuh"

namespace ks::index {

template <int THREADS, int WIDTH, int UNROLL>
struct Take {
  // `source` has a stride of 0 along the picked axis.
  template <class Space, class Out, class Source, class Indices>
  static KS_FN void run(const Space& space, const Picked& picked, const Out& out, const Source& source,
                        const Indices& indices) {
    using Index = typename Space::Index;
    const Index first = Index(blockIdx.x) * (THREADS * UNROLL) + Index(threadIdx.x);
    if (first >= space.count) return;

    Point<Index, Space::RANK> points[UNROLL];
    typename Indices::T given[UNROLL];
    KS_UNROLL
    for (int i = 0; i < UNROLL; ++i) {
      // Past the end a thread loads its first vector again, which spares the loads a branch.
      points[i] = space.locate(first + i * THREADS < space.count ? first + i * THREADS : first);
      given[i] = load<1>(indices, points[i])[0];
    }
    Vector<typename Out::T, WIDTH> vectors[UNROLL] = {};
    KS_UNROLL
    for (int i = 0; i < UNROLL; ++i) {
      const u64 position = picked.position(given[i]);
      if (picked.has(position)) vectors[i] = load<WIDTH>(source, points[i], i64(position) * picked.stride);
    }
    KS_UNROLL
    for (int i = 0; i < UNROLL; ++i) {
      picked.alarm.raise_if(!picked.has(picked.position(given[i])), given[i]);
      if (first + i * THREADS < space.count) store<WIDTH>(out, points[i], 0, vectors[i]);
    }
  }
};

}  // namespace ks::index
