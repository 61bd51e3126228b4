// Tells the host of an index that is out of range. The kernel must still touch no memory through it.
#pragma once

#include "prelude/core.cuh"

namespace ks {

// A member of the parameters of a kernel that reads indices from memory.
struct Alarm {
  // In the host's memory.
  struct Report {
    u64 check;
    i64 index;
  };

  Report* report;
  u64 check;

  // A report stands until the host clears it.
#ifndef __CUDACC_RTC__
  KS_UNWATCHED __attribute__((noinline)) static void raise(Report* report, u64 check, i64 index) {
    if (__atomic_load_n(&report->check, __ATOMIC_RELAXED) != 0) return;
    __atomic_store_n(&report->index, index, __ATOMIC_RELAXED);
    __atomic_store_n(&report->check, check, __ATOMIC_RELEASE);
  }
#else
  static KS_FN void raise(volatile Report* report, u64 check, i64 index) {
    if (report->check != 0) return;
    report->index = index;
    __threadfence_system();
    report->check = check;
  }
#endif

  KS_FN void raise(i64 index) const { raise(report, check, index); }

  // The same with no branch, and no code at all for an index that is known to be good. One store writes the
  // whole report.
  KS_FN void raise_if(bool is_bad, i64 index) const {
#ifdef __CUDACC_RTC__
    asm volatile(
        "{ .reg .pred p; .reg .u64 standing; setp.ne.u32 p, %0, 0; @p ld.volatile.global.u64 standing, [%1];"
        "@p setp.eq.u64 p, standing, 0; @p st.volatile.global.v2.u64 [%1], {%2, %3}; }" ::"r"(u32(is_bad)),
        "l"(report), "l"(check), "l"(index));
#else
    if (is_bad) raise(index);
#endif
  }
};

}  // namespace ks
