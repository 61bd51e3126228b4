//! kernsmith behind a C interface, so that `compare.py` can time it on PyTorch's tensors and stream.

use std::error::Error;
use std::ffi::{CStr, c_char};
use std::sync::LazyLock;

use kernsmith::cudarc::driver::CudaContext;
use kernsmith::{Arg, Config, DType, Device, Float, Layout, Scalar, catalog, op, reduce};
use serde::Deserialize;

#[op]
fn swiglu<T: Float>(gate: T, up: T) -> T {
    gate / (1.0 + (-gate).exp()) * up
}

#[op]
fn adam<T: Float>(p: &mut T, m: &mut T, v: &mut T, g: T, step_size: T, correction: T) {
    *m = 0.9 * *m + 0.1 * g;
    *v = 0.999 * *v + 0.001 * g * g;
    *p -= step_size * *m / (v.sqrt() * correction + 1e-8);
}

#[derive(Deserialize)]
struct Request {
    op: String,
    /// The axes to sum over, if this is a sum. The operands are then its input, output and workspace.
    sum_over: Option<Vec<usize>>,
    operands: Vec<Operand>,
    tune: bool,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Operand {
    Memory { dtype: DType, address: u64, shape: Vec<usize>, strides: Vec<isize> },
    Number { dtype: DType, value: f64 },
}

/// A launch that is ready to repeat.
pub struct Call(Box<dyn FnMut() -> kernsmith::Result<()>>);

/// Without and with the tuner, on the default stream, which is PyTorch's too.
static DEVICES: LazyLock<[Device; 2]> = LazyLock::new(|| {
    if std::env::var_os("SHOW_TUNING").is_some() {
        tracing_subscriber::fmt().with_max_level(tracing::Level::DEBUG).without_time().init();
    }
    let stream = CudaContext::new(0).expect("a GPU").default_stream();
    [false, true].map(|tune| Device::on_stream(stream.clone(), &Config::new().tune(tune)).expect("a GPU"))
});

/// # Safety
/// The operand's memory must outlive the argument.
unsafe fn argument(device: &'static Device, operand: &Operand) -> kernsmith::Result<Arg<'static>> {
    match operand {
        Operand::Number { dtype, value } => Ok(Scalar::from(*value).cast(*dtype).into()),
        Operand::Memory { dtype, address, shape, strides } => {
            let layout = Layout::new(shape, strides, 0)?;
            // SAFETY: the caller keeps the memory alive, and all work on it is on one stream.
            Ok(unsafe { device.view_raw_mut(*address, *dtype, layout.span().end) }?
                .with_layout(layout)?
                .into())
        }
    }
}

/// # Safety
/// The operands' memory must outlive the call.
unsafe fn prepare(request: &str) -> Result<Call, Box<dyn Error>> {
    let Request { op, sum_over, operands, tune } = serde_json::from_str(request)?;
    // SAFETY: the caller keeps the memory alive.
    let argument = move |operand: &Operand| unsafe { argument(&DEVICES[usize::from(tune)], operand) };
    if let Some(axes) = sum_over {
        let plan = reduce::sum(argument(&operands[0])?).over(axes).plan()?;
        return Ok(Call(Box::new(move || {
            plan.run([argument(&operands[0])?], argument(&operands[1])?, Some(argument(&operands[2])?))
        })));
    }
    let known = [swiglu::op(), adam::op()]
        .into_iter()
        .chain(catalog::all().iter().cloned())
        .find(|known| known.name() == op);
    let (op, mut args) =
        (known.ok_or("no such op")?, operands.iter().map(argument).collect::<Result<Vec<Arg>, _>>()?);
    Ok(Call(Box::new(move || op.run(&mut args))))
}

/// Makes a call from a `Request` in JSON, or prints why not and returns null.
///
/// # Safety
/// `request` must be a C string, and the memory that it names must be alive whenever the call is run.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kernsmith_prepare(request: *const c_char) -> Option<Box<Call>> {
    // SAFETY: the caller vouches for both.
    let call = unsafe { prepare(&CStr::from_ptr(request).to_string_lossy()) };
    call.inspect_err(|error| eprintln!("{error}")).ok().map(Box::new)
}

/// Launches, or prints why not and returns false.
#[unsafe(no_mangle)]
pub extern "C" fn kernsmith_run(call: &mut Call) -> bool {
    (call.0)().inspect_err(|error| eprintln!("{error}")).is_ok()
}
