//! Calls of row ops that are refused.

use kernsmith::catalog::{add, cross_entropy, logsumexp, rms_norm, softmax};
use kernsmith::{Arg, DType, Layout, Op, Result, Row, op, reduce};

use crate::support::{assert_says, device};

#[op]
fn endless(x: &mut Row<f32>) {
    for _ in 0..u64::MAX {
        *x -= x.mean();
    }
}

#[test]
fn bad_axes_shapes_and_options() -> Result<()> {
    let mut x = device().zeros::<f32>([2, 3])?;
    let [two, three] = [device().zeros::<i64>([2])?, device().zeros::<i64>([3])?];
    assert_says(softmax::lazy(&x).over([2]).run(), "there is no axis 2 in rank 2");
    assert_says(softmax::lazy(&x).over([1, 1]).run(), "axis 1 is given twice");
    assert_says(softmax::lazy(&x).over([0]).over([1]).run(), "`over` is given twice");
    assert_says(softmax::lazy(&x).lengths(&two).lengths(&two).run(), "`lengths` is given twice");
    assert_says(softmax::lazy(&x).lengths(&three).run(), "`lengths` must broadcast to [2]");
    assert_says(softmax::lazy(&x).lengths(two.view().reshape([2, 1])?).run(), "it is [2, 1]");
    assert_says(softmax(&device().zeros::<f32>([])?), "there is no axis 0 in rank 0");
    assert_says(cross_entropy(&x, &three), "the shapes [2] and [3] do not broadcast");
    assert_says(rms_norm(&x, &device().zeros::<f32>([2])?, 0.0), "do not broadcast");
    assert_says(logsumexp::into(&x, &mut device().zeros::<f32>([2, 1])?), "[2, 1] where [2] is needed");
    assert_says(softmax::op().with_lengths().call([(&x).into(), 1.0.into()]), "`lengths` must hold integers");
    assert_says(softmax::op().with_lengths().call([(&x).into()]), "takes 2 arguments here, not 1");
    assert_says(rms_norm::scalar(&[0.0f32; 3], &[0.0; 2], 0.0), "[2] where [3] is needed");
    assert_says(endless(&mut x), "more than 16384 steps");
    Ok(())
}

#[test]
fn each_kind_of_op_stays_in_its_place() -> Result<()> {
    let x = device().zeros::<f32>([2, 3])?;
    let twice = || [Arg::from(&x), Arg::from(&x)];
    assert_says(add::op().over([0]).call(twice()), "only a row op has axes or lengths");
    assert_says(reduce::sum(add::op().over([0]).lazy(twice())).run(), "only a row op has axes or lengths");
    assert_says(reduce::sum(softmax::op().lazy([(&x).into()])).run(), "only an elementwise op can go here");
    assert_says(softmax::op().program(&[DType::F32]), "only an elementwise op can go here");
    assert_says(Op::parse("sum(x)")?.over([0]).call([(&x).into()]), "write `axis=`");
    assert_says(Op::parse_with("softmax(x)", &[softmax::op().over([0])]), "write `axis=`");
    Ok(())
}

#[op]
fn first_plus(first: f32, x: Row<f32>) -> f32 {
    first + x.sum()
}

#[test]
fn an_output_may_be_an_input_only_element_for_element() -> Result<()> {
    let mut totals = device().upload(&[1.0f32, 2.0], [2])?;
    let x = device().upload(&[10.0f32, 20.0, 30.0, 40.0], [2, 2])?;
    first_plus::assign(&mut totals, &x)?;
    assert_eq!(totals.to_vec()?, [31.0, 72.0]);

    // As a row it would be read by every team, while one of them writes it.
    let dot = Op::parse("sum(w * x, axis=1)")?;
    assert_says(dot.assign([(&mut totals).into(), (&x).into()]), "might overlap");
    assert_says(
        Op::parse("x - sum(x, axis=0) - sum(x, axis=1)")?
            .assign([(&mut device().zeros::<f32>([2, 2])?).into()]),
        "might overlap",
    );

    let plan = softmax::op().plan([Arg::described(DType::F32, Layout::contiguous([3])?)])?;
    assert_says(
        plan.run([(&x).into(), (&mut device().zeros::<f32>([2, 2])?).into()]),
        "another dtype or shape",
    );
    Ok(())
}

#[test]
fn pieces_and_whole_rows_are_not_mixed_up() -> Result<()> {
    #[op]
    fn unmerged(x: Row<f32>) -> f32 {
        x.partial_fold(0.0, add)
    }
    #[op]
    fn merged_twice(x: Row<f32>) -> f32 {
        x.sum().merge(0.0, add)
    }
    let x = device().zeros::<f32>([5])?;
    assert_says(unmerged(&x), "`merge` the pieces first");
    assert_says(merged_twice(&x), "which come from a `partial_fold`");
    Ok(())
}
