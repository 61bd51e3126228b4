// Keeps the elements of each tile that would come first, in the order that they have.
#pragma once

#include "sort/tile.cuh"

namespace ks::sort {

template <u32 WARPS, u32 ITEMS>
struct Select {
  template <class LineOf, class Index>
  static KS_FN void run(LineOf line_of, i64, Index length, const Pass& pass) {
    using Line = decltype(line_of(0));
    using Key = Bits<typename Line::Value>;
    const Tile<Line, WARPS, ITEMS> tile(line_of, length, pass);
    Key keys[ITEMS];
    tile.find_keys(keys, pass);
    const Cut<Key> cut = find_cut(tile, keys, pass.kept < tile.count ? pass.kept : tile.count);

    // Each element adds to one of two counts, which share a word.
    constexpr u32 AHEAD = 1, TIED = 1 << 16;
    static_assert(tile.SIZE < TIED);
    u32 kinds[ITEMS];
    u32 own = 0;
    KS_UNROLL
    for (u32 item = 0; item < ITEMS; ++item) {
      const Key prefix = keys[item] & cut.mask;
      kinds[item] = !tile.has(item) || prefix > cut.prefix ? 0 : prefix < cut.prefix ? AHEAD : TIED;
      own += kinds[item];
    }
    u32 earlier = tile.sum_of_earlier_warps(sum_so_far(own));

    KS_UNROLL
    for (u32 item = 0; item < ITEMS; ++item) {
      if (!__any_sync(WHOLE_WARP, kinds[item] != 0)) continue;
      const u32 ahead = __ballot_sync(WHOLE_WARP, kinds[item] == AHEAD);
      const u32 tied = __ballot_sync(WHOLE_WARP, kinds[item] == TIED);
      const u32 ties_before = earlier / TIED + lanes_before(tied);
      const u32 place =
          earlier % TIED + lanes_before(ahead) + (ties_before < cut.ties ? ties_before : cut.ties);
      if (kinds[item] == AHEAD || (kinds[item] == TIED && ties_before < cut.ties)) {
        const Index target = tile.number * Index(pass.kept) + place;
        tile.line.write(target, tile.values[item], tile.line.position(tile.nearest(item)));
      }
      earlier += integer::count_ones(ahead) * AHEAD + integer::count_ones(tied) * TIED;
    }
  }

 private:
  // It keeps the keys whose bits in `mask` are below `prefix`, and the first `ties` of those with that very
  // prefix.
  template <class Key>
  struct Cut {
    Key prefix, mask;
    u32 ties;
  };

  // The digit that has the last element that is kept.
  struct Bin {
    u32 digit, before, count;
  };

  // Radix selection, from the greatest digit down, until all that are tied are kept.
  template <class Tile, class Key>
  static KS_FN Cut<Key> find_cut(const Tile& tile, const Key (&keys)[ITEMS], u32 kept) {
    __shared__ u32 counts[DIGITS];
    __shared__ Bin last;
    Cut<Key> cut{0, 0, kept};
    KS_ROLLED
    for (int first_bit = 8 * sizeof(Key) - DIGIT_BITS; first_bit >= 0; first_bit -= DIGIT_BITS) {
      tile.count_digits(counts, keys, first_bit, [&](Key key) { return (key & cut.mask) == cut.prefix; });
      if (warp() == 0) find_bin(counts, cut.ties, last);
      tile.synchronize();
      cut.prefix |= Key(last.digit) << first_bit;
      cut.mask |= Key(DIGITS - 1) << first_bit;
      cut.ties -= last.before;
      if (cut.ties == last.count) break;
    }
    return cut;
  }

  static KS_FN void find_bin(const u32 (&counts)[DIGITS], u32 kept, Bin& found) {
    constexpr u32 EACH = DIGITS / WARP_SIZE;
    u32 own[EACH];
    u32 total = 0;
    KS_UNROLL
    for (u32 n = 0; n < EACH; ++n) {
      own[n] = counts[lane() * EACH + n];
      total += own[n];
    }
    u32 before = sum_so_far(total) - total;
    KS_UNROLL
    for (u32 n = 0; n < EACH; ++n) {
      if (before < kept && kept <= before + own[n]) found = {lane() * EACH + n, before, own[n]};
      before += own[n];
    }
  }
};

}  // namespace ks::sort
