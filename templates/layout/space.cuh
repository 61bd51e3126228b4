// The index space that a kernel walks. Axis 0 is the fastest.
#pragma once

#include "prelude/core.cuh"

namespace ks {

// A size, and the constants that divide by it with one multiplication.
template <class Index>
struct Axis {
  Index size;
  Bits<Index> multiplier, shift;

  KS_FN Index divide(Index flat) const {
    if constexpr (sizeof(Index) == 4) {
      return (__umulhi(flat, multiplier) + flat) >> shift;
    } else {
      return (__umul64hi(flat, multiplier) + flat) >> shift;
    }
  }
};

// One element of a space, by number and by coordinates.
template <class Index, int RANK>
struct Point {
  Index flat, coordinates[RANK];

  KS_FN Index offset(const Index (&strides)[RANK]) const {
    Index offset = 0;
    KS_UNROLL
    for (int axis = 0; axis < RANK; ++axis) offset += coordinates[axis] * strides[axis];
    return offset;
  }
};

template <class IndexType, int AXES>
struct Space {
  using Index = IndexType;
  static constexpr int RANK = AXES;

  Index count;
  Axis<Index> axes[RANK];

  KS_FN Point<Index, RANK> locate(Index flat) const {
    Point<Index, RANK> point{flat};
    KS_UNROLL
    for (int axis = 0; axis < RANK - 1; ++axis) {
      const Index outer = axes[axis].divide(flat);
      point.coordinates[axis] = flat - outer * axes[axis].size;
      flat = outer;
    }
    point.coordinates[RANK - 1] = flat;
    return point;
  }
};

}  // namespace ks
