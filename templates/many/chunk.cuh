// One launch over lists of contiguous tensors, whose addresses and sizes are the kernel's parameters.
//
// The tensors count as lying one after another, each from a multiple of the chunk that a block takes.
#pragma once

#include "layout/operand.cuh"

namespace ks::many {

// Where each tensor ends in that count.
template <int CAPACITY>
struct Ends {
  u32 count;
  u32 ends[CAPACITY];
};

template <class T, int CAPACITY>
struct List {
  T items[CAPACITY];
};

// A block's share of one tensor. Each thread has UNROLL vectors of it.
template <u32 THREADS, int WIDTH, int UNROLL>
class Chunk {
 public:
  static constexpr u32 SIZE = THREADS * WIDTH * UNROLL;

  template <class Ends>
  KS_FN Chunk(const Ends& list) {
    const u32 start = blockIdx.x * SIZE;
    u32 last = list.count - 1;
    while (tensor < last) {
      const u32 middle = (tensor + last) / 2;
      if (list.ends[middle] > start) {
        last = middle;
      } else {
        tensor = middle + 1;
      }
    }
    first = start - (tensor == 0 ? 0 : (list.ends[tensor - 1] + SIZE - 1) / SIZE * SIZE);
    left = list.ends[tensor] - start;
  }

  // An operand that has a tensor for each of the list's.
  template <class T, Role ROLE>
  struct Listed {
    T* data;
    Vector<T, WIDTH> vectors[UNROLL];

    KS_FN bool is_aligned() const { return reinterpret_cast<u64>(data) % (WIDTH * sizeof(T)) == 0; }
    KS_FN T& element(u32 n) { return data[n]; }
    KS_FN T& lane(int i, int lane) { return vectors[i][lane]; }
    KS_FN void load(int i) {
      if constexpr (ROLE != Role::WRITE) vectors[i] = *vector_at<WIDTH>(data + place(i));
    }
    KS_FN void store(int i) const {
      if constexpr (ROLE != Role::READ) *vector_at<WIDTH>(data + place(i)) = vectors[i];
    }
  };

  // One value for all elements.
  template <class T>
  struct Shared {
    T value;

    KS_FN bool is_aligned() const { return true; }
    KS_FN T& element(u32) { return value; }
    KS_FN T& lane(int, int) { return value; }
    KS_FN void load(int) {}
    KS_FN void store(int) const {}
  };

  // Each element's index.
  struct Numbers : Shared<u64> {
    u64 first;

    KS_FN u64& element(u32 n) { return this->value = first + n; }
    KS_FN u64& lane(int i, int lane) { return element(place(i) + lane); }
  };

  template <class T, int CAPACITY>
  KS_FN T own(const List<T, CAPACITY>& list) const {
    return list.items[tensor];
  }

  template <Role ROLE, class T>
  KS_FN Listed<T, ROLE> listed(T* start) const {
    Listed<T, ROLE> listed;
    listed.data = start + first;
    return listed;
  }

  template <class T>
  KS_FN Shared<T> shared(const T& value) const {
    return {value};
  }

  KS_FN Numbers numbers(u64 of_tensor) const { return {{}, of_tensor + first}; }

  // Visits this thread's elements, in an order that does not depend on the operands' addresses.
  template <class Visit, class... Operands>
  KS_FN void each(Visit visit, Operands... operands) const {
    if (left < SIZE || !(operands.is_aligned() && ...)) {
      KS_ROLLED
      for (int i = 0; i < UNROLL; ++i) {
        KS_ROLLED
        for (u32 n = place(i); n < place(i) + WIDTH && n < left; ++n) visit(operands.element(n)...);
      }
      return;
    }
    KS_UNROLL
    for (int i = 0; i < UNROLL; ++i) (operands.load(i), ...);
    KS_UNROLL
    for (int i = 0; i < UNROLL; ++i) {
      KS_UNROLL
      for (int lane = 0; lane < WIDTH; ++lane) visit(operands.lane(i, lane)...);
      (operands.store(i), ...);
    }
  }

 private:
  u32 tensor = 0;
  // The tensor's elements before this chunk, and from its start on.
  u32 first, left;

  static KS_FN u32 place(int i) { return (i * THREADS + threadIdx.x) * WIDTH; }
};

}  // namespace ks::many
