//! kernsmith behind a C interface, so that `compare.py` can time it on PyTorch's tensors and stream.

mod gemm;
mod indexing;
mod linalg;
mod solver;
mod sparse;

use std::error::Error;
use std::ffi::{CStr, c_char};
use std::sync::LazyLock;

use kernsmith::cudarc::driver::CudaContext;
use kernsmith::cudarc::driver::sys::CUstream;
use kernsmith::{Arg, Config, DType, Device, Float, Layout, Scalar, ViewMut, catalog, op, reduce};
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
    /// The axes of a row op, if not the last.
    over: Option<Vec<usize>>,
    gemm: Option<gemm::Job>,
    operands: Vec<Operand>,
    mode: Mode,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Mode {
    Plain,
    Tuned,
    Captured,
    /// As by default, a shape that recurs gets its own kernels. The others keep to general ones, so that no kernel
    /// changes while it is timed.
    Specializing,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Operand {
    Memory(Memory),
    Number { dtype: DType, value: f64 },
}

#[derive(Deserialize)]
struct Memory {
    dtype: DType,
    address: u64,
    shape: Vec<usize>,
    strides: Vec<isize>,
}

/// What takes tensors alone, by its name.
type Routine = fn(&str, Vec<ViewMut<'static>>) -> Result<(), Box<dyn Error>>;

/// A launch that is ready to repeat.
pub struct Call(Box<dyn FnMut() -> Result<(), Box<dyn Error>>>);

/// One for each mode. They are on the default stream, which is PyTorch's too, but that cannot be captured.
static DEVICES: LazyLock<[Device; 4]> = LazyLock::new(|| {
    if std::env::var_os("SHOW_TUNING").is_some() {
        tracing_subscriber::fmt().with_max_level(tracing::Level::DEBUG).without_time().init();
    }
    let stream = CudaContext::new(0).expect("a GPU").default_stream();
    let general = Config::new().specialize_in_background(false);
    let [plain, tuned, specializing] = [general.clone(), general.tune(true), Config::new()]
        .map(|config| Device::on_stream(stream.clone(), &config).expect("a GPU"));
    let captured = plain.on_new_stream().expect("a stream");
    [plain, tuned, captured, specializing]
});

impl Memory {
    /// # Safety
    /// The memory must outlive the view.
    unsafe fn view(&self, device: &'static Device) -> kernsmith::Result<ViewMut<'static>> {
        let layout = Layout::new(&self.shape, &self.strides, 0)?;
        // SAFETY: the caller keeps the memory alive, and all work on it is on one stream.
        unsafe { device.view_raw_mut(self.address, self.dtype, layout.span().end) }?.with_layout(layout)
    }
}

/// # Safety
/// The operands' memory must outlive the call.
unsafe fn prepare(request: &str) -> Result<Call, Box<dyn Error>> {
    let Request { op, sum_over, over, gemm, operands, mode } = serde_json::from_str(request)?;
    // SAFETY: the caller keeps the memory alive.
    let view = move |memory: &Memory| unsafe { memory.view(&DEVICES[mode as usize]) };
    let argument = move |operand: &Operand| match operand {
        Operand::Memory(memory) => view(memory).map(Arg::from),
        Operand::Number { dtype, value } => Ok(Scalar::from(*value).cast(*dtype).into()),
    };
    let routine: Option<Routine> = match op.as_str() {
        "clipped_adam" => Some(|_, views| indexing::clipped_adam(views)),
        name if indexing::ROUTINES.contains(&name) => Some(indexing::run),
        name if linalg::ROUTINES.contains(&name) => Some(linalg::run),
        _ => None,
    };
    if gemm.is_some() || routine.is_some() {
        return Ok(Call(Box::new(move || {
            let views = operands.iter().filter_map(|operand| match operand {
                Operand::Memory(memory) => Some(view(memory)),
                Operand::Number { .. } => None,
            });
            let views = views.collect::<Result<_, _>>()?;
            match &gemm {
                Some(job) => job.run(&op, views),
                None => routine.ok_or("no such routine")?(&op, views),
            }
        })));
    }
    if let Some(axes) = sum_over {
        let Ok([Operand::Memory(x), Operand::Memory(out), Operand::Memory(workspace)]) =
            <[_; 3]>::try_from(operands)
        else {
            return Err("a sum takes three tensors".into());
        };
        return Ok(Call(Box::new(move || {
            let job = reduce::sum(Arg::from(view(&x)?)).over(&axes).to(view(&out)?);
            Ok(job.workspace(view(&workspace)?.typed::<u8>()?).run()?)
        })));
    }
    let known = [swiglu::op(), adam::op()]
        .into_iter()
        .chain(catalog::all().iter().cloned())
        .find(|known| known.name() == op);
    let op = over.into_iter().fold(known.ok_or("no such op")?, |op, axes| op.over(axes));
    let mut args = operands.iter().map(argument).collect::<Result<Vec<Arg>, _>>()?;
    Ok(Call(Box::new(move || Ok(op.run(&mut args)?))))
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

/// Waits for the kernels of the shapes that have recurred.
#[unsafe(no_mangle)]
pub extern "C" fn kernsmith_finish_specializing() {
    DEVICES[Mode::Specializing as usize].finish_specializing();
}

/// The stream of the calls that are to be captured.
#[unsafe(no_mangle)]
pub extern "C" fn kernsmith_capture_stream() -> CUstream {
    DEVICES[Mode::Captured as usize].stream().expect("a GPU").cu_stream()
}
