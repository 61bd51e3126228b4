// Solves with an upper triangle whose diagonal is real, and estimates of its extreme singular values.
// A team is one thread, a warp or a block, and leaves each step synchronised.
#pragma once

#include "linalg/lstsq/units.cuh"
#include "linalg/norms.cuh"

namespace ks::linalg {

// Visits the columns from `first` in turn. So that a warp stays together, some visits are past the `end`.
template <class Team, class Visit>
KS_FN void for_columns(i32 first, i32 end, Visit visit) {
  KS_ROLLED
  for (i32 left = first; left < end; left += Team::ACROSS) visit(left + Team::column());
}

// Gives each lane of the first warp the sum of that lane's values in all warps.
template <int THREADS, class T>
KS_FN T sum_over_warps(T value) {
  if constexpr (THREADS > WARP_SIZE) {
    __shared__ T values[THREADS];
    values[threadIdx.x] = value;
    __syncthreads();
    if (threadIdx.x < WARP_SIZE)
      for (u32 other = threadIdx.x + WARP_SIZE; other < THREADS; other += WARP_SIZE)
        value = value + values[other];
  }
  return value;
}

// Solves for `x` under the triangle or its adjoint, a warp's worth of unknowns at a time. `right(i)` is the
// right-hand side, and may read x[i]. If `is_greedy`, each of its signs is chosen to make x grow.
template <class Team, bool ADJOINT, class T, class Right>
KS_FN void substitute(Matrix<T> upper, Line<T> x, Right right, bool is_greedy = false) {
  constexpr i32 PANEL = least<i32>(Team::SIZE, WARP_SIZE);
  constexpr i32 WARPS = Team::SIZE / PANEL;
  constexpr int AHEAD = 4;
  // In the order of solving, the triangle is a lower one.
  const auto place = [&](i32 step) { return ADJOINT ? step : x.length - 1 - step; };
  const auto lower = [&](i32 i, i32 j) { return ADJOINT ? conj(upper(j, i)) : upper(place(i), place(j)); };

  KS_ROLLED
  for (i32 first = 0; first < x.length; first += PANEL) {
    const i32 end = least(first + PANEL, x.length);
    // Spare lanes repeat the last row.
    const i32 own = least(first + Team::member() % PANEL, end - 1);
    T sum{};
    for (i32 j = Team::member() / PANEL; j < first; j += WARPS)
      sum = mul_add(-lower(own, j), x[place(j)], sum);
    sum = sum_over_warps<Team::SIZE>(sum);

    if (Team::member() < PANEL) {
      const T given = right(place(own));
      const auto total = [&] {
        const T aligned =
            from_parts<T>(real::copysign(re(given), re(sum)), real::copysign(im(given), im(sum)));
        return sum + (is_greedy ? aligned : given);
      };
      const Real<T> diagonal = re(lower(own, own));
      const Real<T> reciprocal = 1 / diagonal;
      KS_ROLLED
      for (i32 next = first; PANEL > 1 && next < end; next += AHEAD) {
        T factors[AHEAD];
        KS_GPU_UNROLL
        for (int k = 0; k < AHEAD; ++k) factors[k] = next + k < own ? lower(own, next + k) : T{};
        KS_GPU_UNROLL
        for (int k = 0; k < AHEAD; ++k) {
          const T known = Lanes<T>{times(total(), reciprocal)}[next + k - first];
          if (next + k < own) sum = mul_add(-factors[k], known, sum);
        }
      }
      if (first + Team::member() < end) x[place(own)] = over(total(), diagonal);
    }
    Team::sync();
  }
}

template <class Team, class T>
KS_FN void measure_columns(Matrix<T> upper, Line<Real<T>> lengths) {
  for_columns<Team>(0, upper.columns, [&](i32 j) {
    const Line<T> column = upper.column(j);
    const Real<T> found = length<Team>(column.leading(least(column.length, j + 1)));
    if (Team::row() == 0) lengths.set_if_present(j, found);
  });
  Team::sync();
}

// A number between 1/2 and 1 of either sign, which looks random and is always the same.
KS_FN f32 probe(u32 seed) {
  u32 bits = (seed + 1) * 0x9e3779b1;
  bits = (bits ^ bits >> 15) * 0x85ebca6b;
  bits ^= bits >> 13;
  constexpr u32 SIGN_AND_FRACTION = 0x807fffff;
  return bit_cast<f32>((bits & SIGN_AND_FRACTION) | bit_cast<u32>(0.5f));
}

// The greatest singular value, and the longest column, over the least singular value.
struct Ratios {
  f64 condition, of_longest;
};

// Power iteration on a square triangle and on its inverse. Its estimates are never too high.
template <class Team, class T>
struct Estimator {
  using Flat = typename Team::Flat;
  using R = Real<T>;
  // The worst error of one round grows as the fourth root of the order, so larger triangles get two.
  static constexpr i32 ONE_ROUND_ORDER = 64;
  // The longest column will do as the norm if the Frobenius norm is within this factor of it.
  static constexpr R NEAR_ENOUGH = 3;

  Matrix<T> upper;
  // Scratch, of the triangle's order.
  Line<T> u, v;

  KS_FN i32 rounds() const { return u.length > ONE_ROUND_ORDER ? 2 : 1; }

  // Of the triangle with column j times 2^exponent(j). `lengths` are those of its own columns.
  template <class Exponent>
  KS_FN Ratios ratios(Line<R> lengths, Exponent exponent) const {
    i32 top = 0;
    i32 bottom = NOT_FINITE_COLUMN;
    Flat::for_rows(u.length, [&](i32 j) {
      top = higher(top, exponent(j));
      bottom = least(bottom, exponent(j));
    });
    top = Flat::reduce(top, higher);
    bottom = Flat::reduce(bottom, least<i32>);

    const auto unit = [&](i32 j) { return power_of_two<R>(exponent(j) - top); };
    R longest = 0;
    R squares = 0;
    Flat::for_rows(u.length, [&](i32 j) {
      longest = greater_size(longest, lengths[j] * unit(j));
      squares = add_square(squares, lengths[j] * unit(j));
    });
    longest = Flat::max(longest);
    const bool is_near = Flat::sum(squares) <= add_square(R(0), NEAR_ENOUGH * longest);
    const f64 greatest_value = is_near ? longest : real::max(longest, norm(unit));
    const f64 inverse = inverse_norm([&](i32 j) { return power_of_two<R>(bottom - exponent(j)); });
    return {shifted(greatest_value * inverse, top - bottom), shifted(longest * inverse, top - bottom)};
  }

  // Of the inverse with row j times weight(j). `v` is left along the direction that this stretches most.
  template <class Weight>
  KS_FN R inverse_norm(Weight weight) const {
    R found = 0;
    KS_ROLLED
    for (i32 round = 0; round < rounds(); ++round) {
      const auto start = [&](i32 i) {
        return times(round == 0 ? T(probe(i)) : over(v[i], found), weight(i));
      };
      substitute<Flat, true>(upper, u, start, round == 0);
      const R scale = 1 / length<Flat>(u);
      substitute<Flat, false>(upper, v, [&](i32 i) { return times(u[i], scale); });
      Flat::for_rows(v.length, [&](i32 i) { v[i] = times(v[i], weight(i)); });
      found = length<Flat>(v);
      Team::sync();
    }
    return found;
  }

  // Of the triangle with column j times weight(j).
  template <class Weight>
  KS_FN R norm(Weight weight) const {
    R found = 0;
    KS_ROLLED
    for (i32 round = 0; round < rounds(); ++round) {
      Flat::for_rows(v.length,
                     [&](i32 j) { v[j] = times(round == 0 ? T(probe(j)) : over(v[j], found), weight(j)); });
      Team::sync();
      Flat::for_rows(u.length, [&](i32 i) {
        T sum{};
        // A warp's rows start together, so that it reads along columns.
        for (i32 j = i - Flat::member() % WARP_SIZE; j < v.length; ++j)
          sum = mul_add(j < i ? T{} : upper(i, j), v[j], sum);
        u[i] = sum;
      });
      const R scale = 1 / length<Flat>(u);
      Team::sync();
      for_columns<Team>(0, v.length, [&](i32 j) {
        T sum{};
        Team::for_rows(j < v.length ? j + 1 : 0, [&](i32 i) { sum = mul_add(conj(upper(i, j)), u[i], sum); });
        sum = Team::sum(sum);
        if (Team::row() == 0 && j < v.length) v[j] = times(sum, scale * weight(j));
      });
      Team::sync();
      found = length<Flat>(v);
      Team::sync();
    }
    return found;
  }
};

}  // namespace ks::linalg
