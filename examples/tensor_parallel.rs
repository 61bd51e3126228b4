//! The three tensor-parallel forms in each scale mode, checked against one device. Start a process for each GPU:
//!
//! ```sh
//! cargo build --release --features nccl --example tensor_parallel
//! torchrun --nproc-per-node 2 --no-python target/release/examples/tensor_parallel [ROUNDS]
//! ```

use std::error::Error;
use std::time::Duration;

use kernsmith::gemm::distributed::{Axis, Communicator, Form, Options, World, split};
use kernsmith::gemm::{Code, Format, Quantized, Scaling, matmul, quantize};
use kernsmith::{Config, DType, Device, catalog};

const MODES: [[Format; 2]; 7] = [
    [Format::FP8, Format::FP8],
    [Format::FP8_ROW, Format::FP8_ROW],
    [Format::FP8_VEC128, Format::FP8_BLOCK128],
    [Format::FP8_VEC128, Format::FP8_VEC128],
    [Format::MXFP8, Format::MXFP8],
    [Format::MXFP4, Format::MXFP4],
    [Format::NVFP4, Format::NVFP4],
];

/// Small integers that are the same on every rank. Each block's largest makes its scale a power of two.
fn integers(
    device: &Device,
    format: Format,
    shape @ [rows, columns]: [usize; 2],
) -> kernsmith::Result<Quantized> {
    let largest = if format.code() == Code::E2M1 { 6.0 } else { 7.0 };
    let element = |i: usize| if i.is_multiple_of(16) { largest } else { (i * i / 7 % 1009 % 5) as f32 - 2.0 };
    let floats = device.upload(&(0..rows * columns).map(element).collect::<Vec<f32>>(), shape)?;
    match format.scaling() {
        Scaling::Nv => quantize(&floats).tensor_scale(1.0).run(format),
        _ => quantize(&floats).run(format),
    }
}

fn check(
    ranks: &mut Communicator,
    device: &Device,
    [a_format, b_format]: [Format; 2],
) -> Result<(), Box<dyn Error>> {
    let rank = ranks.rank();
    let size = ranks.size();
    let [m, n, k] = [640, 128, 256].map(|each| each * size);
    let a = integers(device, a_format, [m, k])?;
    let b = integers(device, b_format, [n, k])?;
    let bias = device.upload(&(0..n).map(|j| -(j as f32)).collect::<Vec<_>>(), [n])?;
    let whole = matmul(&a, &b).bias(&bias).relu().run(DType::F32)?.typed::<f32>()?;

    let own = |length: usize| rank * length / size..(rank + 1) * length / size;
    for (form, axis, rows, columns) in [
        (Form::AllGather, Axis::Rows, 0..m, own(n)),
        (Form::ReduceScatter, Axis::Columns, own(m), 0..n),
        (Form::AllReduce, Axis::Columns, 0..m, 0..n),
    ] {
        let a = split(&a, axis, size)?;
        let b = split(&b, axis, size)?;
        let mut out = device.zeros::<f32>([rows.len(), columns.len()])?;
        let bias = bias.view().slice(0, columns.clone())?;
        ranks.run(form, matmul(&a[rank], &b[rank]).bias(bias).relu().to(&mut out))?;

        let expected = catalog::copy(whole.view().slice(0, rows)?.slice(1, columns)?)?;
        if out.to_bytes()? != expected.to_bytes()? {
            return Err(format!("{form:?} of {a_format} by {b_format} differs from one device").into());
        }
    }
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    let rounds: usize = std::env::args().nth(1).map_or(Ok(1), |rounds| rounds.parse())?;
    let world = World::from_env()?;
    let device = Device::open(&Config::new().device(format!("cuda:{}", world.local_rank)))?;
    let mut ranks =
        Communicator::from_world(&device, &world, &Options::new().timeout(Duration::from_secs(20)))?;
    for round in 1..=rounds {
        MODES.into_iter().try_for_each(|formats| check(&mut ranks, &device, formats))?;
        println!(
            "round {round}: rank {} of {} has the bits of one device in every form and mode",
            world.rank, world.size
        );
    }
    Ok(())
}
