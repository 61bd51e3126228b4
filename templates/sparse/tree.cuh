// The tree of fronts, and the factors that hang on it. src/sparse/tables.rs writes the tree.
//
// A front is a dense matrix: some rows of A, and the rows that its children pass up, sorted by their first
// columns. Its first columns are its pivots. A live pivot uses up a row, which becomes a row of R, and a dead
// one does not. So the columns are known beforehand, but of the rows only the most that there can be.
#pragma once

#include "linalg/matrix.cuh"
#include "linalg/team.cuh"

namespace ks::linalg {

// A front is cut into strips of this many columns, and each makes one block of reflectors.
constexpr i32 STRIP = 16;

struct Span {
  i32 first, end;

  KS_FN i32 length() const { return end - first; }
};

struct Front {
  i32 pivots;
  Span columns, sources, strips;

  KS_FN i32 width() const { return columns.length(); }
};

struct Strip {
  i32 front, left;
  // The most rows that it can have, and how many of the front's sources start in it or before it.
  i32 height, sources;
  Span links, entries;
  // Where it is worked on, and where its V and T, and its columns of R, are kept.
  i64 work, reflectors, r;
};

// A row that a front may have: of A if `child` is negative, or else of those that the child passes up.
struct Source {
  i32 child, row;
};

// Which column of a front a child's column is.
struct Link {
  i32 child, from, to;
};

// Where in a front a value of A goes.
struct Entry {
  i32 value, source, column;
};

struct Tree {
  const Front* fronts;
  const Strip* strips;
  // A's numbers for the columns of each front.
  const i32* columns;
  const Source* sources;
  const Link* links;
  const Entry* entries;
};

// An array for each item of a batch.
template <class T>
struct Arrays {
  u8* first;
  i64 stride_in_bytes;

  KS_FN T* operator[](i64 item) const { return reinterpret_cast<T*>(first + item * stride_in_bytes); }
};

// How many rows a front turned out to have, and how many of them went to R.
struct Outcome {
  i32 rows, live;
};

// A strip's reflectors: how many, and the rows of the front that they meet.
struct Panel {
  Span rows;
  i32 count;
};

template <class T>
KS_FN Matrix<T> column_major(T* data, i32 rows, i32 columns) {
  return {data, 1, rows, rows, columns};
}

KS_FN i32 width_of(const Front& front, const Strip& strip) {
  return least(STRIP, front.width() - strip.left);
}

// What a dead column has in place of a row. A displaced one was not allowed to take a row, though the columns
// before it left too much of it to drop, so its part of R is incomplete.
constexpr i32 DEAD = -1, DISPLACED = -2;

// What a factorisation keeps. R is that of the scaled columns.
template <class T>
struct Factors {
  Arrays<T> reflectors, r;
  Arrays<Outcome> outcomes;
  Arrays<Panel> panels;
  // A's numbers for the rows of each front, and for the row that each column used up.
  Arrays<i32> rows, pivot_rows;

  KS_FN Matrix<T> v(i64 item, i64 offset, Panel panel) const {
    return column_major(reflectors[item] + offset, panel.rows.length(), panel.count);
  }

  KS_FN Matrix<T> t(i64 item, i64 offset, Panel panel) const {
    return column_major(&v(item, offset, panel)(0, panel.count), panel.count, panel.count);
  }

  // It has a row for each pivot up to the strip's end. That of a dead one is zero.
  KS_FN Matrix<T> r_of(i64 item, const Front& front, const Strip& strip) const {
    return column_major(r[item] + strip.r, least(front.pivots, strip.left + STRIP), width_of(front, strip));
  }
};

}  // namespace ks::linalg
