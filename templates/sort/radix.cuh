// A stable radix sort, from the least digit up.
//
// A row of one tile stays on the chip for all its digits. A longer one takes three steps for each: Count,
// a scan of those counts, and Distribute.
#pragma once

#include "sort/tile.cuh"

namespace ks::sort {

// The lanes that have this one's digit.
KS_FN u32 peers_of(u32 digit) {
#ifdef __CUDACC_RTC__
  // `match.any` takes a step for each digit that the warp has, and these votes are faster.
  u32 peers = WHOLE_WARP;
  KS_UNROLL
  for (u32 bit = 0; bit < DIGIT_BITS; ++bit) {
    const bool is_set = digit >> bit & 1;
    peers &= __ballot_sync(WHOLE_WARP, is_set) ^ (is_set ? 0 : WHOLE_WARP);
  }
  return peers;
#else
  return __match_any_sync(WHOLE_WARP, digit);
#endif
}

// A tile's elements in shared memory, in the order of one digit.
template <class Line, u32 WARPS, u32 ITEMS>
struct Ordered {
  using Source = Tile<Line, WARPS, ITEMS>;
  using Position = typename Line::Position;

  typename Line::Value values[Source::SIZE];
  Position positions[Source::SIZE];
  // Where each warp's elements of each digit start.
  u32 starts[WARPS][DIGITS];

  KS_FN void fill(const Source& tile, const Position (&own_positions)[ITEMS], u32 first_bit,
                  const Pass& pass) {
    u32* const counts = starts[warp()];
    for (u32 digit = lane(); digit < DIGITS; digit += WARP_SIZE) counts[digit] = 0;
    __syncwarp();

    // Each is a rank among the warp's elements of one digit, and then that digit. What the row lacks goes
    // last.
    u32 ranks[ITEMS];
    KS_UNROLL
    for (u32 item = 0; item < ITEMS; ++item) {
      const u32 digit =
          tile.has(item) ? digit_of(key_of(tile.values[item], pass.is_descending), first_bit) : DIGITS - 1;
      const u32 peers = peers_of(digit);
      const u32 rank = counts[digit] + lanes_before(peers);
      __syncwarp();
      if (peers >> lane() == 1) counts[digit] = rank + 1;
      __syncwarp();
      ranks[item] = rank << DIGIT_BITS | digit;
    }
    Source::synchronize();
    scan_counts();
    Source::synchronize();

    KS_UNROLL
    for (u32 item = 0; item < ITEMS; ++item) {
      const u32 place = counts[ranks[item] % DIGITS] + ranks[item] / DIGITS;
      values[place] = tile.values[item];
      positions[place] = own_positions[item];
    }
    Source::synchronize();
  }

 private:
  // Turns counts into starts, digit by digit and within a digit warp by warp.
  KS_FN void scan_counts() {
    constexpr u32 EACH = DIGITS / WARP_SIZE;
    const auto entry = [&](u32 n) -> u32& {
      const u32 number = threadIdx.x * EACH + n;
      return starts[number % WARPS][number / WARPS];
    };
    u32 counts[EACH];
    u32 total = 0;
    KS_UNROLL
    for (u32 n = 0; n < EACH; ++n) {
      counts[n] = entry(n);
      total += counts[n];
    }
    const u32 end_in_warp = sum_so_far(total);
    u32 start = Source::sum_of_earlier_warps(end_in_warp) + end_in_warp - total;
    KS_UNROLL
    for (u32 n = 0; n < EACH; ++n) {
      entry(n) = start;
      start += counts[n];
    }
  }
};

template <u32 WARPS, u32 ITEMS>
struct OnChip {
  template <class LineOf, class Index>
  static KS_FN void run(LineOf line_of, i64, Index length, const Pass& pass) {
    using Line = decltype(line_of(0));
    __shared__ Ordered<Line, WARPS, ITEMS> ordered;
    Tile<Line, WARPS, ITEMS> tile(line_of, length, pass);
    typename Line::Position positions[ITEMS];
    KS_UNROLL
    for (u32 item = 0; item < ITEMS; ++item) positions[item] = tile.line.position(tile.nearest(item));

    KS_ROLLED
    for (u32 first_bit = 0; first_bit < pass.end_bit; first_bit += DIGIT_BITS) {
      ordered.fill(tile, positions, first_bit, pass);
      KS_UNROLL
      for (u32 item = 0; item < ITEMS; ++item) {
        tile.values[item] = ordered.values[tile.place(item)];
        positions[item] = ordered.positions[tile.place(item)];
      }
    }
    KS_UNROLL
    for (u32 item = 0; item < ITEMS; ++item) {
      if (tile.place(item) < pass.kept) tile.line.write(tile.place(item), tile.values[item], positions[item]);
    }
  }
};

// A tile's entry of the counts for one digit.
template <class Count, class Tile>
KS_FN Count& count_of(const Tile& tile, u32 digit, const Pass& pass) {
  return static_cast<Count*>(pass.counts)[(tile.row * DIGITS + digit) * pass.tiles + tile.number];
}

template <u32 WARPS, u32 ITEMS>
struct Count {
  template <class LineOf, class Index>
  static KS_FN void run(LineOf line_of, i64, Index length, const Pass& pass) {
    using Line = decltype(line_of(0));
    __shared__ u32 counts[DIGITS];
    const Tile<Line, WARPS, ITEMS> tile(line_of, length, pass);
    Bits<typename Line::Value> keys[ITEMS];
    tile.find_keys(keys, pass);
    tile.count_digits(counts, keys, pass.first_bit, [](auto) { return true; });
    for (u32 digit = threadIdx.x; digit < DIGITS; digit += tile.THREADS)
      count_of<typename Line::Position>(tile, digit, pass) = counts[digit];
  }
};

// Ordering a tile first makes each digit's stores neighbours.
template <u32 WARPS, u32 ITEMS>
struct Distribute {
  template <class LineOf, class Index>
  static KS_FN void run(LineOf line_of, i64, Index length, const Pass& pass) {
    using Line = decltype(line_of(0));
    using Position = typename Line::Position;
    __shared__ Ordered<Line, WARPS, ITEMS> ordered;
    // From an element's place in the tile to its place in the row.
    __shared__ Position shifts[DIGITS];
    const Tile<Line, WARPS, ITEMS> tile(line_of, length, pass);
    static_assert(tile.THREADS == DIGITS, "a thread for each digit");
    const Position start_in_row = count_of<Position>(tile, threadIdx.x, pass);
    Position positions[ITEMS];
    KS_UNROLL
    for (u32 item = 0; item < ITEMS; ++item) positions[item] = tile.line.position(tile.nearest(item));

    ordered.fill(tile, positions, pass.first_bit, pass);
    shifts[threadIdx.x] = start_in_row - ordered.starts[0][threadIdx.x];
    __syncthreads();
    KS_UNROLL
    for (u32 item = 0; item < ITEMS; ++item) {
      const u32 place = item * tile.THREADS + threadIdx.x;
      const auto value = ordered.values[place];
      const Position target = shifts[digit_of(key_of(value, pass.is_descending), pass.first_bit)] + place;
      if (place < tile.count && target < Position(pass.kept))
        tile.line.write(target, value, ordered.positions[place]);
    }
  }
};

}  // namespace ks::sort
