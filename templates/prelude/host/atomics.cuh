// The step that atomic functions are made of, and those that a GPU has only from CUDA.
#pragma once

#include "prelude/atomics.cuh"

namespace ks::atomic {

template <class T, class Change>
KS_UNWATCHED __attribute__((noinline)) T update(T* address, Change change) {
#ifdef KS_CHECKED
  host::report(host::Event::ATOMIC, address, sizeof(T), __builtin_return_address(0));
#endif
  T old, changed;
  __atomic_load(address, &old, __ATOMIC_RELAXED);
  do {
    changed = change(old);
  } while (!__atomic_compare_exchange(address, &old, &changed, true, __ATOMIC_SEQ_CST, __ATOMIC_RELAXED));
  return old;
}

}  // namespace ks::atomic

__forceinline__ unsigned atomicInc(unsigned* address, unsigned limit) {
  return ks::atomic::update(address, [=](unsigned old) { return old >= limit ? 0 : old + 1; });
}

__forceinline__ unsigned atomicDec(unsigned* address, unsigned limit) {
  return ks::atomic::update(address, [=](unsigned old) { return old == 0 || old > limit ? limit : old - 1; });
}
