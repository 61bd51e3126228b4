// The elements of a row that one thread holds.
//
// It has COUNT vectors of WIDTH neighbours. A warp holds one stretch of the row, and its members take turns
// along it.
#pragma once

#include "layout/alarm.cuh"
#include "layout/nested.cuh"
#include "rows/team.cuh"

namespace ks::rows {

// A tile's elements of one operand, as they are stored.
template <class T, int WIDTH, int COUNT>
struct Stored {
  // What one instruction can move of a vector.
  static constexpr int PIECE = WIDTH * sizeof(T) <= 16 ? WIDTH : 16 / sizeof(T);
  Vector<T, PIECE> pieces[WIDTH * COUNT / PIECE];

  KS_FN T& operator[](int element) { return pieces[element / PIECE][element % PIECE]; }
  KS_FN const T& operator[](int element) const { return pieces[element / PIECE][element % PIECE]; }
};

// The same, for an operand that is loaded as its vectors are reached.
template <class Operand, int WIDTH, int COUNT>
struct Stream : Stored<typename Operand::T, WIDTH, COUNT> {
  const Operand& operand;

  KS_FN Stream(const Operand& operand) : operand(operand) {}
};

// A MASKED tile's row may end anywhere. Otherwise it is made of whole vectors.
template <class Inner, int VECTOR_WIDTH, int VECTOR_COUNT, bool MASKED>
class Tile {
 public:
  using Index = typename Inner::Index;
  static constexpr int WIDTH = VECTOR_WIDTH, COUNT = VECTOR_COUNT, SIZE = WIDTH * COUNT;
  template <class T>
  using Of = Stored<T, WIDTH, COUNT>;

  // The row has `length` elements. One that is not `real` only fills a warp, and touches no memory.
  template <class Team>
  KS_FN Tile(const Inner& inner, const Team& team, Index length, bool real)
      : inner(inner),
        step(team.lanes * WIDTH),
        first(Index(team.rank()) * COUNT * step + team.member * WIDTH),
        end(real && !team.is_odd_pass() ? length : 0),
        limit(real && !team.is_odd_pass() ? inner.count : 0) {}

  KS_FN Index position(int element) const { return first + element / WIDTH * step + element % WIDTH; }

  // Whether the row's axes reach as far as a vector, although the row itself may have ended.
  KS_FN bool covers(int vector) const { return position(vector * WIDTH) < limit; }

  // Visits the number of each element that the row has, once the streams have it.
  template <class Visit, class... Streams>
  KS_FN void each(Visit visit, Streams&... streams) const {
    KS_UNROLL
    for (int vector = 0; vector < COUNT; ++vector) {
      if (!has(vector * WIDTH)) continue;
      (load_vector(streams.operand, vector, streams), ...);
      KS_UNROLL
      for (int element = vector * WIDTH; element < (vector + 1) * WIDTH; ++element) {
        if (!MASKED || has(element)) visit(element);
      }
    }
  }

  template <class Operand>
  KS_FN Of<typename Operand::T> load(const Operand& operand) const {
    Of<typename Operand::T> loaded;
    KS_UNROLL
    for (int vector = 0; vector < COUNT; ++vector) {
      if (has(vector * WIDTH)) load_vector(operand, vector, loaded);
    }
    return loaded;
  }

  template <class Operand>
  static KS_FN Stream<Operand, WIDTH, COUNT> stream(const Operand& operand) {
    return operand;
  }

  // Starts a stream on its way to the L2 cache. One that the rows share is there already.
  template <class Nested, class Operand>
  KS_FN void prefetch([[maybe_unused]] const Nested& whole, [[maybe_unused]] const Operand& operand) const {
#ifdef __CUDA_ARCH__
    if constexpr (is_wide<Operand>()) {
      if (whole.outer_strides[0] == 0) return;
      KS_UNROLL
      for (int vector = 0; vector < COUNT; ++vector) {
        if (!has(vector * WIDTH)) continue;
        asm volatile("prefetch.L2 [%0];" ::"l"(operand.data + offset_of(operand, vector)));
      }
    }
#endif
  }

  // A result is written past the row's end as well, and a row that is updated is not.
  template <class Operand, class Values>
  KS_FN void store(const Operand& operand, const Values& values) const {
    constexpr bool STOPS = MASKED && Operand::ROLE == Role::UPDATE;
    KS_UNROLL
    for (int vector = 0; vector < COUNT; ++vector) {
      if (!covers(vector)) continue;
      auto* const target = operand.data + offset_of(operand, vector);
      if (is_wide<Operand>() && (!STOPS || has(vector * WIDTH + WIDTH - 1))) {
        KS_UNROLL
        for (int lane = 0; lane < WIDTH; lane += Values::PIECE) {
          *vector_at<Values::PIECE>(target + lane) = values.pieces[(vector * WIDTH + lane) / Values::PIECE];
        }
        continue;
      }
      KS_UNROLL
      for (int lane = 0; lane < WIDTH; ++lane) {
        const int element = vector * WIDTH + lane;
        if (!STOPS || has(element)) target[lane * operand.strides[0]] = values[element];
      }
    }
  }

  // Any element of the row, wherever it is held.
  template <class Operand>
  KS_FN typename Operand::T fetch(const Operand& operand, u64 position) const {
    return operand.data[operand.offset(inner.locate(position))];
  }

  // Scans the row's states in place. If it returns false, the pass is over.
  template <bool EXCLUSIVE, bool REVERSED, class Team, class State>
  KS_FN bool scan(Team& team, u32 exchange, State (&states)[SIZE], State identity) const {
    // Each vector's start within the warp's stretch comes first, and then the start of that stretch.
    State starts[COUNT];
    State of_warp = identity;
    KS_UNROLL
    for (int n = 0; n < COUNT; ++n) {
      State of_vector = states[in_order<REVERSED>(n * WIDTH, SIZE)];
      KS_UNROLL
      for (int lane = 1; lane < WIDTH; ++lane) {
        of_vector = join<REVERSED>(of_vector, states[in_order<REVERSED>(n * WIDTH + lane, SIZE)]);
      }
      const Scanned<State> scanned = team.template scan_members<REVERSED>(of_vector, identity);
      starts[n] = join<REVERSED>(of_warp, scanned.before);
      of_warp = join<REVERSED>(of_warp, scanned.total);
    }
    if (!team.template scan_warps<REVERSED>(exchange, of_warp, identity)) return false;

    KS_UNROLL
    for (int n = 0; n < COUNT; ++n) {
      State running = join<REVERSED>(of_warp, starts[n]);
      KS_UNROLL
      for (int lane = 0; lane < WIDTH; ++lane) {
        State& state = states[in_order<REVERSED>(n * WIDTH + lane, SIZE)];
        const State next = join<REVERSED>(running, state);
        state = EXCLUSIVE ? running : next;
        running = next;
      }
    }
    return true;
  }

  template <class State>
  static KS_FN void fill(State (&states)[SIZE], State value) {
    KS_UNROLL
    for (int element = 0; element < SIZE; ++element) states[element] = value;
  }

 private:
  const Inner& inner;
  const Index step, first, end, limit;

  KS_FN bool has(int element) const { return position(element) < end; }

  template <class Operand>
  static constexpr KS_FN bool is_wide() {
    return Operand::ACCESS == Access::DENSE || Operand::ACCESS == Access::ALIGNED;
  }

  template <class Operand, class Loaded>
  KS_FN void load_vector(const Operand& operand, int vector, Loaded& loaded) const {
    const Index offset = offset_of(operand, vector);
    KS_UNROLL
    for (int lane = 0; lane < WIDTH; lane += is_wide<Operand>() ? Loaded::PIECE : 1) {
      const int element = vector * WIDTH + lane;
      if constexpr (is_wide<Operand>()) {
        loaded.pieces[element / Loaded::PIECE] = *vector_at<Loaded::PIECE>(operand.data + offset + lane);
      } else {
        loaded[element] = operand.data[offset + lane * operand.strides[0]];
      }
    }
  }

  template <class Operand>
  KS_FN Index offset_of(const Operand& operand, int vector) const {
    return operand.offset(inner.locate(position(vector * WIDTH)));
  }
};

// A length from memory, brought within the row's axes. The team's leader reports one that was not.
template <class Length, class Index>
KS_FN Index checked_length(Length given, Index most, bool reports, const Alarm& alarm) {
  if (u64(given) <= u64(most)) return given;
  if (reports) alarm.raise(given);
  return given > 0 ? most : 0;
}

}  // namespace ks::rows
