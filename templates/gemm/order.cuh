// The order in which a product's tiles are made.
#pragma once

#include "gemm/codes.cuh"

namespace ks::gemm {

// A place in the output.
struct Cell {
  u32 row, column;
};

struct Place {
  u32 item;
  Cell corner;
};

// The rows that one launch makes. They start at a whole tile, and end at one or with the output.
struct Window {
  u32 first, rows;
};

// Tiles go down a band of rows before they go across, so that those in flight share operands in the L2 cache.
template <u32 HEIGHT, u32 WIDTH>
KS_FN Place place_tile(u32 number, u32 down, u32 across) {
  constexpr u32 BAND = 2048 / HEIGHT;
  const u32 item = number / (down * across), within = number % (down * across);
  const u32 first = within / (BAND * across) * BAND, height = least(BAND, down - first),
            i = within % (BAND * across);
  return {item, {(first + i % height) * HEIGHT, i / height * WIDTH}};
}

}  // namespace ks::gemm
