// A warp's 16 x 8 x 8 product on f64 tensor cores, which keep full precision. 32-bit types are widened.
#pragma once

#include "linalg/team.cuh"

namespace ks::linalg {

// Lane 4 g + t has the numbers 2 t and 2 t + 1 along one axis, and g along the other.
KS_FN i32 lane_group() { return lane() / 4; }
KS_FN i32 lane_pair() { return lane() % 4 * 2; }

// Of an 8 x 8 right factor: rows 2 t and 2 t + 1 of column g.
template <class W>
struct alignas(16) Pair {
  W at[2];
};

// Of a 16 x 8 left factor or product: columns 2 t and 2 t + 1 of rows g and g + 8. The instruction numbers
// the inner axis otherwise, but alike in both factors, so a product serves as the next left factor.
template <class W>
struct Fragment {
  Pair<W> half[2];
};

template <class W>
KS_FN Pair<W> conjugated(Pair<W> pair) {
  return {conj(pair.at[0]), conj(pair.at[1])};
}

template <class W>
KS_FN Pair<W> negated(Pair<W> pair) {
  return {-pair.at[0], -pair.at[1]};
}

#if __CUDA_ARCH__ >= 800
KS_FN void multiply(Fragment<f64>& d, const Fragment<f64>& a, Pair<f64> b) {
#if __CUDA_ARCH__ >= 900
  asm volatile(
      "mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64"
      " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+d"(d.half[0].at[0]), "+d"(d.half[0].at[1]), "+d"(d.half[1].at[0]), "+d"(d.half[1].at[1])
      : "d"(a.half[0].at[0]), "d"(a.half[1].at[0]), "d"(a.half[0].at[1]), "d"(a.half[1].at[1]), "d"(b.at[0]),
        "d"(b.at[1]));
#else
  KS_UNROLL
  for (int i = 0; i < 4; ++i) {
    asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
                 : "+d"(d.half[i % 2].at[0]), "+d"(d.half[i % 2].at[1])
                 : "d"(a.half[i % 2].at[i / 2]), "d"(b.at[i / 2]));
  }
#endif
}

KS_FN void multiply(Fragment<c64>& d, const Fragment<c64>& a, Pair<c64> b) {
  const auto part = [](const Fragment<c64>& x, f64 c64::* of) {
    return Fragment<f64>{x.half[0].at[0].*of, x.half[0].at[1].*of, x.half[1].at[0].*of, x.half[1].at[1].*of};
  };
  Fragment<f64> d_re = part(d, &c64::re);
  Fragment<f64> d_im = part(d, &c64::im);
  multiply(d_re, part(a, &c64::re), {b.at[0].re, b.at[1].re});
  multiply(d_im, part(a, &c64::re), {b.at[0].im, b.at[1].im});
  multiply(d_re, part(a, &c64::im), {-b.at[0].im, -b.at[1].im});
  multiply(d_im, part(a, &c64::im), {b.at[0].re, b.at[1].re});
  KS_UNROLL
  for (int i = 0; i < 4; ++i)
    d.half[i / 2].at[i % 2] = {d_re.half[i / 2].at[i % 2], d_im.half[i / 2].at[i % 2]};
}
#else
// The host, and GPUs before sm_80.
template <class W>
__noinline__ void multiply(Fragment<W>& d, const Fragment<W>& a, Pair<W> b) {
  struct Factors {
    Fragment<W> a;
    Pair<W> b;
  };
  const Lanes<Factors> lanes{{a, b}};
  for (int t = 0; t < 4; ++t) {
    const Fragment<W> rows = lanes[4 * lane_group() + t].a;
    for (int j = 0; j < 2; ++j) {
      const Pair<W> column = lanes[4 * (lane_pair() + j) + t].b;
      for (int i = 0; i < 4; ++i)
        d.half[i / 2].at[j] = mul_add(rows.half[i / 2].at[i % 2], column.at[i % 2], d.half[i / 2].at[j]);
    }
  }
}
#endif

// An 8 x 8 right factor in shared memory, swizzled so that neither it nor its transpose has bank conflicts.
template <class W>
struct Square {
  alignas(16) W elements[64];

  KS_FN W& operator()(u32 row, u32 column) { return elements[(8 * column + row) ^ (2 * (column & 6))]; }

  KS_FN Pair<W> factor() { return reinterpret_cast<Pair<W>&>((*this)(lane_pair(), lane_group())); }
  KS_FN Pair<W> transposed() {
    return {(*this)(lane_group(), lane_pair()), (*this)(lane_group(), lane_pair() + 1)};
  }
};

}  // namespace ks::linalg
