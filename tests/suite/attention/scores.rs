//! Users' ops on the scores.

use kernsmith::attention::attention;
use kernsmith::{Op, bf16, op};

use super::oracle::{Case, Cell};
use crate::support::cpp_device;

const QUERIES: [usize; 2] = [2, 140];

#[test]
fn a_soft_cap_in_text() {
    for queries in QUERIES {
        let cap = (Op::parse("limit * tanh(score / limit)").unwrap(), vec![1.5f64.into()]);
        let case = Case::new([1, 2, queries, 64], 1, 300).causal();
        case.check_with(cpp_device(), Some(cap), |score, _| 1.5 * (score / 1.5).tanh());
    }
}

#[test]
fn tanh_keeps_its_relative_error_at_any_size() {
    const COUNT: usize = 512;
    let device = cpp_device();
    let arguments = Vec::from_iter((0..COUNT).map(|i| -1e-12 * (-1.0625f32).powi(i as i32)));
    let x = device.upload(&arguments, [COUNT, 1]).unwrap();
    let [q, k] = [COUNT, 1].map(|rows| device.zeros::<bf16>([1, 1, rows, 16]).unwrap());
    // With one key, the logsumexp is its score.
    let mut found = device.zeros::<f32>([1, 1, COUNT]).unwrap();
    let op = Op::parse("tanh(score + x)").unwrap();
    attention(&q, &k, &k).score(op, [(&x).into()]).logsumexp(&mut found).run().unwrap();
    let errors =
        found.to_vec().unwrap().into_iter().zip(arguments).map(|(found, x)| (found / x.tanh() - 1.0).abs());
    let worst = errors.max_by(f32::total_cmp).unwrap();
    println!("the greatest relative error is {worst:e}");
    assert!(worst <= 2f32.powi(-11));
}

#[test]
fn alibi_has_a_slope_for_each_head_and_a_table_is_read_only_for_keys_that_are_seen() {
    #[op]
    fn biased(score: f32, query: i32, key: i32, batch: u64, slope: f32, near: &[f32]) -> f32 {
        score + slope * (key - query) as f32 + near[query - key] * batch as f32
    }
    let (slopes, near) = ([0.5f32, 0.03], Vec::from_iter((0..50).map(|distance| (distance as f32).cos())));
    let slope_of_head = cpp_device().upload(&slopes, [2, 1, 1]).unwrap();
    let table = cpp_device().upload(&near, [50]).unwrap();
    let adjust = |score, Cell { batch, head, query, key, .. }| {
        score
            + f64::from(slopes[head]) * (key - query) as f64
            + f64::from(near[(query - key) as usize]) * batch as f64
    };
    for queries in QUERIES {
        let case = Case {
            window: Some(50),
            lengths: Some(vec![100, 260]),
            ..Case::new([2, 2, queries, 64], 2, 260)
        };
        case.check_with(
            cpp_device(),
            Some((biased::op(), vec![(&slope_of_head).into(), (&table).into()])),
            adjust,
        );
    }
}

#[test]
fn a_row_whose_keys_are_all_masked_gives_zeros() {
    #[op]
    fn masked(score: f32, is_seen: bool) -> f32 {
        if is_seen { score } else { f32::NEG_INFINITY }
    }
    const KEYS: usize = 200;
    let is_seen = |index: usize, key: usize| index % 3 != 1 && key > 130 && (index + key).is_multiple_of(5);
    for queries in QUERIES {
        let mask = Vec::from_iter((0..queries * KEYS).map(|at| is_seen(at / KEYS, at % KEYS)));
        let mask = cpp_device().upload(&mask, [queries, KEYS]).unwrap();
        let adjust =
            |score, at: Cell| if is_seen(at.index, at.key as usize) { score } else { f64::NEG_INFINITY };
        Case::new([1, 2, queries, 64], 1, KEYS).check_with(
            cpp_device(),
            Some((masked::op(), vec![(&mask).into()])),
            adjust,
        );
    }
}
