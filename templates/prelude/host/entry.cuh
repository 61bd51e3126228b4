// The symbols that the host device looks up. It follows the kernel's text, with KS_KERNEL defined.
#pragma once

namespace ks::host {

template <class T>
KS_UNWATCHED inline T parameter(void* const* parameters, int position) {
  T value;
  memcpy(static_cast<void*>(&value), parameters[position], sizeof(T));
  return value;
}

inline dim3 unflatten(unsigned long long flat, dim3 size) {
  return {unsigned(flat % size.x), unsigned(flat / size.x % size.y), unsigned(flat / size.x / size.y)};
}

inline void advance(dim3& index, dim3 size) {
  if (++index.x < size.x) return;
  index.x = 0;
  if (++index.y < size.y) return;
  index.y = 0;
  ++index.z;
}

struct Span {
  unsigned long long first, count;
};

template <class... Parameters>
KS_UNWATCHED inline void run(Span blocks, Span threads, Parameters... parameters) {
  const dim3 grid = gridDim;
  const dim3 block = blockDim;
  const dim3 first_thread = unflatten(threads.first, block);
  for (dim3 block_index = unflatten(blocks.first, grid); blocks.count-- > 0; advance(block_index, grid)) {
    blockIdx = block_index;
    dim3 thread_index = first_thread;
    for (auto left = threads.count; left > 0; --left, advance(thread_index, block)) {
      threadIdx = thread_index;
      KS_KERNEL(parameters...);
    }
  }
}

template <class... Parameters>
KS_UNWATCHED inline void unpack_and_run(void (*)(Parameters...), Span blocks, Span threads) {
  // Braces fix the order in which the parameters are read.
  struct Call {
    KS_UNWATCHED Call(Span blocks, Span threads, Parameters... parameters) {
      run(blocks, threads, parameters...);
    }
  };
  [[maybe_unused]] int position = 0;
  Call{blocks, threads, parameter<Parameters>(frame->parameters, position++)...};
}

template <class... Parameters>
KS_UNWATCHED inline unsigned long long parameter_size(void (*)(Parameters...), unsigned long long position) {
  // No array, whose bounds a checked kernel would report on with no launch to report to.
  [[maybe_unused]] unsigned long long number = 0;
  unsigned long long size = 0;
  ((size = number++ == position ? sizeof(Parameters) : size), ...);
  return size;
}

}  // namespace ks::host

#define KS_EXPORT extern "C" __attribute__((visibility("default")))

KS_EXPORT KS_UNWATCHED void kernsmith_run(const ks::host::Frame* frame, ks::host::Span blocks,
                                          ks::host::Span threads) {
  ks::host::frame = frame;
  gridDim = frame->grid;
  blockDim = frame->block;
  ks::host::unpack_and_run(KS_KERNEL, blocks, threads);
}

// It is 0 past the last.
KS_EXPORT KS_UNWATCHED unsigned long long kernsmith_parameter_size(unsigned long long position) {
  return ks::host::parameter_size(KS_KERNEL, position);
}

#ifdef KS_COOPERATIVE
KS_EXPORT void kernsmith_cooperative() {}
#endif
