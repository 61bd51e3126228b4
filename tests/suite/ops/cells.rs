//! The 77 cells of the binary ops, each as a kernel of its own.

use kernsmith::DType::{self, BF16, Bool, F16, F32, F64, I32, I64};
use kernsmith::{Arg, Device, Layout, Op, Sku, Target, catalog};

use super::oracle::tolerance::assert_right;
use super::oracle::{Number, assert_cubins, call, download, samples, upload};
use crate::support::{checked, device_for};

fn cells() -> Vec<(&'static Op, DType)> {
    let families: [(&str, &[DType]); 3] = [
        (
            "add sub mul div pow atan2 hypot copysign nextafter fmin fmax maximum minimum floor_divide remainder fmod",
            &[F16, BF16, F32, F64],
        ),
        ("bitwise_and bitwise_or bitwise_xor left_shift right_shift", &[I32, I64]),
        ("logical_and logical_or logical_xor", &[Bool]),
    ];
    let ops =
        families.into_iter().flat_map(|(names, dtypes)| names.split(' ').map(move |name| (name, dtypes)));
    let cells: Vec<_> = ops
        .flat_map(|(name, dtypes)| dtypes.iter().map(|&dtype| (catalog::find(name).unwrap(), dtype)))
        .collect();
    assert_eq!(cells.len(), 77);
    cells
}

fn contiguous_skus() -> Vec<Sku> {
    let sku = |(op, dtype): (&Op, DType)| {
        let operand = || Arg::described(dtype, Layout::contiguous([4099]).unwrap());
        op.plan([operand(), operand()]).unwrap().sku().clone()
    };
    cells().into_iter().map(sku).collect()
}

fn check_contiguous(device_for: fn(DType) -> &'static Device, random_rows: usize) {
    if device_for(F32).target() != Target::WEBGPU {
        device_for(F32).warm(&contiguous_skus()).unwrap();
    }
    for (op, dtype) in cells() {
        let (rows, operands) = samples::on(device_for(dtype), &[dtype; 2], random_rows);
        assert_right(op.name(), dtype, dtype, &rows, &download(&call(op, &operands)[0]));
    }
}

#[test]
fn every_cell_compiles_to_a_cubin() {
    assert_cubins(&contiguous_skus());
}

#[test]
fn every_cell_agrees_with_the_oracle() {
    check_contiguous(device_for, 3000);
}

#[test]
fn every_cell_is_clean_on_the_checked_device() {
    check_contiguous(|_| checked(), 16);
}

#[test]
fn every_cell_takes_a_stepped_column_and_a_reversed_row() {
    for (op, dtype) in cells() {
        let special = samples::special(dtype);
        let tensor = upload(device_for(dtype), dtype, &special);
        let spaced: Vec<Number> = special.iter().flat_map(|&number| [number, special[2]]).collect();
        let spaced = upload(device_for(dtype), dtype, &spaced).reshape([spaced.len(), 1]).unwrap();
        let column = spaced.view().step(0, 2).unwrap();
        let row = tensor.view().step(0, -1).unwrap();
        let result = op.call([column.into(), row.into()]).unwrap().remove(0);
        let rows: Vec<_> =
            special.iter().flat_map(|&a| special.iter().rev().map(move |&b| vec![a, b])).collect();
        assert_right(op.name(), dtype, dtype, &rows, &download(&result));
    }
}
