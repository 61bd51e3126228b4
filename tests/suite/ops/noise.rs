//! The catalog's random numbers.

use kernsmith::catalog::{add, dropout, normal, philox, uniform};
use kernsmith::{Result, bf16};

use crate::support::{checked, device};

const COUNT: usize = 200_000;

/// The known answers of Random123, by Salmon, Moraes, Dror and Shaw.
#[test]
fn philox_gives_its_known_answers() -> Result<()> {
    for ([seed, offset, index], expected) in [
        ([0; 3], (0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8)),
        ([u64::MAX; 3], (0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd)),
        (
            [0x299f31d0_a4093822, 0x03707344_13198a2e, 0x85a308d3_243f6a88],
            (0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1),
        ),
    ] {
        assert_eq!(philox::scalar(seed, offset, index), expected);
        let (a, b, c, d) = philox(seed, offset, &device().upload(&[index], [1])?)?;
        assert_eq!((a.to_vec()?[0], b.to_vec()?[0], c.to_vec()?[0], d.to_vec()?[0]), expected);
    }
    Ok(())
}

/// Kolmogorov and Smirnov's test, which right numbers fail once in a thousand seeds.
#[track_caller]
fn assert_follows(mut samples: Vec<f64>, distribution: impl Fn(f64) -> f64) {
    samples.sort_by(f64::total_cmp);
    let count = samples.len() as f64;
    let gaps = samples.iter().enumerate().map(|(n, &x)| (distribution(x) - (n as f64 + 0.5) / count).abs());
    let statistic = gaps.fold(0.0, f64::max) * count.sqrt();
    assert!(statistic < 1.95, "{statistic}");
}

#[test]
fn the_numbers_follow_their_distributions() -> Result<()> {
    let gaussian = |x: f64| 0.5 + 0.5 * kernsmith::catalog::erf::scalar(x / 2f64.sqrt());
    let mut single = device().zeros::<f32>([COUNT])?;
    let mut double = device().zeros::<f64>([COUNT])?;
    uniform::into(1, 0, &mut single)?;
    uniform::into(2, 0, &mut double)?;
    assert_follows(single.to_vec()?.into_iter().map(f64::from).collect(), |x| x);
    assert_follows(double.to_vec()?, |x| x);
    normal::into(3, 0, &mut single)?;
    normal::into(3, 1, &mut double)?;
    assert_follows(single.to_vec()?.into_iter().map(f64::from).collect(), gaussian);
    assert_follows(double.to_vec()?, gaussian);

    let mut narrow = device().zeros::<bf16>([COUNT])?;
    uniform::into(4, 0, &mut narrow)?;
    let (least, greatest) =
        narrow.to_vec()?.into_iter().fold((bf16::ONE, bf16::ZERO), |(a, b), x| (a.min(x), b.max(x)));
    assert_eq!((least.to_f32(), greatest.to_f32()), (0.0, 255.0 / 256.0));
    Ok(())
}

#[test]
fn neither_the_layout_nor_the_device_changes_them() -> Result<()> {
    let expected: Vec<f32> = (0..33 * 70).map(|index| uniform::scalar(7, 9, index)).collect();
    for device in [device(), checked()] {
        let mut out = device.zeros::<f32>([70, 33])?;
        let mut turned = out.view_mut().transpose(0, 1)?.step(1, -1)?;
        uniform::into(7, 9, turned.view_mut())?;
        assert_eq!(turned.to_vec()?, expected);
    }
    Ok(())
}

#[test]
fn dropout_keeps_the_mean_and_a_graph_draws_anew() -> Result<()> {
    let device = device().on_new_stream()?;
    let x = device.upload(&[3.0f32; COUNT], [COUNT])?;
    let mut y = device.zeros::<f32>([COUNT])?;
    let mut offset = device.zeros::<u64>([1])?;
    let graph = device
        .capture(|| dropout::into(&x, 0.25, 5, &offset, &mut y).and_then(|()| add::assign(&mut offset, 1)))?;
    let [first, second] = [(); 2].map(|()| graph.launch().and_then(|()| y.to_vec()).unwrap());

    assert_eq!(second, dropout(&x, 0.25, 5, 1)?.to_vec()?);
    assert!(first.iter().all(|&x| x == 0.0 || x == 4.0));
    let dropped_by_both = first.iter().zip(&second).filter(|&(a, b)| a + b == 0.0).count() as f64;
    assert!((dropped_by_both / COUNT as f64 - 0.0625).abs() < 0.002, "{dropped_by_both}");
    assert_eq!([0.0, 1.0].map(|p| dropout::scalar(3.0f32, p, 0, 0, 0)), [3.0, 0.0]);
    assert!(dropout::scalar(3.0f32, 1.5, 0, 0, 0).is_nan());
    Ok(())
}
