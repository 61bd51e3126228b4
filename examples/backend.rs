//! The CUDA back end of a tensor library in candle's manner. It keeps its own buffers, layouts and stream,
//! learns dtypes at run time, and has no match over op and dtype. It needs a GPU.

use std::error::Error;

use kernsmith::cudarc::driver::{CudaContext, CudaSlice};
use kernsmith::{Arg, Config, Device, Driver, Layout, Op, Result, catalog};

enum Storage {
    I64(CudaSlice<i64>),
    F32(CudaSlice<f32>),
}

struct Tensor {
    storage: Storage,
    shape: Vec<usize>,
    strides: Vec<isize>,
}

/// These two are the only places that look at a dtype, with one arm each however many ops there are.
impl Tensor {
    fn input<'a>(&'a self, device: &'a Device) -> Result<Arg<'a>> {
        let buffer = match &self.storage {
            Storage::I64(slice) => device.view(slice)?.into_dyn(),
            Storage::F32(slice) => device.view(slice)?.into_dyn(),
        };
        Ok(buffer.with_layout(Layout::new(&self.shape, &self.strides, 0)?)?.into())
    }

    fn output<'a>(&'a mut self, device: &'a Device) -> Result<Arg<'a>> {
        let buffer = match &mut self.storage {
            Storage::I64(slice) => device.view_mut(slice)?.into_dyn(),
            Storage::F32(slice) => device.view_mut(slice)?.into_dyn(),
        };
        Ok(buffer.with_layout(Layout::new(&self.shape, &self.strides, 0)?)?.into())
    }
}

/// Every binary op, in every dtype and layout.
fn binary(device: &Device, op: &Op, a: &Tensor, b: &Tensor, out: &mut Tensor) -> Result<()> {
    op.run([a.input(device)?, b.input(device)?, out.output(device)?])
}

fn main() -> Result<(), Box<dyn Error>> {
    // cudarc panics where there is no driver.
    Driver::probe()?.filter(|driver| driver.gpus > 0).ok_or("this example needs a GPU")?;
    let stream = CudaContext::new(0)?.new_stream()?;
    let device = Device::on_stream(stream.clone(), &Config::new())?;

    let matrix =
        |storage, strides: [isize; 2]| Tensor { storage, shape: vec![2, 2], strides: strides.into() };
    let by_rows = [2, 1];
    let by_columns = [1, 2];
    let mut x = matrix(Storage::F32(stream.alloc_zeros(4)?), by_rows);
    let transposed = matrix(Storage::F32(stream.clone_htod(&[1.0f32, 2.0, 3.0, 4.0])?), by_columns);
    let mut y = matrix(Storage::F32(stream.alloc_zeros(4)?), by_rows);
    let add = catalog::find("add").ok_or("the catalog has no add")?;
    let fused = Op::parse("relu(a) * b")?;

    // A dtype that an op does not take is an error value.
    let counts = matrix(Storage::I64(stream.clone_htod(&[1i64, 2, 3, 4])?), by_rows);
    println!("{}", binary(&device, &catalog::atan2::op(), &counts, &counts, &mut y).unwrap_err());

    // x = relu(x + t) * t, three times.
    for _ in 0..3 {
        binary(&device, add, &x, &transposed, &mut y)?;
        binary(&device, &fused, &y, &transposed, &mut x)?;
    }
    let Storage::F32(slice) = &x.storage else { unreachable!("x was made of f32") };
    let result = stream.clone_dtoh(slice)?;
    stream.synchronize()?;
    println!("three steps on {device} gave {result:?}");
    assert_eq!(result, [1.0f32, 3.0, 2.0, 4.0].map(|t| (0..3).fold(0.0, |x, _| (x + t) * t)));
    Ok(())
}
