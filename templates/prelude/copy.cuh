// Copies from global to shared memory that run while a thread goes on. Before sm_80, and on the host,
// they are done at once.
#pragma once

#include "prelude/vector.cuh"

namespace ks {

// Starts to copy `present` bytes, and zeros for the rest.
template <int BYTES>
KS_FN void start_copy(void* shared, const void* global, u32 present = BYTES) {
#if __CUDA_ARCH__ >= 800
  const u32 to = __cvta_generic_to_shared(shared);
  if constexpr (BYTES < 16)
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(to), "l"(global), "n"(BYTES),
                 "r"(present)
                 : "memory");
  if constexpr (BYTES == 16)
    asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(to), "l"(global), "r"(present)
                 : "memory");
#else
  using Bytes = Vector<u8, BYTES>;
  Bytes bytes = {};
  if (present == BYTES) bytes = *static_cast<const Bytes*>(global);
  for (u32 i = 0; i < present % BYTES; ++i) bytes[i] = static_cast<const u8*>(global)[i];
  *static_cast<Bytes*>(shared) = bytes;
#endif
}

// Starts a whole copy, or does nothing. Unlike an `if`, it lets a run of copies share their addresses' sums.
template <int BYTES>
KS_FN void start_copy_if(bool is_wanted, void* shared, const void* global) {
#if __CUDA_ARCH__ >= 800
#define KS_COPY(kind)                                                             \
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %3, 0; @p cp.async." kind          \
               " [%0], [%1], %2; }" ::"r"(u32(__cvta_generic_to_shared(shared))), \
               "l"(global), "n"(BYTES), "r"(u32(is_wanted))                       \
               : "memory")
  if constexpr (BYTES < 16) KS_COPY("ca.shared.global");
  if constexpr (BYTES == 16) KS_COPY("cg.shared.global.L2::128B");
#undef KS_COPY
#else
  if (is_wanted) start_copy<BYTES>(shared, global);
#endif
}

KS_FN void end_copy_group() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

template <int PENDING>
KS_FN void await_copy_groups() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
#endif
}

}  // namespace ks
