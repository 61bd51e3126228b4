// Folds a space of elements into each element of a kept space, in an order that the launch shape alone
// decides, so that results repeat bit for bit.
//
// Vectors run through the inner space, which is the one with the operands' fastest axis, and threadIdx.x
// with them. The threads that share an output form a team: along x if the inner space is the folded one,
// else along y. blockIdx.y numbers the slices of the folded space, whose partial results a second launch
// folds.
#pragma once

#include "layout/nested.cuh"
#include "prelude/block.cuh"

namespace ks {

template <class Reducer, int THREADS, int WIDTH, int UNROLL, bool RAGGED, bool FOLDS_INNER>
struct Fold {
  using State = typename Reducer::State;

  // `write` takes an index into the kept space and that output's state.
  template <class Inner, class Outer, class Write, class... Operands>
  static KS_FN void run(const Inner& inner, const Outer& outer, State identity, Write write,
                        const Operands&... operands) {
    using Index = typename Inner::Index;
    admit_next_kernel();
    const Index team = FOLDS_INNER ? blockDim.x : blockDim.y;
    const Index member = FOLDS_INNER ? threadIdx.x : threadIdx.y;
    const Index kept_count = FOLDS_INNER ? outer.count : inner.count;
    const Index folded_count = FOLDS_INNER ? inner.count : outer.count;
    const Index kept = FOLDS_INNER ? Index(blockIdx.x) * blockDim.y + threadIdx.y
                                   : (Index(blockIdx.x) * blockDim.x + threadIdx.x) * WIDTH;

    // One state a lane keeps the chains of dependent operations short, and sums accurate.
    Vector<State, WIDTH> lanes;
    KS_UNROLL
    for (int lane = 0; lane < WIDTH; ++lane) lanes[lane] = identity;

    const Index unit = FOLDS_INNER ? WIDTH : 1;
    const Index step = team * unit;
    await_previous_kernel();
    if (kept < kept_count) {
      Index folded = Index(blockIdx.y) * UNROLL * step + member * unit;
      KS_ROLLED
      for (; folded < folded_count; folded += Index(gridDim.y) * UNROLL * step) {
        take(inner, outer, kept, folded, step, lanes, Loaded<Operands>{operands}...);
      }
    }

    if constexpr (FOLDS_INNER) {
      const State state = finish_along(lanes);
      if (member == 0 && kept < kept_count) write(kept, state);
    } else {
      finish_across(lanes, kept - Index(threadIdx.x) * WIDTH, kept_count, write);
    }
  }

 private:
  template <class Operand>
  struct Loaded {
    const Operand& operand;
    Lanes<typename Operand::Inner, WIDTH, RAGGED> vectors[UNROLL];
  };

  // Folds UNROLL vectors, `step` apart in the folded space, into `lanes`.
  template <class Inner, class Outer, class Index, class... Loadeds>
  static KS_FN void take(const Inner& inner, const Outer& outer, Index kept, Index first, Index step,
                         Vector<State, WIDTH>& lanes, Loadeds... loaded) {
    const Index end = FOLDS_INNER ? inner.count : outer.count;
    Point<Index, Inner::RANK> inside[UNROLL];
    Point<Index, Outer::RANK> outside[UNROLL];
    KS_UNROLL
    for (int i = 0; i < UNROLL; ++i) {
      // Past the end a thread loads its first vector again, which spares the loads a branch.
      const Index folded = first + i * step < end ? first + i * step : first;
      inside[i] = inner.locate(FOLDS_INNER ? folded : kept);
      outside[i] = outer.locate(FOLDS_INNER ? kept : folded);
      (loaded.vectors[i].start_load(loaded.operand.at(outside[i]), inner, inside[i]), ...);
    }
    KS_UNROLL
    for (int i = 0; i < UNROLL; ++i) {
      (loaded.vectors[i].finish_load(loaded.operand.at(outside[i]), inner, inside[i]), ...);
      KS_UNROLL
      for (int lane = 0; lane < WIDTH; ++lane) {
        const State next = Reducer::combine(lanes[lane], Reducer::map(loaded.vectors[i].values[lane]...));
        if (first + i * step + (FOLDS_INNER && RAGGED ? lane : 0) < end) lanes[lane] = next;
      }
    }
  }

  // The endings keep their loops rolled. They run once, so fetching their code costs more than running it.

  static KS_FN State fold_lanes_of_warp(State state, u32 count) {
    KS_ROLLED
    for (u32 half = count / 2; half > 0; half /= 2) state = Reducer::combine(state, shuffle_xor(state, half));
    return state;
  }

  // Folds all lanes of a team that lies along x, and gives its first member the result.
  static KS_FN State finish_along(Vector<State, WIDTH>& lanes) {
    KS_UNROLL
    for (int half = WIDTH / 2; half > 0; half /= 2) {
      KS_UNROLL
      for (int lane = 0; lane < half; ++lane) lanes[lane] = Reducer::combine(lanes[lane], lanes[lane + half]);
    }
    const u32 warps = blockDim.x / WARP_SIZE;
    const u32 thread = threadIdx.y * blockDim.x + threadIdx.x;
    const State state = fold_lanes_of_warp(lanes[0], warps > 0 ? WARP_SIZE : blockDim.x);
    if (warps <= 1) return state;

    __shared__ State of_warp[THREADS / WARP_SIZE];
    if (thread % WARP_SIZE == 0) of_warp[thread / WARP_SIZE] = state;
    __syncthreads();
    return fold_lanes_of_warp(of_warp[threadIdx.y * warps + (thread & (warps - 1))], warps);
  }

  // Folds a block's rows, lane by lane, and writes the outputs from `first` on.
  template <class Index, class Write>
  static KS_FN void finish_across(const Vector<State, WIDTH>& lanes, Index first, Index end, Write write) {
    __shared__ __align__(16) State cells[THREADS * WIDTH];
    const u32 columns = blockDim.x * WIDTH;
    const u32 thread = threadIdx.y * blockDim.x + threadIdx.x;
    KS_UNROLL
    for (int lane = 0; lane < WIDTH; ++lane) cells[thread * WIDTH + lane] = lanes[lane];
    __syncthreads();
    KS_ROLLED
    for (u32 half = THREADS * WIDTH / 2; half >= columns; half /= 2) {
      KS_ROLLED
      for (u32 i = thread; i < half; i += THREADS) cells[i] = Reducer::combine(cells[i], cells[i + half]);
      __syncthreads();
    }
    KS_ROLLED
    for (u32 i = thread; i < columns && first + Index(i) < end; i += THREADS)
      write(first + Index(i), cells[i]);
  }
};

}  // namespace ks
