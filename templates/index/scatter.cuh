// Combines each element of a source into the target's that its index picks. A bad index changes nothing.
//
// A Combine has a static `apply(total, element)` on the types that they compute in, unless it is Replace.
// In every kernel the target has a stride of 0 along the picked axis.
#pragma once

#include "index/picks.cuh"
#include "prelude/atomics.cuh"

#ifndef __CUDACC_RTC__
#include "prelude/host/atomics.cuh"
#endif

namespace ks::index {

struct Replace {};

// The running results for a vector of the target. They are rounded once, when they are stored.
template <class Combine, class T, int WIDTH>
struct Totals {
  Compute<T> lanes[WIDTH];

  KS_FN Totals(const Vector<T, WIDTH>& stored) {
    KS_UNROLL
    for (int lane = 0; lane < WIDTH; ++lane) lanes[lane] = widen(stored[lane]);
  }

  template <class Elements>
  KS_FN void take(const Elements& elements) {
    KS_UNROLL
    for (int lane = 0; lane < WIDTH; ++lane) lanes[lane] = Combine::apply(lanes[lane], widen(elements[lane]));
  }

  KS_FN Vector<T, WIDTH> stored() const {
    Vector<T, WIDTH> stored;
    KS_UNROLL
    for (int lane = 0; lane < WIDTH; ++lane) stored[lane] = narrow<T>(lanes[lane]);
    return stored;
  }
};

// Each element goes straight to its target, which others may share only if IS_ATOMIC.
template <class Combine, int THREADS, int WIDTH, bool IS_ATOMIC>
struct Direct {
  template <class Space, class Target, class Source, class Indices>
  static KS_FN void run(const Space& space, const Picked& picked, const Target& target, const Source& source,
                        const Indices& indices) {
    using T = typename Target::T;
    using Index = typename Space::Index;
    const Index number = Index(blockIdx.x) * THREADS + Index(threadIdx.x);
    if (number >= space.count) return;
    const auto point = space.locate(number);
    const auto elements = load<WIDTH>(source, point);
    const auto given = load<1>(indices, point)[0];
    const u64 position = picked.position(given);
    if (!picked.has(position)) return picked.alarm.raise(given);

    const i64 along = i64(position) * picked.stride;
    const auto combined = [&](const Vector<T, WIDTH>& old) {
      if constexpr (SAME<Combine, Replace>) {
        return elements;
      } else {
        Totals<Combine, T, WIDTH> totals(old);
        totals.take(elements);
        return totals.stored();
      }
    };
    if constexpr (!IS_ATOMIC) {
      store<WIDTH>(target, point, along, combined(load<WIDTH>(target, point, along)));
    } else if constexpr (is_addition()) {
      atomic::add(target.data + (target.offset(point) + along), elements[0]);
    } else {
      atomic::change_whole(target.data + (target.offset(point) + along),
                           [&](T old) { return combined({{old}})[0]; });
    }
  }

 private:
  static constexpr KS_FN bool is_addition() {
    if constexpr (SAME<Combine, Replace>) {
      return false;
    } else {
      return Combine::IS_ADDITION;
    }
  }
};

// How far the operands of Sorted step along the picked axis, where they too have a stride of 0.
struct Steps {
  // The size of that axis in the source.
  i64 count;
  i64 of_source, of_indices, of_sorted;
};

// The positions have been sorted, so those that are equal make a run, in the order of the source. The thread
// at one end of a run does all of it.
template <class Combine, int THREADS, int WIDTH>
struct Sorted {
  // The elements that a long run loads at once.
  static constexpr int BATCH = 4;

  // `order` says where in the source each sorted position came from, and `counter` counts along the axis.
  template <class Space, class Target, class Source, class Indices, class Positions, class Order,
            class Counter>
  static KS_FN void run(const Space& space, const Picked& picked, const Steps& steps, const Target& target,
                        const Source& source, const Indices& indices, const Positions& positions,
                        const Order& order, const Counter& counter) {
    using Index = typename Space::Index;
    const Index number = Index(blockIdx.x) * THREADS + Index(threadIdx.x);
    if (number >= space.count) return;
    const auto point = space.locate(number);
    const auto position_at = [&](i64 n) { return load<1>(positions, point, n * steps.of_sorted)[0]; };
    const auto origin_at = [&](i64 n) { return load<1>(order, point, n * steps.of_sorted)[0]; };
    const auto elements_at = [&](i64 n) {
      return load<WIDTH>(source, point, origin_at(n) * steps.of_source);
    };

    const i64 own = load<1>(counter, point)[0];
    const auto position = position_at(own);
    const auto is_in_run = [&](i64 n) { return 0 <= n && n < steps.count && position_at(n) == position; };
    const bool starts_run = !is_in_run(own - 1);
    const bool ends_run = !is_in_run(own + 1);
    if (!picked.has(position)) {
      if (starts_run) picked.alarm.raise(load<1>(indices, point, origin_at(own) * steps.of_indices)[0]);
      return;
    }

    const i64 along = i64(position) * picked.stride;
    if constexpr (SAME<Combine, Replace>) {
      if (ends_run) store<WIDTH>(target, point, along, elements_at(own));
    } else if (starts_run) {
      const auto first = elements_at(own);
      Totals<Combine, typename Target::T, WIDTH> totals(load<WIDTH>(target, point, along));
      totals.take(first);
      i64 next = own + 1;
      for (; !ends_run && is_in_run(next + BATCH - 1); next += BATCH) {
        Vector<typename Source::T, WIDTH> batch[BATCH];
        KS_UNROLL
        for (int n = 0; n < BATCH; ++n) batch[n] = elements_at(next + n);
        KS_UNROLL
        for (int n = 0; n < BATCH; ++n) totals.take(batch[n]);
      }
      KS_ROLLED
      for (; !ends_run && is_in_run(next); ++next) totals.take(elements_at(next));
      store<WIDTH>(target, point, along, totals.stored());
    }
  }
};

}  // namespace ks::index
