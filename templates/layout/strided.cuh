// Elements with any strides, for a family's own kernels.
#pragma once

#include "prelude/core.cuh"

namespace ks {

// It mirrors `family::Strided`. Axis 0 is the outermost, and strides count elements.
template <class T, int RANK>
struct Strided {
  T* first;
  i64 shape[RANK];
  i64 strides[RANK];

  // The element at an index for each axis.
  template <class... Indices>
  KS_FN T& operator()(Indices... indices) const {
    static_assert(sizeof...(Indices) == RANK, "there must be an index for each axis");
    const i64 each[] = {i64(indices)...};
    i64 offset = 0;
    KS_UNROLL
    for (int axis = 0; axis < RANK; ++axis) offset += each[axis] * strides[axis];
    return first[offset];
  }
};

}  // namespace ks
