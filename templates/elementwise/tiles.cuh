// For operands that disagree on their fastest axis. A block takes one tile of axes 0 and 1. Operands that
// run down its columns are turned in shared memory, so that every access to global memory follows its
// operand's own order.
#pragma once

#include "layout/operand.cuh"
#include "prelude/block.cuh"

namespace ks {

template <class Op, int THREADS, int WIDTH, int COLUMNS, int ROWS>
struct Tiles {
  static constexpr int COUNT = COLUMNS * ROWS / (THREADS * WIDTH);
  static_assert(COUNT * THREADS * WIDTH == COLUMNS * ROWS && COLUMNS % WIDTH == 0);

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

    KS_FN auto locate(Cell cell) const {
      auto point = origin;
      point.coordinates[0] += cell.column;
      point.coordinates[1] += cell.row;
      return point;
    }
  };

  // The elements that an operand loads at once down a column, or 0 if it runs along rows.
  template <class Operand>
  static constexpr int RUN =
      Operand::ACCESS == Access::TRANSPOSED ? WIDTH : Operand::ACCESS == Access::STAGED;

  template <class Operand>
  static constexpr KS_FN int staged_bytes() {
    return RUN<Operand> > 0 ? COLUMNS * ROWS * sizeof(typename Operand::T) : 0;
  }

  // Where this thread's i-th run of LENGTH starts, when runs fill lines of SIDE: its place in a line, and
  // the line. The thread's part and the step's part never carry into each other, so the compiler can add
  // constants to one address.
  template <int SIDE, int LENGTH>
  static KS_FN Cell place(int i) {
    const u32 own = threadIdx.x * LENGTH;
    const u32 step = i * THREADS * LENGTH;
    return {int(own % SIDE) + int(step % SIDE), int(own / SIDE) + int(step / SIDE)};
  }

  static KS_FN Cell along(int i) { return place<COLUMNS, WIDTH>(i); }

  template <int LENGTH>
  static KS_FN Cell down(int i) {
    const Cell turned = place<ROWS, LENGTH>(i);
    return {turned.row, turned.column};
  }

  // Rows lie one after another, with their vectors permuted so that a column is spread over the banks.
  template <class Operand>
  static KS_FN auto* slot(char* shared, Cell cell) {
    const u32 twist = u32(cell.row) / RUN<Operand> * WIDTH % COLUMNS;
    return reinterpret_cast<typename Operand::T*>(shared) + cell.row * COLUMNS + (cell.column ^ twist);
  }

  template <class Tile, class Operand>
  static KS_FN void load_down(const Tile& tile, int i, Held<Operand, WIDTH, COUNT>& held) {
    auto& values = held.vectors[i].values;
    const auto at = [&](Cell cell) { return held.operand.data + held.operand.offset(tile.locate(cell)); };
    values = {};
    if constexpr (Operand::ACCESS == Access::TRANSPOSED) {
      if (tile.holds(down<WIDTH>(i))) values = *vector_at<WIDTH>(at(down<WIDTH>(i)));
    } else {
      KS_UNROLL
      for (int lane = 0; lane < WIDTH; ++lane) {
        if (tile.holds(down<1>(i * WIDTH + lane))) values[lane] = *at(down<1>(i * WIDTH + lane));
      }
    }
  }

  template <class Tile, class Operand>
  static KS_FN void load(const Tile& tile, Held<Operand, WIDTH, COUNT>& held) {
    KS_UNROLL
    for (int i = 0; i < COUNT; ++i) {
      if constexpr (RUN<Operand> > 0) {
        load_down(tile, i, held);
      } else if (tile.holds(along(i))) {
        held.vectors[i].start_load(held.operand, tile.space, tile.locate(along(i)));
      }
    }
  }

  template <class Operand>
  static KS_FN void stage(char*& shared, const Held<Operand, WIDTH, COUNT>& held) {
    if constexpr (RUN<Operand> > 0) {
      KS_UNROLL
      for (int n = 0; n < COUNT * WIDTH; ++n) {
        const Cell first = down<RUN<Operand>>(n / RUN<Operand>);
        slot<Operand>(shared, first)[n % RUN<Operand> * COLUMNS] = held.vectors[n / WIDTH].values[n % WIDTH];
      }
      shared += staged_bytes<Operand>();
    }
  }

  template <class Operand>
  static KS_FN void unstage(char*& shared, int i, Held<Operand, WIDTH, COUNT>& held) {
    if constexpr (RUN<Operand> > 0) {
      held.vectors[i].values = *vector_at<WIDTH>(slot<Operand>(shared, along(i)));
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
      if (!tile.holds(along(i))) continue;
      next = shared;
      (unstage(next, i, held), ...);
      KS_UNROLL
      for (int lane = 0; lane < WIDTH; ++lane) Op::apply(held.vectors[i].values[lane]...);
      (held.vectors[i].store(held.operand, tile.locate(along(i))), ...);
    }
  }
};

}  // namespace ks
