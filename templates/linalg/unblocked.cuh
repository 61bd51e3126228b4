// Householder steps on matrices of any size, where they lie in memory. A team is one thread, a warp or a
// block, and leaves each step synchronised.
#pragma once

#include "linalg/matrix.cuh"
#include "linalg/reflector.cuh"

namespace ks::linalg {

// Turns x into beta and the packed reflector, and returns tau.
template <class Team, class T>
KS_FN T larfg(Line<T> x) {
  using Flat = typename Team::Flat;
  const auto for_tail = [&](auto visit) { Flat::for_rows(x.length - 1, [&](i32 i) { visit(x[i + 1]); }); };
  const Reflector<T> made = make_reflector<Flat>(x[0], for_tail);
  Team::sync();
  if (Team::member() == 0) x[0] = T(made.beta);
  Team::sync();
  return made.tau;
}

// Applies a packed reflector to the column that this thread shares. It does not synchronise.
template <class Team, class T>
KS_FN void reflect_column(Line<T> v, T tau, Line<T> column) {
  const auto unpacked = [&](i32 i) { return i == 0 ? T(1) : v[i]; };
  T dot{};
  Team::for_rows(column.length, [&](i32 i) { dot = mul_add(conj(unpacked(i)), column[i], dot); });
  const T weight = -(tau * Team::sum(dot));
  Team::for_rows(column.length, [&](i32 i) { column[i] = mul_add(unpacked(i), weight, column[i]); });
}

template <class Team, class T>
KS_FN void larf(Line<T> v, T tau, Matrix<T> c) {
  for (i32 j = 0; j < c.columns; j += Team::ACROSS)
    reflect_column<Team>(v, tau, c.column(j + Team::column()));
  Team::sync();
}

// One step of a QR factorisation: zeroes column j below the diagonal.
template <class Team, class T>
KS_FN void eliminate(Matrix<T> a, Line<T> taus, i32 j) {
  const Line<T> v = a.column(j).trailing(j);
  const T tau = larfg<Team>(v);
  if (Team::member() == 0) taus[j] = tau;
  larf<Team>(v, conj(tau), a.trailing(j, j + 1));
}

// The kernel for panels that are too tall for registers.
template <class T, int THREADS>
struct FactorInMemory {
  Batch<T> a, tau;

  KS_FN void run() const {
    const Line<T> taus = tau.line(blockIdx.x);
    for (i32 j = 0; j < taus.length; ++j) eliminate<Team<THREADS>>(a[blockIdx.x], taus, j);
  }
};

}  // namespace ks::linalg
