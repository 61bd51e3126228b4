// Householder reflectors, H = I - tau v v^H with v[0] = 1, as LAPACK's larfg makes them.
#pragma once

#include "linalg/team.cuh"

namespace ks::linalg {

template <class T>
struct Reflector {
  T tau;
  Real<T> beta;
  // What turns x into the rest of v.
  T factor;
};

// The H for (alpha, x), given the sum of the squares of x. With alpha's, that must be a safe sum.
template <class T>
KS_FN Reflector<T> reflector_for(T alpha, Real<T> squares) {
  const Real<T> beta = -real::copysign(real::sqrt(add_square(squares, alpha)), re(alpha));
  const T gap = alpha - T(beta);
  const T factor = IS_COMPLEX<T> ? over(conj(gap), add_square(Real<T>(0), gap)) : T(1 / re(gap));
  return {over(-gap, beta), beta, factor};
}

// Finds the H whose adjoint takes (alpha, x) to (beta, 0), and turns x into the rest of v.
// `for_tail(visit)` visits this thread's share of x. Threads whose result does not matter never slow the
// rest.
template <class Team, class T, class ForTail>
KS_FN Reflector<T> make_reflector(T alpha, ForTail for_tail, bool matters = true) {
  using R = Real<T>;
  const auto sum_squares = [&] {
    R sum = 0;
    for_tail([&](T& x) { sum = add_square(sum, x); });
    return Team::sum(sum);
  };

  R squares = sum_squares();
  R unscale = 1;
  const bool is_safe = !matters || (is_safe_sum(squares) && is_safe_sum(add_square(squares, alpha)));
  bool is_identity = false;
  if (Team::anyone(!is_safe)) {
    R size = 0;
    for_tail([&](T& x) { size = greater_size(size, x); });
    size = Team::max(size);
    is_identity = size == 0 && im(alpha) == 0;
    const R scale = is_safe || is_identity ? 1 : balancing_scale(greater_size(size, alpha));
    for_tail([&](T& x) { x = times(x, scale); });
    alpha = times(alpha, scale);
    unscale = 1 / scale;
    squares = sum_squares();
  }
  if (is_identity) return {T{}, re(alpha), T{}};

  const Reflector<T> made = reflector_for(alpha, squares);
  for_tail([&](T& x) { x = x * made.factor; });
  return {made.tau, made.beta * unscale, made.factor};
}

}  // namespace ks::linalg
