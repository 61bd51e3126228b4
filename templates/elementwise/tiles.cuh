// For operands that disagree on their fastest axis. A block takes one tile of axes 0 and 1. TRANSPOSED
// operands, which run along axis 1, are turned in shared memory, so that every access to global memory
// follows its operand's own order.
#pragma once

#include "layout/operand.cuh"
#include "prelude/block.cuh"

namespace ks {

template <class Op, int THREADS, int WIDTH, int COLUMNS, int ROWS>
struct Tiles {
  static constexpr int COUNT = COLUMNS * ROWS / (THREADS * WIDTH);
  static_assert(COUNT * THREADS * WIDTH == COLUMNS * ROWS && COLUMNS % WIDTH == 0 && ROWS % WIDTH == 0);

  // `tiles` counts tiles along axes 0 and 1, and elements along the rest.
  template <class Space, class Index, class... Operands>
  static KS_FN void run(const Space& tiles, Index columns, Index rows, const Operands&... operands) {
    constexpr int SHARED_BYTES = (staged_bytes<Operands>() + ...);
    __shared__ Vector<u32, 4> shared[SHARED_BYTES / 16];

    Tile<Space> tile{tiles, tiles.locate(blockIdx.x)};
    tile.columns = columns - (tile.origin.coordinates[0] *= COLUMNS);
    tile.rows = rows - (tile.origin.coordinates[1] *= ROWS);
    move_tile(tile, reinterpret_cast<char*>(shared), Held<Operands, WIDTH, COUNT>(operands)...);
  }

 private:
  struct Cell {
    int column, row;
  };

  template <class Space>
  struct Tile {
    using Index = typename Space::Index;
    const Space& space;
    Point<Index, Space::RANK> origin;
    Index columns, rows;

    KS_FN bool holds(Cell cell) const { return cell.column < columns && cell.row < rows; }

    // Cells past the edge stand for the origin, which spares the loads a branch.
    KS_FN auto locate(Cell cell) const {
      auto point = origin;
      if (holds(cell)) point.coordinates[0] += cell.column, point.coordinates[1] += cell.row;
      return point;
    }
  };

  template <class Operand>
  static constexpr bool STAGED = Operand::ACCESS == Access::TRANSPOSED;

  template <class Operand>
  static constexpr KS_FN int staged_bytes() {
    return STAGED<Operand> ? COLUMNS * ROWS * sizeof(typename Operand::T) : 0;
  }

  // Where this thread's i-th vector starts, when vectors run along rows and when they run down columns.
  static KS_FN Cell along(int i) {
    const u32 flat = (i * THREADS + threadIdx.x) * WIDTH;
    return {int(flat % COLUMNS), int(flat / COLUMNS)};
  }
  static KS_FN Cell down(int i) {
    const u32 flat = (i * THREADS + threadIdx.x) * WIDTH;
    return {int(flat / ROWS), int(flat % ROWS)};
  }

  // Columns lie one after another, with their vectors permuted so that a row is spread over the banks.
  static KS_FN u32 slot(u32 column, u32 row) { return column * ROWS + (row ^ (column & (ROWS - WIDTH))); }

  template <class Tile, class Operand>
  static KS_FN void load(const Tile& tile, Held<Operand, WIDTH, COUNT>& held) {
    KS_UNROLL
    for (int i = 0; i < COUNT; ++i) {
      if constexpr (STAGED<Operand>) {
        auto* const first = held.operand.data + held.operand.offset(tile.locate(down(i)));
        // A lone element need not be aligned to its size: a complex number is aligned to its parts.
        held.vectors[i].values =
            WIDTH > 1 ? *vector_at<WIDTH>(first) : decltype(held.vectors[i].values){*first};
      } else {
        held.vectors[i].start_load(held.operand, tile.space, tile.locate(along(i)));
      }
    }
  }

  template <class Operand>
  static KS_FN void stage(char*& shared, const Held<Operand, WIDTH, COUNT>& held) {
    if constexpr (STAGED<Operand>) {
      auto* const cells = reinterpret_cast<typename Operand::T*>(shared);
      KS_UNROLL
      for (int i = 0; i < COUNT; ++i) {
        *vector_at<WIDTH>(cells + slot(down(i).column, down(i).row)) = held.vectors[i].values;
      }
      shared += staged_bytes<Operand>();
    }
  }

  template <class Operand>
  static KS_FN void unstage(char*& shared, int i, Held<Operand, WIDTH, COUNT>& held) {
    if constexpr (STAGED<Operand>) {
      const auto* const first =
          reinterpret_cast<typename Operand::T*>(shared) + slot(along(i).column, along(i).row);
      KS_UNROLL
      for (int lane = 0; lane < WIDTH; ++lane) held.vectors[i].values[lane] = first[lane * ROWS];
      shared += staged_bytes<Operand>();
    }
  }

  template <class Tile, class... Helds>
  static KS_FN void move_tile(const Tile& tile, char* const shared, Helds... held) {
    (load(tile, held), ...);
    char* next = shared;
    (stage(next, held), ...);
    __syncthreads();
    KS_UNROLL
    for (int i = 0; i < COUNT; ++i) {
      next = shared;
      (unstage(next, i, held), ...);
      KS_UNROLL
      for (int lane = 0; lane < WIDTH; ++lane) Op::apply(held.vectors[i].values[lane]...);
      if (tile.holds(along(i))) (held.vectors[i].store(held.operand, tile.locate(along(i))), ...);
    }
  }
};

}  // namespace ks
