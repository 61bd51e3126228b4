// An operand of a kernel that walks two spaces, one inside the other.
#pragma once

#include "layout/operand.cuh"

namespace ks {

// An operand over the inner space, with its strides over the outer one.
template <class InnerOperand, class Outer>
struct Nested {
  using Inner = InnerOperand;
  Inner inner;
  typename Outer::Index outer_strides[Outer::RANK];

  template <class Point>
  KS_FN Inner at(const Point& outer) const {
    Inner moved = inner;
    moved.data += outer.offset(outer_strides);
    return moved;
  }
};

}  // namespace ks
