// The hooks that -fsanitize=thread,bounds,alignment calls. No sanitizer runtime is linked: each hook
// hands what it saw to the host device's checker.
#pragma once

namespace ks::host {

KS_UNWATCHED inline void report(Event event, const void* address, unsigned long long bytes,
                                const void* site) {
  frame->report(frame->thread, event, address, bytes, site);
}

// What -fsanitize=alignment says of the type that was accessed.
struct Mismatch {
  const void *file, *line_and_column, *type;
  unsigned char log2_alignment;
};

}  // namespace ks::host

#define KS_HOOK(name, event, bytes, ...)                                                   \
  extern "C" KS_UNWATCHED __attribute__((noinline)) void name(__VA_ARGS__) noexcept {      \
    ks::host::report(ks::host::Event::event, address, bytes, __builtin_return_address(0)); \
  }

#define KS_SIZED_HOOKS(bytes)                                       \
  KS_HOOK(__tsan_read##bytes, READ, bytes, void* address)           \
  KS_HOOK(__tsan_write##bytes, WRITE, bytes, void* address)         \
  KS_HOOK(__tsan_unaligned_read##bytes, READ, bytes, void* address) \
  KS_HOOK(__tsan_unaligned_write##bytes, WRITE, bytes, void* address)

KS_SIZED_HOOKS(1)
KS_SIZED_HOOKS(2)
KS_SIZED_HOOKS(4)
KS_SIZED_HOOKS(8)
KS_SIZED_HOOKS(16)
KS_HOOK(__tsan_read_range, READ, bytes, void* address, long bytes)
KS_HOOK(__tsan_write_range, WRITE, bytes, void* address, long bytes)
KS_HOOK(__ubsan_handle_out_of_bounds, BAD_INDEX, 0, void*, void* address)
KS_HOOK(__ubsan_handle_type_mismatch_v1, MISALIGNED,
        1 << static_cast<ks::host::Mismatch*>(type)->log2_alignment, void* type, void* address)

extern "C" KS_UNWATCHED void __tsan_init() noexcept {}
extern "C" KS_UNWATCHED void __tsan_func_entry(void*) noexcept {}
extern "C" KS_UNWATCHED void __tsan_func_exit(void*) noexcept {}
