//! Sparse QR as one more way to solve dense matrices' problems.

use kernsmith::DType;
use kernsmith::linalg::Solution;
use kernsmith::sparse::{Analysis, Factor, Pattern};

use super::ratios::{items, reals};
use crate::linalg::oracle::{Dense, real_part};
use crate::linalg::stored::{Order, Stored};
use crate::solver::fitting::{Answer, Options};
use crate::support::algebra_device;

pub fn fit(dtype: DType, a: &[Dense], b: &[Dense], options: &Options) -> Vec<Answer> {
    let (m, n) = a[0].shape();
    let is_entry = |&(i, j): &(usize, usize)| a.iter().any(|a| a[(i, j)] != 0.0.into());
    let (rows, columns): (Vec<_>, Vec<_>) =
        (0..m).flat_map(|i| (0..n).map(move |j| (i, j))).filter(is_entry).unzip();
    let pattern = Pattern::triplets([m, n], &rows, &columns).unwrap();
    let analysis = Analysis::new(algebra_device(dtype), &pattern, &Default::default()).unwrap();

    let values: Vec<Dense> =
        a.iter().map(|a| Dense::from_fn(rows.len(), 1, |k, _| a[(rows[k], columns[k])])).collect();
    let values = Stored::new(algebra_device(dtype), dtype, Order::Rows, &values);
    let weights: Vec<Dense> =
        options.weights.iter().map(|weights| Dense::from_fn(m, 1, |i, _| weights[i].into())).collect();
    let weights = (!weights.is_empty())
        .then(|| Stored::new(algebra_device(dtype), real_part(dtype), Order::Scattered, &weights));
    let mut factor = analysis.factor(values.view(2));
    factor = options.tolerance.into_iter().fold(factor, Factor::tolerance);
    factor = options.damping.into_iter().fold(factor, Factor::damping);
    factor = weights.iter().map(|weights| weights.view(2)).fold(factor, Factor::weights);
    answers(
        &factor
            .run()
            .unwrap()
            .solve_shortest(Stored::new(algebra_device(dtype), dtype, Order::Rows, b).view(3))
            .unwrap(),
    )
}

pub fn answers(solution: &Solution) -> Vec<Answer> {
    let residuals = reals(&solution.residual);
    let conditions = reals(&solution.condition);
    let ranks = solution.rank.to_vec().unwrap();
    let statuses = solution.statuses().unwrap();
    let answer = |(item, x): (usize, Dense)| Answer {
        residual: residuals[item * x.ncols()],
        x,
        rank: ranks[item] as usize,
        condition: conditions[item],
        status: statuses[item],
    };
    items(&solution.x).into_iter().enumerate().map(answer).collect()
}
