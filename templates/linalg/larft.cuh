// The triangular T with which a block of reflectors is I - V T V^H.
#pragma once

#include "linalg/matrix.cuh"
#include "linalg/mma.cuh"

namespace ks::linalg {

// One thread block for each block of reflectors. `t` has as many rows as a block has reflectors, at most
// BLOCK, and the blocks side by side.
template <class T, int BLOCK, int WARPS>
struct BuildT {
  static_assert(BLOCK % 16 == 0 && BLOCK <= WARP_SIZE);
  using W = Wide<T>;
  // Only the part above the diagonal is used.
  using Gram = W[BLOCK][BLOCK + 2];

  Batch<T> v, tau, t;

  KS_FN void run() const {
    const i32 size = t.first.rows;
    const u32 blocks = ceil_div(v.first.columns, size);
    const u32 item = blockIdx.x / blocks;
    const i32 first = blockIdx.x % blocks * size;
    build(v[item].trailing(first, first).leading(v.first.rows, size), tau.line(item).trailing(first),
          t[item].trailing(0, first).leading(size, size));
  }

  static KS_FN void build(Matrix<T> block, Line<T> block_tau, Matrix<T> out) {
    __shared__ __align__(16) Gram gram;
    __shared__ W taus[BLOCK];
    if (threadIdx.x < BLOCK) taus[threadIdx.x] = convert<W>(block_tau.or_zero(threadIdx.x));
    find_gram(block, gram);
    if (i32(threadIdx.x) < out.rows) write_row(threadIdx.x, gram, taus, out);
  }

  // V^H V. Two right factors side by side are also the transpose of a left one, so nothing is staged.
  // Any rows can make a pair, and those 4 apart keep a warp's loads together.
  static KS_FN void find_gram(Matrix<T> block, Gram& gram) {
    constexpr int SQUARES = BLOCK / 8, AHEAD = 16 / sizeof(T);
    const i32 warp = threadIdx.x / WARP_SIZE;
    Fragment<W> sums[SQUARES / 2][SQUARES] = {};
    const auto for_upper = [&](auto visit) {
      KS_GPU_UNROLL
      for (int i = 0; i < SQUARES / 2; ++i) {
        KS_GPU_UNROLL
        for (int j = 2 * i; j < SQUARES; ++j) visit(sums[i][j], 2 * i, j);
      }
    };

    for (i32 top = 8 * AHEAD * warp; top < block.rows; top += 8 * AHEAD * WARPS) {
      Pair<W> pairs[AHEAD][SQUARES];
      KS_GPU_UNROLL
      for (int j = 0; j < SQUARES; ++j) {
        const i32 column = 8 * j + lane_group();
        const i32 row = top + lane() % 4;
        Cursor<T> packed = block.column(column).trailing(row);
        KS_GPU_UNROLL
        for (int i = 0; i < 2 * AHEAD; ++i)
          pairs[i / 2][j].at[i % 2] = convert<W>(packed.read_packed(4, column - row));
      }
      KS_GPU_UNROLL
      for (const auto& row : pairs) {
        for_upper([&](Fragment<W>& sum, int i, int j) {
          multiply(sum, {conjugated(row[i]), conjugated(row[i + 1])}, row[j]);
        });
      }
    }

    // In turn, so that the sum repeats bit for bit.
    for (i32 turn = 0; turn < WARPS; ++turn) {
      if (turn == warp) {
        for_upper([&](Fragment<W>& sum, int i, int j) {
          KS_GPU_UNROLL
          for (int k = 0; k < 4; ++k) {
            W& total = gram[8 * (i + k / 2) + lane_group()][8 * j + lane_pair() + k % 2];
            total = turn == 0 ? sum.half[k / 2].at[k % 2] : total + sum.half[k / 2].at[k % 2];
          }
        });
      }
      __syncthreads();
    }
  }

  // T[i, i] = tau[i] and T[i, j] = -tau[j] T[i, ..j] gram[..j, j], so a row needs no other row.
  static KS_FN void write_row(i32 i, const Gram& gram, const W* taus, Matrix<T> out) {
    Cursor<T> row = out.row(i);
    W sums[BLOCK];
    KS_GPU_UNROLL
    for (int j = 0; j < BLOCK; ++j) sums[j] = W(i == j);
    KS_GPU_UNROLL
    for (int j = 0; j < BLOCK; ++j) {
      const W value = taus[j] * sums[j];
      row.write(1, convert<T>(value));
      KS_GPU_UNROLL
      for (int later = j + 1; later < BLOCK; ++later)
        sums[later] = mul_add(-value, gram[j][later], sums[later]);
    }
  }
};

}  // namespace ks::linalg
