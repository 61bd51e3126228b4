// Walks the elements in the output's order, a vector at a time.
#pragma once

#include "layout/operand.cuh"

namespace ks {

template <class Op, int THREADS, int WIDTH, int UNROLL, bool RAGGED>
struct Sweep {
  static_assert(THREADS >= 2 * WIDTH, "one block covers the elements outside whole vectors");

  // `head` elements come before the first aligned vector.
  template <class Space, class Index, class... Operands>
  static KS_FN void run(const Space& space, Index head, const Operands&... operands) {
    const Index end = head + ((space.count - head) & -WIDTH);
    const Index first = head + (Index(blockIdx.x) * (THREADS * UNROLL) + Index(threadIdx.x)) * WIDTH;
    if (first < end) move_vectors(space, first, end, Held<Operands, WIDTH, UNROLL, RAGGED>(operands)...);

    if constexpr (WIDTH > 1) {
      const Index stray = Index(threadIdx.x) < head ? Index(threadIdx.x) : end + (Index(threadIdx.x) - head);
      if (blockIdx.x == 0 && stray < space.count) {
        move_vectors<1, 1>(space, stray, space.count, Held<Operands, 1, 1>(operands)...);
      }
    }
  }

 private:
  template <int LANES = WIDTH, int COUNT = UNROLL, class Space, class Index, class... Helds>
  static KS_FN void move_vectors(const Space& space, Index first, Index end, Helds... held) {
    constexpr int STEP = THREADS * LANES;
    Point<Index, Space::RANK> points[COUNT];
    KS_UNROLL
    for (int i = 0; i < COUNT; ++i) {
      // Past the end a thread loads its first vector again, which spares the loads a branch.
      points[i] = space.locate(first + i * STEP < end ? first + i * STEP : first);
      (held.vectors[i].start_load(held.operand, space, points[i]), ...);
    }
    KS_UNROLL
    for (int i = 0; i < COUNT; ++i) {
      (held.vectors[i].finish_load(held.operand, space, points[i]), ...);
      KS_UNROLL
      for (int lane = 0; lane < LANES; ++lane) Op::apply(held.vectors[i].values[lane]...);
    }
    KS_UNROLL
    for (int i = 0; i < COUNT; ++i) {
      if (first + i * STEP < end) (held.vectors[i].store(held.operand, points[i]), ...);
    }
  }
};

}  // namespace ks
