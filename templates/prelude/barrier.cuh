// Barriers in shared memory that count bytes as well as arrivals. GPUs have them from sm_90 on.
#pragma once

#include "prelude/core.cuh"

namespace ks::hopper {

KS_FN u32 shared_address(const void* shared) { return __cvta_generic_to_shared(shared); }

// A phase ends when all arrivals have come, and all the bytes that they announced.
struct Barrier {
  u64 state;

  KS_FN void initialize(u32 arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(this)), "r"(arrivals)
                 : "memory");
  }

  // Waits for a phase of this parity to end. On a new barrier, 1 has ended.
  KS_FN void wait(u32 parity) {
    asm volatile(
        "{ .reg .pred p; again: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1; @!p bra again; }" ::"r"(
            shared_address(this)),
        "r"(parity)
        : "memory");
  }

  KS_FN void arrive() {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(this)) : "memory");
  }

  // The same with no branch, which would make the compiler run the wgmmas around it one at a time.
  KS_FN void arrive_if(bool is_wanted) {
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; @p mbarrier.arrive.shared::cta.b64 _, [%0]; }" ::"r"(
                     shared_address(this)),
                 "r"(u32(is_wanted))
                 : "memory");
  }

  KS_FN void arrive_expecting(u32 bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(this)),
                 "r"(bytes)
                 : "memory");
  }

  // Arrives at the same barrier of another block of the cluster.
  KS_FN void arrive_in(u32 rank) {
    asm volatile(
        "{ .reg .b32 a; mapa.shared::cluster.u32 a, %0, %1; mbarrier.arrive.shared::cluster.b64 _, [a]; }" ::
            "r"(shared_address(this)),
        "r"(rank)
        : "memory");
  }
};

KS_FN void publish_barriers() { asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory"); }

}  // namespace ks::hopper
