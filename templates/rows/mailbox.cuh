// How the blocks of a cluster give each other their states.
//
// A cluster's own barrier would make each block wait for all its stores to memory. So a block writes into its
// peers' shared memory by `st.async`, and each waits until it has the bytes that it expects.
#pragma once

#include "prelude/barrier.cuh"
#include "prelude/block.cuh"

namespace ks::rows {

// Deliveries are numbered. A block must not start one until all its threads have finished with the last.
class Mailbox {
 public:
  // Every thread calls it.
  static KS_FN void open() {
    if (threadIdx.x < BARRIERS) {
      barrier(threadIdx.x).initialize(1);
      hopper::publish_barriers();
    }
    asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory");
  }

  // Every thread calls it before the first delivery.
  static KS_FN void await_peers() { asm volatile("barrier.cluster.wait;" ::: "memory"); }

  // One thread says how much this block is to get.
  static KS_FN void expect(u32 delivery, u32 bytes) { barrier(delivery).arrive_expecting(bytes); }

  // Writes to the `cell` of the block `rank`.
  template <class Cell>
  static KS_FN void send(u32 delivery, u32 rank, Cell* cell, Cell value) {
    u32 words[sizeof(Cell) / sizeof(u32)];
    static_assert(sizeof(words) == sizeof(Cell));
    memcpy(words, &value, sizeof(Cell));
    u32 address = address_in(rank, cell);
    KS_UNROLL
    for (const u32 word : words) {
      send_word(address, word, address_in(rank, &barrier(delivery)));
      address += sizeof(word);
    }
  }

  static KS_FN void receive(u32 delivery) { barrier(delivery).wait(delivery / BARRIERS % 2); }

 private:
  // A peer may be one delivery ahead, but not two, as it needs this block's part of each.
  static constexpr u32 BARRIERS = 2;

  static KS_FN hopper::Barrier& barrier(u32 delivery) {
    __shared__ hopper::Barrier barriers[BARRIERS];
    return barriers[delivery % BARRIERS];
  }

  static KS_FN u32 address_in(u32 rank, const void* shared) {
    u32 address = hopper::shared_address(shared);
    asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
    return address;
  }

  static KS_FN void send_word(u32 address, u32 word, u32 barrier) {
    asm volatile(
#if 100 * __CUDACC_VER_MAJOR__ + __CUDACC_VER_MINOR__ >= 1201
        "st.async.shared::cluster.mbarrier::complete_tx::bytes.u32 [%0], %1, [%2];"
#else
        // NVRTC 12.0 lacks that instruction.
        "st.shared::cluster.u32 [%0], %1; fence.acq_rel.cluster;"
        "mbarrier.complete_tx.relaxed.cluster.shared::cluster.b64 [%2], 4;"
#endif
        :
        : "r"(address), "r"(word), "r"(barrier)
        : "memory");
  }
};

}  // namespace ks::rows
