//! Least squares by each route in any dtype, and what dense singular values say it should give.

use kernsmith::linalg::Status;
use kernsmith::solver::{Array, Request, Route, Vectors};
use kernsmith::{Complex32, Complex64, DType};
use rayon::prelude::*;

use super::{ROUTES, Tested, Wide, batch, items, solver};
use crate::linalg::oracle::*;

/// A dtype and a route. The generated one is `linalg::lstsq`.
#[derive(Clone, Copy, Debug)]
pub struct Way {
    pub dtype: DType,
    pub route: Route,
}

pub fn for_each_way(dtypes: &[DType], check: impl Fn(Way) + Sync) {
    let ways: Vec<Way> = dtypes.iter().flat_map(|&dtype| ROUTES.map(|route| Way { dtype, route })).collect();
    ways.par_iter().for_each(|&way| check(way));
}

#[derive(Default)]
pub struct Options {
    pub tolerance: Option<f64>,
    pub damping: Option<f64>,
    /// Of each item, if there are any.
    pub weights: Vec<Vec<f64>>,
}

#[derive(Debug)]
pub struct Answer {
    pub x: Dense,
    /// Of the first right-hand side.
    pub residual: f64,
    pub rank: usize,
    pub condition: f64,
    pub status: Status,
}

impl Way {
    pub fn fit(self, a: &[Dense], b: &[Dense], options: &Options) -> Vec<Answer> {
        match self.dtype {
            DType::F32 => fit::<f32>(self.route, a, b, options),
            DType::F64 => fit::<f64>(self.route, a, b, options),
            DType::C32 => fit::<Complex32>(self.route, a, b, options),
            _ => fit::<Complex64>(self.route, a, b, options),
        }
    }

    pub fn fit_one(self, a: &Dense, b: &Dense) -> Answer {
        self.fit(std::slice::from_ref(a), std::slice::from_ref(b), &Options::default()).remove(0)
    }

    /// A power of two by which columns can be scaled up and down, with solutions that stay well in range.
    pub fn wide_exponent(self) -> i32 {
        if is_single(self.dtype) { 40 } else { 300 }
    }
}

fn fit<T: Tested>(route: Route, a: &[Dense], b: &[Dense], options: &Options) -> Vec<Answer> {
    let mut request = solver().lstsq(batch::<T>(a), batch(b)).route(route);
    request = options.tolerance.into_iter().fold(request, Request::tolerance);
    request = options.damping.into_iter().fold(request, Request::damping);
    if let Some(first) = options.weights.first() {
        let weights = options.weights.iter().flatten().map(|&weight| T::Real::from_wide(weight.into()));
        request =
            request.weights(Array::new(weights.collect(), [options.weights.len(), first.len()]).unwrap());
    }
    let fit = request.wait().unwrap();
    let answer = |(item, (x, residuals)): (usize, (Dense, Dense))| Answer {
        x,
        residual: residuals[(0, 0)].re,
        rank: fit.rank[item],
        condition: Wide::wide(fit.condition[item]).re,
        status: fit.statuses[item],
    };
    items(&fit.x).into_iter().zip(items(&fit.residual)).enumerate().map(answer).collect()
}

pub fn ones(rows: usize) -> Dense {
    Dense::from_fn(rows, 1, |_, _| 1.0.into())
}

/// The thin factors u, s and vh, in `Complex64`.
pub fn svd(a: &Dense) -> (Dense, Vec<f64>, Dense) {
    let request = solver().svd(batch::<Complex64>(std::slice::from_ref(a)), Vectors::Thin);
    let svd = request.route(Route::Library).wait().unwrap();
    (items(&svd.u.unwrap()).remove(0), svd.s.to_vec().unwrap(), items(&svd.vh.unwrap()).remove(0))
}

/// The shortest solution at this rank.
pub fn shortest(a: &Dense, b: &Dense, rank: usize) -> Dense {
    let (u, s, vh) = svd(a);
    vh.subrows(0, rank).adjoint() * map(&(u.subcols(0, rank).adjoint() * b), |i, _, x| x / s[i])
}

/// Holds the estimate to a factor of 10.
#[track_caller]
pub fn check_condition(what: &str, answer: &Answer, expected: f64) {
    assert!(
        (0.1..10.0).contains(&(answer.condition / expected)),
        "{what}: {} for {expected}",
        answer.condition
    );
}
