// Quantises a row op's result while it is still in registers. The codes and scales are those that convert.cuh
// would make of the stored result.
#pragma once

#include "gemm/convert.cuh"

namespace ks::gemm {

// For any scaling whose scales follow from one row, given the tensor scale.
template <class Source, class Out, Scaling S, bool FLOOR>
struct QuantizeResult {
  static constexpr int RUN = 8;
  using Code = typename Out::Code;
  using Cap = Ceiling<Code, S, Source>;
  using Values = Run<Source, RUN>;
  Out codes;
  Scales<S> scales;
  Factor given;
  f32* kept;

  // `number` counts the rows of the whole batch. If it returns false, the pass is over.
  template <class Team, class Tile, class Stored>
  KS_FN bool take(Team& team, const Tile& tile, u32 round, u32 number, const Stored& stored) const {
    static_assert(Tile::WIDTH == RUN);
    const u32 item = number / codes.rows;
    const u32 row = number % codes.rows;
    Values runs[Tile::COUNT];
    memcpy(runs, &stored, sizeof(runs));

    const f32 tensor_scale = HAS_TENSOR_SCALE ? given.of(item) : 1;
    if (HAS_TENSOR_SCALE && __builtin_expect(tensor_scale > Cap::safe_scale(), false)) {
      KS_UNROLL
      for (Values& run : runs) cap(run, Cap(tensor_scale));
    }

    // Each vector's block. A row of one block may lie in fewer lanes than a block does, and in all their
    // vectors.
    f32 largest[Tile::COUNT];
    Magnitude of_row{0};
    KS_UNROLL
    for (int vector = 0; vector < Tile::COUNT; ++vector) {
      largest[vector] = amax(runs[vector]);
      of_row.largest = amax(of_row.largest, largest[vector]);
    }
    const bool is_one_block = S == Scaling::ROW || (HAS_BLOCKS && Team::IS_SHORT && scales.blocks == 1);
    if (is_one_block && !team.fold(round, of_row, Magnitude{0})) return false;

    KS_UNROLL
    for (int vector = 0; vector < Tile::COUNT; ++vector) {
      const f32 of_block =
          is_one_block || !HAS_BLOCKS ? of_row.largest : amax_of_lanes<BLOCK<S> / RUN>(largest[vector]);
      if (tile.covers(vector))
        quantize(runs[vector], of_block, tensor_scale, item, row, tile.position(vector * RUN));
    }
    return true;
  }

 private:
  static constexpr bool HAS_BLOCKS = S != Scaling::SCALAR && S != Scaling::ROW;
  static constexpr bool HAS_TENSOR_SCALE = S == Scaling::SCALAR || S == Scaling::NV;

  struct Magnitude {
    f32 largest;
    static KS_FN Magnitude combine(Magnitude a, Magnitude b) { return {amax(a.largest, b.largest)}; }
  };

  KS_FN void quantize(Values run, f32 largest, f32 tensor_scale, u32 item, u32 row, u32 column) const {
    if constexpr (HAS_TENSOR_SCALE) {
      if (kept && row == 0 && column == 0) kept[item] = tensor_scale;
    }
    if constexpr (S == Scaling::MX) {
      if (__builtin_expect(largest > Cap().bound, false)) cap(run, Cap());
    }
    const auto write = [&](auto reduce) {
      codes.store(item, row, column, encode_run<Code, RUN>([&](int n) { return reduce(decode(run, n)); }));
    };
    if constexpr (S == Scaling::SCALAR) {
      const Divisor divisor(tensor_scale);
      write([&](Pair x) { return under_scalar_scale(x, divisor); });
    } else {
      const BlockScale<Code, S, FLOOR> scale(largest, tensor_scale);
      write([&](Pair x) { return scale.reduce(x); });
      if (HAS_BLOCKS ? column % BLOCK<S> == 0 : column == 0) keep(item, row, column / BLOCK<S>, scale.stored);
    }
  }

  // A row's last block zeroes the padding after it, and the rows take turns at the lines of padding.
  KS_FN void keep(u32 item, u32 row, u32 block, typename Scales<S>::Stored stored) const {
    *scales.entry(item, row, block) = stored;
    if constexpr (TILED<S>) {
      const u32 end = block + 1 == scales.blocks ? scales.padded_blocks() : block + 1;
      KS_ROLLED
      for (u32 line = row; line < scales.padded_lines(); line += scales.lines) {
        KS_ROLLED
        for (u32 other = block + (line == row); other < end; ++other) *scales.entry(item, line, other) = 0;
      }
    }
  }
};

}  // namespace ks::gemm
