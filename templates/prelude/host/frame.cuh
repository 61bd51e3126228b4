// What the host device tells a running kernel. runtime/src/backend/host/frame.rs has the other side.
#pragma once

#ifdef KS_CHECKED
// The checker runs one block at a time, and takes every thread-local variable for shared memory.
#define KS_PER_WORKER static
#define KS_UNWATCHED __attribute__((no_sanitize("thread")))
#else
#define KS_PER_WORKER static thread_local
#define KS_UNWATCHED
#endif

struct dim3 {
  unsigned x, y, z;
};

KS_PER_WORKER dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace ks::host {

enum class Event : unsigned { READ, WRITE, ATOMIC, MISALIGNED, BAD_INDEX };

struct Frame {
  dim3 grid, block;
  void* const* parameters;
  void* dynamic_shared;
  void* thread;
  // Suspends the thread until the lanes of `mask` have come, or the whole block if it is 0.
  // Returns the value that each lane of the warp brought; for a block, the sum of all values first.
  const unsigned long long* (*meet)(void* thread, unsigned mask, unsigned long long value, const void* site);
  void (*report)(void* thread, Event event, const void* address, unsigned long long bytes, const void* site);
};

KS_PER_WORKER const Frame* frame;

}  // namespace ks::host

#ifdef KS_CHECKED
#include "prelude/host/checked.cuh"
#endif
