//! Calls that WebGPU's default limits have no room for as they stand.

use kernsmith::catalog::{add, copy, cumsum, fill};
use kernsmith::{Arg, Error, Layout, Op, Result, Tensor, op, reduce};

use super::baseline;

/// A little more than a binding's 128 MiB, in `i32`s.
const ROWS: usize = 8200;
const COLUMNS: usize = 4100;

#[op]
fn numbered(#[index] position: u64) -> i32 {
    (position % 1000) as i32
}

#[op]
fn is_misplaced(x: i32, #[index(0)] column: u64, #[index(1)] row: u64) -> bool {
    x != ((row * 4100 + column) % 1000) as i32
}

#[test]
#[ignore = "needs a WebGPU adapter"]
fn more_than_a_binding_is_split() -> Result<()> {
    let mut x = baseline().zeros::<i32>([ROWS, COLUMNS])?;
    numbered::into(&mut x)?;
    let element = |row: usize, column: usize| ((row * COLUMNS + column) % 1000) as i64;
    let of_rows: Vec<i64> =
        (0..ROWS).map(|row| (0..COLUMNS).map(|column| element(row, column)).sum()).collect();
    let of_column = (0..ROWS).map(|row| element(row, COLUMNS - 1)).sum();

    assert_eq!(reduce::sum(&x).run()?.to_vec()?, [of_rows.iter().sum::<i64>()]);
    assert_eq!(reduce::sum(&x).over([1]).run()?.to_vec()?, of_rows);
    assert_eq!(reduce::sum(&x).over([0]).run()?.to_vec()?.last(), Some(&of_column));
    let transposed = copy(x.view().transpose(0, 1)?)?;
    assert_eq!(reduce::sum(is_misplaced::lazy(&transposed)).run()?.to_vec()?, [0]);
    Ok(())
}

#[test]
#[ignore = "needs a WebGPU adapter"]
fn what_cannot_be_split_or_allocated_is_an_error() -> Result<()> {
    let device = baseline();
    let mut long = device.zeros::<f32>([ROWS * COLUMNS])?;
    let one = device.upload(&[1.0f32], [1])?;
    let refusal = cumsum::into(one.view().expand([ROWS * COLUMNS])?, &mut long).unwrap_err();
    assert!(matches!(&refusal, Error::Unsupported { reason, .. } if reason.contains("binds")), "{refusal}");
    assert_eq!(long.view().slice(0, ..2)?.to_vec()?, [0.0; 2]);

    assert!(matches!(device.zeros::<u8>([300 << 20]), Err(Error::OutOfMemory { .. })));
    assert_eq!(add(&one, 1.0)?.to_vec()?, [2.0]);
    Ok(())
}

#[test]
#[ignore = "needs a WebGPU adapter"]
fn more_workgroups_than_an_axis_has() -> Result<()> {
    // Each row takes a workgroup, and they all lie in one place.
    let rows = 70_001;
    let device = baseline();
    let x = device.upload(&[1u8; 9000], [9000])?;
    let sums = reduce::sum(x.view().with_layout(Layout::new([rows, 8196], [0, 1], 0)?)?).over([1]);
    let first = reduce::min(&sums.run()?).run()?;
    assert_eq!(first.to_vec()?, [8196]);
    Ok(())
}

#[test]
#[ignore = "needs a WebGPU adapter"]
fn more_operands_than_bindings() -> Result<()> {
    const LENGTH: usize = 11;
    let device = baseline();
    let inputs: Vec<Tensor<u8>> =
        (1..=9).map(|n| device.upload(&[n; LENGTH], [LENGTH])).collect::<Result<_>>()?;
    let sum = "a + b + c + d + e + f + g + h + i";
    for outputs in [2, 9] {
        // The outputs are interleaved in one buffer, with a column that nothing writes.
        let text: Vec<String> = (0..outputs).map(|n| format!("{sum} + {n}")).collect();
        let mut all = device.upload(&vec![7u8; LENGTH * (outputs + 1)], [LENGTH, outputs + 1])?;
        let mut args: Vec<Arg> = inputs.iter().map(Arg::from).collect();
        let mut rest = all.view_mut();
        for _ in 0..outputs {
            let (column, others) = rest.split_at_mut(1, 1)?;
            args.push(column.squeeze(1)?.into());
            rest = others;
        }
        Op::parse(&text.join(", "))?.run(args)?;
        let row: Vec<u8> = (45..).take(outputs).chain([7]).collect();
        assert_eq!(all.to_vec()?, row.repeat(LENGTH));
    }
    Ok(())
}

#[test]
#[ignore = "needs a WebGPU adapter"]
fn neighbours_in_a_word_are_left_alone() -> Result<()> {
    let device = baseline();
    let mut bytes = device.upload(&[9u8; 100_003], [100_003])?;
    for first in 0..2 {
        fill::into(first as u8, bytes.view_mut().slice(0, first..)?.step(0, 3)?)?;
    }
    assert!(bytes.to_vec()?.into_iter().eq([0, 1, 9].into_iter().cycle().take(100_003)));

    bytes.write_bytes(3, &[5; 7])?;
    assert_eq!(bytes.read_bytes(1..12)?, [1, 9, 5, 5, 5, 5, 5, 5, 5, 1, 9]);
    Ok(())
}
