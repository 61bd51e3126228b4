use fastrand::Rng;
use kernsmith::index::{concat, take, take_along_axis};
use kernsmith::{Complex64, DType, Device, Result, bf16, f16};
use proptest::prelude::*;

use super::{Picks, as_dtype, shape_and_axis, spliced};
use crate::layouts::seeded;
use crate::strided::{Small, convert, indices, numbers, position, shape, writable};
use crate::support::{assert_reports, assert_says, checked, device};

fn check<T: Small>(device: &Device, rng: &mut Rng, most_elements: usize) -> Result<()> {
    let (source_shape, axis) = shape_and_axis(rng, most_elements);
    let layout = writable(rng, &source_shape);
    let source = numbers(rng, &layout);
    let is_along = rng.bool();
    let picks_shape: Vec<usize> = match is_along {
        true => {
            let own = spliced(&source_shape, axis, &[rng.usize(1..10)]);
            own.iter().map(|&size| if rng.u8(..4) == 0 { 1 } else { size }).collect()
        }
        false => shape(rng, 12).into_iter().take(2).collect(),
    };
    let picks = Picks::new(device, rng, &picks_shape, source_shape[axis]);
    let own_axes = if is_along { &picks_shape[axis..=axis] } else { &picks_shape };
    let taken_shape = spliced(&source_shape, axis, own_axes);
    let out_layout = writable(rng, &taken_shape);
    let mut expected = numbers(rng, &out_layout);

    let x = device.upload(&convert::<T>(&source), [source.len()])?;
    let mut out = device.upload(&convert::<T>(&expected), [expected.len()])?;
    let view = x.view().with_layout(layout)?;
    let call =
        if is_along { take_along_axis(view, picks.view(), axis) } else { take(view, picks.view(), axis) };
    call.to(out.view_mut().with_layout(out_layout)?).run()?;

    for index in indices(&taken_shape) {
        let after = axis + own_axes.len();
        let picked = picks.at(if is_along { &index } else { &index[axis..after] });
        let from = [&index[..axis], &[picked], &index[after..]].concat();
        expected[position(&out_layout, &index)] = source[position(&layout, &from)];
    }
    assert!(out.to_vec()? == convert::<T>(&expected), "{layout:?} along {axis} by {:?}", picks.layout);
    Ok(())
}

proptest! {
    #![proptest_config(seeded(16))]

    #[test]
    fn random_views_match_plain_loops(seed: u64) {
        let rng = &mut Rng::with_seed(seed);
        let checks = [check::<u8>, check::<f16>, check::<f32>, check::<Complex64>];
        rng.choice(checks).unwrap()(device(), rng, 3000)?;
        check::<f16>(checked(), rng, 100)?;
    }
}

#[test]
fn every_integer_dtype_is_an_index() -> Result<()> {
    let x = device().upload(&[10, 11, 12], [3])?;
    let picks = device().upload(&[2i64, 0], [2])?;
    for dtype in
        [DType::I8, DType::I16, DType::I32, DType::I64, DType::U8, DType::U16, DType::U32, DType::U64]
    {
        assert_eq!(take(&x, &as_dtype(&picks, dtype), 0).run()?.to_vec()?, [12, 10]);
    }
    assert_eq!(take(&x, -1, -1).run()?.to_vec()?, [12]);
    Ok(())
}

#[test]
fn a_bad_index_reads_zeros_and_is_reported() -> Result<()> {
    for device in [device(), checked()] {
        let device = device.on_new_stream()?;
        let table = device.upload(&[bf16::ONE; 48], [3, 16])?;
        for bad in [3, -4, i64::MIN, i64::MAX, 1 << 32] {
            let rows = take(&table, &device.upload(&[bad, 2], [2])?, 0).run()?;
            assert_reports(rows.to_vec(), ("take", "indices", bad));
            assert_eq!(rows.to_vec()?, [[bf16::ZERO; 16], [bf16::ONE; 16]].concat());
        }
        let rows = take(table.view().slice(0, ..0)?, &device.upload(&[0], [1])?, 0).run()?;
        assert_reports(rows.to_vec(), ("take", "indices", 0));
        assert_eq!(take(&table, &device.zeros::<u8>([0, 2])?, 0).run()?.shape(), [0, 2, 16]);
    }
    Ok(())
}

#[test]
fn concat_joins_any_views() -> Result<()> {
    let a = device().upload(&[1, 2, 3, 4], [2, 2])?;
    let parts = [a.view(), a.view().slice(1, ..0)?, a.view().transpose(0, 1)?.slice(1, 1..)?];
    assert_eq!(concat(parts, -1).run()?.to_vec()?, [1, 2, 3, 3, 4, 4]);
    assert_eq!(concat([&a, &a], 0).run()?.shape(), [4, 2]);
    assert_says(concat(parts, 0).run(), "shape");
    assert_says(concat(&[a][..0], 0).run(), "at least one input");
    Ok(())
}

#[test]
fn mistakes_are_named() -> Result<()> {
    let x = device().zeros::<f32>([2, 3])?;
    let picks = device().zeros::<i32>([4])?;
    assert_says(take(&x, &x, 0).run(), "must hold integers, not f32");
    assert_says(take(&x, &picks, 2).run(), "no axis 2");
    assert_says(take_along_axis(&x, &picks, 0).run(), "rank");
    assert_says(take(&x, &picks, 0).to(&mut device().zeros::<f32>([4, 2])?).run(), "shape");
    Ok(())
}
