// Blocks that share one matrix within a launch. The first to start leads, and posts steps for all to work on.
//
// A step is a number of tasks, which blocks draw by ticket. The leader draws too, and waits only for tasks
// that a running block has drawn, so it does not matter how many of the others ever run beside it.
#pragma once

#include "linalg/signals.cuh"
#include "linalg/team.cuh"

namespace ks::linalg {

// It starts as zeros. Each counter has a cache line, as they are polled.
template <class Step>
struct Board {
  struct alignas(128) Counter {
    i32 value;
  };

  Counter arrived, drawn, posted, finished;
  // The ticket of the posted step's first task, and how many it has.
  i32 first, tasks;
  Step step;
};

// `work(step, task, tasks)` does one task. Unless `IS_SHARED`, there is no board and a team works alone.
template <class Team, class Step, bool IS_SHARED>
struct Crew {
  static_assert(sizeof(Board<Step>) == 640);
  static constexpr i32 DISMISSED = 0x7fffffff;

  Board<Step>* board;
  i32 size;
  // The next that this block will work on, and how many have been posted.
  i32 ticket = 0;
  i32 posted = 0;

  KS_FN bool is_alone() const { return !IS_SHARED || size == 1; }

  // Returns whether this block leads.
  KS_FN bool join() {
    if (is_alone()) return true;
    const bool leads = draw(board->arrived.value) == 0;
    ticket = draw(board->drawn.value);
    return leads;
  }

  // The leader has a step done, in at most `parts` tasks. All that it wrote before is seen, as is all that
  // they do.
  template <class Work>
  KS_FN void share(Step step, i32 parts, Work work) {
    Team::sync();
    const bool is_posted = !is_alone() && parts > 1;
    const i32 tasks = is_posted ? least(parts, size) : 1;
    const i32 first = posted;
    if (is_posted) post(step, tasks);
    KS_ROLLED
    for (i32 task = is_posted ? ticket - first : 0; task < tasks;) {
      work(step, task, tasks);
      Team::sync();
      task = is_posted ? next_ticket() - first : tasks;
    }
    if (is_posted) await(board->finished.value, posted);
  }

  KS_FN void dismiss() const {
    if (!is_alone() && Team::member() == 0) raise_by(&board->posted.value, DISMISSED - posted);
  }

  // What the other blocks do.
  template <class Work>
  KS_FN void help(Work work) {
    while (await(board->posted.value, ticket + 1) != DISMISSED) {
      work(board->step, ticket - board->first, board->tasks);
      Team::sync();
      next_ticket();
    }
  }

  KS_FN void post(Step step, i32 tasks) {
    if (Team::member() == 0) {
      board->first = posted;
      board->tasks = tasks;
      board->step = step;
      raise_by(&board->posted.value, tasks);
    }
    posted += tasks;
  }

  // Reports the last one's task as done.
  KS_FN i32 next_ticket() {
    if (Team::member() == 0) raise_by(&board->finished.value, 1);
    ticket = draw(board->drawn.value);
    return ticket;
  }

  static KS_FN i32 draw(i32& counter) { return broadcast(Team::member() == 0 ? atomicAdd(&counter, 1) : 0); }

  static KS_FN i32 await(i32& counter, i32 wanted) {
    return broadcast(Team::member() == 0 ? spin_until(&counter, wanted) : 0);
  }

  // The first thread's value.
  static KS_FN i32 broadcast(i32 value) {
    if constexpr (IS_SHARED && Team::SIZE > 1) {
      __shared__ i32 shared;
      if (Team::member() == 0) shared = value;
      Team::sync();
      value = shared;
      Team::sync();
    }
    return value;
  }
};

}  // namespace ks::linalg
