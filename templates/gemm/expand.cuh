// Dequantises any format an octet to a thread, perhaps only some rows of it, and reorders columns.
#pragma once

#include "gemm/routing.cuh"
#include "gemm/weights.cuh"

namespace ks::gemm {

// FP8 or FP4 codes and their scales, read as Weights are.
template <class In, Scaling S>
struct ScaledRows {
  In codes;
  Scales<S> scales;

  KS_FN Octet octet(u32 item, u32 row, u32 column, f32& outer) const {
    const auto run = codes.template load<OCTET>(item, row, column);
    f32 inner = S == Scaling::NONE ? 1 : scales.value(*scales.of(item, row, column));
    balance(inner, outer);
    Octet values;
    KS_UNROLL
    for (u32 i = 0; i < OCTET; ++i) values[i] = decode(run, i / 2)[i % 2] * inner;
    return values;
  }
};

// The others' values are within f32's range whatever multiplies them.
template <class Source>
KS_FN Octet octet_of(const Source& source, u32 item, u32 row, u32 column, f32&) {
  return source.octet(item, row, column);
}

template <class In, Scaling S>
KS_FN Octet octet_of(const ScaledRows<In, S>& source, u32 item, u32 row, u32 column, f32& outer) {
  return source.octet(item, row, column, outer);
}

// Where a thread's octet is, if threads go through a batch in row-major order.
struct OctetPlace {
  u64 item;
  u32 row, column;

  template <class Matrix>
  explicit KS_FN OctetPlace(const Matrix& matrix) {
    const u32 across = (matrix.columns + OCTET - 1) / OCTET;
    const u64 number = u64(blockIdx.x) * blockDim.x + threadIdx.x;
    const u64 line = number / across;
    item = line / matrix.rows;
    row = line - item * matrix.rows;
    column = (number - line * across) * OCTET;
  }
};

template <class Source, class Out>
struct Expand {
  using Code = typename Out::Code;
  Source source;
  Out y;
  Factor tensor_scale;
  // Whether each row has its own tensor scale.
  u32 is_by_row;
  u32 items, source_rows;
  // The row of the source for each of y's, unless it has no values.
  Indices picks;
  // The column of y for each of the source's, unless it is null.
  const u32* order;
  Alarm alarm;

  KS_FN void run() const {
    const OctetPlace place(y);
    if (place.item >= items) return;
    const u32 row = picks.values ? picks[place.row] : place.row;
    Octet values = {};
    f32 outer = 0;
    if (row < source_rows) {
      outer = tensor_scale.of(place.item, is_by_row ? row : 0);
      values = octet_of(source, place.item, row, place.column, outer);
    } else if (row != PADDING && place.column == 0) {
      alarm.raise(picks.as_given(place.row));
    }
    const auto run = encode_run<Code, OCTET>(
        [&](int i) { return Pair{values[2 * i] * outer, values[2 * i + 1] * outer}; });
    if (!order) return y.store(place.item, place.row, place.column, run);

    const auto elements = bit_cast<Vector<Code, OCTET>>(run);
    KS_UNROLL
    for (u32 i = 0; i < OCTET; ++i) *y.element(place.item, place.row, order[place.column + i]) = elements[i];
  }
};

// Column j of y becomes column order[j] of x. Both have f32s or 16-bit codes, and whole octets.
template <class In, class Out>
struct Reorder {
  using Code = typename In::Code;
  In x;
  Out y;
  u32 items;
  const u32* order;

  KS_FN void run() const {
    const OctetPlace place(y);
    if (place.item >= items) return;
    Vector<Code, OCTET> elements;
    KS_UNROLL
    for (u32 i = 0; i < OCTET; ++i) elements[i] = *x.element(place.item, place.row, order[place.column + i]);
    y.store(place.item, place.row, place.column, bit_cast<Run<Code, OCTET>>(elements));
  }
};

}  // namespace ks::gemm
