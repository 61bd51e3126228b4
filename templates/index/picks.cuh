// What the kernels that take and scatter share. They walk a space of vectors of WIDTH neighbours.
#pragma once

#include "layout/alarm.cuh"
#include "layout/operand.cuh"

namespace ks::index {

// The axis that indices pick along.
struct Picked {
  i64 size, stride;
  Alarm alarm;

  // A negative index counts from the end. A bad one gives a position that the axis lacks.
  template <class Given>
  KS_FN u64 position(Given index) const {
    return ONE_OF<Given, i8, i16, i32, i64> && i64(index) < 0 ? u64(index) + size : u64(index);
  }

  KS_FN bool has(u64 position) const { return position < u64(size); }
};

// The vector that starts `further` elements on from an operand's element at `point`.
template <int WIDTH, class Operand, class Point>
KS_FN Vector<typename Operand::T, WIDTH> load(const Operand& operand, const Point& point, i64 further = 0) {
  if constexpr (WIDTH == 1) {
    return {{operand.data[operand.offset(point) + further]}};
  } else {
    return *vector_at<WIDTH>(operand.data + (operand.offset(point) + further));
  }
}

template <int WIDTH, class Operand, class Point>
KS_FN void store(const Operand& operand, const Point& point, i64 further,
                 const Vector<typename Operand::T, WIDTH>& values) {
  if constexpr (WIDTH == 1) {
    operand.data[operand.offset(point) + further] = values[0];
  } else {
    *vector_at<WIDTH>(operand.data + (operand.offset(point) + further)) = values;
  }
}

}  // namespace ks::index
