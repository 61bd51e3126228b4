// The stretch of a row that one block holds.
#pragma once

#include "prelude/atomics.cuh"
#include "prelude/integer.cuh"
#include "sort/keys.cuh"

#ifndef __CUDACC_RTC__
#include "prelude/host/atomics.cuh"
#endif

namespace ks::sort {

KS_FN u32 lane() { return threadIdx.x % WARP_SIZE; }
KS_FN u32 warp() { return threadIdx.x / WARP_SIZE; }

// How many of these lanes come before this one.
KS_FN u32 lanes_before(u32 lanes) { return integer::count_ones(lanes & ((1u << lane()) - 1)); }

// The sum over this lane and those before it.
KS_FN u32 sum_so_far(u32 own) {
  KS_UNROLL
  for (u32 distance = 1; distance < WARP_SIZE; distance *= 2) {
    const u32 earlier = __shfl_up_sync(WHOLE_WARP, own, distance);
    own += lane() >= distance ? earlier : 0;
  }
  return own;
}

// Each warp has a run of the tile, and its lanes take turns along that, with ITEMS elements each.
template <class Line, u32 WARPS, u32 ITEMS>
struct Tile {
  using Value = typename Line::Value;
  using Index = typename Line::Index;
  using Key = Bits<Value>;
  static constexpr u32 THREADS = WARPS * WARP_SIZE, SIZE = THREADS * ITEMS;

  const i64 row;
  const u32 number;
  const Line line;
  const Index first;
  const u32 count;
  Value values[ITEMS];

  template <class LineOf>
  KS_FN Tile(LineOf line_of, Index length, const Pass& pass)
      : row(blockIdx.x / pass.tiles),
        number(blockIdx.x % pass.tiles),
        line(line_of(row)),
        first(Index(number) * SIZE),
        count(length - first < SIZE ? length - first : SIZE) {
    KS_UNROLL
    for (u32 item = 0; item < ITEMS; ++item) values[item] = line.value(nearest(item));
  }

  static KS_FN u32 place(u32 item) { return (warp() * ITEMS + item) * WARP_SIZE + lane(); }

  KS_FN bool has(u32 item) const { return place(item) < count; }

  // Past the row's end a thread reads the last element, which spares the loads a branch.
  KS_FN Index nearest(u32 item) const { return first + (has(item) ? place(item) : count - 1); }

  static KS_FN void synchronize() {
    if constexpr (WARPS == 1) {
      __syncwarp();
    } else {
      __syncthreads();
    }
  }

  // The sum over the warps before this one, of what each one's last lane has.
  static KS_FN u32 sum_of_earlier_warps(u32 own) {
    u32 sum = 0;
    if constexpr (WARPS > 1) {
      __shared__ u32 totals[WARPS];
      if (lane() == WARP_SIZE - 1) totals[warp()] = own;
      __syncthreads();
      KS_UNROLL
      for (u32 other = 0; other < WARPS - 1; ++other) sum += other < warp() ? totals[other] : 0;
    }
    return sum;
  }

  // Counts the digits at `first_bit` of the keys that are wanted.
  template <class IsWanted>
  KS_FN void count_digits(u32 (&counts)[DIGITS], const Key (&keys)[ITEMS], u32 first_bit,
                          IsWanted is_wanted) const {
    for (u32 digit = threadIdx.x; digit < DIGITS; digit += THREADS) counts[digit] = 0;
    synchronize();
    KS_UNROLL
    for (u32 item = 0; item < ITEMS; ++item) {
      if (has(item) && is_wanted(keys[item])) atomic::add(&counts[digit_of(keys[item], first_bit)], 1u);
    }
    synchronize();
  }

  KS_FN void find_keys(Key (&keys)[ITEMS], const Pass& pass) const {
    KS_UNROLL
    for (u32 item = 0; item < ITEMS; ++item) keys[item] = key_of(values[item], pass.is_descending);
  }
};

}  // namespace ks::sort
