// A result that is added up over all the rows, as the gradient of a norm's gain is.
//
// Each team takes many rows in turn, and keeps its sums in registers. Another launch adds up the teams'
// shares.
#pragma once

#include "rows/tile.cuh"

namespace ks::rows {

// A row of sums for each team, one after another.
struct Shares {
  u8* address;
  i64 teams;
};

// One thread's sums.
template <class T, class Tile>
class Sums {
 public:
  KS_FN void add(int element, T term) { sums[element] = sums[element] + term; }

  // The tile is of the whole row, which has `length` elements.
  KS_FN void store(const Tile& tile, const Shares& shares, i64 team, i64 length) const {
    T* const share = reinterpret_cast<T*>(shares.address) + team * length;
    KS_UNROLL
    for (int element = 0; element < Tile::SIZE; element += PIECE) {
      if (tile.covers(element / Tile::WIDTH))
        *vector_at<PIECE>(share + tile.position(element)) = sums.pieces[element / PIECE];
    }
  }

 private:
  using Values = typename Tile::template Of<T>;
  static constexpr int PIECE = Values::PIECE;

  Values sums = {};
};

}  // namespace ks::rows
