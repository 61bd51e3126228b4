// Folds a space of elements into each element of a kept space, in an order that the launch shape alone
// decides, so that results repeat bit for bit.
//
// Vectors run through the inner space, which is the one with the operands' fastest axis, and threadIdx.x
// with them. The threads that share an output form a team: along x if the inner space is the folded one,
// else along y. blockIdx.y numbers the slices of the folded space, whose partial results a second launch
// folds.
#pragma once

#include "layout/operand.cuh"
#include "prelude/block.cuh"

namespace ks {

// An operand over the inner space, with its strides over the outer one.
template <class InnerOperand, class Outer>
struct Nested {
  using Inner = InnerOperand;
  Inner inner;
  typename Outer::Index outer_strides[Outer::RANK];

  template <class Point>
  KS_FN Inner at(const Point& outer) const {
    Inner moved = inner;
    moved.data += outer.offset(outer_strides);
    return moved;
  }
};

template <class Reducer, int THREADS, int WIDTH, int UNROLL, bool RAGGED, bool FOLDS_INNER>
struct Fold {
  using State = typename Reducer::State;
  static constexpr int OUTPUTS = FOLDS_INNER ? 1 : WIDTH;
  using States = Vector<State, OUTPUTS>;

  // `write` takes an index into the kept space and that output's state.
  template <class Inner, class Outer, class Write, class... Operands>
  static KS_FN void run(const Inner& inner, const Outer& outer, State identity, Write write,
                        const Operands&... operands) {
    using Index = typename Inner::Index;
    admit_next_kernel();
    await_previous_kernel();

    const Index team = FOLDS_INNER ? blockDim.x : blockDim.y,
                member = FOLDS_INNER ? threadIdx.x : threadIdx.y;
    const Index kept_count = FOLDS_INNER ? outer.count : inner.count;
    const Index folded_count = FOLDS_INNER ? inner.count : outer.count;
    const Index kept = FOLDS_INNER ? Index(blockIdx.x) * blockDim.y + threadIdx.y
                                   : (Index(blockIdx.x) * blockDim.x + threadIdx.x) * WIDTH;

    // One state a lane keeps the chains of dependent operations short, and sums accurate.
    Vector<State, WIDTH> lanes;
    KS_UNROLL
    for (int lane = 0; lane < WIDTH; ++lane) lanes[lane] = identity;

    const Index unit = FOLDS_INNER ? WIDTH : 1, step = team * unit;
    if (kept < kept_count) {
      Index folded = Index(blockIdx.y) * UNROLL * step + member * unit;
      for (; folded < folded_count; folded += Index(gridDim.y) * UNROLL * step) {
        take(inner, outer, kept, folded, step, lanes, Loaded<Operands>{operands}...);
      }
    }

    States states;
    KS_UNROLL
    for (int half = WIDTH / 2; half >= OUTPUTS; half /= 2) {
      KS_UNROLL
      for (int lane = 0; lane < half; ++lane) lanes[lane] = Reducer::combine(lanes[lane], lanes[lane + half]);
    }
    KS_UNROLL
    for (int output = 0; output < OUTPUTS; ++output) states[output] = lanes[output];

    combine_team(states, member);
    KS_UNROLL
    for (int output = 0; output < OUTPUTS; ++output) {
      if (member == 0 && kept + output < kept_count) write(kept + output, states[output]);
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
      inside[i] = inner.locate(FOLDS_INNER ? folded : kept),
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

  static KS_FN void absorb(States& states, const States& other) {
    KS_UNROLL
    for (int output = 0; output < OUTPUTS; ++output)
      states[output] = Reducer::combine(states[output], other[output]);
  }

  // Leaves the team's result with member 0: through shared memory between warps, by shuffles within one.
  static KS_FN void combine_team(States& states, u32 member) {
    __shared__ States shared[THREADS];
    const u32 thread = threadIdx.y * blockDim.x + threadIdx.x, spacing = FOLDS_INNER ? 1 : blockDim.x;
    u32 half = (FOLDS_INNER ? blockDim.x : blockDim.y) / 2;
    for (; half * spacing >= WARP_SIZE; half /= 2) {
      // Each thread's slot is written once, so one barrier a round is enough.
      if (member >= half && member < 2 * half) shared[thread] = states;
      __syncthreads();
      if (member < half) absorb(states, shared[thread + half * spacing]);
    }
    for (; half > 0; half /= 2) absorb(states, shuffle_xor(states, half * spacing));
  }
};

}  // namespace ks
