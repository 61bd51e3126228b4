// How an operand of direct.cuh reaches shared memory: as it is stored, or decoded to f32 on its way.
#pragma once

#include "gemm/weights.cuh"
#include "prelude/copy.cuh"

namespace ks::gemm {

// A line is the 128 bytes of a row that a warp takes at a step, in pieces of 16.
constexpr u32 PIECES = 8;

// One round of ROWS rows: a line for each of the block's SLICES. Rows past the operand's end hold anything,
// as they only make what is outside the output.
template <class Element, int ROWS, u32 SLICES, int THREADS>
class Lines {
 public:
  static constexpr u32 LENGTH = 16 / sizeof(Element), ROUND_K = SLICES * PIECES * LENGTH;
  using Piece = Vector<Element, LENGTH>;

  // Unit `number` of a line, if that is cut into Units. `row` is under 8, and `first` is a multiple of that.
  template <class Unit>
  KS_FN Unit read(u32 slice, int first, u32 row, u32 number) const {
    constexpr u32 UNITS = sizeof(Piece) / sizeof(Unit);
    const Piece* const own = &pieces[slice][row][twisted(row, number / UNITS)];
    return reinterpret_cast<const Unit*>(own + first * int(PIECES))[number % UNITS];
  }

  // Starts to copy the rows from `first` on, up to `end`. A round that is not WHOLE gets zeros after the last
  // column.
  template <bool WHOLE>
  KS_FN void fetch(const Floats<Element, Scaling::NONE>& operand, u32 item, u32 first, u32 end, u32 round) {
    constexpr u32 ACROSS = SLICES * PIECES, DOWN = THREADS / ACROSS;
    static_assert(THREADS % ACROSS == 0 && ROWS % DOWN == 0);
    const u32 number = threadIdx.x % ACROSS;
    const u32 row = threadIdx.x / ACROSS;
    const u32 column = round * ROUND_K + number * LENGTH;
    const int rows_left = int(end - first) - int(row);
    const u8* from = operand.row_at(item, first + row) + u64(column) * sizeof(Element);
    if constexpr (WHOLE) {
      KS_UNROLL
      for (int below = 0; below < ROWS; below += DOWN, from += DOWN * operand.row_stride)
        start_copy_if<16>(below < rows_left, &at(row + below % 8, number) + below / 8 * 8 * PIECES, from);
    } else if (round * ROUND_K < operand.columns) {
      const int present = operand.columns - column;
      KS_ROLLED
      for (int below = 0; below < least(ROWS, rows_left); below += DOWN, from += DOWN * operand.row_stride) {
        Piece& to = at(row + below, number);
        if (present >= int(LENGTH)) {
          start_copy<16>(&to, from);
          continue;
        }
        KS_ROLLED
        for (int i = 0; i < int(LENGTH); ++i)
          to[i] = i < present ? reinterpret_cast<const Element*>(from)[i] : 0;
      }
    }
  }

  // The same for any other format.
  template <bool WHOLE, class Operand>
  KS_FN void fetch(const Operand& operand, u32 item, u32 first, u32 end, u32 round) {
    constexpr u32 ACROSS = ROUND_K / OCTET, DOWN = THREADS / ACROSS;
    const u32 octet = threadIdx.x % ACROSS;
    const u32 column = round * ROUND_K + octet * OCTET;
#pragma unroll 4
    for (u32 row = threadIdx.x / ACROSS; row < ROWS; row += DOWN) {
      const bool is_inside = column < operand.columns && first + row < end;
      const Octet values = is_inside ? operand.octet(item, first + row, column) : Octet{};
      at(row, 2 * octet) = {values[0], values[1], values[2], values[3]};
      at(row, 2 * octet + 1) = {values[4], values[5], values[6], values[7]};
    }
  }

 private:
  Piece pieces[SLICES][ROWS][PIECES];

  // One piece of 8 rows covers the banks, and so do two neighbouring pieces of 4.
  static KS_FN u32 twisted(u32 row, u32 number) { return number ^ (row % 4 * 2 + row / 4 % 2); }

  // `number` counts through the slices.
  KS_FN Piece& at(u32 row, u32 number) { return pieces[number / PIECES][row][twisted(row, number % PIECES)]; }
};

}  // namespace ks::gemm
