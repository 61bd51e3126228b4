// Sizes of a line in memory, for the threads that share it.
#pragma once

#include "linalg/matrix.cuh"
#include "linalg/team.cuh"

namespace ks::linalg {

template <class Team, class T>
KS_FN Real<T> largest(Line<T> x) {
  Real<T> size = 0;
  Team::for_rows(x.length, [&](i32 i) { size = greater_size(size, x[i]); });
  return Team::max(size);
}

template <class Team, class T>
KS_FN Real<T> scaled_squares(Line<T> x, Real<T> scale) {
  Real<T> sum = 0;
  Team::for_rows(x.length, [&](i32 i) { sum = add_square(sum, times(x[i], scale)); });
  return Team::sum(sum);
}

// The 2-norm, at any scale.
template <class Team, class T>
KS_FN Real<T> length(Line<T> x) {
  const Real<T> squares = scaled_squares<Team>(x, 1);
  if (!Team::anyone(!is_safe_sum(squares))) return real::sqrt(squares);
  const Real<T> size = largest<Team>(x);
  const Real<T> scale = is_safe_sum(squares) ? 1 : balancing_scale(size);
  return real::sqrt(scaled_squares<Team>(x, scale)) / scale;
}

}  // namespace ks::linalg
