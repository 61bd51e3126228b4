// Copies matrices from any layout, and measures them on the way.
#pragma once

#include "linalg/matrix.cuh"
#include "linalg/team.cuh"
#ifndef __CUDACC_RTC__
#include "prelude/host/atomics.cuh"
#endif

namespace ks::linalg {

// A warp takes a square of SIDE. `out` may be `in`. `sizes` starts as zeros, and gets the bits of
// each item's greatest magnitude as an f64, which order as the magnitudes do.
template <class T, int SIDE>
struct Intake {
  using Team = linalg::Team<SIDE>;
  static constexpr int AHEAD = 64 / sizeof(T);

  Batch<T> in, out;
  Batch<u64> sizes;
  f64 scale;
  // 1 for only the lower triangle of a Hermitian matrix, -1 for only the upper, and 0 for everything.
  i64 side;

  KS_FN void run() const {
    const u32 down = ceil_div(in.first.rows, SIDE);
    const u32 squares = down * ceil_div(in.first.columns, SIDE);
    const u32 item = Team::in_grid() / squares;
    const u32 square = Team::in_grid() % squares;
    const i32 i = square % down * SIDE + Team::member();
    const i32 left = square / down * SIDE;
    const Line<T> from = in[item].row(i);
    const Line<T> to = out[item].row(i);
    const bool stays = from.data == to.data && scale == 1;
    Real<T> size = 0;
    for (i32 first = left; first < least(left + SIDE, from.length); first += AHEAD) {
      T values[AHEAD];
      KS_GPU_UNROLL
      for (int k = 0; k < AHEAD; ++k)
        values[k] = (i - first - k) * i32(side) >= 0 ? from.or_zero(first + k) : T{};
      KS_GPU_UNROLL
      for (int k = 0; k < AHEAD; ++k) {
        const T value = side != 0 && i == first + k ? T(re(values[k])) : values[k];
        size = greater_size(size, value);
        if (!stays || (side != 0 && (i - first - k) * i32(side) <= 0))
          to.set_if_present(first + k, times(value, scale));
      }
    }
    const u64 bits = bit_cast<u64>(f64(Team::max(size))) << 1 >> 1;
    if (Team::member() == 0 && item < in.items) atomicMax(&sizes.line(item)[0], bits);
  }
};

}  // namespace ks::linalg
