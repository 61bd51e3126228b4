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

template <class Operand>
constexpr KS_FN bool is_wide() {
  return Operand::ACCESS == Access::DENSE || Operand::ACCESS == Access::ALIGNED;
}

// The same, as they are loaded. Narrow elements stay in their words until they are used. Otherwise the
// compiler unpacks each vector before it asks for the next, and so waits for one load at a time.
template <class Operand, int WIDTH, int COUNT>
class Loaded {
 public:
  using T = typename Operand::T;

  KS_FN T operator[](int element) const {
    if constexpr (IS_PACKED) {
      return bit_cast<T>(Bits<T>(words[element / PER_WORD] >> element % PER_WORD * 8 * sizeof(T)));
    } else {
      return words[element];
    }
  }

  template <class Index>
  KS_FN void load(int vector, const Operand& operand, Index offset) {
    if constexpr (is_wide<Operand>()) {
      constexpr int PIECE = Stored<Word, WORDS, COUNT>::PIECE;
      const Word* const first = reinterpret_cast<const Word*>(operand.data + offset);
      KS_UNROLL
      for (int word = 0; word < WORDS; word += PIECE)
        words.pieces[(vector * WORDS + word) / PIECE] = *vector_at<PIECE>(first + word);
    } else {
      KS_UNROLL
      for (int lane = 0; lane < WIDTH; ++lane)
        words[vector * WIDTH + lane] = operand.data[offset + lane * operand.strides[0]];
    }
  }

 private:
  static constexpr bool IS_PACKED = is_wide<Operand>() && sizeof(T) < 4 && WIDTH * sizeof(T) >= 4;
  using Word = typename Either<IS_PACKED, u32, T>::Type;
  static constexpr int PER_WORD = sizeof(Word) / sizeof(T);
  static constexpr int WORDS = WIDTH / PER_WORD;

  Stored<Word, WORDS, COUNT> words = {};
};

// The same, for an operand that is loaded as its vectors are reached.
template <class Operand, int WIDTH, int COUNT>
struct Stream : Loaded<Operand, WIDTH, COUNT> {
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
        to_end((real && !team.is_odd_pass() ? length : 0) - first),
        to_limit((real && !team.is_odd_pass() ? inner.count : 0) - first),
        is_whole(WIDTH == 1 && !Team::IS_SHORT &&
                 distance(SIZE - 1) + Index(team.lanes - team.member) <= to_end) {}

  KS_FN Index position(int element) const { return first + distance(element); }

  // Whether the row has an element.
  KS_FN bool has(int element) const { return distance(MASKED ? element : element / WIDTH * WIDTH) < to_end; }

  // Whether the row's axes reach as far as a vector, although the row itself may have ended.
  KS_FN bool covers(int vector) const { return distance(vector * WIDTH) < to_limit; }

  // Visits the number of each element, once the streams have it, and says whether the row has it. A branch
  // around those that it lacks would tie up a register for each from the kernel's start.
  template <class Visit, class... Streams>
  KS_FN void each(Visit visit, Streams&... streams) const {
    each_vector([&](int vector, bool is_sure) {
      if (is_sure || has(vector * WIDTH))
        (streams.load(vector, streams.operand, offset_of(streams.operand, vector)), ...);
      KS_UNROLL
      for (int element = vector * WIDTH; element < (vector + 1) * WIDTH; ++element)
        visit(element, is_sure || has(element));
    });
  }

  template <class Operand>
  KS_FN Loaded<Operand, WIDTH, COUNT> load(const Operand& operand) const {
    Loaded<Operand, WIDTH, COUNT> loaded;
    each_vector([&](int vector, bool is_sure) {
      if (is_sure || has(vector * WIDTH)) loaded.load(vector, operand, offset_of(operand, vector));
    });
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

  // The same for a later row's load, if there is such a row.
  template <class Outer, class Nested>
  KS_FN void prefetch_row(i64 row, const Outer& outer, const Nested& whole) const {
    if (row < outer.count) prefetch(whole, whole.at(outer.locate(row)));
  }

  // A cluster's blocks all wait at once, which would leave the memory idle.
  template <class Team, class Outer, class Nested>
  KS_FN void prefetch_ahead(const Team& team, const Outer& outer, const Nested& whole) const {
    // About as many clusters of the largest size as a GPU runs at once.
    constexpr int ROWS = 32;
    if constexpr (Team::IS_CLUSTER && WIDTH > 1) prefetch_row(team.row + ROWS, outer, whole);
  }

  // A result is written past the row's end as well, and a row that is updated is not.
  template <class Operand, class Values>
  KS_FN void store(const Operand& operand, const Values& values) const {
    constexpr bool STOPS = MASKED && Operand::ROLE == Role::UPDATE;
    each_vector([&](int vector, bool is_sure) {
      if (!is_sure && !covers(vector)) return;
      auto* const target = operand.data + offset_of(operand, vector);
      if (is_wide<Operand>() && (!STOPS || has(vector * WIDTH + WIDTH - 1))) {
        KS_UNROLL
        for (int lane = 0; lane < WIDTH; lane += Values::PIECE) {
          *vector_at<Values::PIECE>(target + lane) = values.pieces[(vector * WIDTH + lane) / Values::PIECE];
        }
        return;
      }
      KS_UNROLL
      for (int lane = 0; lane < WIDTH; ++lane) {
        const int element = vector * WIDTH + lane;
        if (!STOPS || has(element)) target[lane * operand.strides[0]] = values[element];
      }
    });
  }

  // Any element of the row, wherever it is held.
  template <class Operand>
  KS_FN typename Operand::T fetch(const Operand& operand, u64 position) const {
    return operand.data[operand.offset(inner.locate(position))];
  }

  // Scans the row's states in place. If it returns false, the pass is over.
  template <bool EXCLUSIVE, bool REVERSED, class Team, class State>
  KS_FN bool scan(Team& team, u32 round, State (&states)[SIZE], State identity) const {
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
    if (!team.template scan_pieces<REVERSED>(round, of_warp, identity)) return false;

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

 private:
  const Inner& inner;
  const Index step, first;
  // From `first` to the end of the row, and to that of its axes.
  const Index to_end, to_limit;
  // Whether the warp's piece is of single elements, and the row has them all.
  const bool is_whole;

  KS_FN Index distance(int element) const { return element / WIDTH * step + element % WIDTH; }

  // Checking single elements costs about as much as working on them, so a whole piece gets code of its own,
  // which is told that each is sure to be there.
  template <class Visit>
  KS_FN void each_vector(Visit visit) const {
    if (is_whole) {
      KS_UNROLL
      for (int vector = 0; vector < COUNT; ++vector) visit(vector, true);
    } else {
      KS_UNROLL
      for (int vector = 0; vector < COUNT; ++vector) visit(vector, false);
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
