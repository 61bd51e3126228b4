// Elements that an op reads by index.
#pragma once

#include "layout/alarm.cuh"

namespace ks {

// What a bad index reads.
static __device__ const u64 ZEROS[2] __align__(16) = {};

template <class T, int RANK>
struct Table {
  const T* data;
  u64 shape[RANK];
  i64 strides[RANK];
  Alarm alarm;

  // It has no branch, so a thread's lookups are all on their way at once.
  template <class... Indices>
  KS_FN Compute<T> operator()(Indices... given) const {
    const u64 indices[RANK] = {u64(given)...};
    bool is_bad = false;
    u64 bad_index = indices[0];
    u64 offset = 0;
    KS_UNROLL
    for (int axis = 0; axis < RANK; ++axis) {
      bad_index = is_bad ? bad_index : indices[axis];
      is_bad |= indices[axis] >= shape[axis];
      offset += indices[axis] * strides[axis];
    }
    alarm.raise_if(is_bad, bad_index);
    return widen(*choose(is_bad, reinterpret_cast<const T*>(ZEROS), data + i64(offset)));
  }

 private:
  // Written in place, it becomes a branch around the offset's arithmetic.
  static KS_FN const T* choose(bool is_first, const T* first, const T* second) {
    return is_first ? first : second;
  }
};

}  // namespace ks
