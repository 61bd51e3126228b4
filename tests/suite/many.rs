//! Ops and reductions over lists of tensors.

use fastrand::Rng;
use kernsmith::catalog::{add, copy, softmax, square};
use kernsmith::{Device, Layout, Result, Tensor, bf16, op, reduce};
use proptest::prelude::*;

use crate::layouts::seeded;
use crate::strided::{indices, position, shape, writable};
use crate::support::{assert_reports, assert_says, checked, device};

#[op]
fn mix(x: &mut i32, y: u8, shared: i32, plain: i32, #[index] index: u64) -> i64 {
    *x += y as i32 * shared + plain;
    index as i64 - *x as i64
}

fn check(device: &Device, rng: &mut Rng, most_elements: usize) -> Result<()> {
    let layout = |rng: &mut Rng| match rng.u8(..8) {
        0 => {
            let shape = shape(rng, 200);
            Ok(writable(rng, &shape))
        }
        1 => Layout::contiguous([0, 3]),
        _ => Layout::new([rng.usize(1..most_elements)], [1], rng.choice([0, 0, 1, 4]).unwrap()),
    };
    let layouts = (0..rng.usize(1..9)).map(|_| layout(rng)).collect::<Result<Vec<Layout>, _>>()?;
    let mut xs: Vec<Vec<i32>> =
        layouts.iter().map(|layout| (0..layout.span().end + 2).map(|_| rng.i32(-99..99)).collect()).collect();
    let ys: Vec<Vec<u8>> =
        layouts.iter().map(|layout| (0..layout.len()).map(|_| rng.u8(..)).collect()).collect();
    let mut x_tensors = xs.iter().map(|x| device.upload(x, [x.len()])).collect::<Result<Vec<_>>>()?;
    let y_tensors = ys
        .iter()
        .zip(&layouts)
        .map(|(y, layout)| device.upload(y, layout.shape()))
        .collect::<Result<Vec<_>>>()?;
    let mut outs =
        layouts.iter().map(|layout| device.zeros(layout.shape())).collect::<Result<Vec<Tensor<i64>>>>()?;

    let views = x_tensors.iter_mut().zip(&layouts).map(|(x, layout)| x.view_mut().with_layout(*layout));
    mix::many(
        views.collect::<Result<Vec<_>>>()?,
        &y_tensors,
        &device.upload(&[3], [1; 0])?,
        Vec::from_iter(0..layouts.len() as i32),
    )
    .to(&mut outs)
    .run()?;
    let views = x_tensors.iter().zip(&layouts).map(|(x, layout)| x.view().with_layout(*layout));
    let squares = reduce::sum(square::many(views.collect::<Result<Vec<_>>>()?)).run()?;

    let mut expected_squares = 0;
    let mut counted = 0;
    for (n, layout) in layouts.iter().enumerate() {
        let mut expected = vec![];
        for (flat, index) in indices(layout.shape()).enumerate() {
            let x = &mut xs[n][position(layout, &index)];
            *x += i32::from(ys[n][flat]) * 3 + n as i32;
            expected.push(counted - i64::from(*x));
            counted += 1;
            expected_squares += i64::from(*x * *x);
        }
        assert!(x_tensors[n].to_vec()? == xs[n] && outs[n].to_vec()? == expected, "{layout:?}");
    }
    assert_eq!(squares.to_vec()?, [expected_squares], "{layouts:?}");
    Ok(())
}

proptest! {
    #![proptest_config(seeded(8))]

    #[test]
    fn random_lists_match_plain_loops(seed: u64) {
        check(device(), &mut Rng::with_seed(seed), 40_000)?;
        check(checked(), &mut Rng::with_seed(!seed), 300)?;
    }
}

#[derive(Clone, Copy)]
struct Adam {
    rate: f32,
    betas_0: f32,
    betas_1: f32,
}

#[op]
fn step(weight: &mut f32, mean: &mut f32, variance: &mut f32, gradient: bf16, squares: f32, adam: Adam) {
    let gradient = gradient as f32 * squares.rsqrt().min(1.0);
    *mean += (1.0 - adam.betas_0) * (gradient - *mean);
    *variance += (1.0 - adam.betas_1) * (gradient * gradient - *variance);
    *weight -= adam.rate * *mean / variance.sqrt();
}

#[op]
fn widely_squared(x: bf16) -> f32 {
    x as f32 * x as f32
}

#[test]
fn clipping_and_an_adam_step_over_272_tensors_take_five_launches() -> Result<()> {
    let sizes = || (0..272).map(|n| if n == 100 { 4096 - 271 * 3 } else { 3 });
    let zeros = || sizes().map(|size| device().zeros::<f32>([size])).collect::<Result<Vec<_>>>();
    let [mut weights, mut means, mut variances] = [zeros()?, zeros()?, zeros()?];
    let gradients =
        sizes().map(|size| device().upload(&vec![bf16::ONE; size], [size])).collect::<Result<Vec<_>>>()?;
    let mut squares = device().zeros::<f32>([1; 0])?;

    let norm = reduce::sum(widely_squared::many(&gradients)).to(&mut squares);
    let mut launches = norm.plan()?.skus().len();
    norm.run()?;
    let adam = Adam { rate: 2.0, betas_0: 0.5, betas_1: 0.0 };
    let job = step::many(&mut weights, &mut means, &mut variances, &gradients, &squares, adam).job();
    launches += job.plan()?.skus().len();
    job.run()?;

    assert!(launches <= 5, "{launches}");
    for (weight, mean) in weights.iter().zip(&means) {
        assert!(weight.to_vec()?.iter().all(|&x| (x + 1.0).abs() < 1e-6));
        assert!(mean.to_vec()?.iter().all(|&x| (x * 128.0 - 1.0).abs() < 1e-6));
    }
    Ok(())
}

#[test]
fn any_reduction_takes_lists_longer_than_one_launch_holds() -> Result<()> {
    let tensors = (0..700).map(|n| device().upload(&[f64::from(n); 2], [2])).collect::<Result<Vec<_>>>()?;
    assert_eq!(reduce::max(copy::many(&tensors)).run()?.to_vec()?, [699.0]);
    assert_eq!(reduce::mean(copy::many(&tensors)).run()?.to_vec()?, [349.5]);
    let variance = reduce::var(add::many(&tensors, 1e6)).run()?.to_vec()?[0];
    assert!((variance - (700.0 * 700.0 - 1.0) / 12.0).abs() < 1e-5, "{variance}");
    Ok(())
}

#[test]
fn a_plan_takes_new_plain_numbers_without_looking_for_a_kernel() -> Result<()> {
    let device = Device::open(&crate::support::config())?;
    let x = [device.zeros::<f32>([2])?, device.zeros([3])?];
    let mut y = [device.zeros::<f32>([2])?, device.zeros([3])?];
    let plan = add::many(&x, 0.0).to(&mut y).job().plan()?;
    plan.run(add::many(&x, 0.0).to(&mut y).job())?;
    let lookups = device.counters().memory_hits;
    plan.run(add::many(&x, 5.0).to(&mut y).job())?;
    assert_eq!((device.counters().memory_hits, y[1].to_vec()?), (lookups, vec![5.0; 3]));
    Ok(())
}

#[test]
fn all_entries_share_a_table() -> Result<()> {
    #[op]
    fn decode(code: &mut i32, table: &[i32]) {
        *code = table[*code];
    }
    let device = device().on_new_stream()?;
    let mut codes = [device.upload(&[1, 0], [2])?, device.upload(&[1], [1])?];
    let table = device.upload(&[1, 7], [2])?;
    decode::many(&mut codes, &table).run()?;
    assert_eq!((codes[0].to_vec()?, codes[1].to_vec()?), (vec![7, 1], vec![7]));
    decode::many(&mut codes, &table).run()?;
    assert_reports(codes[0].to_vec(), ("decode", "table", 7));
    Ok(())
}

#[test]
fn mistakes_are_named_and_write_nothing() -> Result<()> {
    let ones = |sizes: &[usize]| {
        sizes.iter().map(|&size| device().upload(&vec![1.0f32; size], [size])).collect::<Result<Vec<_>>>()
    };
    let (a, short, other) = (ones(&[2, 3])?, ones(&[2])?, ones(&[2, 4])?);
    let mut out = ones(&[2, 3])?;
    assert_says(add::many(&a, &short).to(&mut out).run(), "one list has 2 tensors, and another 1");
    assert_says(add::many(&a, &other).to(&mut out).run(), "at position 1 of its lists");
    assert_says(add::many(&a, &a).run(), "write `.to(outputs)`");
    assert_says(reduce::argmax(copy::many(&a)).run(), "no position");
    assert_says(reduce::sum(copy::many(&a)).over([0]).run(), "reduced whole");
    let list = kernsmith::many::Inputs::<f32>::into_list(&a);
    assert_says(softmax::op().many([list]).to(&mut out).run(), "row");
    assert_eq!(out[0].to_vec()?, [1.0; 2]);
    add::many(&a[..0], 1.0).to(&mut out[..0]).run()
}
