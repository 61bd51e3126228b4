//! LAPACK's test matrices and ratios, for each routine, dtype and route. All types of a size are one batch.

use fastrand::Rng;
use kernsmith::DType;
use kernsmith::linalg::{Status, Transpose, Triangle};
use kernsmith::solver::{Route, Solver, Vectors};
use rayon::prelude::*;

use super::{Tested, batch, for_each_type, items, solver};
use crate::linalg::oracle::*;

struct Case {
    solver: Solver,
    route: Route,
    dtype: DType,
    shape: [usize; 2],
}

/// A power of two that brings a matrix near 1, where the oracle neither overflows nor is slow.
fn balance(a: &Dense) -> f64 {
    0.5f64.powi(norm(a).max(f64::MIN_POSITIVE).log2() as i32)
}

/// With NaN in the triangle that is not to be read.
fn only(triangle: Triangle, a: &Dense) -> Dense {
    map(a, |i, j, x| if i == j || (i > j) == (triangle == Triangle::Lower) { x } else { f64::NAN.into() })
}

impl Case {
    fn rng(&self) -> Rng {
        Rng::with_seed((self.shape[0] * 1000 + self.shape[1]) as u64)
    }

    fn name(&self, what: &str, kind: usize) -> String {
        format!("{what} of type {kind}, {:?} by {:?}", self.shape, self.route)
    }

    /// LAPACK allows 30 roundoffs for linear systems, and 100 or 120 for singular values and eigenvalues.
    #[track_caller]
    fn check(&self, what: &str, kind: usize, error: Dense, size: usize, scale: f64) {
        let allowed = if what.starts_with("svd") || what.starts_with("eigh") { 100.0 } else { THRESHOLD };
        check_ratio(&self.name(what, kind), self.dtype, &error, size, scale * allowed / THRESHOLD);
    }

    #[track_caller]
    fn check_unitary(&self, what: &str, kind: usize, q: &Dense) {
        self.check(what, kind, Dense::identity(q.ncols(), q.ncols()) - q.adjoint() * q, q.nrows(), 1.0);
    }

    /// Q diag(value) Q^H
    fn hermitian(&self, q: &Dense, value: impl Fn(usize) -> f64) -> Dense {
        let a = map(q, |_, j, x| x * value(j)) * q.adjoint();
        rounded(self.dtype, &map(&a, |i, j, x| (x + a[(j, i)].conj()) / 2.0))
    }

    /// Solves for a known x, and holds the residual to LAPACK's ratio.
    fn check_solves<T: Tested>(
        &self,
        what: &str,
        systems: &[Dense],
        solve: impl FnOnce(&[Dense]) -> kernsmith::solver::Solved<T>,
        factored: &[Status],
    ) {
        let x = random(&mut self.rng(), self.dtype, self.shape[0], 3);
        let b: Vec<Dense> = systems.iter().map(|a| rounded(self.dtype, &(a * &x))).collect();
        let solved = solve(&b);
        assert_eq!(solved.statuses, factored, "{}", self.name(what, 0));
        for (kind, x) in items(&solved.x).iter().enumerate().filter(|(kind, _)| factored[*kind] == Status::Ok)
        {
            let [a, b] = [&systems[kind], &b[kind]].map(|matrix| scaled(matrix, balance(&systems[kind])));
            self.check(what, kind, b - &a * x, self.shape[0].min(4), norm(&a) * norm(x));
        }
    }

    fn qr<T: Tested>(&self) {
        let [m, n] = self.shape;
        let all = lapack_types(&mut self.rng(), self.dtype, self.shape[0], self.shape[1]);
        let factor = |vectors| self.solver.qr(batch::<T>(&all), vectors).route(self.route).wait().unwrap();
        let alone = factor(Vectors::None);
        assert!(alone.q.is_none());
        for (vectors, inner) in
            [(Vectors::Thin, m.min(n)), (Vectors::Full, m)].into_iter().filter(|&(_, inner)| inner <= 300)
        {
            let found = factor(vectors);
            assert_eq!(
                (found.statuses, found.r.shape()),
                (vec![Status::Ok; 8], &[8, inner, n][..]),
                "{}",
                self.name("qr", 0)
            );
            for (kind, ((q, r), r_alone)) in
                items(&found.q.unwrap()).iter().zip(items(&found.r)).zip(items(&alone.r)).enumerate()
            {
                assert!(upper(&r) == r_alone && (0..m.min(n)).all(|j| r[(j, j)].im == 0.0));
                let [a, r] = [&all[kind], &r].map(|matrix| scaled(matrix, balance(&all[kind])));
                self.check("qr", kind, q * r - &a, m, norm(&a));
                self.check_unitary("qr's q", kind, q);
            }
        }
    }

    fn lstsq<T: Tested>(&self) {
        let mut rng = self.rng();
        let [m, n] = self.shape;
        let count = m.min(n);
        let scales = [1.0, 1.0, tiny(self.dtype), 1.0 / tiny(self.dtype)];
        let left = orthonormal(&mut rng, self.dtype, m, count);
        let right = orthonormal(&mut rng, self.dtype, n, count);
        let ranks = [count / 2, count, count, count];
        let b = random(&mut rng, self.dtype, m, 2);
        let a = ranks
            .map(|rank| rounded(self.dtype, &(left.subcols(0, rank) * right.subcols(0, rank).adjoint())));
        let given_a: Vec<Dense> = a.iter().zip(scales).map(|(a, scale)| scaled(a, scale)).collect();
        let fit = |a: &[Dense], b: &[Dense]| {
            self.solver.lstsq(batch::<T>(a), batch(b)).route(self.route).wait().unwrap()
        };
        let each = fit(&given_a, &scales.map(|scale| scaled(&b, scale)));
        let shared = fit(&a[..1], &[b.clone(), b.clone()]);
        assert_eq!(
            (&each.rank[..], &shared.rank[..]),
            (&ranks[..], &[ranks[0]; 2][..]),
            "{}",
            self.name("lstsq", 0)
        );
        let answers = items(&each.x).into_iter().zip(items(&each.residual)).zip(0..);
        for ((x, residual), kind) in
            answers.chain([((items(&shared.x).remove(1), items(&shared.residual).remove(1)), 0)])
        {
            // A's singular values are ones, so its adjoint is its pseudo-inverse.
            self.check("lstsq", kind, &x - a[kind].adjoint() * &b, m.max(n), norm(&b));
            let lengths =
                map(&residual, |j, _, found| found / scales[kind] - (&b - &a[kind] * &x).col(j).norm_l2());
            self.check("lstsq's residual", kind, lengths, m.max(n), norm(&b));
        }
    }

    fn lu<T: Tested>(&self) {
        let [m, n] = self.shape;
        let count = self.shape[0].min(self.shape[1]);
        let mut all = lapack_types(&mut self.rng(), self.dtype, m, n);
        let zeroed = [0..1, count.saturating_sub(1)..count, count / 2..n].into_iter().filter(|_| count > 0);
        let mut expected = vec![Status::Ok; 8];
        for columns in zeroed {
            all.push(map(&all[3], |_, j, x| x * f64::from(!columns.contains(&j))));
            expected.push(Status::Singular { at: columns.start + 1 });
        }
        let lu = self.solver.lu(batch::<T>(&all)).route(self.route).wait().unwrap();
        assert_eq!(lu.statuses(), expected, "{}", self.name("lu", 0));
        let pivots = lu.pivots().to_vec().unwrap();
        for (kind, packed) in items(lu.factors()).iter().enumerate() {
            let mut rows: Vec<usize> = (0..m).collect();
            (0..count).for_each(|j| rows.swap(j, pivots[kind * count + j] as usize - 1));
            let a = scaled(&all[kind], balance(&all[kind]));
            let lower = unpacked(packed, count);
            assert!(
                (0..count).all(|j| lower.col_as_slice(j).iter().all(|x| x.norm() < 1.415)),
                "{}",
                self.name("L", kind)
            );
            let product = lower * scaled(&upper(packed), balance(&all[kind]));
            self.check("lu", kind, product - map(&a, |i, j, _| a[(rows[i], j)]), n, norm(&a));
        }
        for transpose in [Transpose::No, Transpose::Yes, Transpose::Conjugate].into_iter().filter(|_| m == n)
        {
            let form = |a: &Dense| match transpose {
                Transpose::No => a.clone(),
                Transpose::Yes => a.transpose().to_owned(),
                Transpose::Conjugate => a.adjoint().to_owned(),
            };
            let solve = |b: &[Dense]| {
                self.solver.lu_solve(&lu, transpose, batch(b)).route(self.route).wait().unwrap()
            };
            self.check_solves("lu_solve", &all.iter().map(form).collect::<Vec<_>>(), solve, &expected);
        }
    }

    fn cholesky<T: Tested>(&self) {
        let n = self.shape[0];
        let worst = 0.05 / roundoff(self.dtype);
        let q = orthonormal(&mut self.rng(), self.dtype, n, n);
        let full = self.hermitian(&q, spectrum(n, 2.0));
        let mut all = vec![
            self.hermitian(&Dense::identity(n, n), spectrum(n, 2.0)),
            self.hermitian(&q, spectrum(n, worst.sqrt())),
            self.hermitian(&q, spectrum(n, worst)),
            rounded(self.dtype, &scaled(&full, tiny(self.dtype))),
            scaled(&full, 1.0 / tiny(self.dtype)),
            full.clone(),
        ];
        let mut expected = vec![Status::Ok; all.len()];
        for zero in [0, n.saturating_sub(1), n / 2].into_iter().filter(|_| n > 0) {
            all.push(map(&full, |i, j, x| x * f64::from(i != zero && j != zero)));
            expected.push(Status::NotPositiveDefinite { at: zero + 1 });
        }
        for triangle in [Triangle::Lower, Triangle::Upper] {
            let given: Vec<Dense> = all.iter().map(|a| only(triangle, a)).collect();
            let found = self.solver.cholesky(batch::<T>(&given), triangle).route(self.route).wait().unwrap();
            assert_eq!(found.statuses(), expected, "{}", self.name("cholesky", 0));
            for (kind, factor) in items(found.factor()).iter().enumerate().take(6) {
                let factor =
                    if triangle == Triangle::Upper { factor.clone() } else { factor.adjoint().to_owned() };
                let a = scaled(&all[kind], balance(&all[kind]));
                let u = scaled(&factor, balance(&all[kind]).sqrt());
                assert!(u == upper(&u), "{}", self.name("the other triangle", kind));
                self.check("cholesky", kind, u.adjoint() * &u - &a, n, norm(&a));
            }
            let solve =
                |b: &[Dense]| self.solver.cholesky_solve(&found, batch(b)).route(self.route).wait().unwrap();
            self.check_solves("cholesky_solve", &all, solve, &expected);
        }
    }

    fn svd<T: Tested>(&self) {
        let mut rng = self.rng();
        let [m, n] = self.shape;
        let ulp = 2.0 * roundoff(self.dtype);
        let count = m.min(n);
        let left = orthonormal(&mut rng, self.dtype, m, count);
        let right = orthonormal(&mut rng, self.dtype, n, count);
        let with = |value: &dyn Fn(usize) -> f64| map(&left, |_, j, x| x * value(j)) * right.adjoint();
        let even = with(&|j| 1.0 - (1.0 - ulp) * j as f64 / (count.max(2) - 1) as f64);
        let all = [
            Dense::zeros(m, n),
            Dense::identity(m, n),
            scaled(&even, tiny(self.dtype)),
            scaled(&even, 1.0 / tiny(self.dtype)),
            even,
            with(&spectrum(count, 1.0 / ulp)),
            Dense::from_fn(m, n, |_, _| 1.0.into()),
        ]
        .map(|a| rounded(self.dtype, &a));
        let factor = |vectors| self.solver.svd(batch::<T>(&all), vectors).route(self.route).wait().unwrap();
        let alone = factor(Vectors::None);
        assert!(alone.u.is_none() && alone.vh.is_none() && alone.statuses == [Status::Ok; 7]);
        for (vectors, sizes) in [(Vectors::Thin, [count; 2]), (Vectors::Full, [m, n])]
            .into_iter()
            .filter(|(_, sizes)| sizes[0].max(sizes[1]) <= 300)
        {
            let found = factor(vectors);
            assert_eq!(found.statuses, [Status::Ok; 7], "{}", self.name("svd", 0));
            let [us, vhs, values, values_alone] =
                [items(&found.u.unwrap()), items(&found.vh.unwrap()), items(&found.s), items(&alone.s)];
            for (kind, (u, vh)) in us.iter().zip(&vhs).enumerate() {
                let [a, s, s_alone] =
                    [&all[kind], &values[kind], &values_alone[kind]].map(|x| scaled(x, balance(&all[kind])));
                assert!(
                    [u.ncols(), vh.nrows()] == sizes
                        && s.col_as_slice(0).iter().map(|x| -x.re).chain([0.0]).is_sorted(),
                    "{}",
                    self.name("svd's order", kind)
                );
                self.check("svd", kind, weighted(u, &s) * vh.subrows(0, count) - &a, m.max(n), norm(&a));
                self.check(
                    "svd's values",
                    kind,
                    (s - s_alone).transpose().to_owned(),
                    count.isqrt(),
                    norm(&a),
                );
                self.check_unitary("svd's u", kind, u);
                self.check_unitary("svd's v", kind, &vh.adjoint().to_owned());
            }
        }
    }

    fn eigh<T: Tested>(&self) {
        let mut rng = self.rng();
        let n = self.shape[0];
        let ulp = 2.0 * roundoff(self.dtype);
        let q = orthonormal(&mut rng, self.dtype, n, n);
        let identity = Dense::identity(n, n);
        let even = |j| 1.0 - (1.0 - ulp) * j as f64 / (n.max(2) - 1) as f64;
        let geometric = spectrum(n, 1.0 / ulp);
        let spectra: [&dyn Fn(usize) -> f64; 3] = [&even, &geometric, &|j| if j == 0 { 1.0 } else { ulp }];
        let signed = |q, value: &dyn Fn(usize) -> f64| {
            self.hermitian(q, |j| value(j) * if j % 3 == 1 { -1.0 } else { 1.0 })
        };
        let mut all = vec![Dense::zeros(n, n), identity.clone()];
        all.extend([&identity, &q].into_iter().flat_map(|q| spectra.map(|value| signed(q, value))));
        let noise = random(&mut rng, self.dtype, n, n);
        all.push(rounded(self.dtype, &(&noise + noise.adjoint())));
        all.push(map(&all[8], |i, j, x| x * f64::from(i.abs_diff(j) <= 2)));
        all.extend(
            [tiny(self.dtype), 1.0 / tiny(self.dtype)]
                .map(|scale| rounded(self.dtype, &scaled(&all[8], scale))),
        );

        let factor = |triangle, vectors| {
            let given: Vec<Dense> = all.iter().map(|a| only(triangle, a)).collect();
            let found =
                self.solver.eigh(batch::<T>(&given), triangle, vectors).route(self.route).wait().unwrap();
            assert_eq!(found.statuses, [Status::Ok; 12], "{}", self.name("eigh", 0));
            (items(&found.values), found.vectors.as_ref().map(items))
        };
        let (values_alone, None) = factor(Triangle::Lower, Vectors::None) else {
            panic!("vectors were not wanted")
        };
        for (values, vectors) in
            [Triangle::Lower, Triangle::Upper].map(|triangle| factor(triangle, Vectors::Full))
        {
            for (kind, z) in vectors.unwrap().iter().enumerate() {
                let [a, w, w_alone] =
                    [&all[kind], &values[kind], &values_alone[kind]].map(|x| scaled(x, balance(&all[kind])));
                assert!(w.col_as_slice(0).iter().map(|x| x.re).is_sorted());
                self.check("eigh", kind, weighted(z, &w) * z.adjoint() - &a, n, norm(&a));
                self.check("eigh's values", kind, (w - w_alone).transpose().to_owned(), 1, norm(&a));
                self.check_unitary("eigh's vectors", kind, z);
            }
        }
    }
}

fn check_shapes<T: Tested>(route: Route, shapes: &[[usize; 2]]) {
    let check = |shape @ [m, n]: [usize; 2]| {
        let case = Case { solver: solver(), route, dtype: T::DTYPE, shape };
        case.qr::<T>();
        case.lstsq::<T>();
        case.svd::<T>();
        if route == Route::Library || m.max(n) <= 64 {
            case.lu::<T>();
        }
        if m == n {
            case.cholesky::<T>();
            case.eigh::<T>();
        }
    };
    shapes.par_iter().copied().for_each(check);
}

const GENERATED_SHAPES: [[usize; 2]; 7] = [[0, 0], [0, 3], [3, 0], [3, 3], [3, 2], [5, 10], [33, 33]];

#[test]
fn by_generated_kernels() {
    rayon::join(
        || check_shapes::<f32>(Route::Generated, &GENERATED_SHAPES),
        || check_shapes::<kernsmith::Complex64>(Route::Generated, &GENERATED_SHAPES),
    );
}

#[test]
#[ignore = "takes a minute or two, and `.ci/slow` runs it"]
fn by_generated_kernels_in_the_other_types() {
    rayon::join(
        || check_shapes::<f64>(Route::Generated, &GENERATED_SHAPES),
        || check_shapes::<kernsmith::Complex32>(Route::Generated, &GENERATED_SHAPES),
    );
}

#[test]
fn by_the_library() {
    for_each_type!(check_shapes(Route::Library, &[[0, 3], [1, 1], [19, 19], [70, 5], [5, 10]]));
}

#[test]
#[ignore = "takes minutes on the host"]
fn by_generated_kernels_in_every_size_class() {
    let mut shapes: Vec<_> = [1, 2, 4, 5, 8, 9, 13, 16, 17, 25, 32, 48, 49, 63, 64].map(|n| [n, n]).into();
    shapes.extend([[64, 10], [33, 64], [200, 64]]);
    for_each_type!(check_shapes(Route::Generated, &shapes));
}

#[test]
#[ignore = "takes minutes on the host"]
fn by_the_library_past_its_blocks() {
    for_each_type!(check_shapes(Route::Library, &[[65, 65], [140, 140], [200, 70], [70, 200]]));
}

/// Run under compute-sanitizer, it also shows that no thin factor is overrun.
#[test]
fn very_tall_and_very_wide_svd() {
    for route in super::ROUTES {
        for shape in [[1000, 10], [10, 1000]] {
            Case { solver: solver(), route, dtype: DType::F64, shape }.svd::<f64>();
        }
    }
}

/// faer would divide and conquer here, and then misorder values.
#[test]
#[ignore = "takes a minute or two, and `.ci/slow` runs it"]
fn singular_values_of_order_140() {
    Case { solver: solver(), route: Route::Library, dtype: DType::F32, shape: [140, 140] }.svd::<f32>();
}

/// From this order on faer divides and conquers, and is exact only at scales near 1.
#[test]
fn eigenvalues_of_order_130_at_everyday_scales() {
    let n = 130;
    let dtype = DType::F32;
    let case = Case { solver: solver(), route: Route::Library, dtype, shape: [n, n] };
    let noise = random(&mut case.rng(), dtype, n, n);
    let symmetric = &noise + noise.adjoint();
    let all =
        [scaled(&symmetric, 1e-4), scaled(&symmetric, 256.0), map(&symmetric, |_, _, x| x * 0.01 + 1.9)]
            .map(|a| rounded(dtype, &a));
    let found = case.solver.eigh(batch::<f32>(&all), Triangle::Lower, Vectors::Full).wait().unwrap();
    for (kind, (z, w)) in items(&found.vectors.unwrap()).iter().zip(items(&found.values)).enumerate() {
        check_ratio(
            &case.name("eigh", kind),
            dtype,
            &(weighted(z, &w) * z.adjoint() - &all[kind]),
            n,
            norm(&all[kind]) / 5.0,
        );
    }
}

#[test]
#[ignore = "needs a GPU"]
fn one_large_matrix_by_cusolver() {
    let n = 2048;
    let dtype = DType::F64;
    let solver = solver();
    let mut rng = Rng::with_seed(0);
    let noise = random(&mut rng, dtype, n, n);
    let x = random(&mut rng, dtype, n, 1);
    let a = [map(&noise, |i, j, x| x + noise[(j, i)] + f64::from(i == j) * 100.0)];
    let given = batch::<f64>(&a);
    let b = &a[0] * &x;
    // A product with one vector stands for the whole matrix.
    let check = |what, found: Dense, expected: &Dense| {
        check_ratio(what, dtype, &(found - expected), n, norm(expected))
    };
    for triangle in [Triangle::Lower, Triangle::Upper] {
        let factor = items(solver.cholesky(&given, triangle).wait().unwrap().factor()).remove(0);
        let u = if triangle == Triangle::Upper { factor } else { factor.transpose().to_owned() };
        assert!(u == upper(&u));
        check("cholesky", u.transpose() * (&u * &x), &b);
    }
    let lu = solver.lu(&given).wait().unwrap();
    let sides = batch(std::slice::from_ref(&b));
    check("lu", items(&solver.lu_solve(&lu, Transpose::No, &sides).wait().unwrap().x).remove(0), &x);
    check("lstsq", items(&solver.lstsq(&given, &sides).wait().unwrap().x).remove(0), &x);
    let eigh = solver.eigh(&given, Triangle::Lower, Vectors::Full).wait().unwrap();
    let z = items(&eigh.vectors.unwrap()).remove(0);
    check("eigh", weighted(&z, &items(&eigh.values)[0]) * (z.transpose() * &x), &b);
}
