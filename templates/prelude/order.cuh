// The lesser and the greater of two numbers, neither of which is NaN.
#pragma once

#include "prelude/core.cuh"

namespace ks {

template <class T>
constexpr KS_FN T least(T a, T b) {
  return a < b ? a : b;
}

template <class T>
constexpr KS_FN T greatest(T a, T b) {
  return a > b ? a : b;
}

}  // namespace ks
