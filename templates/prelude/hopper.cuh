// Hopper's tensor memory accelerator (TMA), and the steps around wgmma. A kernel that includes
// this is compiled for sm_90a, and has no other target and no host form.
#pragma once

#if !defined(__CUDA_ARCH_FEAT_SM90_ALL)
#error "this kernel is for sm_90 alone; plan again for the other target"
#endif

#include "prelude/barrier.cuh"
#include "prelude/block.cuh"

namespace ks::hopper {

// Has the TMA fetch consecutive bytes. Both addresses and the count are multiples of 16.
KS_FN void load_bytes(void* to, const void* from, u32 count, Barrier& barrier) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(
          shared_address(to)),
      "l"(from), "r"(count), "r"(shared_address(&barrier))
      : "memory");
}

// Describes [items, rows, bytes] to the TMA, and the box that it moves. Loads give zeros past the edges, and
// stores skip them.
struct alignas(64) TensorMap {
  u8 opaque[128];

  KS_FN void prefetch() const { asm volatile("prefetch.tensormap [%0];" ::"l"(this) : "memory"); }

#define KS_LOAD "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
#define KS_OPERANDS \
  "r"(shared_address(to)), "l"(this), "r"(byte), "r"(row), "r"(item), "r"(shared_address(&barrier))

  // The box lands at the same place in each of the cluster's BLOCKS. It names no cache policy, as even the
  // normal one slows a box that many blocks fetch by a tenth.
  template <int BLOCKS>
  KS_FN void load(void* to, u32 byte, u32 row, u32 item, Barrier& barrier) const {
    if constexpr (BLOCKS == 1) {
      asm volatile(KS_LOAD " [%0], [%1, {%2, %3, %4}], [%5];" ::KS_OPERANDS : "memory");
    } else {
      asm volatile(KS_LOAD ".multicast::cluster [%0], [%1, {%2, %3, %4}], [%5], %6;" ::KS_OPERANDS,
                   "h"(u16((1 << BLOCKS) - 1))
                   : "memory");
    }
  }

  // The same for a box that nobody needs again, so the L2 cache drops it before anything else.
  template <int BLOCKS>
  KS_FN void load_once(void* to, u32 byte, u32 row, u32 item, Barrier& barrier) const {
    u64 policy;
    asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy));
    if constexpr (BLOCKS == 1) {
      asm volatile(KS_LOAD ".L2::cache_hint [%0], [%1, {%2, %3, %4}], [%5], %6;" ::KS_OPERANDS, "l"(policy)
                   : "memory");
    } else {
      asm volatile(KS_LOAD
                   ".multicast::cluster.L2::cache_hint [%0], [%1, {%2, %3, %4}], [%5], %6, %7;" ::KS_OPERANDS,
                   "h"(u16((1 << BLOCKS) - 1)), "l"(policy)
                   : "memory");
    }
  }

  // Brings a box into the L2 cache. That is coherent, so another kernel may still be writing the box.
  KS_FN void prefetch(u32 byte, u32 row, u32 item) const {
    asm volatile("cp.async.bulk.prefetch.tensor.3d.L2.global [%0, {%1, %2, %3}];" ::"l"(this), "r"(byte),
                 "r"(row), "r"(item)
                 : "memory");
  }

#undef KS_OPERANDS
#undef KS_LOAD

  KS_FN void store(const void* from, u32 byte, u32 row, u32 item) const {
    asm volatile(
        "cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%0, {%1, %2, %3}], [%4];" ::"l"(this),
        "r"(byte), "r"(row), "r"(item), "r"(shared_address(from))
        : "memory");
    asm volatile("cp.async.bulk.commit_group;" ::: "memory");
  }
};

// Waits until all but this thread's latest stores have read their shared memory.
template <int PENDING>
KS_FN void await_store_reads() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(PENDING) : "memory");
}

// Makes this thread's writes to shared memory visible to the TMA.
KS_FN void publish_writes() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// Where the TMA keeps a byte of a box whose rows have ROW_BYTES, so that a column is spread over the banks.
template <u32 ROW_BYTES>
KS_FN u32 swizzle(u32 offset) {
  return offset ^ (offset >> 3 & (ROW_BYTES - 16));
}

// Describes to wgmma a tile of swizzled 128-byte rows. Adding 1 moves it on by 16 bytes.
KS_FN u64 describe(const void* tile) { return 0x4000004000000000ull | (shared_address(tile) & 0x3ffff) >> 4; }

// The same for a tile that is turned, so that each row is one column of K. Those come in boxes of 64, and
// each box has the next 64 rows of the operand.
KS_FN u64 describe_turned(const void* tile) {
  constexpr u64 BOX_BYTES = 64 * 128;
  return describe(tile) | BOX_BYTES / 16 << 16;
}

// The compiler does not know that wgmma's fence and wait guard the accumulators, so they are pinned there.
template <int COUNT>
KS_FN void pin(f32 (&accumulators)[COUNT]) {
  KS_UNROLL
  for (f32& accumulator : accumulators) asm volatile("" : "+f"(accumulator)::"memory");
}

template <class Word, int COUNT>
KS_FN void pin(Word (&operands)[COUNT]) {
  KS_UNROLL
  for (Word& operand : operands) asm volatile("" : "+r"(operand)::"memory");
}

// A barrier for the block's first THREADS.
template <int THREADS>
KS_FN void sync_first() {
  asm volatile("bar.sync 1, %0;" ::"n"(THREADS) : "memory");
}

KS_FN void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
KS_FN void end_products() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int PENDING>
KS_FN void await_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

// Sets the registers of each thread of a warpgroup. A block must not ask for more than it started with.
template <int REGISTERS, bool MORE>
KS_FN void set_registers() {
  if constexpr (MORE) asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(REGISTERS));
  if constexpr (!MORE) asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(REGISTERS));
}

}  // namespace ks::hopper
