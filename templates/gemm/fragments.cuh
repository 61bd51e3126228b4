// How the weights of mixed.cuh reach shared memory, and from there the registers that wgmma takes as its A.
//
// The TMA brings the codes as they are stored. A helper warp rounds each group's scale to the type of the
// math, once for the four lanes that need it, and copies what the TMA cannot: a second plane, or an author's
// blocks. A lane then decodes pair `lane % 4` of every octet of its rows.
#pragma once

#include "gemm/halves.cuh"
#include "prelude/copy.cuh"
#include "prelude/hopper.cuh"

namespace ks::gemm {

// BYTES of each row, which a warp copies UNIT at a time. An odd number of those spreads rows over the banks.
template <u32 ROWS, u32 BYTES, u32 UNIT>
struct CopiedBytes {
  static constexpr u32 UNITS = BYTES / UNIT;
  alignas(16) u8 rows[ROWS][(UNITS | 1) * UNIT];

  // `source(row)` has `length` bytes, of which those from `start` on are wanted. Zeros follow them.
  template <class Source>
  KS_FN void start_copies(Source source, u32 start, u32 length) {
#pragma unroll 2
    for (u32 turn = 0; turn < ROWS * UNITS / WARP_SIZE; ++turn) {
      const u32 number = turn * WARP_SIZE + threadIdx.x % WARP_SIZE;
      const u32 byte = number % UNITS * UNIT;
      const bool is_present = start + byte < length;
      start_copy<UNIT>(rows[number / UNITS] + byte, source(number / UNITS) + (is_present ? start + byte : 0),
                       is_present ? UNIT : 0);
    }
    end_copy_group();
  }
};

struct NoBytes {};

template <class T>
KS_FN T at_byte(const void* start, u32 offset) {
  return *reinterpret_cast<const T*>(static_cast<const u8*>(start) + offset);
}

// The same number, which the compiler must now keep. It would otherwise work it out again in every round.
KS_FN u32 kept(u32 number) { return __shfl_xor_sync(WHOLE_WARP, number, 0); }

// ROWS by ROUND_K weights. A lane takes SLICE_K columns of its rows, BATCH at a time.
template <class B, class Math, u32 ROWS, u32 ROUND_K, u32 SLICE_K, u32 BATCH, u32 UNIT,
          bool IS_CUSTOM = B::IS_CUSTOM>
class Fragments {
  using Code = typename B::Code;
  using Scales = typename B::Scales;
  using Decoder = HalfDecoder<Code, Scales, Math>;
  static constexpr u32 HIGH = HIGH_BITS<Code>;
  // A slice has factors of its own, even for a longer group. `size & -size` is the power of two that divides
  // it.
  static constexpr u32 GROUP = least(Scales::GROUP & -Scales::GROUP, SLICE_K);
  static constexpr u32 SPAN = least(Scales::SPAN & -Scales::SPAN, ROUND_K), SPANS = ROUND_K / SPAN;
  // The columns of a word of factors, and the words of a slice, which move a chunk at a time.
  static constexpr u32 WORD_K = least(GROUP * Decoder::GROUPS_OF_WORD, SLICE_K), WORDS = SLICE_K / WORD_K;
  using Word = typename Decoder::Word;
  static constexpr u32 CHUNK_WORDS = least<u32>(WORDS, 16 / sizeof(Word)), CHUNKS = WORDS / CHUNK_WORDS;
  using Chunk = Vector<Word, CHUNK_WORDS>;

 public:
  static constexpr bool NEEDS_HELPER = Decoder::IS_SCALED;
  static constexpr f32 SHORTFALL = Decoder::SHORTFALL;
  // What the TMA brings of each row, in boxes.
  static constexpr u32 ROW_BYTES = ROUND_K * BITS<Code> / 8, BOX_BYTES = least(ROW_BYTES, 128u);

  KS_FN u8* box(u32 number, u32 row) { return codes[number] + row * BOX_BYTES; }

  // A helper warp's part in a tile's rounds. Each lane has the scales of a few rows.
  template <class RowOf>
  struct Helper {
    static constexpr u32 OWN_ROWS = ROWS / WARP_SIZE;
    const B& b;
    u32 item;
    RowOf row_of;
    decltype(b.scales.of_row(0, 0)) lines[OWN_ROWS];

    KS_FN Helper(const B& b, u32 item, RowOf row_of) : b(b), item(item), row_of(row_of) {
      KS_UNROLL
      for (u32 i = 0; i < OWN_ROWS; ++i) lines[i] = b.scales.of_row(item, row_of(own_row(i)));
    }

    // It loads before it calls `await_room`, and stores after.
    template <class Await>
    KS_FN void fill(Fragments& stage, u32 round, Await await_room) const {
      const u32 column = round * ROUND_K;
      typename Scales::Stored loaded[OWN_ROWS][SPANS];
      KS_UNROLL
      for (u32 n = 0; n < OWN_ROWS * SPANS; ++n)
        loaded[n % OWN_ROWS][n / OWN_ROWS] =
            b.scales.load(lines[n % OWN_ROWS], least(column + n / OWN_ROWS * SPAN, b.columns - 1));
      await_room();
      if constexpr (HIGH > 0) {
        const auto source = [&](u32 row) { return b.high_plane(item, row_of(row)); };
        stage.high.start_copies(source, column / 8 * HIGH, b.columns / 8 * HIGH);
      }
      KS_UNROLL
      for (u32 i = 0; i < OWN_ROWS; ++i) stage.store_factors(own_row(i), loaded[i], column);
      if (column + ROUND_K > b.columns) stage.clear_factors(b.columns - column);
      if constexpr (HIGH > 0) await_copy_groups<0>();
    }

    static KS_FN u32 own_row(u32 i) { return i * WARP_SIZE + threadIdx.x % WARP_SIZE; }
  };

  // Reads a lane's rows: its first, and those a constant number `below` that.
  struct Cursor {
    u32 code_byte, high_byte, factor_byte;

    KS_FN Cursor(u32 row, u32 slice) {
      const u32 byte = slice * SLICE_K * BITS<Code> / 8;
      const u32 within_box = hopper::swizzle<BOX_BYTES>(row * BOX_BYTES + byte % BOX_BYTES);
      code_byte = kept(byte / BOX_BYTES * ROWS * BOX_BYTES + within_box);
      if constexpr (HIGH > 0) high_byte = kept(row * sizeof(high.rows[0]) + slice * SLICE_K / 8 * HIGH);
      factor_byte = kept((slice * CHUNKS * ROWS + row) * sizeof(Chunk));
    }
  };

  // What a lane has of one row: the factors of a round, and the codes of a batch.
  class Held {
   public:
    KS_FN void load(const Fragments& stage, const Cursor& cursor, u32 below, u32 batch, u32) {
      KS_UNROLL
      for (u32 piece = 0; piece < sizeof(low) / 16; ++piece) {
        const u32 byte = batch * sizeof(low) + 16 * piece;
        const u8* const box = stage.codes[byte / BOX_BYTES] + below * BOX_BYTES;
        const auto words = at_byte<Vector<u32, 4>>(box, cursor.code_byte ^ byte % BOX_BYTES);
        KS_UNROLL
        for (int i = 0; i < 4; ++i) low[4 * piece + i] = words[i];
      }
      if constexpr (HIGH > 0)
        high = at_byte<High>(stage.high.rows[below] + batch * sizeof(High), cursor.high_byte);
      if (Decoder::IS_SCALED && batch * BATCH % (CHUNK_WORDS * WORD_K) == 0)
        factors =
            at_byte<Chunk>(&stage.factors[batch * BATCH / (CHUNK_WORDS * WORD_K)][below], cursor.factor_byte);
    }

    // This lane's pair of an octet of the batch.
    KS_FN u32 decode(const B&, u32 batch, u32 octet) const {
      const u32 k = batch * BATCH + octet * OCTET;
      return Decoder::decode(low, high.lanes, octet, threadIdx.x % 4, factors[k / WORD_K % CHUNK_WORDS],
                             k % WORD_K / GROUP);
    }

   private:
    using High = Vector<u32, greatest(BATCH* HIGH / 32, 1u)>;
    u32 low[BATCH * BITS<Code> / 32];
    High high;
    Chunk factors = {};
  };

 private:
  static_assert(CHUNK_WORDS * WORD_K >= BATCH);

  u8 codes[ROW_BYTES / BOX_BYTES][ROWS * BOX_BYTES];
  Chunk factors[ROUND_K / SLICE_K * CHUNKS][ROWS];
  typename Either<(HIGH > 0), CopiedBytes<ROWS, ROUND_K * HIGH / 8, UNIT>, NoBytes>::Type high;

  KS_FN void store_factors(u32 row, const typename Scales::Stored (&loaded)[SPANS], u32 column) {
    // Only a span that is longer than a round needs to know which part of it this is.
    const u32 start = SPAN == Scales::SPAN ? 0 : column;
    KS_UNROLL
    for (u32 number = 0; number < ROUND_K / SLICE_K * CHUNKS; ++number) {
      Chunk chunk;
      KS_UNROLL
      for (u32 word = 0; word < CHUNK_WORDS; ++word) {
        const u32 first = (number * CHUNK_WORDS + word) * WORD_K;
        const u32 second = first + WORD_K - GROUP;
        chunk[word] =
            Decoder::factors(loaded[first / SPAN], start + first, loaded[second / SPAN], start + second);
      }
      factors[number][row] = chunk;
    }
  }

  // The codes from this column of the round on are zeros, and their scales could be NaN.
  KS_FN void clear_factors(u32 end) {
    constexpr u32 CHUNK_K = CHUNK_WORDS * WORD_K, HALVES = 2 * CHUNK_WORDS;
    constexpr Word LOW_HALF = Word(~0ull) >> 4 * sizeof(Word);
    KS_ROLLED
    for (u32 n = threadIdx.x % WARP_SIZE; n < 2 * sizeof(factors) / sizeof(Word); n += WARP_SIZE) {
      // A lane clears its own rows, whose factors it has stored.
      const u32 row = n % ROWS;
      const u32 half = n / ROWS % HALVES;
      const u32 number = n / ROWS / HALVES;
      const u32 group_start = (number * CHUNK_K + half * WORD_K / 2) / GROUP * GROUP;
      if (group_start >= end) factors[number][row][half / 2] &= half % 2 == 0 ? ~LOW_HALF : LOW_HALF;
    }
  }
};

// The same for an author's format, whose op reads its block in shared memory.
template <class B, class Math, u32 ROWS, u32 ROUND_K, u32 SLICE_K, u32 BATCH, u32 UNIT>
class Fragments<B, Math, ROWS, ROUND_K, SLICE_K, BATCH, UNIT, true> {
  using Decoder = typename B::Decoder;
  static constexpr u32 LENGTH = Decoder::LENGTH, BYTES = Decoder::BYTES;
  static_assert(ROUND_K % LENGTH == 0);

 public:
  static constexpr bool NEEDS_HELPER = true;
  static constexpr f32 SHORTFALL = 1;
  static constexpr u32 ROW_BYTES = 0, BOX_BYTES = 1;

  KS_FN u8* box(u32, u32) { return nullptr; }

  template <class RowOf>
  struct Helper {
    const B& b;
    u32 item;
    RowOf row_of;

    template <class Await>
    KS_FN void fill(Fragments& stage, u32 round, Await await_room) const {
      await_room();
      const auto source = [&](u32 row) { return b.row_at(item, row_of(row)); };
      stage.blocks.start_copies(source, round * (ROUND_K / LENGTH * BYTES), b.columns / LENGTH * BYTES);
      await_copy_groups<0>();
    }
  };

  struct Cursor {
    u32 row, slice;
  };

  class Held {
   public:
    KS_FN void load(const Fragments& stage, const Cursor& cursor, u32 below, u32, u32 columns_left) {
      row = stage.blocks.rows[cursor.row + below];
      start = cursor.slice * SLICE_K;
      end = columns_left;
    }

    KS_FN u32 decode(const B& b, u32 batch, u32 octet) const {
      const u32 k = batch * BATCH + octet * OCTET;
      // Past the last column, the op sees the round's first block again, and its answer is dropped.
      const bool is_inside = start + k / LENGTH * LENGTH < end;
      const u8* const block = row + (is_inside ? (start / LENGTH + k / LENGTH) * BYTES : 0);
      const u32 position = start % LENGTH + k % LENGTH + threadIdx.x % 4 * 2;
      __builtin_assume(position + 1 < LENGTH);
      const Pair pair = {Decoder::weight(block, position, b.alarm),
                         Decoder::weight(block, position + 1, b.alarm)};
      return is_inside ? encode<Math>(pair) : 0;
    }

   private:
    const u8* row;
    // Within the round: the slice's first column, and the matrix's end.
    u32 start, end;
  };

 private:
  CopiedBytes<ROWS, ROUND_K / LENGTH * BYTES, UNIT> blocks;
};

}  // namespace ks::gemm
