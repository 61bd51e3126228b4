//! geqrf, orgqr and ormqr.

use fastrand::Rng;
use kernsmith::linalg::{Job, Side, Transpose, geqrf, orgqr, ormqr};
use kernsmith::{DType, Device};
use rayon::prelude::*;

use super::oracle::*;
use super::stored::{ORDERS, Order, Stored, described};
use crate::support::{algebra_device, checked, cpp_device, is_webgpu};

/// One run of LAPACK's checks.
#[derive(Clone, Copy, Debug)]
struct Case<'a> {
    device: &'a Device,
    dtype: DType,
    order: Order,
    shape: [usize; 2],
    block_size: Option<usize>,
}

impl Case<'_> {
    fn run(&self, job: Job) {
        self.block_size
            .into_iter()
            .fold(job, Job::block_size)
            .run()
            .unwrap_or_else(|error| panic!("{self:?}: {error}"));
    }

    fn store(&self, items: &[Dense]) -> Stored {
        Stored::new(self.device, self.dtype, self.order, items)
    }

    fn blank(&self, shape: [usize; 3]) -> Stored {
        Stored::blank(self.device, self.dtype, self.order, shape)
    }

    /// Checks A = Q R, and that Q is unitary. Returns the factors and tau.
    fn factor(&self, items: &[Dense]) -> [Stored; 2] {
        let [m, n] = self.shape;
        let count = self.shape[0].min(self.shape[1]);
        let mut factors = self.store(items);
        let mut tau = self.blank([items.len(), count, 1]);
        self.run(geqrf(factors.view_mut(3), tau.view_mut(2)));
        let columns = if m <= 70 { m } else { count };
        let mut q = self.blank([items.len(), m, columns]);
        self.run(orgqr(factors.view(3), tau.view(2), q.view_mut(3)));
        for (kind, ((a, packed), q)) in items.iter().zip(factors.download()).zip(q.download()).enumerate() {
            let what = format!("type {kind} of {self:?}");
            assert!((0..count).all(|j| packed[(j, j)].im == 0.0), "{what}: R's diagonal is not real");
            // Scaled towards 1, as the host is slow with subnormal numbers.
            let scale = 0.5f64.powi(norm(a).max(f64::MIN_POSITIVE).log2() as i32);
            let a = scaled(a, scale);
            let r = scaled(&upper(&packed), scale);
            let residual = check_ratio(&what, self.dtype, &(&a - q.subcols(0, count) * r), m, norm(&a));
            let loss = check_ratio(
                &what,
                self.dtype,
                &(Dense::identity(columns, columns) - q.adjoint() * &q),
                m,
                1.0,
            );
            assert!(m < 32 || n < 32 || residual.max(loss) < 3.0, "{what}: ratios {residual} and {loss}");
        }
        [factors, tau]
    }

    /// Checks each side and form of Q on a C whose other size is `other`.
    fn multiply(&self, [factors, tau]: &[Stored; 2], other: usize, rng: &mut Rng) {
        let m = self.shape[0];
        let packed = factors.download();
        let taus = tau.download();
        let c: Vec<Dense> = packed.iter().map(|_| random(rng, self.dtype, m, other)).collect();
        for (side, transpose) in sides_and_transposes() {
            let turned = |c: &Dense| if side == Side::Left { c.clone() } else { c.transpose().to_owned() };
            let c: Vec<Dense> = c.iter().map(turned).collect();
            let mut product = self.store(&c);
            self.run(ormqr(side, transpose, factors.view(3), tau.view(2), product.view_mut(3)));
            for (kind, found) in product.download().iter().enumerate() {
                let expected = multiply(side, transpose, &packed[kind], &taus[kind], &c[kind]);
                let what = format!("{side:?} {transpose:?} by {other} on type {kind} of {self:?}");
                let ratio = check_ratio(&what, self.dtype, &(found - expected), m, norm(&c[kind]));
                assert!(m < 32 || ratio < 2.0, "{what}: the ratio is {ratio}");
            }
        }
    }
}

/// Runs `[m, n, other]` in each dtype, on LAPACK's eight types as one batch. The layouts take turns.
fn check_all(shapes: impl Fn(DType) -> Vec<[usize; 3]>, block_size: Option<usize>) {
    // WebGPU has only this, and the others would run on the host again.
    let dtypes = if is_webgpu() { &[DType::F32] } else { &DTYPES[..] };
    let cases: Vec<_> =
        dtypes.iter().flat_map(|&dtype| shapes(dtype).into_iter().map(move |s| (dtype, s))).collect();
    cases.par_iter().enumerate().for_each(|(number, &(dtype, [m, n, other]))| {
        let mut rng = Rng::with_seed(number as u64);
        let case = Case {
            device: algebra_device(dtype),
            dtype,
            order: ORDERS[(number + number / 3) % 3],
            shape: [m, n],
            block_size,
        };
        let factored = case.factor(&lapack_types(&mut rng, dtype, m, n));
        case.multiply(&factored, other, &mut rng);
    });
}

#[test]
fn small_and_empty_matrices() {
    let shapes = [[0, 0, 0], [0, 3, 2], [3, 0, 2], [1, 1, 1], [3, 2, 0], [3, 3, 3], [5, 10, 5], [16, 15, 16]];
    check_all(|_| shapes.into(), None);
}

#[test]
fn sizes_around_one_and_two_blocks() {
    check_all(
        |_| vec![[31, 31, 31], [32, 32, 32], [33, 33, 8], [33, 8, 33], [63, 65, 9], [65, 63, 33]],
        None,
    );
}

/// The tallest panel that registers hold, in half a block's columns.
fn tallest(dtype: DType) -> usize {
    8192 / dtype.size()
}

#[test]
fn sizes_around_what_stays_on_chip() {
    let shapes = |dtype| {
        let launches = |n| {
            geqrf(described(dtype, &[128, n]), described(dtype, &[n.min(128)])).plan().unwrap().skus().len()
        };
        let widest = (1..=128).rev().find(|&n| launches(n) == 1).unwrap();
        let strip = if is_complex(dtype) { 256 } else { 512 };
        let panel = tallest(dtype);
        vec![
            [128, widest, 2],
            [128, widest + 1, 9],
            [strip, 9, 33],
            [strip + 1, 33, 9],
            [panel, 9, 2],
            [panel + 1, 17, 2],
        ]
    };
    check_all(shapes, None);
}

#[test]
fn wide_matrices_that_overflow_a_tile() {
    check_all(|_| vec![[3, 520, 3], [33, 270, 9]], None);
}

#[test]
fn any_block_size() {
    [1, 3, 20].into_iter().for_each(|size| check_all(|_| vec![[31, 23, 31]], Some(size)));
}

#[test]
#[ignore = "takes minutes on the host"]
fn every_size_class() {
    let edges = [2, 4, 8, 12, 16, 24, 32, 48, 64, 96, 128];
    let square = edges.iter().flat_map(|&edge| [[edge, edge, edge], [edge + 1, edge + 1, edge + 1]]);
    let tall =
        [192, 256, 384, 512, 1024, 2048].into_iter().flat_map(|edge| [[edge, 32, 32], [edge + 1, 33, 8]]);
    let shapes: Vec<_> = square.chain(tall).chain([[300, 270, 130], [100, 600, 20]]).collect();
    check_all(|_| shapes.clone(), None);
}

#[test]
fn kernels_stay_in_bounds_and_do_not_race() {
    let cases = [
        (DType::C32, [5, 6, 3], None),
        (DType::F64, [40, 35, 8], None),
        (DType::F32, [70, 20, 9], Some(17)),
        (DType::C64, [513, 3, 1], Some(2)),
    ];
    cases.par_iter().for_each(|&(dtype, [m, n, other], block_size)| {
        let mut rng = Rng::with_seed(1);
        let order = Order::Columns;
        let case = Case { device: checked(), dtype, order, shape: [m, n], block_size };
        let [factors, tau] = case.factor(&[random(&mut rng, dtype, m, n)]);
        let mut c = case.store(&[random(&mut rng, dtype, m, other)]);
        case.run(ormqr(Side::Left, Transpose::Conjugate, factors.view(3), tau.view(2), c.view_mut(3)));
    });
}

#[test]
fn one_q_serves_a_batch_with_fewer_reflectors_than_it_has() {
    let mut rng = Rng::with_seed(2);
    let dtype = DType::C64;
    for (m, other) in [(16, 16), (65, 33)] {
        let case = Case {
            device: algebra_device(dtype),
            dtype,
            order: Order::Rows,
            shape: [m, m - 2],
            block_size: None,
        };
        let [factors, tau] = case.factor(&[random(&mut rng, dtype, m, m - 2)]);
        let c: Vec<Dense> = (0..3).map(|_| random(&mut rng, dtype, m, other)).collect();
        let mut product = case.store(&c);
        let fewer = tau.view(2).slice(1, ..m - 5).unwrap();
        case.run(ormqr(Side::Left, Transpose::No, factors.view(3), fewer, product.view_mut(3)));
        let packed = &factors.download()[0];
        let taus = tau.download()[0].subrows(0, m - 5).to_owned();
        for (c, found) in c.iter().zip(product.download()) {
            let expected = multiply(Side::Left, Transpose::No, packed, &taus, c);
            check_ratio("a shared Q", dtype, &(found - expected), m, norm(c));
        }
    }
}

#[test]
fn a_batch_of_70000_and_one_of_none() {
    let items = 70_000;
    let columns: Vec<f64> = (1..=items).flat_map(|item| [3.0, 4.0].map(|x| x * item as f64)).collect();
    let mut a = cpp_device().upload(&columns, [items, 2, 1]).unwrap();
    let mut tau = cpp_device().zeros::<f64>([items, 1]).unwrap();
    let mut c = cpp_device().upload(&columns, [items, 2, 1]).unwrap();
    geqrf(&mut a, &mut tau).run().unwrap();
    ormqr(Side::Left, Transpose::Yes, &a, &tau, &mut c).run().unwrap();
    for (item, (a, c)) in (1..).zip(a.to_vec().unwrap().chunks(2).zip(c.to_vec().unwrap().chunks(2))) {
        let length = 5.0 * f64::from(item);
        assert!(
            a[0] == -length && (c[0] + length).abs() + c[1].abs() < 1e-14 * length,
            "{item}: {a:?} {c:?}"
        );
    }
    geqrf(a.view_mut().slice(0, ..0).unwrap(), tau.view_mut().slice(0, ..0).unwrap()).run().unwrap();
}

#[test]
fn an_item_does_not_depend_on_its_neighbours() {
    let mut rng = Rng::with_seed(3);
    let dtype = DType::F32;
    let good = random(&mut rng, dtype, 16, 15);
    let factors = |neighbour: Dense| {
        let mut a = Stored::new(algebra_device(dtype), dtype, Order::Columns, &[neighbour, good.clone()]);
        geqrf(a.view_mut(3), &mut algebra_device(dtype).zeros::<f32>([2, 15]).unwrap()).run().unwrap();
        a.download().remove(1)
    };
    let alone = factors(good.clone());
    for factor in [0.0, 1e-35, 1e30, f64::INFINITY, f64::NAN] {
        assert!(factors(scaled(&good, factor)) == alone, "beside {factor}");
    }
}
