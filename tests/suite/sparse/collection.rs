//! The public matrices of the test data, against the ranks and residuals that come with them.

use std::fs;

use fastrand::Rng;
use kernsmith::sparse::Options;
use kernsmith::{Complex64, DType};

use super::matrix::Sparse;
use super::ratios::{check_all, residuals, solve};
use crate::linalg::oracle::{Dense, random, rounded};
use crate::support::{algebra_device, device, test_data};

const LARGEST: [&str; 2] = ["Franz6_id1959_aug", "rajat01"];
/// Its singular values fall with no gap.
const UNCLEAR: [&str; 1] = ["zenios"];

/// A clean Matrix Market file's first line, and the numbers of each later one.
fn lines(name: &str) -> (String, Vec<Vec<f64>>) {
    let text = fs::read_to_string(test_data().join(format!("matrices/{name}.mtx"))).unwrap();
    let numbers = |line: &str| line.split_whitespace().map(|word| word.parse().unwrap()).collect();
    (
        text.lines().next().unwrap().to_owned(),
        text.lines().filter(|line| !line.starts_with('%')).map(numbers).collect(),
    )
}

fn read(name: &str) -> Sparse {
    let (banner, lines) = lines(name);
    let mut entries = vec![];
    for line in &lines[1..] {
        let i = line[0] as usize - 1;
        let j = line[1] as usize - 1;
        let value = Complex64::new(*line.get(2).unwrap_or(&1.0), *line.get(3).unwrap_or(&0.0));
        entries.push((i, j, value));
        entries.extend((banner.contains("symmetric") && i != j).then_some((j, i, value)));
    }
    Sparse { shape: [lines[0][0] as usize, lines[0][1] as usize], entries }
}

fn check_collection(wanted: impl Fn(&str) -> bool, single: bool) -> usize {
    let index = fs::read_to_string(test_data().join("matrices/index.tsv")).unwrap();
    let listed =
        index.lines().skip(1).map(|line| line.split('\t').collect::<Vec<_>>()).filter(|row| wanted(row[0]));
    let check = |row: Vec<&str>| {
        let name = row[0];
        let is_complex = row[6].starts_with("complex");
        let dtype = [[DType::F64, DType::C64], [DType::F32, DType::C32]][usize::from(single)]
            [usize::from(is_complex)];
        let a = read(name).map(|_, _, x| rounded(dtype, &Dense::from_fn(1, 1, |_, _| x))[(0, 0)]);
        let b = random(&mut Rng::with_seed(1), dtype, a.shape[0], 1);
        let (found, _) = check_all(name, algebra_device(dtype), dtype, &a, &Options::new(), &b);
        println!("{name} in {dtype}: rank {}, listed as {}", found.rank, row[8]);
        // In 32 bits a rank is clear only if the last singular value that counts is far above rounding.
        let condition = row[10].parse::<f64>().unwrap() / row[11].parse::<f64>().unwrap();
        if !(UNCLEAR.contains(&name) || single && condition > 1e3) {
            assert_eq!(found.rank.to_string(), row[8], "{name}");
        }
        if let Some(expected) = row[13].parse::<f64>().ok().filter(|_| !single) {
            let b = lines(&format!("{name}_b")).1;
            let qr = a.factor(algebra_device(dtype), dtype, &Options::new(), None).1;
            let b = Dense::from_fn(a.shape[0], 1, |i, _| b[i + 1][0].into());
            let residual = residuals(&solve(algebra_device(dtype), dtype, &qr, &[b]))[0];
            println!("{name}: residual {residual:.12e}, listed as {expected:e}");
            assert!((residual / expected - 1.0).abs() < 1e-9, "{name}: {residual}");
        }
    };
    listed.map(check).count()
}

#[test]
#[ignore = "needs KERNSMITH_TEST_DATA"]
fn public_matrices_have_their_ranks_and_residuals() {
    assert!(check_collection(|name| !LARGEST.contains(&name), false) >= 16);
}

#[test]
#[ignore = "needs KERNSMITH_TEST_DATA, and is slow on the host"]
fn the_largest_public_ones_do_too() {
    assert_eq!(check_collection(|name| LARGEST.contains(&name), false), 2);
}

#[test]
#[ignore = "needs KERNSMITH_TEST_DATA, and is slow on the host"]
fn and_in_single_precision() {
    assert!(check_collection(|name| !LARGEST.contains(&name), true) >= 16);
}

#[test]
#[ignore = "needs KERNSMITH_TEST_DATA"]
fn public_matrices_with_no_gap_still_fit_in_32_bits() {
    let a = read("zenios");
    let b = device().upload(&vec![1f32; a.shape[0]], [a.shape[0]]).unwrap();
    let qr = a.factor(device(), DType::F32, &Options::new(), None).1;
    for solution in [qr.solve(&b).unwrap(), qr.solve_shortest(&b).unwrap()] {
        let residual = residuals(&solution)[0];
        println!("rank {:?}, residual {residual}, {:?}", solution.rank.to_vec(), solution.statuses());
        assert!(residual <= (a.shape[0] as f64).sqrt());
    }
}
