//! Least squares with every option, against the host's answers. `linalg` and `sparse` hold it to LAPACK's ratios.

use fastrand::Rng;
use kernsmith::linalg::{Solution, Status, lstsq};
use kernsmith::sparse::{Analysis, Options, Pattern};
use kernsmith::{DType, Device, Result, Target, Tensor};

use super::adapter;
use crate::support::config;

const ITEMS: usize = 9;

/// A batch of banded matrices. Item 1 has a NaN, and from item 2 on some columns repeat the first.
fn matrices(rng: &mut Rng, [m, n]: [usize; 2]) -> Vec<f32> {
    let mut all = vec![];
    for item in 0..ITEMS {
        let mut a: Vec<f32> =
            (0..m * n).map(|at| if is_entry(at / n, at % n) { rng.f32() - 0.5 } else { 0.0 }).collect();
        (0..m.min(n)).for_each(|j| a[j * n + j] += 3.0);
        for (i, j) in (0..m).flat_map(|i| [(i, 8), (i, 16)]).filter(|_| item >= 2) {
            a[i * n + j] = 2.0 * a[i * n];
        }
        a[0] = if item == 1 { f32::NAN } else { a[0] };
        all.extend(a);
    }
    all
}

fn is_entry(i: usize, j: usize) -> bool {
    i.abs_diff(j) < 3 || j.is_multiple_of(8) || (i + j).is_multiple_of(11)
}

fn floats(tensor: &Tensor) -> Vec<f32> {
    tensor.try_clone().unwrap().typed().unwrap().to_vec().unwrap()
}

fn assert_agree(what: &str, [found, expected]: [Solution; 2]) {
    assert_eq!(found.statuses().unwrap(), expected.statuses().unwrap(), "{what}");
    assert_eq!(found.statuses().unwrap()[..2], [Status::Ok, Status::NotFinite], "{what}");
    assert_eq!(found.rank.to_vec().unwrap(), expected.rank.to_vec().unwrap(), "{what}");
    let pairs = |x: &Tensor, y: &Tensor| {
        floats(x).into_iter().zip(floats(y)).filter(|(x, y)| !(x.is_nan() && y.is_nan()))
    };
    for (x, y) in pairs(&found.x, &expected.x).chain(pairs(&found.residual, &expected.residual)) {
        assert!((x - y).abs() < 1e-4, "{what}: {x} for {y}");
    }
    for (x, y) in pairs(&found.condition, &expected.condition) {
        assert!((0.2..5.0).contains(&(x / y)), "{what}: a condition of {x} for {y}");
    }
}

#[test]
#[ignore = "needs a WebGPU adapter"]
fn weights_damping_tolerances_and_ranks_are_the_hosts() -> Result<()> {
    let devices = [adapter(), Device::open(&config().device("host"))?];
    for shape @ [m, n] in [[50, 35], [20, 37]] {
        let rng = &mut Rng::with_seed(3);
        let a = matrices(rng, shape);
        let b: Vec<f32> = (0..ITEMS * m * 2).map(|_| rng.f32()).collect();
        let weights: Vec<f32> = (0..m).map(|_| 0.5 + rng.f32()).collect();
        let (rows, columns): (Vec<_>, Vec<_>) =
            (0..m * n).map(|at| (at / n, at % n)).filter(|&(i, j)| is_entry(i, j)).unzip();
        let entries: Vec<f32> =
            (0..a.len()).filter(|at| is_entry(at / n % m, at % n)).map(|at| a[at]).collect();
        let pattern = Pattern::triplets(shape, &rows, &columns)?;

        for (damping, tolerance) in [(0.0, None), (0.0, Some(1e-3)), (0.5, None), (100.0, None)] {
            let solve = |device: &Device, is_sparse: bool| -> Result<Solution> {
                let b = device.upload(&b, [ITEMS, m, 2])?;
                let weights = device.upload(&weights, [m])?;
                if !is_sparse {
                    let a = device.upload(&a, [ITEMS, m, n])?;
                    let call = lstsq(&a, &b).weights(&weights).damping(damping);
                    return tolerance
                        .into_iter()
                        .fold(call, |call, tolerance| call.tolerance(tolerance))
                        .run();
                }
                let values = device.upload(&entries, [ITEMS, rows.len()])?;
                let analysis = Analysis::new(device, &pattern, &Options::new())?;
                let call = analysis.factor(&values).weights(&weights).damping(damping);
                tolerance
                    .into_iter()
                    .fold(call, |call, tolerance| call.tolerance(tolerance))
                    .run()?
                    .solve_shortest(&b)
            };
            for is_sparse in [false, true] {
                let what =
                    format!("{shape:?}, damping {damping}, tolerance {tolerance:?}, sparse {is_sparse}");
                assert_agree(&what, [solve(&devices[0], is_sparse)?, solve(&devices[1], is_sparse)?]);
            }
        }
    }
    Ok(())
}

#[test]
#[ignore = "needs a WebGPU adapter"]
fn a_sparse_job_is_captured_and_uses_only_the_shaders_that_were_listed() -> Result<()> {
    let device = Device::open(&config().device("webgpu-baseline"))?;
    let pattern = Pattern::triplets([3, 2], &[0, 1, 2, 2], &[0, 1, 0, 1])?;
    let analysis = Analysis::new(&device, &pattern, &Options::new())?;
    let values = device.upload(&[1.0f32; 4], [4])?;
    let b = device.upload(&[1.0f32, 2.0, 3.0], [3])?;
    let [mut x, mut residual] = [device.zeros::<f32>([2])?, device.zeros([])?];
    let [mut rank, mut status] = [device.zeros::<i32>([])?, device.zeros([])?];
    let job = analysis.factor(&values).lstsq(&b).to(&mut x, &mut residual, &mut rank, &mut status)?;
    let graph = device.capture(|| job.run())?;
    graph.launch()?;
    assert!(x.to_vec()?.iter().zip([1.0, 2.0]).all(|(x, expected)| (x - expected).abs() < 1e-6));

    let listed = analysis.skus(DType::F32, Target::WEBGPU)?;
    let mut own = device.loaded().into_iter().filter(|sku| sku.to_string().contains("linalg"));
    assert!(own.all(|sku| listed.contains(&sku)));
    Ok(())
}
