//! A row softmax written in CUDA C++, with shared memory and shuffles, behind a safe function.

use kernsmith::{Config, Device, Float, Launch, Result, Tensor, f16, kernel};

kernel! {
    unsafe fn softmax<T: Float, const THREADS: u32>(x: &[T], y: &mut [T], width: u32) = "softmax.cuh";
}

const THREADS: u32 = 128;

fn softmax_of_rows<T: Float>(x: &Tensor<T>) -> Result<Tensor<T>> {
    let &[rows, width] = x.shape() else { panic!("softmax takes a matrix") };
    assert!(width <= i32::MAX as usize, "the kernel counts columns in 32 bits");
    let mut y = x.device().zeros([rows, width])?;
    // SAFETY: both tensors have a row of `width` for each block, and a block has `THREADS` threads.
    unsafe { softmax::<T, THREADS>(Launch::new(rows, THREADS as usize), x, &mut y, width as u32) }?;
    Ok(y)
}

fn main() -> Result<()> {
    const WIDTH: usize = 300;
    // These are large enough that `exp` would overflow if the peak were not taken off first.
    let logits: Vec<f16> = (0..4 * WIDTH).map(|at| f16::from_f32(100.0 + 3.0 * (at as f32).sin())).collect();

    // The checked host would report a stray access, a race or a skipped barrier, with its line.
    let checked = Device::open(&Config::new().device("host").checked(true))?;
    for (device, how) in [(checked, "with every access checked"), (Device::best()?, "at full speed")] {
        let y = softmax_of_rows(&device.upload(&logits, [4, WIDTH])?)?;
        for (row, results) in logits.chunks(WIDTH).zip(y.to_vec()?.chunks(WIDTH)) {
            let sum: f64 = row.iter().map(|x| x.to_f64().exp()).sum();
            let exact = row.iter().map(|x| x.to_f64().exp() / sum);
            assert!(exact.zip(results).all(|(exact, result)| (result.to_f64() - exact).abs() < 1e-5));
        }
        println!("the softmax of {:?} is right on {device}, {how}", y.shape());
    }
    Ok(())
}
