// The threads that share a row, and how they combine their states.
//
// A warp has `lanes` members of each of its rows, and what they hold is a piece. A longer row takes several
// warps, and then several blocks, which are its parts. A round is an exchange among all of a row's threads.
// States are always combined in one order, so results repeat bit for bit.
//
// A State is a struct with a static function `combine`.
#pragma once

#include "prelude/block.cuh"

#if __CUDA_ARCH__ >= 900
#include "rows/mailbox.cuh"
#endif

namespace ks::rows {

constexpr u32 MAX_WARPS = 16;
constexpr u32 MAX_CLUSTER = 8;

// What a row is spread over.
//
// The parts of a GRID cannot wait for each other, so its kernel is launched in passes, and each starts from
// the top. Pass 2n stops at round n, and leaves each part's state in the workspace. Pass 2n + 1, with one
// block for each row, combines those. After the last round, an even pass writes the rows and an odd one
// writes the scalars.
enum class Scope { WARP, BLOCK, CLUSTER, GRID };

#if __CUDA_ARCH__ >= 900
constexpr Scope CLUSTER_OR_GRID = Scope::CLUSTER;
#else
constexpr Scope CLUSTER_OR_GRID = Scope::GRID;
#endif

// How a launch divides its rows.
struct Division {
  u8* workspace;
  // The bytes of it that each round has.
  i64 round_bytes;
  // The base 2 logarithm of `lanes`.
  u32 lane_bits;
  u32 parts;
  u32 pass;
};

// Where all states but one are zero, this gives that one.
template <class T>
KS_FN T unite(T a, T b) {
  u8 united[sizeof(T)], other[sizeof(T)];
  memcpy(united, &a, sizeof(T));
  memcpy(other, &b, sizeof(T));
  KS_UNROLL
  for (u32 i = 0; i < sizeof(T); ++i) united[i] |= other[i];
  return bit_cast<T>(united);
}

// Joins the states of two neighbouring stretches of a row. A sweep reaches `first` first.
template <bool REVERSED, class State>
KS_FN State join(State first, State second) {
  return REVERSED ? State::combine(second, first) : State::combine(first, second);
}

// Which of `count` things a sweep reaches at its step `n`. It is its own inverse.
template <bool REVERSED, class Count>
KS_FN Count in_order(Count n, Count count) {
  return REVERSED ? count - 1 - n : n;
}

// What a scan gives a thread: all that comes before it, and all that there is.
template <class State>
struct Scanned {
  State before, total;
};

// ACROSS gives neighbouring threads neighbouring rows, for rows that run down columns. No state is over
// CELL_BYTES.
template <Scope SCOPE, bool ACROSS, u32 CELL_BYTES>
class Team {
 public:
  // Whether a row may have less than a warp.
  static constexpr bool IS_SHORT = SCOPE == Scope::WARP;
  static constexpr bool IS_CLUSTER = SCOPE == Scope::CLUSTER;

  // Rows are numbered in the order of the outer space, and run on past its end to fill a warp.
  i64 row;
  u32 lanes, member;

  KS_FN Team(const Division& division) : division(division) {
    constexpr u32 WARP_BITS = 5;
    const u32 lane_bits = SCOPE == Scope::WARP || ACROSS ? division.lane_bits : WARP_BITS;
    const u32 row_bits = WARP_BITS - lane_bits;
    const u32 lane = threadIdx.x % WARP_SIZE;
    lanes = 1 << lane_bits;
    rows_of_warp = 1 << row_bits;
    member = ACROSS ? lane >> row_bits : lane & (lanes - 1);
    row_in_warp = ACROSS ? lane & (rows_of_warp - 1) : lane >> lane_bits;

    if constexpr (SCOPE == Scope::WARP) {
      row = i64(blockIdx.x) * warps() + warp();
    } else if constexpr (SCOPE == Scope::BLOCK) {
      row = blockIdx.x;
    } else if constexpr (SCOPE == Scope::CLUSTER) {
      part = cluster_rank();
      row = cluster_number();
      open_mailbox();
    } else {
      // Each pass over the elements starts where the last one ended, as those are still in the L2 cache.
      const u32 block = division.pass % 4 == 2 ? gridDim.x - 1 - blockIdx.x : blockIdx.x;
      const u32 blocks = is_odd_pass() ? 1 : division.parts;
      part = block % blocks;
      row = block / blocks;
    }
    row = row * rows_of_warp + row_in_warp;
  }

  // Whether the whole warp is past the last row. It may then leave at once.
  KS_FN bool is_idle(i64 rows) const { return SCOPE == Scope::WARP && is_past_end(rows); }
  KS_FN bool is_past_end(i64 rows) const { return row - row_in_warp >= rows; }

  // Whether this launch is the one that writes the rows of an op with this many rounds.
  KS_FN bool writes_rows(u32 rounds) const { return SCOPE != Scope::GRID || division.pass == 2 * rounds; }

  // Such a pass touches no elements.
  KS_FN bool is_odd_pass() const { return SCOPE == Scope::GRID && division.pass % 2 == 1; }

  // How many of the row's warps come before this one.
  KS_FN u32 rank() const { return SCOPE == Scope::WARP ? 0 : part * warps() + warp(); }

  // True for one thread of each row.
  KS_FN bool leads() const { return rank() == 0 && member == 0; }

  // The state of this thread's piece.
  template <class State>
  KS_FN State fold_piece(State state) const {
    return fold_members<false>(state, lanes);
  }

  // Replaces each piece's state by that of the whole row. If it returns false, the pass is over.
  template <class State>
  KS_FN bool merge(u32 round, State& state, State identity) {
    if constexpr (SCOPE == Scope::GRID) {
      if (division.pass == 2 * round) leave_part<false>(round, state, identity);
      if (!is_past<false>(round, identity)) return false;
      state = states_of_parts<State>(round)[division.parts];
    } else if constexpr (SCOPE == Scope::CLUSTER) {
      share(state);
      state = fold_blocks<false>(division.parts, identity);
    } else if constexpr (SCOPE == Scope::BLOCK) {
      share(state);
      state = fold_warps<false>(warps(), identity);
    }
    return true;
  }

  // The same, for each thread's state.
  template <class State>
  KS_FN bool fold(u32 round, State& state, State identity) {
    if (SCOPE != Scope::GRID || division.pass == 2 * round) state = fold_piece(state);
    return merge(round, state, identity);
  }

  // Replaces each piece's state by that of all the pieces that a scan reaches earlier. It returns as `merge`
  // does.
  template <bool REVERSED, class State>
  KS_FN bool scan_pieces(u32 round, State& state, State identity) {
    if constexpr (SCOPE == Scope::GRID) {
      if (division.pass == 2 * round) leave_part<REVERSED>(round, state, identity);
      if (!is_past<REVERSED>(round, identity)) return false;
      state = join<REVERSED>(states_of_parts<State>(round)[part], earlier_warps<REVERSED>(state, identity));
    } else {
      state = SCOPE == Scope::WARP ? identity : earlier_warps<REVERSED>(state, identity);
    }
    if constexpr (SCOPE == Scope::CLUSTER) {
      const u32 earlier = in_order<REVERSED>(part, division.parts);
      state = join<REVERSED>(fold_blocks<REVERSED>(earlier, identity), state);
    }
    return true;
  }

  // Scans the states that this warp's members have.
  template <bool REVERSED, class State>
  KS_FN Scanned<State> scan_members(State state, State identity) const {
    const u32 place = in_order<REVERSED>(member, lanes);
    const auto from_place = [&](u32 other) { return from_member(state, in_order<REVERSED>(other, lanes)); };
    KS_UNROLL
    for (u32 distance = 1; distance < WARP_SIZE; distance *= 2) {
      if (distance >= lanes) break;
      const State earlier = from_place(place - distance);
      if (place >= distance) state = join<REVERSED>(earlier, state);
    }
    const State before = from_place(place - 1);
    return {place > 0 ? before : identity, from_place(lanes - 1)};
  }

  // Waits until every thread has used its operands, and says whether this one is to write the row's scalars.
  KS_FN bool finish() const {
    if constexpr (SCOPE == Scope::WARP) {
      __syncwarp();
    } else if constexpr (SCOPE == Scope::CLUSTER) {
      outlive_cluster();
    } else {
      __syncthreads();
    }
    return leads() && (SCOPE != Scope::GRID || is_odd_pass());
  }

 private:
  const Division& division;
  u32 rows_of_warp, row_in_warp;
  u32 part = 0;
  // How often this block has shared its warps' states.
  u32 shares = 0;

  static KS_FN u32 warp() { return threadIdx.x / WARP_SIZE; }
  static KS_FN u32 warps() { return blockDim.x / WARP_SIZE; }

  // The number wraps around.
  template <class State>
  KS_FN State from_member(State state, u32 other) const {
    other &= lanes - 1;
    const u32 source = ACROSS ? other * rows_of_warp + row_in_warp : row_in_warp * lanes + other;
    return shuffle_words(state, [=](u32 word) { return __shfl_sync(WHOLE_WARP, word, source); });
  }

  // Folds the states of at least the first `count` members. Every member gets the first one's result, as a
  // combination need not give the same bits in either order.
  template <bool REVERSED, class State>
  KS_FN State fold_members(State state, u32 count) const {
    KS_UNROLL
    for (u32 distance = 1; distance < WARP_SIZE; distance *= 2) {
      if (distance >= count) break;
      state = join<REVERSED>(state, shuffle_xor(state, ACROSS ? distance * rows_of_warp : distance));
    }
    return from_member(state, 0);
  }

  template <class State>
  struct alignas(alignof(State) < 4 ? 4 : alignof(State)) Cell {
    State state;
  };

  // Each row of the block has a cell for each warp, and then one for each block of its cluster. There are two
  // sets, so that one round can start while the last is still being read.
  template <class State>
  KS_FN Cell<State>* cell(u32 number) const {
    static_assert(sizeof(Cell<State>) <= CELL_BYTES);
    return reinterpret_cast<Cell<State>*>(cells(shares % 2)) + (number * rows_of_warp + row_in_warp);
  }

  static KS_FN u8* cells(u32 set) {
    constexpr u32 OF_ROW = MAX_WARPS + (SCOPE == Scope::CLUSTER ? MAX_CLUSTER : 0);
    __shared__ __align__(16) u8 sets[2][OF_ROW * (ACROSS ? WARP_SIZE : 1) * CELL_BYTES];
    return sets[set];
  }

  template <class State>
  KS_FN void share(State of_warp) {
    ++shares;
    if (member == 0) cell<State>(warp())->state = of_warp;
    __syncthreads();
  }

  // Folds the states that `at` gives for 0 to `count`, which are in the order of the sweep.
  template <bool REVERSED, class State, class At>
  KS_FN State fold_list(u32 count, State identity, At at) const {
    if constexpr (!ACROSS) return fold_members<REVERSED>(member < count ? at(member) : identity, count);
    const u32 each = (count + lanes - 1) / lanes;
    State state = identity;
    KS_ROLLED
    for (u32 n = member * each; n < (member + 1) * each && n < count; ++n)
      state = join<REVERSED>(state, at(n));
    return fold_members<REVERSED>(state, lanes);
  }

  // Folds what was shared by the first `count` of this block's warps that a sweep reaches.
  template <bool REVERSED, class State>
  KS_FN State fold_warps(u32 count, State identity) const {
    return fold_list<REVERSED>(count, identity,
                               [&](u32 n) { return cell<State>(in_order<REVERSED>(n, warps()))->state; });
  }

  template <bool REVERSED, class State>
  KS_FN State earlier_warps(State of_warp, State identity) {
    share(of_warp);
    return fold_warps<REVERSED>(in_order<REVERSED>(warp(), warps()), identity);
  }

  static KS_FN void open_mailbox() {
#if __CUDA_ARCH__ >= 900
    Mailbox::open();
#endif
  }

  // Sends what this block's warps have shared to its cluster, and folds the states of the first `count`
  // blocks that a sweep reaches.
  template <bool REVERSED, class State>
  KS_FN State fold_blocks(u32 count, State identity) const {
#if __CUDA_ARCH__ >= 900
    const u32 delivery = shares - 1;
    if (delivery == 0) Mailbox::await_peers();
    if (warp() == 0) {
      const Cell<State> own{fold_warps<REVERSED>(warps(), identity)};
      if (threadIdx.x == 0) Mailbox::expect(delivery, division.parts * rows_of_warp * sizeof(own));
      KS_ROLLED
      for (u32 peer = member; peer < division.parts; peer += lanes)
        Mailbox::send(delivery, peer, cell<State>(MAX_WARPS + part), own);
    }
    Mailbox::receive(delivery);
#endif
    const auto of_block = [&](u32 n) {
      return cell<State>(MAX_WARPS + in_order<REVERSED>(n, division.parts))->state;
    };
    return fold_list<REVERSED>(count, identity, of_block);
  }

  // A state for each part of this row, and then one for the whole.
  template <class State>
  KS_FN State* states_of_parts(u32 round) const {
    u8* const of_round = division.workspace + round * division.round_bytes;
    return reinterpret_cast<State*>(of_round) + row * (division.parts + 1);
  }

  template <bool REVERSED, class State>
  KS_FN void leave_part(u32 round, State of_warp, State identity) {
    share(of_warp);
    const State of_part = fold_warps<REVERSED>(warps(), identity);
    if (warp() == 0 && member == 0) states_of_parts<State>(round)[part] = of_part;
  }

  // Whether an earlier pass has combined the parts of this round. If that is this pass's job, it does it.
  template <bool REVERSED, class State>
  KS_FN bool is_past(u32 round, State identity) {
    if (division.pass == 2 * round + 1) scan_parts<REVERSED>(states_of_parts<State>(round), identity);
    return division.pass > 2 * round + 1;
  }

  // Replaces each part's state by that of the parts before it, and adds the total.
  template <bool REVERSED, class State>
  KS_FN void scan_parts(State* states, State identity) {
    const u32 parts = division.parts;
    const u32 threads = warps() * lanes;
    const u32 place = in_order<REVERSED>(warp() * lanes + member, threads);
    const u32 each = (parts + threads - 1) / threads;
    const u32 first = place * each;
    const u32 end = first + each < parts ? first + each : parts;

    State state = identity;
    for (u32 n = first; n < end; ++n) state = join<REVERSED>(state, states[in_order<REVERSED>(n, parts)]);
    const Scanned<State> in_warp = scan_members<REVERSED>(state, identity);
    state = join<REVERSED>(earlier_warps<REVERSED>(in_warp.total, identity), in_warp.before);
    for (u32 n = first; n < end; ++n) {
      State& stored = states[in_order<REVERSED>(n, parts)];
      const State own = stored;
      stored = state;
      state = join<REVERSED>(state, own);
    }
    if (place == threads - 1) states[parts] = state;
  }
};

}  // namespace ks::rows
