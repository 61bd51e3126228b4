//! Factoring and solving as one job, held to a `Qr`'s answers.

use fastrand::Rng;
use kernsmith::linalg::{Solution, Status};
use kernsmith::sparse::{Analysis, Factor, Options, Pattern};
use kernsmith::{DType, Device, Error, Tensor};

use super::matrix::Sparse;
use crate::support::{checked, cpp_device};

fn uniform(device: &Device, rng: &mut Rng, shape: &[usize]) -> Tensor<f64> {
    let elements: Vec<f64> = (0..shape.iter().product()).map(|_| 1.0 + rng.f64()).collect();
    device.upload(&elements, shape).unwrap()
}

/// The job's x, residual, rank, status and condition, in the shapes of a solution. Its workspace starts as NaN.
fn by_job(factor: Factor, b: &Tensor<f64>, like: &Solution) -> [Tensor; 5] {
    let device = b.device();
    let real = |like: &Tensor| device.zeros_of(DType::F64, like.shape()).unwrap();
    let code = || device.zeros_of(DType::I32, like.rank.shape()).unwrap();
    let mut outputs = [real(&like.x), real(&like.residual), code(), code(), real(&like.condition)];
    let [x, residual, rank, status, condition] = &mut outputs;
    let job = factor.lstsq(b).condition(condition).to(x, residual, rank, status).unwrap();
    let plan = job.plan().unwrap();
    let mut workspace = device.upload(&vec![0xffu8; plan.workspace_size()], [plan.workspace_size()]).unwrap();
    plan.run(job.workspace(&mut workspace)).unwrap();
    outputs
}

fn agrees_with_a_qr(device: &Device) {
    let rng = &mut Rng::with_seed(21);
    for shape @ [m, _] in [[60, 35], [35, 60], [0, 4], [5, 0]] {
        let pattern = Sparse::full_rank(rng, DType::F64, shape, 150).pattern();
        let analysis = Analysis::new(device, &pattern, &Options::new()).unwrap();
        let entries = pattern.entries();
        let cases: [(&[usize], &[usize]); 5] = [
            (&[entries], &[m]),
            (&[entries], &[m, 3]),
            (&[entries], &[2, m, 3]),
            (&[2, entries], &[m]),
            (&[2, entries], &[2, m]),
        ];
        for (number, (values, b)) in cases.into_iter().enumerate() {
            let values = uniform(device, rng, values);
            let b = uniform(device, rng, b);
            let weights = uniform(device, rng, &[m]);
            let factor = || match number % 2 {
                0 => analysis.factor(&values),
                _ => analysis.factor(&values).weights(&weights).damping(0.5),
            };
            let wanted = factor().lstsq(&b).run().unwrap();
            let found = by_job(factor(), &b, &wanted).map(|output| output.to_bytes().unwrap());
            let Solution { x, residual, rank, status, condition, .. } = wanted;
            let wanted = [x, residual, rank.into_dyn(), status.into_dyn(), condition];
            assert_eq!(found, wanted.map(|output| output.to_bytes().unwrap()), "{shape:?}, case {number}");
        }
    }
}

#[test]
fn a_job_gives_the_bits_of_a_qr() {
    agrees_with_a_qr(cpp_device());
}

#[test]
fn no_access_of_a_job_strays() {
    let rng = &mut Rng::with_seed(22);
    for shape @ [m, _] in [[20, 12], [12, 20]] {
        let pattern = Sparse::full_rank(rng, DType::F64, shape, 40).pattern();
        let analysis = Analysis::new(checked(), &pattern, &Options::new()).unwrap();
        let values = uniform(checked(), rng, &[2, pattern.entries()]);
        let b = uniform(checked(), rng, &[m]);
        let wanted = analysis.factor(&values).lstsq(&b).run().unwrap();
        let [x, ..] = by_job(analysis.factor(&values), &b, &wanted);
        assert_eq!(x.to_bytes().unwrap(), wanted.x.to_bytes().unwrap());
    }
}

#[test]
fn an_entry_whose_rank_needs_repair_is_flagged_and_spoils_no_other() {
    // A bidiagonal of 1 and -2 has no small pivot, and is singular to working precision.
    const ORDER: usize = 80;
    let (rows, columns): (Vec<_>, Vec<_>) =
        (0..ORDER).map(|j| (j, j)).chain((1..ORDER).map(|j| (j - 1, j))).unzip();
    let pattern = Pattern::triplets([ORDER; 2], &rows, &columns).unwrap();
    let options = Options::new().ordering(kernsmith::sparse::Ordering::Natural);
    let analysis = Analysis::new(cpp_device(), &pattern, &options).unwrap();
    let values = [-2.0, -0.5].map(|above| [vec![1.0; ORDER], vec![above; ORDER - 1]].concat()).concat();
    let values = cpp_device().upload(&values, [2, pattern.entries()]).unwrap();
    let b = cpp_device().upload(&[1.0; ORDER], [ORDER]).unwrap();

    let repaired = analysis.factor(&values).lstsq(&b).run().unwrap();
    assert_eq!(repaired.rank.to_vec().unwrap(), [79, 80]);
    assert_eq!(repaired.statuses().unwrap(), [Status::Ok; 2]);
    let [x, _, _, status, _] = by_job(analysis.factor(&values), &b, &repaired);
    assert_eq!(
        status.typed().unwrap().to_vec().unwrap().into_iter().flat_map(Status::from_code).collect::<Vec<_>>(),
        [Status::NotConverged, Status::Ok]
    );
    assert_eq!(x.to_bytes().unwrap()[8 * ORDER..], repaired.x.to_bytes().unwrap()[8 * ORDER..]);
}

#[test]
fn wrong_outputs_and_dense_rows_are_refused() {
    let refusal = |pattern: &Pattern, unknowns: usize| {
        let analysis = Analysis::new(cpp_device(), pattern, &Options::new()).unwrap();
        let zeros = |shape: &[usize]| cpp_device().zeros::<f64>(shape).unwrap();
        let [values, b, mut x] =
            [pattern.entries(), pattern.shape()[0], unknowns].map(|length| zeros(&[length]));
        let mut residual = zeros(&[]);
        let [mut rank, mut status] = [(); 2].map(|()| cpp_device().zeros::<i32>([]).unwrap());
        let job = analysis.factor(&values).lstsq(&b).to(&mut x, &mut residual, &mut rank, &mut status);
        job.and_then(|job| job.run()).unwrap_err()
    };
    let diagonal = Pattern::triplets([3, 2], &[0, 1], &[0, 1]).unwrap();
    assert!(refusal(&diagonal, 3).to_string().contains("`x` must be [2]"), "{}", refusal(&diagonal, 3));

    const WIDE: usize = 1100;
    let (rows, columns): (Vec<_>, Vec<_>) = (0..WIDE).flat_map(|j| [(j, j), (WIDE, j)]).unzip();
    let with_dense_row = Pattern::triplets([WIDE + 1, WIDE], &rows, &columns).unwrap();
    assert!(matches!(refusal(&with_dense_row, WIDE), Error::Unsupported { .. }));
}
