// Factors fronts of one level, in one launch however wide they are.
//
// A block takes a strip. It assembles it, applies the reflectors of each strip to its left as they appear,
// and makes its own. So the strips of a front run as a pipeline, and only one at a time is being factored.
#pragma once

#include "linalg/larft.cuh"
#include "sparse/assemble.cuh"
#include "sparse/handover.cuh"
#include "sparse/panel.cuh"
#include "sparse/reflect.cuh"
#include "sparse/values.cuh"

namespace ks::linalg {

template <class T, int WARPS>
struct FactorFronts {
  using Block = Team<WARPS * WARP_SIZE>;
  // A front's progress: its rows have places, and then each strip in turn is done.
  static constexpr i32 PLACED = 1;

  // What is left of a column must be longer than `live` for it to take a row, and otherwise no longer than
  // `negligible` for R to be complete.
  struct Limits {
    f64 live, negligible;
  };

  Tree tree;
  Factors<T> factors;
  Values<T> values;
  // A column is dead if the ones before it leave no more of it than this.
  Threshold dead;
  // Unless it is empty, this says which columns may be live, and they are held to a threshold of their own.
  Threshold dead_if_chosen;
  Batch<u8> chosen;
  // Unless it is empty, this says which items to factor.
  Batch<u8> is_wanted;
  Arrays<T> work;
  Arrays<i32> counts, places;
  // These two start as zeros.
  Arrays<i32> progress;
  i32* tickets;
  // The strips, each after those to its left.
  const i32* tasks;

  KS_FN void run() const {
    __shared__ Real<T> scales[STRIP];
    __shared__ Limits limits[STRIP];
    __shared__ T taus[STRIP];
    const u32 items = values.entries.items;
    const u32 ticket = draw_ticket(tickets);
    const u32 item = ticket % items;
    if (is_wanted.first.rows > 0 && !is_wanted.line(0)[item]) return;
    const i32 number = tasks[ticket / items];
    const Strip strip = tree.strips[number];
    const Front front = tree.fronts[strip.front];
    const Assembly<T, WARPS> assembly{
        tree, front, factors.outcomes[item], factors.rows[item], counts[item], places[item], work[item]};
    Outcome& outcome = factors.outcomes[item][strip.front];
    i32* const stage = &progress[item][strip.front];
    const i32 index = strip.left / STRIP;
    const i32 width = width_of(front, strip);
    const i32 pivots = front.pivots - strip.left;
    const i32* const columns = tree.columns + front.columns.first + strip.left;

    if (i32(threadIdx.x) < width) load_column(item, columns[threadIdx.x], pivots, scales, limits);
    if (index == 0) {
      const i32 count = assembly.place_rows();
      if (threadIdx.x == 0) outcome.rows = count;
      announce(stage, PLACED);
    }
    await(stage, PLACED);

    // A column that is no pivot takes a row even if it is zero, which may be one under the stair.
    const i32 rows = outcome.rows;
    const i32 stair = assembly.stair(strip);
    const auto end_from = [&](i32 top) { return least(rows, stair > top + STRIP ? stair : top + STRIP); };
    const Matrix<T> a =
        column_major(work[item] + strip.work, strip.height, width).leading(end_from(strip.left), width);
    assembly.fill(strip, a, [&](Entry entry) {
      return times(values.entries.line(item)[entry.value], scales[entry.column - strip.left]);
    });

    const i32 top = apply_earlier_strips(item, front, index, rows, stage, a);
    __syncthreads();

    i32* const own_places = places[item] + front.columns.first;
    i32 live = top;
    const auto takes_row = [&](i32 j, i32 row, Real<T> length) {
      if (j >= pivots) return row >= 0;
      const bool is_live = length > limits[j].live;
      const i32 place = is_live ? top + row : length > limits[j].negligible ? DISPLACED : DEAD;
      if (threadIdx.x == 0) own_places[strip.left + j] = place;
      live += is_live;
      return is_live;
    };
    const Matrix<T> lower = a.leading(end_from(top), width).trailing(top, 0);
    Panel panel{{top, top + lower.rows}, width};
    panel.count =
        PanelFactor<T, WARPS>::run(lower, factors.v(item, strip.reflectors, panel), taus, takes_row);
    __syncthreads();
    if (panel.count > 0) build_t(item, strip, panel, taus);
    if (threadIdx.x == 0) factors.panels[item][number] = panel;
    announce(stage, PLACED + 1 + index);

    if (threadIdx.x == 0 && pivots > 0 && pivots <= STRIP) outcome.live = live;
    if (i32(threadIdx.x) < least(pivots, width)) {
      const i32 place = own_places[strip.left + threadIdx.x];
      factors.pivot_rows[item][columns[threadIdx.x]] =
          place < 0 ? place : assembly.rows[front.sources.first + place];
    }
    keep_r(a, strip.left, own_places, factors.r_of(item, front, strip));
  }

  // Each thread does this for one column of the strip.
  KS_FN void load_column(u32 item, i32 column, i32 pivots, Real<T>* scales, Limits* limits) const {
    scales[threadIdx.x] = values.scales.line(item)[column];
    if (i32(threadIdx.x) < pivots) limits[threadIdx.x] = limits_of(item, column);
  }

  // Applies the reflectors of the front's strips before `index` to `a`, as they appear. Returns their number.
  KS_FN i32 apply_earlier_strips(u32 item, const Front& front, i32 index, i32 rows, i32* stage,
                                 const Matrix<T>& a) const {
    i32 top = 0;
    // Once rows and pivots have run out, no strip has anything more to tell.
    for (i32 earlier = 0; earlier < index && (top < rows || earlier * STRIP < front.pivots); ++earlier) {
      const i64 offset = tree.strips[front.strips.first + earlier].reflectors;
      await(stage, PLACED + 1 + earlier);
      const Panel panel = factors.panels[item][front.strips.first + earlier];
      apply_panel<T, WARPS>({true, false}, factors, item, offset, panel, a);
      top += panel.count;
    }
    return top;
  }

  KS_FN void build_t(u32 item, const Strip& strip, const Panel& panel, T* taus) const {
    BuildT<T, STRIP, WARPS>::build(factors.v(item, strip.reflectors, panel), {taus, 1, panel.count},
                                   factors.t(item, strip.reflectors, panel));
  }

  KS_FN Limits limits_of(u32 item, i32 column) const {
    constexpr f64 NEVER = 0x1p1000;
    if (!values.is_finite(item)) return {NEVER, NEVER};
    const f64 limit = values.limit(dead, item, column);
    if (chosen.first.rows == 0) return {limit, limit};
    return {chosen.line(item)[column] ? values.limit(dead_if_chosen, item, column) : NEVER, limit};
  }

  static KS_FN void keep_r(Matrix<T> a, i32 left, const i32* places, Matrix<T> r) {
    Block::for_rows(r.rows, [&](i32 pivot) {
      const i32 place = places[pivot];
      const i32 diagonal = pivot - left;
      T row[STRIP];
      Cursor<T> from = a.row(place < 0 ? a.rows : place);
      Cursor<T> to = r.row(pivot);
      KS_GPU_UNROLL
      for (T& element : row) element = from.read_after(1, diagonal - 1);
      KS_GPU_UNROLL
      for (const T& element : row) to.write(1, element);
    });
  }
};

}  // namespace ks::linalg
