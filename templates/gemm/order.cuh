// Which tiles a product has, and the order in which they are made.
#pragma once

#include "gemm/codes.cuh"

namespace ks::gemm {

// A place in the output.
struct Cell {
  u32 row, column;
};

// What stands for a row of zeros among those that are picked.
constexpr u32 PADDING = u32(-1);
// Picked rows are counted in runs of this many, as they are gathered.
constexpr u32 COUNTED_ROWS = 128;

// How many rows warps have taken to gather, and how many they have done. A count for each run follows it.
struct GatheringProgress {
  u32 taken, done;

  KS_FN u32* of_run(u32 row) { return reinterpret_cast<u32*>(this + 1) + row / COUNTED_ROWS; }
};

// The rows of the tiles that are in flight together.
constexpr u32 BAND_ROWS = 2048;

// A tile. Its item has `rows` rows, which stop before `end`.
struct Place {
  u32 item;
  Cell corner;
  u32 rows, end;
  // The items of the operands that make it.
  u32 a_item = item, b_item = item;
};

// How many tiles lie across the output. An Axis can take its place, and divides faster by a run-time size.
struct TileCount {
  u32 size;

  KS_FN u32 divide(u32 number) const { return number / size; }
};

// Which of `down` by `across` tiles has a number. They go down a band of rows before they go across, so that
// those in flight share operands in the L2 cache.
template <u32 HEIGHT, class Count>
KS_FN Cell in_bands(u32 number, u32 down, const Count& across) {
  constexpr u32 BAND = BAND_ROWS / HEIGHT;
  const u32 first = across.divide(number / BAND) * BAND;
  const u32 height = least(BAND, down - first);
  const u32 i = number - first * across.size;
  return {first + i % height, i / height};
}

// A launch's rows are one of the next three. Each is cut into slabs, which are rows of tiles.

// The same rows of every item of a batch. They start at a multiple of 128 rows, and end at one or with the
// output.
struct Window {
  static constexpr bool GROUPED = false;
  u32 first, rows, m, items;

  template <u32 HEIGHT>
  KS_FN u32 slabs() const {
    return items * ((rows + HEIGHT - 1) / HEIGHT);
  }

  template <u32 HEIGHT, u32 WIDTH, class Count>
  KS_FN Place place(u32 number, const Count& across) const {
    const u32 down = (rows + HEIGHT - 1) / HEIGHT;
    const u32 item_tiles = down * across.size;
    const Cell tile = in_bands<HEIGHT>(number % item_tiles, down, across);
    return {number / item_tiles, {first + tile.row * HEIGHT, tile.column * WIDTH}, m, first + rows};
  }
};

// The same for a batch of several axes, along which the operands may be broadcast, or lie in any order.
struct Batches : Window {
  // The innermost comes first. A step along it passes so many items of each operand.
  struct Axis {
    u32 size, a_items, b_items;
  };
  Axis axes[6];
  u32 rank;

  template <u32 HEIGHT, u32 WIDTH, class Count>
  KS_FN Place place(u32 number, const Count& across) const {
    Place place = Window::place<HEIGHT, WIDTH>(number, across);
    place.a_item = place.b_item = 0;
    KS_ROLLED
    for (u32 i = 0, outer = place.item; i < rank; outer /= axes[i++].size) {
      place.a_item += outer % axes[i].size * axes[i].a_items;
      place.b_item += outer % axes[i].size * axes[i].b_items;
    }
    return place;
  }
};

// Each item of B has its own rows of one A and one output. ListSlabs of routing.cuh fills the list.
struct Groups {
  static constexpr bool GROUPED = true;
  struct alignas(16) Slab {
    u32 item, first, rows, end;
  };
  u32* count;
  Slab* list;
  u32 m, items;

  template <u32>
  KS_FN u32 slabs() const {
    return *count;
  }

  template <u32 HEIGHT, u32 WIDTH, class Count>
  KS_FN Place place(u32 number, const Count& across) const {
    const Cell tile = in_bands<HEIGHT>(number, *count, across);
    const Slab slab = list[tile.row];
    return {slab.item, {slab.first, tile.column * WIDTH}, slab.rows, slab.end};
  }
};

}  // namespace ks::gemm
