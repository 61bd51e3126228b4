// How one thread moves a vector of an operand between memory and its registers.
#pragma once

#include "layout/space.cuh"
#include "prelude/vector.cuh"

namespace ks {

enum class Role { READ, WRITE, UPDATE };

// codegen/src/layout/access.rs says when each applies.
enum class Access { UNIFORM, DENSE, ALIGNED, SHIFTED, SPLAT, STRIDED, GATHER, TRANSPOSED, STAGED };

// In place of a pointer: one value for all elements.
template <class T>
struct Uniform {
  T value;
  KS_FN T operator[](i64) const { return value; }
  KS_FN void operator+=(i64) {}
};

// In place of a pointer: the element's own position.
struct Counter {
  i64 start;
  KS_FN u64 operator[](i64 offset) const { return start + offset; }
  KS_FN void operator+=(i64 offset) { start += offset; }
};

template <class Element, Role OPERAND_ROLE, Access OPERAND_ACCESS, class Space, class Data = Element*>
struct Operand {
  using T = Element;
  static constexpr Role ROLE = OPERAND_ROLE;
  static constexpr Access ACCESS = OPERAND_ACCESS;

  Data data;
  typename Space::Index strides[Space::RANK];

  template <class Point>
  KS_FN auto offset(const Point& point) const {
    return ACCESS == Access::DENSE ? point.flat : point.offset(strides);
  }
};

// WIDTH neighbours along axis 0. In a RAGGED space they may run over the end of a row, or of the space.
//
// Loading takes two steps, so that a thread can start all its loads before it waits for any.
template <class Operand, int WIDTH, bool RAGGED>
struct Lanes {
  using T = typename Operand::T;
  static constexpr Access ACCESS = WIDTH == 1 && sizeof(T) < 16 ? Access::STRIDED : Operand::ACCESS;
  static constexpr bool WIDE = ACCESS == Access::DENSE || ACCESS == Access::ALIGNED;
  static constexpr int WORDS = (WIDTH * sizeof(T) + 3) / 4;

  Vector<T, WIDTH> values;
  Vector<u32, WORDS> low, high;

  template <class Space, class Point>
  KS_FN void start_load(const Operand& operand, const Space& space, const Point& first) {
    [[maybe_unused]] const auto offset = operand.offset(first);
    if constexpr (Operand::ROLE == Role::WRITE) {
      return;
    } else if constexpr (WIDE) {
      values = *vector_at<WIDTH>(operand.data + offset);
    } else if constexpr (ACCESS == Access::SHIFTED) {
      const u32 skip = misalignment(operand, first);
      const auto* const aligned =
          reinterpret_cast<decltype(low)*>(reinterpret_cast<char*>(operand.data + offset) - skip);
      if (clear_of_row_ends(space, first)) {
        low = aligned[0];
        high = aligned[1];
      }
    } else if constexpr (ACCESS == Access::GATHER) {
      gather(operand, space, first);
    } else if constexpr (ACCESS == Access::STRIDED && RAGGED && WIDTH > 1) {
      straddle(operand, space, first);
    } else {
      const auto step = ACCESS == Access::STRIDED ? operand.strides[0] : 0;
      KS_UNROLL
      for (int lane = 0; lane < WIDTH; ++lane) values[lane] = operand.data[offset + lane * step];
    }
  }

  template <class Space, class Point>
  KS_FN void finish_load(const Operand& operand, const Space& space, const Point& first) {
    if constexpr (ACCESS == Access::SHIFTED) {
      if (clear_of_row_ends(space, first)) {
        values = bit_cast<Vector<T, WIDTH>>(splice(low, high, misalignment(operand, first)));
      } else {
        straddle(operand, space, first);
      }
    } else if constexpr (ACCESS == Access::SPLAT && RAGGED) {
      const auto in_row = space.axes[0].size - first.coordinates[0];
      if (in_row < WIDTH) {
        const T next = operand.data[operand.offset(locate_lane(space, first, WIDTH - 1))];
        KS_UNROLL
        for (int lane = 1; lane < WIDTH; ++lane) values[lane] = lane < in_row ? values[0] : next;
      }
    }
  }

  template <class Point>
  KS_FN void store(const Operand& operand, const Point& first) const {
    if constexpr (Operand::ROLE == Role::READ) {
      return;
    } else if constexpr (WIDE) {
      *vector_at<WIDTH>(operand.data + operand.offset(first)) = values;
    } else {
      static_assert(WIDTH == 1);
      operand.data[operand.offset(first)] = values[0];
    }
  }

 private:
  template <class Point>
  static KS_FN u32 misalignment(const Operand& operand, const Point& first) {
    return reinterpret_cast<u64>(operand.data + operand.offset(first)) % sizeof(low);
  }

  // Whether the aligned vectors around the vector hold only elements of its own row.
  template <class Space, class Point>
  static KS_FN bool clear_of_row_ends(const Space& space, const Point& first) {
    return first.coordinates[0] >= WIDTH && first.coordinates[0] + 2 * WIDTH <= space.axes[0].size;
  }

  // Lanes past the end of the space stand for its last element.
  template <class Space, class Point>
  static KS_FN Point locate_lane(const Space& space, const Point& first, int lane) {
    return space.locate(first.flat + lane < space.count ? first.flat + lane : space.count - 1);
  }

  // For rows of at least WIDTH, so that a vector is in at most two.
  template <class Space, class Point>
  KS_FN void straddle(const Operand& operand, const Space& space, const Point& first) {
    const auto step = ACCESS == Access::SHIFTED ? 1 : operand.strides[0];
    const auto in_row = space.axes[0].size - first.coordinates[0];
    const auto from_first = operand.offset(first);
    const auto from_last = operand.offset(locate_lane(space, first, WIDTH - 1)) - (WIDTH - 1) * step;
    KS_UNROLL
    for (int lane = 0; lane < WIDTH; ++lane) {
      values[lane] = operand.data[(lane < in_row ? from_first : from_last) + lane * step];
    }
  }

  template <class Space, class Point>
  KS_FN void gather(const Operand& operand, const Space& space, const Point& first) {
    KS_UNROLL
    for (int lane = 0; lane < WIDTH; ++lane)
      values[lane] = operand.data[operand.offset(locate_lane(space, first, lane))];
  }
};

// An operand, with registers for COUNT of its vectors.
template <class Operand, int WIDTH, int COUNT, bool RAGGED = false>
struct Held {
  const Operand& operand;
  Lanes<Operand, WIDTH, RAGGED> vectors[COUNT];

  KS_FN Held(const Operand& operand) : operand(operand) {}
};

}  // namespace ks
