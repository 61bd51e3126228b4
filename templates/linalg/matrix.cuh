// Vectors, matrices and batches in memory, with any strides. Whatever lies past an end is empty.
#pragma once

#include "linalg/numbers.cuh"

namespace ks::linalg {

template <class T>
struct Line {
  T* data;
  i64 stride;
  i32 length;

  KS_FN T& operator[](i32 i) const { return data[i * stride]; }
  KS_FN T or_zero(i32 i) const { return i < length ? (*this)[i] : T{}; }

  KS_FN void set_if_present(i32 i, T value) const {
    if (i < length) (*this)[i] = value;
  }

  KS_FN Line trailing(i32 first) const { return {data + first * stride, stride, length - first}; }
  KS_FN Line leading(i32 end) const { return {data, stride, end}; }
};

// Walks a line of global memory in an unrolled loop, at one addition a step. Given indices, the compiler
// would multiply out every address, and keep them all in registers from the loads to the stores.
template <class T>
struct Cursor {
  Line<T> rest;
  i32 position = 0;

  KS_FN Cursor(Line<T> line) : rest(line) {
#ifdef __CUDA_ARCH__
    asm volatile("" : "+r"(rest.length));
#endif
  }

  KS_FN T& element() const {
#ifdef __CUDA_ARCH__
    __builtin_assume(__isGlobal(rest.data));
#endif
    return *rest.data;
  }

  KS_FN void advance(i32 count) {
    rest.data += count * rest.stride;
    position += count;
#ifdef __CUDA_ARCH__
    asm volatile("" : "+l"(rest.data));
#endif
  }

  // These then move on by `step`. Past the end there are zeros.

  KS_FN T read(i32 step) { return read_after(step, -1); }

  // Up to `diagonal` there are zeros too.
  KS_FN T read_after(i32 step, i32 diagonal, T otherwise = {}) {
    if (position > diagonal && position < rest.length) otherwise = element();
    advance(step);
    return otherwise;
  }

  // Of a packed reflector, whose 1 at `diagonal` and zeros before that are not stored.
  KS_FN T read_packed(i32 step, i32 diagonal) {
    return read_after(step, diagonal, T(position == diagonal && position < rest.length));
  }

  KS_FN void write(i32 step, T value) {
    if (position < rest.length) element() = value;
    advance(step);
  }
};

template <class T>
struct Matrix {
  T* data;
  i64 row_stride, column_stride;
  i32 rows, columns;

  KS_FN T& operator()(i32 row, i32 column) const { return data[row * row_stride + column * column_stride]; }

  KS_FN Line<T> column(i32 j) const { return {data + j * column_stride, row_stride, j < columns ? rows : 0}; }

  KS_FN Line<T> row(i32 i) const { return {data + i * row_stride, column_stride, i < rows ? columns : 0}; }

  // The submatrix from this row and column on.
  KS_FN Matrix trailing(i32 row, i32 column) const {
    return {data + row * row_stride + column * column_stride, row_stride, column_stride, rows - row,
            columns - column};
  }

  // The submatrix before this row and column, as far as it has them.
  KS_FN Matrix leading(i32 row, i32 column) const {
    return {data, row_stride, column_stride, least(row, rows), least(column, columns)};
  }
};

// codegen/src/linalg/batch.rs writes it. A batch of vectors has one column.
template <class T>
struct Batch {
  Matrix<T> first;
  i64 stride, items;

  KS_FN Matrix<T> operator[](i64 item) const {
    return {first.data + item * stride, first.row_stride, first.column_stride, item < items ? first.rows : 0,
            first.columns};
  }

  // Of an item that is known to exist.
  KS_FN Matrix<T> at(i64 item) const {
    return {first.data + item * stride, first.row_stride, first.column_stride, first.rows, first.columns};
  }

  KS_FN Line<T> line(i64 item) const { return (*this)[item].column(0); }
};

}  // namespace ks::linalg
