// Quantises and dequantises matrices, and moves scales between the plain layout and cuBLASLt's.
#pragma once

#include "gemm/ceiling.cuh"

namespace ks::gemm {

constexpr u32 MAX_THREADS = 512;

// A matrix of codes. Strides are in bytes. If WIDE, rows are contiguous and made of whole, aligned runs.
template <class Code_, bool WIDE>
struct Rows {
  using Code = Code_;
  u8* data;
  i64 item_stride, row_stride, column_stride;
  u32 rows, columns;

  // Zeros past the edges.
  template <int LENGTH>
  KS_FN Run<Code, LENGTH> load(u32 item, u32 row, u32 column) const {
    Pieces<LENGTH> held = {};
    KS_UNROLL
    for (int i = 0; i < held.COUNT; ++i) {
      if (const auto* stored = piece<LENGTH>(item, row, column, i)) held.pieces[i] = *stored;
    }
    return bit_cast<Run<Code, LENGTH>>(held);
  }

  template <int LENGTH>
  KS_FN void store(u32 item, u32 row, u32 column, Run<Code, LENGTH> run) const {
    const auto held = bit_cast<Pieces<LENGTH>>(run);
    KS_UNROLL
    for (int i = 0; i < held.COUNT; ++i) {
      if (auto* stored = piece<LENGTH>(item, row, column, i)) *stored = held.pieces[i];
    }
  }

  KS_FN Code* element(u32 item, u32 row, u32 column) const {
    return reinterpret_cast<Code*>(data + item * item_stride + row * row_stride + column * column_stride);
  }

 private:
  static constexpr int UNIT_BYTES = (BITS<Code> + 7) / 8;

  // A run, as the accesses that move it.
  template <int LENGTH>
  struct Pieces {
    static constexpr int RUN_BYTES = sizeof(Run<Code, LENGTH>);
    static constexpr int BYTES = !WIDE ? UNIT_BYTES : RUN_BYTES < 16 ? RUN_BYTES : 16;
    static constexpr int COUNT = RUN_BYTES / BYTES;
    using Piece = Vector < typename UnsignedOf<BYTES<4 ? BYTES : 4>::Type, (BYTES + 3) / 4>;
    Piece pieces[COUNT];
  };

  // Where piece i of a run is, or null past the edges.
  template <int LENGTH>
  KS_FN auto* piece(u32 item, u32 row, u32 column, int i) const {
    const u32 own = column + i * (LENGTH / Pieces<LENGTH>::COUNT);
    const u32 unit = BITS<Code> == 4 ? own / 2 : own;
    u8* const address =
        data + item * item_stride + row * row_stride + unit * (WIDE ? i64(UNIT_BYTES) : column_stride);
    const bool inside = row < rows && (WIDE ? column : own) < columns;
    return reinterpret_cast<typename Pieces<LENGTH>::Piece*>(inside ? address : nullptr);
  }
};

// 128 by 128 elements, as a block of 256 threads holds them: each has a run of LENGTH in COUNT rows.
template <class Code, int LENGTH>
struct Tile {
  static constexpr u32 SIDE = 128, THREADS = 256, ACROSS = SIDE / LENGTH, COUNT = SIDE * ACROSS / THREADS;
  u32 item, first_row, column;
  Run<Code, LENGTH> runs[COUNT];

  static KS_FN u32 count_along(u32 size) { return (size + SIDE - 1) / SIDE; }

  // Tiles are numbered in row-major order through the batch.
  template <class Matrix>
  KS_FN Tile(const Matrix& x, u32 number) {
    const u32 across = count_along(x.columns);
    const u32 down = count_along(x.rows);
    item = number / across / down;
    first_row = number / across % down * SIDE + threadIdx.x / ACROSS;
    column = number % across * SIDE + threadIdx.x % ACROSS * LENGTH;
    KS_UNROLL
    for (u32 i = 0; i < COUNT; ++i) runs[i] = x.template load<LENGTH>(item, row(i), column);
  }

  KS_FN u32 row(u32 i) const { return first_row + i * (THREADS / ACROSS); }
};

constexpr int QUANTIZED_RUN = 16;

template <class Code, int LENGTH>
KS_FN f32 amax(const Run<Code, LENGTH>& run) {
  u32 halves = 0;
  f32 largest = 0;
  KS_UNROLL
  for (u32 word : run.words) {
    if constexpr (SAME<Code, f32>) {
      largest = amax(largest, bit_cast<f32>(word));
    } else {
      halves = greater_halves(halves, word & 0x7fff7fff);
    }
  }
  if constexpr (SAME<Code, f32>) {
    return largest;
  } else {
    const Pair pair = widen_halves<Code>(halves);
    return amax(pair[0], pair[1]);
  }
}

template <class Code, int LENGTH>
KS_FN f32 finite_amax(const Run<Code, LENGTH>& run) {
  f32 largest = amax(run);
  if (is_finite(largest)) return largest;
  largest = 0;
  KS_UNROLL
  for (int i = 0; i < LENGTH; ++i) {
    const f32 x = decode(run, i / 2)[i % 2];
    largest = amax(largest, is_finite(x) ? x : 0);
  }
  return largest;
}

// A kernel may call this once.
KS_FN f32 amax_of_block(f32 largest) {
  __shared__ f32 of_warp[WARP_SIZE];
  const u32 lane = threadIdx.x % WARP_SIZE;
  largest = amax_of_lanes<WARP_SIZE>(largest);
  if (lane == 0) of_warp[threadIdx.x / WARP_SIZE] = largest;
  __syncthreads();
  return amax_of_lanes<WARP_SIZE>(lane < blockDim.x / WARP_SIZE ? of_warp[lane] : 0);
}

// Finds an item's greatest magnitude in `parts`, a block each. It passes over what is not finite if only the
// FINITE count, as codes or blocks then mark the rest.
template <class In, bool FINITE>
struct Measure {
  In x;
  f32* partial;
  u32 parts;

  KS_FN void run() const {
    using Held = Tile<typename In::Code, QUANTIZED_RUN>;
    const int tiles = Held::count_along(x.rows) * Held::count_along(x.columns);
    f32 largest = 0;
    // Backwards, so that the next kernel starts on what the cache still holds.
    for (int number = tiles - 1 - int(blockIdx.x % parts); number >= 0; number -= parts) {
      const Held tile(x, blockIdx.x / parts * tiles + number);
      KS_UNROLL
      for (const auto& run : tile.runs) largest = amax(largest, FINITE ? finite_amax(run) : amax(run));
    }
    largest = amax_of_block(largest);
    if (threadIdx.x == 0) partial[blockIdx.x] = largest;
  }
};

// Rounding the bound to the source's type leaves it nearest to the same code.
template <class Source, int LENGTH, class Cap>
KS_FN void cap(Run<Source, LENGTH>& run, Cap ceiling) {
  run = encode_run<Source, LENGTH>([&](int i) {
    const Pair pair = decode(run, i);
    return Pair{ceiling(pair[0]), ceiling(pair[1])};
  });
}

// What the codes should be nearest to. A given scale may be so small that the quotient overflows, and it must
// then saturate.
KS_FN Pair under_scalar_scale(Pair pair, const Divisor& divisor) {
  const auto one = [&](f32 x) {
    return is_finite(x * divisor.reciprocal) ? divisor.divide(x)
                                             : nan_unless_finite(x, x * divisor.reciprocal);
  };
  return {one(pair[0]), one(pair[1])};
}

// Quantises with any scaling but ROW, a tile to a block.
template <class In, class Out, Scaling S, bool FLOOR>
struct QuantizeTiles {
  using Source = typename In::Code;
  using Code = typename Out::Code;
  using Cap = Ceiling<Code, S, Source>;
  In x;
  Out codes;
  Scales<S> scales;
  // The tensor scale is made from what Measure found, or else given. It is kept if there is a place for it.
  const f32* partial;
  u32 parts;
  Factor given;
  f32* kept;

  KS_FN void run() const {
    Tile<Source, QUANTIZED_RUN> tile(x, blockIdx.x);
    const f32 tensor_scale = settle_tensor_scale(tile.item, tile.row(0) + tile.column == 0);
    if constexpr (S == Scaling::SCALAR || S == Scaling::NV) {
      // A measured scale takes the greatest value to the greatest code, and so back to itself.
      const bool may_overflow = parts == 0 && tensor_scale > Cap::safe_scale();
      if (__builtin_expect(may_overflow, false)) {
        KS_UNROLL
        for (auto& run : tile.runs) cap(run, Cap(tensor_scale));
      }
    }
    const auto write = [&](u32 i, auto reduce) {
      const auto pair = [&](int n) { return reduce(decode(tile.runs[i], n)); };
      codes.store(tile.item, tile.row(i), tile.column, encode_run<Code, QUANTIZED_RUN>(pair));
    };

    if constexpr (S == Scaling::SCALAR) {
      const Divisor divisor(tensor_scale);
      KS_UNROLL
      for (u32 i = 0; i < tile.COUNT; ++i) write(i, [&](Pair x) { return under_scalar_scale(x, divisor); });
    } else {
      f32 largest = 0;
      if constexpr (S == Scaling::BLOCK128) {
        KS_UNROLL
        for (const auto& run : tile.runs) largest = amax(largest, amax(run));
        largest = amax_of_block(largest);
      }
      KS_UNROLL
      for (u32 i = 0; i < tile.COUNT; ++i) {
        if constexpr (S != Scaling::BLOCK128)
          largest = amax_of_lanes<BLOCK<S> / QUANTIZED_RUN>(amax(tile.runs[i]));
        if constexpr (S == Scaling::MX) {
          if (__builtin_expect(largest > Cap().bound, false)) cap(tile.runs[i], Cap());
        }
        const BlockScale<Code, S, FLOOR> scale(largest, tensor_scale);
        write(i, [&](Pair x) { return scale.reduce(x); });
        if (tile.column % BLOCK<S> == 0) keep(tile.item, tile.row(i), tile.column / BLOCK<S>, scale.stored);
      }
    }
  }

 private:
  KS_FN f32 settle_tensor_scale(u32 item, bool keeps) const {
    if constexpr (S != Scaling::SCALAR && S != Scaling::NV) return 1;
    f32 scale = 0;
    if (parts == 0) {
      scale = given.of(item);
    } else {
      for (u32 i = threadIdx.x; i < parts; i += blockDim.x) scale = amax(scale, partial[item * parts + i]);
      // The least block scale times the least tensor scale is still a normal number.
      scale = S == Scaling::NV
                  ? f32_scale(amax_of_block(scale), LARGEST<Code> * LARGEST<e4m3>, 0x1p9f * LEAST_NORMAL)
                  : f32_scale(amax_of_block(scale), LARGEST<Code>);
    }
    if (keeps && kept) kept[item] = scale;
    return scale;
  }

  // Padding gets zeros. A tile covers all of it but BLOCK128's, which follows a line's last scale.
  KS_FN void keep(u32 item, u32 row, u32 block, typename Scales<S>::Stored stored) const {
    const u32 line = row / scales.ROWS_A_LINE;
    if (row % scales.ROWS_A_LINE != 0 || line >= scales.padded_lines() || block >= scales.padded_blocks())
      return;
    *scales.entry(item, line, block) = line < scales.lines && block < scales.blocks ? stored : 0;
    if (S != Scaling::BLOCK128 || block + 1 != scales.blocks) return;
    KS_ROLLED
    while (++block < scales.padded_blocks()) *scales.entry(item, line, block) = 0;
  }
};

// Quantises a row to a block. Its second reading comes from the cache.
template <class In, class Out>
struct QuantizeRows {
  using Code = typename Out::Code;
  In x;
  Out codes;
  Scales<Scaling::ROW> scales;

  KS_FN void run() const {
    const u32 item = blockIdx.x / x.rows;
    const u32 row = blockIdx.x % x.rows;
    const u32 step = blockDim.x * QUANTIZED_RUN;
    const auto for_each_run = [&](auto visit) {
      for (u32 column = threadIdx.x * QUANTIZED_RUN; column < x.columns; column += 2 * step) {
        const auto first = x.template load<QUANTIZED_RUN>(item, row, column);
        const auto second = x.template load<QUANTIZED_RUN>(item, row, column + step);
        visit(column, first);
        visit(column + step, second);
      }
    };
    f32 largest = 0;
    for_each_run([&](u32, const auto& run) { largest = amax(largest, amax(run)); });
    const BlockScale<Code, Scaling::ROW> scale(amax_of_block(largest));
    if (threadIdx.x == 0) *scales.entry(item, row, 0) = scale.stored;
    for_each_run([&](u32 column, const auto& run) {
      codes.store(item, row, column,
                  encode_run<Code, QUANTIZED_RUN>([&](int i) { return scale.reduce(decode(run, i)); }));
    });
  }
};

// Moves a power of two between a block's scale and a tensor scale if the first is so far from 1 that a code
// times it could leave f32's range, and the second would bring that back.
KS_FN void balance(f32& inner, f32& outer) {
  constexpr f32 FAR = 0x1p100f, SHIFT = 0x1p32f;
  if (fabsf(inner) > FAR && fabsf(outer) < 1) {
    inner /= SHIFT;
    outer *= SHIFT;
  }
  if (fabsf(inner) < 1 / FAR && fabsf(outer) > 1) {
    inner *= SHIFT;
    outer /= SHIFT;
  }
}

// BY_ROW says that each row has its own tensor scale, and BALANCES that its two scales may be far from 1.
template <class In, class Out, Scaling S, bool BY_ROW, bool BALANCES>
struct Dequantize {
  static constexpr int RUN = 8;
  In codes;
  Out y;
  Scales<S> scales;
  Factor tensor_scale;

  KS_FN void run() const {
    const Tile<typename In::Code, RUN> tile(codes, blockIdx.x);
    f32 inner[tile.COUNT], outer[tile.COUNT];
    KS_UNROLL
    for (u32 i = 0; i < tile.COUNT; ++i) {
      inner[i] = S == Scaling::NONE ? 1 : scales.value(*scales.of(tile.item, tile.row(i), tile.column));
      outer[i] = tensor_scale.of(tile.item, BY_ROW ? least(tile.row(i), codes.rows - 1) : 0);
      if constexpr (BALANCES) balance(inner[i], outer[i]);
    }
    KS_UNROLL
    for (u32 i = 0; i < tile.COUNT; ++i) {
      y.store(tile.item, tile.row(i), tile.column, encode_run<typename Out::Code, RUN>([&](int n) {
                const Pair code = decode(tile.runs[i], n);
                return Pair{code[0] * inner[i] * outer[i], code[1] * inner[i] * outer[i]};
              }));
    }
  }
};

// Moves one scale to a thread, to or from a plain matrix whose strides are in bytes.
template <Scaling S, bool PACKS>
struct MoveScales {
  u8* plain;
  i64 item_stride, line_stride, block_stride;
  Scales<S> scales;
  u64 items;

  KS_FN void run() const {
    const u64 number = u64(blockIdx.x) * blockDim.x + threadIdx.x;
    const u32 block = number % scales.padded_blocks();
    const u32 line = number / scales.padded_blocks() % scales.padded_lines();
    const u64 item = number / scales.padded_blocks() / scales.padded_lines();
    if (item >= items) return;
    auto* const packed = scales.entry(item, line, block);
    if (line < scales.lines && block < scales.blocks) {
      auto* const unpacked = reinterpret_cast<decltype(packed)>(plain + i64(item) * item_stride +
                                                                line * line_stride + block * block_stride);
      *(PACKS ? packed : unpacked) = *(PACKS ? unpacked : packed);
    } else if constexpr (PACKS) {
      *packed = 0;
    }
  }
};

}  // namespace ks::gemm
