//! Every op of the catalog on every dtype that it takes, many ops to a kernel.

use std::collections::BTreeSet;

use kernsmith::DType::{self, Bool, C32, E4M3, F32, I8, U64};
use kernsmith::{Device, Op, Sku, catalog};

use super::oracle::tolerance::assert_right;
use super::oracle::{arguments, assert_cubins, call, download, samples};
use crate::support::{checked, device, device_for};

const VARIABLES: [&str; 3] = ["a", "b", "c"];

/// A dtype or two of each family, which between them take every op.
const REPRESENTATIVES: [DType; 6] = [Bool, I8, U64, E4M3, F32, C32];

/// `cast` is tested with the conversions, and row ops and random ops have tests of their own.
fn elementwise_ops() -> impl Iterator<Item = &'static Op> {
    catalog::all()
        .iter()
        .filter(|op| op.name() != "cast" && !op.is_rowwise() && !op.parameters().any(|name| name == "seed"))
}

fn ops_taking(dtype: DType) -> Vec<&'static Op> {
    elementwise_ops().filter(|op| op.dtypes().contains(&dtype)).collect()
}

/// Returns the kernels that it ran.
fn check(device: &Device, dtype: DType, random_rows: usize) -> Vec<Sku> {
    let (rows, tensors) = samples::on(device, &[dtype; 3], random_rows);
    let check_together = |ops: &[&Op]| {
        let application =
            |op: &&Op| format!("{}({})", op.name(), VARIABLES[..op.parameters().count()].join(", "));
        let fused = Op::parse(&ops.iter().map(application).collect::<Vec<_>>().join(", ")).unwrap();
        let operands = &tensors[..fused.parameters().count()];
        for (op, result) in ops.iter().zip(call(&fused, operands)) {
            let own: Vec<_> = rows.iter().map(|row| row[..op.parameters().count()].to_vec()).collect();
            assert_right(op.name(), dtype, result.dtype(), &own, &download(&result));
        }
        fused.plan(arguments(operands)).unwrap().sku().clone()
    };
    ops_taking(dtype).chunks(26).map(check_together).collect()
}

#[test]
fn bools_and_integers_agree_with_the_oracle() {
    for dtype in catalog::bitwise_and::op().dtypes() {
        check(device(), dtype, 500);
    }
}

#[test]
fn floats_and_complex_numbers_agree_with_the_oracle() {
    for dtype in catalog::exp::op().dtypes() {
        check(device_for(dtype), dtype, 1500);
    }
}

#[test]
fn every_op_is_clean_on_the_checked_device_and_compiles_to_a_cubin() {
    let covered: BTreeSet<&str> = REPRESENTATIVES.into_iter().flat_map(ops_taking).map(Op::name).collect();
    assert_eq!(covered.len(), elementwise_ops().count());
    assert_cubins(&REPRESENTATIVES.map(|dtype| check(checked(), dtype, 16)).concat());
}
