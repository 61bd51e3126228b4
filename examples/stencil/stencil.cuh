// One step of a five-point stencil. The kernel's text defines the user's op, `update`, before it includes
// this.
#pragma once

#include "layout/strided.cuh"
#include "prelude/all.cuh"

namespace ks {

// A thread takes one element. It mirrors `Step` in stencil.rs.
template <class T>
struct Step {
  Strided<const T, 2> from;
  Strided<T, 2> to;

  KS_FN void run() const {
    const i64 rows = to.shape[0];
    const i64 columns = to.shape[1];
    const i64 tiles_across = (columns + blockDim.x - 1) / blockDim.x;
    const i64 row = blockIdx.x / tiles_across * blockDim.y + threadIdx.y;
    const i64 column = blockIdx.x % tiles_across * blockDim.x + threadIdx.x;
    if (row >= rows || column >= columns) return;

    // An element on an edge is its own neighbour there.
    const T north = from(row > 0 ? row - 1 : row, column);
    const T south = from(row + 1 < rows ? row + 1 : row, column);
    const T west = from(row, column > 0 ? column - 1 : column);
    const T east = from(row, column + 1 < columns ? column + 1 : column);
    update(from(row, column), north, south, west, east, to(row, column));
  }
};

}  // namespace ks
