// CUDA's atomic functions.
#pragma once

namespace ks::host {

// Replaces the value at `address` by `change` of it in one step, and returns the old one.
template <class T, class Change>
KS_UNWATCHED __attribute__((noinline)) T update(T* address, Change change) {
#ifdef KS_CHECKED
  report(Event::ATOMIC, address, sizeof(T), __builtin_return_address(0));
#endif
  T old, changed;
  __atomic_load(address, &old, __ATOMIC_RELAXED);
  do {
    changed = change(old);
  } while (!__atomic_compare_exchange(address, &old, &changed, true, __ATOMIC_SEQ_CST, __ATOMIC_RELAXED));
  return old;
}

}  // namespace ks::host

#define KS_ATOMIC(name, result)                                                                       \
  template <class T, class Operand>                                                                   \
  __forceinline__ T name(T* address, Operand operand) {                                               \
    return ks::host::update(address, [x = T(operand)]([[maybe_unused]] T old) { return T(result); }); \
  }

KS_ATOMIC(atomicAdd, old + x)
KS_ATOMIC(atomicSub, old - x)
KS_ATOMIC(atomicMin, x < old ? x : old)
KS_ATOMIC(atomicMax, x > old ? x : old)
KS_ATOMIC(atomicAnd, old bitand x)
KS_ATOMIC(atomicOr, old bitor x)
KS_ATOMIC(atomicXor, old xor x)
KS_ATOMIC(atomicExch, x)
#undef KS_ATOMIC

template <class T, class Expected, class Operand>
__forceinline__ T atomicCAS(T* address, Expected expected, Operand operand) {
  return ks::host::update(address, [=](T old) { return old == T(expected) ? T(operand) : old; });
}
