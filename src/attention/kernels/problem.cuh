// One call's operands, and which keys each query sees.
#pragma once

#include "layout/alarm.cuh"
#include "layout/strided.cuh"
#include "prelude/all.cuh"
#include "prelude/order.cuh"

namespace ks::attention {

constexpr int CHUNK_BYTES = 16;

// Of keys, or of tiles of them.
struct Range {
  i32 first, end;

  KS_FN bool contains(i32 member) const { return member >= first && member < end; }
  KS_FN bool covers(i32 start, i32 count) const { return start >= first && start + count <= end; }

  // The tiles that hold any of these keys.
  template <u32 KEYS>
  KS_FN Range tiles() const {
    if (first >= end) return {0, 0};
    return {i32(first / KEYS), i32((end + KEYS - 1) / KEYS)};
  }
};

struct Query {
  i32 batch, head, index;
  // Among its sequence's keys. The last query is level with the last key.
  i32 position;
  Range seen;
};

// It mirrors `Operands` in problem.rs. `Form` has the types and the constants of entry.cu.tera.
template <class Form>
struct Problem {
  using Element = typename Form::Element;
  using Cache = Strided<const typename Form::Cached, 4>;

  Strided<const Element, 4> q;
  Cache k, v;
  Strided<Element, 4> out;
  Strided<f32, 3> logsumexp;
  Strided<const typename Form::Length, 1> lengths;
  Strided<const typename Form::Page, 2> pages;
  // The query heads of each key head, and the most keys that a sequence can have.
  u32 group;
  i32 capacity;
  // How far a query sees from its own position.
  i32 behind, ahead;
  f32 scale, value_scale;
  Alarm bad_length, bad_page;

  KS_FN i32 queries() const { return q.shape[2]; }

  // A bad one counts as 0.
  KS_FN i32 length(i32 batch) const {
    if constexpr (!Form::HAS_LENGTHS) return capacity;
    const i64 given = lengths(batch);
    const bool is_bad = u64(given) > u64(capacity);
    bad_length.raise_if(is_bad, given);
    return is_bad ? 0 : given;
  }

  // An index past the end repeats the last query, so whatever it leads to can be read.
  KS_FN Query query(i32 batch, i32 head, i32 index, i32 length) const {
    const i32 own = least(index, queries() - 1);
    const i32 position = length - queries() + own;
    const Range seen = {greatest(position - behind, 0), least(position + ahead + 1, length)};
    return {batch, head, own, position, seen};
  }

  // Turns a difference of two scores into one of natural logarithms. With no op, scores are never scaled.
  KS_FN f32 slope() const { return Form::SCALES_FIRST ? 1.0f : scale; }
};

}  // namespace ks::attention
