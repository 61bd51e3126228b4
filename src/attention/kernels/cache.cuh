// Finds a tile's keys in a cache, through the table of pages if there is one.
#pragma once

#include "attention/problem.cuh"
#include "prelude/copy.cuh"

namespace ks::attention {

// One thread's part in copying a tile of KEYS, among THREADS.
template <class Form, int KEYS, int THREADS>
struct Gather {
  static constexpr int CHUNKS = Form::SIZE * sizeof(typename Form::Cached) / CHUNK_BYTES;
  // Neighbours share a row, and read up to a cache line of it together.
  static constexpr int ACROSS = CHUNKS >= 8 ? 8 : CHUNKS >= 4 ? 4 : 2;
  static constexpr int DOWN = THREADS / ACROSS;
  static constexpr int PASSES = (KEYS + DOWN - 1) / DOWN;
  static constexpr i32 ABSENT = -1;

  // The table's entries for this thread's rows. Nothing waits for them until they are followed.
  struct Pages {
    typename Form::Page of_pass[PASSES];
  };

  u32 first_key;
  // For each of this thread's rows, its place along the cache's first axis.
  i32 items[PASSES];

  // Nothing outside `wanted` is read, of the table or of the cache.
  static KS_FN Pages look_up(const Problem<Form>& problem, i32 batch, u32 tile, Range wanted) {
    Pages pages = {};
    if constexpr (Form::PAGE_KEYS > 0) {
      KS_UNROLL
      for (int pass = 0; pass < PASSES; ++pass) {
        const u32 key = tile * KEYS + row(pass);
        if (wanted.contains(key)) pages.of_pass[pass] = problem.pages(batch, key / Form::PAGE_KEYS);
      }
    }
    return pages;
  }

  KS_FN Gather(const Problem<Form>& problem, i32 batch, u32 tile, Range wanted, const Pages& pages)
      : first_key(tile * KEYS) {
    KS_UNROLL
    for (int pass = 0; pass < PASSES; ++pass) {
      const bool is_wanted = wanted.contains(first_key + row(pass));
      items[pass] = is_wanted ? batch : ABSENT;
      if constexpr (Form::PAGE_KEYS > 0) {
        const auto page = pages.of_pass[pass];
        const bool exists = u64(page) < u64(problem.k.shape[0]);
        problem.bad_page.raise_if(is_wanted && !exists, page);
        items[pass] = is_wanted && exists ? i32(page) : ABSENT;
      }
    }
  }

  // Calls `move(row, chunk, from, is_present)` for each of this thread's chunks. An absent one must become
  // zeros.
  template <class Move>
  KS_FN void each_chunk(const typename Problem<Form>::Cache& cache, i32 head, Move move) const {
    KS_UNROLL
    for (int pass = 0; pass < PASSES; ++pass) {
      if (KEYS % DOWN != 0 && row(pass) >= KEYS) break;
      const bool is_present = items[pass] != ABSENT;
      const auto* start =
          is_present ? &cache(items[pass], head, within_item(first_key + row(pass)), 0) : cache.first;
      KS_UNROLL
      for (int first = 0; first < CHUNKS; first += ACROSS) {
        const u32 chunk = first + threadIdx.x % ACROSS;
        if (CHUNKS % ACROSS != 0 && chunk >= CHUNKS) break;
        move(row(pass), chunk, reinterpret_cast<const u8*>(start) + chunk * CHUNK_BYTES, is_present);
      }
    }
  }

 private:
  static KS_FN u32 row(int pass) { return pass * DOWN + threadIdx.x % THREADS / ACROSS; }

  static KS_FN u32 within_item(u32 key) {
    if constexpr (Form::PAGE_KEYS > 0) key %= Form::PAGE_KEYS;
    return key;
  }
};

}  // namespace ks::attention
