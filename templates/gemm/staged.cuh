// How an operand of portable.cuh reaches shared memory, and from there the registers of a warp.
//
// A warp takes 64 of K at a step, and a lane a run of 16 of those. That is not the order that mma.sync gives
// its lanes, but both operands have it alike, and it keeps each run within one block of any scaling.
#pragma once

#include "gemm/mma.cuh"
#include "gemm/weights.cuh"
#include "prelude/copy.cuh"

namespace ks::gemm {

constexpr u32 STEP = 64;

// One round of ROWS rows: a step for each of the block's SLICES. Rows past the operand's end hold anything,
// as they only make what is outside the output.
template <class Operand, class Math, int ROWS, u32 SLICES, int THREADS>
struct alignas(16) Staged {
  using Code = typename Operand::Code;
  static constexpr Scaling S = Operand::SCALING;
  static constexpr bool SCALED = TILED<S> || STEPPED<S>;
  static constexpr u32 RUN_BYTES = sizeof(Run<Code, 16>);
  static constexpr u32 PIECE = RUN_BYTES < 16 ? RUN_BYTES : 16;
  static constexpr u32 PIECES = RUN_BYTES / PIECE;
  // f16 has three bits more than bf16, so where the math must be bf16 it is split in two.
  static constexpr int PARTS = SAME<Code, f16> && SAME<Math, bf16> ? 2 : 1;
  using Piece = Vector<u32, PIECE / 4>;

  static constexpr u32 STEP_BYTES = 4 * RUN_BYTES, ROW_BYTES = SLICES * STEP_BYTES;

  u8 codes[ROWS * ROW_BYTES];
  // For each step and row, the word that holds its scales. The size keeps the next codes on a line of 128
  // bytes.
  u32 scales[SCALED ? (SLICES * ROWS + 31) / 32 * 32 : 32];

  // Where a row's byte is in `codes`. The rows that a warp loads at once are twisted onto different banks.
  static KS_FN u32 place(u32 row, u32 byte) {
    constexpr u32 LINE = least(ROW_BYTES, 128u);
    const u32 twist = PIECES > 1 ? row % 2 * 16 : row * LINE / 128 * STEP_BYTES % LINE;
    return row * ROW_BYTES + (byte ^ twist);
  }

  // A thread's part in fetching every round: one 16-byte chunk of some rows, and a few words of scales.
  struct Fetcher {
    static constexpr int CHUNKS = ROW_BYTES / 16, ROW_STEP = THREADS / CHUNKS;
    static constexpr int WORDS = (SLICES * ROWS + THREADS - 1) / THREADS;
    static_assert(THREADS % CHUNKS == 0 && ROW_STEP % 4 == 0, "a thread's rows must have one twist");
    const Operand& operand;
    const u8* first_chunk;
    const typename Scales<S>::Stored* lines[WORDS];
    int rows_left;

    KS_FN Fetcher(const Operand& operand, u32 item, u32 first_row, u32 end) : operand(operand) {
      const u32 row = threadIdx.x / CHUNKS;
      first_chunk =
          operand.data + item * operand.item_stride + (first_row + row) * operand.row_stride + byte();
      rows_left = least<int>(end - first_row, ROWS) - row;
      KS_UNROLL
      for (int i = 0; i < WORDS; ++i) lines[i] = operand.scales.of_row(item, first_row + word(i) % ROWS);
    }

    // A round that is not WHOLE passes the end of K, and gets zeros there at five times the instructions.
    template <bool WHOLE>
    KS_FN void fetch(Staged& stage, u32 round, u32 k) const {
      u8* const to = stage.codes + place(threadIdx.x / CHUNKS, byte());
      const u8* from = first_chunk + round * ROW_BYTES;
      if constexpr (WHOLE) {
        KS_UNROLL
        for (int row = 0; row < ROWS; row += ROW_STEP, from += ROW_STEP * operand.row_stride)
          start_copy_if<16>(row < rows_left, to + row * ROW_BYTES, from);
      } else {
        const int present = least(greatest<int>(k * BITS<Code> / 8 - round * ROW_BYTES - byte(), 0), 16);
        KS_ROLLED
        for (int row = 0; row < rows_left; row += ROW_STEP, from += ROW_STEP * operand.row_stride)
          start_copy<16>(to + row * ROW_BYTES, from, present);
      }
      KS_UNROLL
      for (int i = 0; i < (SCALED ? WORDS : 0); ++i) {
        const u32 column = (round * SLICES + word(i) / ROWS) * STEP;
        const u64 offset =
            WHOLE ? operand.scales.block_offset(column / BLOCK<S>) : operand.scales.column_offset(column);
        start_copy_if<4>(SLICES * ROWS % THREADS == 0 || word(i) < SLICES * ROWS, stage.scales + word(i),
                         lines[i] + (TILED<S> ? offset & ~3ull : offset));
      }
    }

    static KS_FN u32 byte() { return threadIdx.x % CHUNKS * 16; }
    static KS_FN u32 word(int i) { return i * THREADS + threadIdx.x; }
  };

  // This lane's run of the 8 rows from `first` on, for the step that starts at `k`, with tiled scales
  // multiplied in.
  KS_FN void decode_run(Fragment (&parts)[PARTS], u32 slice, u32 first, u32 k, u32 end) const {
    const u32 row = threadIdx.x % WARP_SIZE / 4;
    const u32 quarter = threadIdx.x % 4;
    Piece held[PIECES];
    KS_UNROLL
    for (u32 i = 0; i < PIECES; ++i)
      held[i] = *reinterpret_cast<const Piece*>(
          codes + first * ROW_BYTES + place(row, slice * STEP_BYTES + quarter * RUN_BYTES + i * PIECE));
    const auto run = bit_cast<Run<Code, 16>>(held);

    u32 factors = 0;
    if constexpr (TILED<S>) factors = tiled_scale(scales[slice * ROWS + first + row], k + 16 * quarter, end);
    KS_UNROLL
    for (int i = 0; i < 8; ++i) {
      const u32 halves = parts[0].words[i] = to_halves<Math>(run, i);
      if constexpr (TILED<S>) parts[0].words[i] = multiply_halves<Math>(halves, factors);
      if constexpr (PARTS == 2) {
        const Pair whole = decode(run, i);
        const Pair rounded = widen_halves<Math>(halves);
        const auto rest = [&](int side) { return is_finite(whole[side]) ? whole[side] - rounded[side] : 0; };
        parts[1].words[i] = encode<Math>({rest(0), rest(1)});
      }
    }
  }

  KS_FN f32 stepped_scale(u32 slice, u32 row) const {
    return STEPPED<S> ? bit_cast<f32>(scales[SCALED ? slice * ROWS + row : 0]) : 1;
  }

 private:
  // The scale of column k from a word of four, twice. Padding may hold anything, NaN too, so it is read as 0.
  static KS_FN u32 tiled_scale(u32 word, u32 k, u32 end) {
    const u32 bytes = permute_bytes(word, 0, k < end ? 0x4040 + k / BLOCK<S> % 4 * 0x0101 : 0x4444);
    return TiledScales<S>::template as_halves<Math>(bytes);
  }
};

// The same for Weights or Blocks, which are decoded on their way to shared memory.
template <class Operand, class Math, int ROWS, u32 SLICES, int THREADS>
struct StagedDecoded : Staged<Floats<Math, Scaling::NONE>, Math, ROWS, SLICES, THREADS> {
  struct Fetcher {
    static constexpr u32 OCTETS = SLICES * STEP / OCTET;
    const Operand& operand;
    u32 item, first_row, end;

    template <bool WHOLE>
    KS_FN void fetch(StagedDecoded& stage, u32 round, u32 k) const {
      const u32 octet = threadIdx.x % OCTETS;
      const u32 column = (round * OCTETS + octet) * OCTET;
#pragma unroll 2
      for (u32 row = threadIdx.x / OCTETS; row < ROWS && first_row + row < end; row += THREADS / OCTETS) {
        const Octet values = WHOLE || column < k ? operand.octet(item, first_row + row, column) : Octet{};
        const auto run =
            encode_run<Math, OCTET>([&](int i) { return Pair{values[2 * i], values[2 * i + 1]}; });
        *reinterpret_cast<Vector<u32, 4>*>(stage.codes + stage.place(row, octet * sizeof(run))) =
            bit_cast<Vector<u32, 4>>(run);
      }
    }
  };
};

template <class Operand, class Math, int ROWS, u32 SLICES, int THREADS>
struct StagingOf {
  using Type = StagedDecoded<Operand, Math, ROWS, SLICES, THREADS>;
};

template <class Code, Scaling S, class Math, int ROWS, u32 SLICES, int THREADS>
struct StagingOf<Floats<Code, S>, Math, ROWS, SLICES, THREADS> {
  using Type = Staged<Floats<Code, S>, Math, ROWS, SLICES, THREADS>;
};

}  // namespace ks::gemm
