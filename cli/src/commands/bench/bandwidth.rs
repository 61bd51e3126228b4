//! Elementwise ops and reductions, in GB/s.

use std::time::Duration;

use anyhow::Result;
use kernsmith::reduce::{self, Reduce};
use kernsmith::{Arg, DType, Device, Dyn, Error, Op, OpError, View, catalog};
use serde_json::json;

use super::{Family, Section, sample};
use crate::commands::gigabytes_per_second;
use crate::report::table;

struct Timing {
    case: &'static str,
    dtype: DType,
    /// What must be read and written at the least.
    bytes: usize,
    time: Duration,
}

pub fn measure(
    device: &Device,
    size: usize,
    dtypes: &[DType],
    is_chosen: impl Fn(Family) -> bool,
) -> Result<Section> {
    let mut timings = vec![];
    for &dtype in dtypes {
        let a = sample(device, dtype, [size, size])?;
        if is_chosen(Family::Elementwise) {
            timings.extend(time_elementwise(a.view(), sample(device, dtype, [size, size])?.view())?);
        }
        if is_chosen(Family::Reduce) {
            timings.extend(time_reductions(a.view())?);
        }
    }

    let speed = |timing: &Timing| gigabytes_per_second(timing.bytes, timing.time);
    let row = |timing: &Timing| {
        let Timing { case, dtype, time, .. } = timing;
        [
            case.to_string(),
            dtype.to_string(),
            format!("{size} x {size}"),
            format!("{time:.1?}"),
            format!("{:.1}", speed(timing)),
        ]
    };
    let entry = |timing: &Timing| {
        let Timing { case, dtype, bytes, time } = timing;
        json!({
            "case": case,
            "dtype": dtype,
            "shape": [size, size],
            "bytes": bytes,
            "seconds": time.as_secs_f64(),
            "gb_per_second": speed(timing),
        })
    };
    let heading = ["case", "dtype", "shape", "time", "GB/s"].map(str::to_owned);
    let rows = table([heading].into_iter().chain(timings.iter().map(row)));
    Ok((rows, timings.iter().map(entry).collect()))
}

fn bytes(view: &View) -> usize {
    view.layout().len() * view.dtype().size()
}

fn time_elementwise(a: View, b: View) -> kernsmith::Result<Vec<Timing>> {
    let device = a.device();
    let add = catalog::add::op();
    let cases = [
        ("copy", catalog::copy::op(), vec![a]),
        ("add", add.clone(), vec![a, b]),
        ("add a row", add.clone(), vec![a, b.slice(0, ..1)?]),
        ("add a transpose", add, vec![a, b.permute([1, 0])?]),
        ("silu(a) * b", Op::parse("silu(a) * b")?, vec![a, b]),
    ];
    let time = |(case, op, inputs): (_, Op, Vec<View>)| {
        let mut args: Vec<Arg> = inputs.iter().map(Arg::from).collect();
        let mut out = device.zeros_of(op.plan(&args)?.result_dtypes()[0], a.shape())?;
        let bytes = inputs.iter().map(bytes).sum::<usize>() + bytes(&out.view());
        args.push(Arg::from(&mut out));
        Ok(Timing { case, dtype: a.dtype(), bytes, time: device.time(|| op.run(&mut args))? })
    };
    cases.into_iter().map(time).filter(takes_the_dtype).collect()
}

/// A case is left out for a dtype that its op lacks, such as `max` for complex numbers.
fn takes_the_dtype(timing: &kernsmith::Result<Timing>) -> bool {
    !matches!(timing, Err(Error::Op(OpError::UnsupportedDType { .. })))
}

fn time_reductions(a: View) -> kernsmith::Result<Vec<Timing>> {
    type Reduction = fn(View) -> Reduce<Dyn>;
    let cases: [(_, Reduction); _] = [
        ("sum of each row", |a| reduce::sum(a).over([1])),
        ("sum of each column", |a| reduce::sum(a).over([0])),
        ("sum of all", |a| reduce::sum(a)),
        ("max of each row", |a| reduce::max(a).over([1])),
    ];
    let time = |(case, reduction): (_, Reduction)| {
        let device = a.device();
        let plan = reduction(a).plan()?;
        let mut out = device.zeros_of(plan.result_dtype(), plan.shape())?;
        let mut workspace = device.zeros::<u8>([plan.workspace_size()])?;
        let time = device.time(|| reduction(a).to(&mut out).workspace(&mut workspace).run())?;
        Ok(Timing { case, dtype: a.dtype(), bytes: bytes(&a) + bytes(&out.view()), time })
    };
    cases.into_iter().map(time).filter(takes_the_dtype).collect()
}
