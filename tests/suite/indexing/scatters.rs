use fastrand::Rng;
use kernsmith::catalog::{add, maximum, softmax};
use kernsmith::index::{index_add, index_copy, scatter};
use kernsmith::{Complex64, Device, Result, bf16, f16, op};
use proptest::prelude::*;

use super::{Picks, shape_and_axis, spliced};
use crate::layouts::seeded;
use crate::strided::{Small, convert, indices, numbers, position, readable, shape, writable};
use crate::support::{able, assert_reports, assert_says, checked, device, is_webgpu};

/// Its result shows the order of its steps.
#[op]
fn hash(old: i32, new: i32) -> i32 {
    (3 * old + new) % 97
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Copy,
    Add,
    AtomicAdd,
    Hash,
    AtomicMaximum,
}

fn check<T: Small>(device: &Device, rng: &mut Rng, kind: Kind, most_elements: usize) -> Result<()> {
    let device = able(device, T::DTYPE);
    let (target_shape, axis) = shape_and_axis(rng, most_elements);
    let is_along = matches!(kind, Kind::Hash | Kind::AtomicMaximum);
    let picks_shape = match is_along {
        true => spliced(&target_shape, axis, &[rng.usize(1..12)]),
        false => shape(rng, 40).into_iter().take(2).collect(),
    };
    let picks = Picks::new(device, rng, &picks_shape, target_shape[axis]);
    let own_axes = if is_along { &picks_shape[axis..=axis] } else { &picks_shape };
    let source_shape = spliced(&target_shape, axis, own_axes);
    let source_layout = readable(rng, &source_shape);
    let layout = writable(rng, &target_shape);
    let source: Vec<u8> = numbers(rng, &source_layout).iter().map(|n| n % 4).collect();
    let mut expected = numbers(rng, &layout);

    let x = device.upload(&convert::<T>(&source), [source.len()])?;
    let mut target = device.upload(&convert::<T>(&expected), [expected.len()])?;
    let from = x.view().with_layout(source_layout)?;
    let to = target.view_mut().with_layout(layout)?;
    let job = match kind {
        Kind::Copy => index_copy(to, picks.view(), from, axis),
        Kind::Add => index_add(to, picks.view(), from, axis),
        Kind::AtomicAdd => index_add(to, picks.view(), from, axis).atomic(),
        Kind::Hash => scatter(to, picks.view(), from, axis, hash::op()),
        Kind::AtomicMaximum => scatter(to, picks.view(), from, axis, maximum::op()).atomic(),
    };
    job.run()?;

    for index in indices(&source_shape) {
        let after = axis + own_axes.len();
        let picked = picks.at(if is_along { &index } else { &index[axis..after] });
        let old = &mut expected[position(&layout, &[&index[..axis], &[picked], &index[after..]].concat())];
        let new = source[position(&source_layout, &index)];
        *old = match kind {
            Kind::Copy => new,
            Kind::Add | Kind::AtomicAdd => *old + new,
            Kind::Hash => hash::scalar((*old).into(), new.into()) as u8,
            Kind::AtomicMaximum => new.max(*old),
        };
    }
    assert!(
        target.to_vec()? == convert::<T>(&expected),
        "{kind:?} to {layout:?} along {axis} by {:?}",
        picks.layout
    );
    Ok(())
}

fn check_any(device: &Device, rng: &mut Rng, most_elements: usize) -> Result<()> {
    let kind = rng.choice([Kind::Copy, Kind::Add, Kind::AtomicAdd, Kind::Hash, Kind::AtomicMaximum]).unwrap();
    let checks = [check::<i32>, check::<u8>, check::<f16>, check::<f32>, check::<Complex64>];
    let fitting = match kind {
        Kind::Hash => 1,
        Kind::AtomicMaximum => 4,
        _ => 5,
    };
    checks[rng.usize(..fitting)](device, rng, kind, most_elements)
}

proptest! {
    #![proptest_config(seeded(16))]

    #[test]
    fn random_views_match_plain_loops(seed: u64) {
        check_any(device(), &mut Rng::with_seed(seed), 2000)?;
    }
}

proptest! {
    #![proptest_config(seeded(8))]

    #[test]
    fn random_views_are_clean_on_the_checked_device(seed: u64) {
        check_any(checked(), &mut Rng::with_seed(!seed), 60)?;
    }
}

#[test]
fn many_repeats_are_added_in_order_and_rounded_once() -> Result<()> {
    const COUNT: usize = 9000;
    const WIDTH: usize = 8;
    let mut rng = Rng::with_seed(1);
    let picks: Vec<u32> = (0..COUNT).map(|_| rng.u32(..300).min(rng.u32(..300))).collect();
    let source: Vec<bf16> = (0..COUNT * WIDTH).map(|_| bf16::from_f32(rng.f32())).collect();
    let mut sums = vec![0f32; 300 * WIDTH];
    for (n, x) in source.iter().enumerate() {
        sums[picks[n / WIDTH] as usize * WIDTH + n % WIDTH] += x.to_f32();
    }
    let mut target = device().zeros::<bf16>([300, WIDTH])?;
    index_add(&mut target, &device().upload(&picks, [COUNT])?, &device().upload(&source, [COUNT, WIDTH])?, 0)
        .run()?;
    assert!(target.to_vec()?.into_iter().eq(sums.into_iter().map(bf16::from_f32)));
    Ok(())
}

#[test]
fn a_graph_appends_to_a_cache_at_a_position_on_the_device() -> Result<()> {
    let device = device().on_new_stream()?;
    let mut cache = device.zeros::<f32>([2, 3, 1])?;
    let mut key = device.upload(&[1.0f32, 10.0], [2, 1, 1])?;
    let mut length = device.zeros::<i32>([1])?;
    let graph = device.capture(|| {
        index_copy(&mut cache, &length, &key, 1).run()?;
        add::assign(&mut length, 1)?;
        add::assign(&mut key, 1.0)
    })?;
    for _ in 0..3 {
        graph.launch()?;
    }
    assert_eq!(cache.to_vec()?, [1.0, 2.0, 3.0, 10.0, 11.0, 12.0]);
    graph.launch()?;
    assert_reports(cache.to_vec(), ("index_copy", "indices", 3));
    Ok(())
}

#[test]
fn a_bad_index_writes_nothing_and_is_reported() -> Result<()> {
    for device in [device(), checked()] {
        let device = device.on_new_stream()?;
        for bad in [3, -4, i64::MIN, 1 << 32] {
            let picks = device.upload(&[1, bad, -2], [3])?;
            let mut counts = device.zeros::<f32>([3])?;
            index_add(&mut counts, &picks, 1.0, 0).run()?;
            assert_reports(counts.to_vec(), ("index_add", "indices", bad));
            index_add(&mut counts, &picks, 1.0, 0).atomic().run()?;
            assert_reports(counts.to_vec(), ("index_add", "indices", bad));
            assert_eq!(counts.to_vec()?, [0.0, 4.0, 0.0]);
        }
    }
    Ok(())
}

#[test]
fn mistakes_are_named() -> Result<()> {
    let mut x = device().zeros::<f32>([2, 3])?;
    let mut z = device().zeros::<Complex64>([4])?;
    let picks = device().zeros::<i32>([4])?;
    let row = device().zeros::<f32>([2])?;
    assert_says(index_copy(&mut x, &picks, &row, 0).run(), "broadcast");
    assert_says(index_copy(&mut x, &row, 1.0, 0).run(), "must hold integers");
    assert_says(scatter(&mut x, &picks, 1.0f32, 0, add::op()).run(), "rank");
    assert_says(scatter(x.view_mut().reshape([6])?, &picks, 1.0f32, 0, softmax::op()).run(), "softmax");
    assert_says(scatter(x.view_mut().reshape([6])?, &picks, 1, 0, hash::op()).run(), "i32");
    assert_says(index_copy(&mut z, &picks, Complex64::ONE, 0).atomic().run(), "leave out `atomic`");
    assert_eq!(index_add(&mut x, &picks, 1.0, 0).atomic().plan()?.precision().repeatable, is_webgpu());
    Ok(())
}
