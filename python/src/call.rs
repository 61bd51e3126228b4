//! One call from Python: its arrays, its device and its stream.

use std::cell::{Cell, OnceCell, RefCell};
use std::ffi::c_void;

use dlpark::ffi::{DLDevice, DLTensor};
use dlpark::python::consumer::{DlpackStream, ImportedDlpack, StreamArg, dlpack_device, from_dlpack, stream};
use dlpark::{DlpackFlags, TensorRef};
use kernsmith::family::{Family, Job};
use kernsmith::{Arg, Complex64, DType, Device, Error, Scalar, View, ViewMut, catalog};
use pyo3::exceptions::{PyBufferError, PyOverflowError, PyRuntimeError, PyTypeError, PyValueError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyComplex, PyFloat, PyInt, PyTuple};
use smallvec::SmallVec;

use crate::Raise;
use crate::array::{Elements, location_of};
use crate::devices::{ContextGuard, Location};
use crate::framework::Framework;
use crate::torch::{Exchange, Torch};

/// Gives views of Python's arrays, makes new ones, and runs work on them without the GIL.
///
/// Its first array decides the device, the stream, and the kind of array that it makes.
pub struct Call<'py> {
    py: Python<'py>,
    home: OnceCell<Home<'py>>,
    /// These two keep the arrays' memory.
    exports: RefCell<Vec<ImportedDlpack>>,
    tensors: RefCell<SmallVec<[Bound<'py, PyAny>; 8]>>,
    /// PyTorch's answer, once it has been asked.
    is_in_a_mode: Cell<Option<bool>>,
    must_wait: Cell<bool>,
    is_tracked: Cell<bool>,
}

struct Home<'py> {
    like: Bound<'py, PyAny>,
    elements: Elements,
    framework: Bound<'py, Framework>,
    stream: Stream,
    device: Device,
    _context: ContextGuard,
}

#[derive(Clone, Copy, PartialEq)]
struct Stream(*mut c_void);

// SAFETY: a call's work goes to this very stream.
unsafe impl DlpackStream for Stream {
    fn as_python_arg(&self, _: Python, device: DLDevice) -> PyResult<StreamArg> {
        Ok(if location_of(device)? == Location::Host { stream::none() } else { stream::cuda(self.0) })
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Access {
    Read,
    Write,
    /// Of an array that the call has just made.
    Fill,
}

impl<'py> Call<'py> {
    /// One with no arrays yet.
    #[inline]
    pub fn new(py: Python<'py>) -> Call<'py> {
        Call {
            py,
            home: OnceCell::new(),
            exports: RefCell::default(),
            tensors: RefCell::default(),
            is_in_a_mode: Cell::default(),
            must_wait: Cell::default(),
            is_tracked: Cell::default(),
        }
    }

    /// A view of an array.
    pub fn read(&self, array: &Bound<'py, PyAny>) -> PyResult<View<'_>> {
        self.read_from(array, &framework_of(array)?)
    }

    /// A view of an array that is to be written. It refuses one that is read-only.
    pub fn write(&self, array: &Bound<'py, PyAny>) -> PyResult<ViewMut<'_>> {
        self.view_mut(array, &framework_of(array)?, Access::Write)
    }

    /// An array to read, or a number as a `bool`, an `i64`, a `u64`, an `f64` or a `c64`.
    #[inline]
    pub fn argument(&self, object: &Bound<'py, PyAny>) -> PyResult<Arg<'_>> {
        match Framework::of(object.as_borrowed())? {
            Some(framework) => Ok(self.read_from(object, &framework)?.into()),
            None => Ok(number(object)?.into()),
        }
    }

    /// A new array from the framework's allocator, and a view to write all of it through.
    #[inline]
    pub fn empty(&self, dtype: DType, shape: &[usize]) -> PyResult<(Bound<'py, PyAny>, ViewMut<'_>)> {
        let Home { like, framework, elements, .. } = self.home()?;
        let is_alike =
            elements.dtype == dtype && elements.layout.shape() == shape && elements.layout.is_contiguous();
        let array = match &framework.get().torch {
            Some(torch) if is_alike => torch.empty_like.bind(self.py).call1((like,))?,
            _ => framework.get().empty.bind(self.py).call1((
                like,
                PyTuple::new(self.py, shape)?,
                dtype.name(),
            ))?,
        };
        let view = self.view_mut(&array, framework, Access::Fill)?;
        Ok((array, view))
    }

    /// A new array of this shape, with the elements of a view on any device in row-major order.
    pub fn copy_of(&self, view: View, shape: &[usize]) -> PyResult<Bound<'py, PyAny>> {
        let (array, target) = self.empty(view.dtype(), shape)?;
        let device = self.device()?;
        self.run(|| {
            let target = target.reshape(view.shape())?;
            if view.device().target() == device.target() {
                return catalog::copy::op().run([view.into(), target.into()]);
            }
            let moved = device.upload_bytes(&view.to_bytes()?, view.dtype(), view.shape())?;
            catalog::copy::op().run([(&moved).into(), target.into()])
        })?;
        Ok(array)
    }

    /// Whether it can make arrays of FP8.
    #[cfg(feature = "package")]
    pub(crate) fn has_fp8(&self) -> PyResult<bool> {
        self.home()?.framework.get().object.bind(self.py).getattr("has_fp8")?.is_truthy()
    }

    /// Where its work runs.
    pub fn device(&self) -> PyResult<&Device> {
        Ok(&self.home()?.device)
    }

    /// A device on the same GPU with a stream of our own, for memory that outlasts the call.
    pub fn own_device(&self) -> PyResult<Device> {
        self.home()?.elements.location.own_device(self.py)
    }

    /// Whether autograd follows one of its arrays. It then runs nothing, as that would cut the graph.
    #[inline]
    pub fn is_tracked(&self) -> bool {
        self.is_tracked.get()
    }

    /// Runs some work without the GIL. It waits for the device unless the frameworks' own order is enough.
    #[inline]
    pub fn run<R: Send>(&self, work: impl FnOnce() -> kernsmith::Result<R> + Send) -> PyResult<R> {
        self.try_run(work)?.raise()
    }

    /// The same for a job, whose workspace comes from the framework. So the framework's graphs can capture it.
    pub fn run_job<F: Family + Clone + Send + Sync>(&self, job: Job<F>) -> PyResult<()> {
        let Job { family, mut operands, .. } = job;
        let mut attempt = |workspace: ViewMut| {
            self.try_run(|| {
                let operands: Vec<Arg> = operands.iter_mut().map(Arg::reborrow).collect();
                Job::new(family.clone(), operands).workspace(workspace.typed::<u8>()?).run()
            })
        };
        // SAFETY: it has no element.
        match attempt(unsafe { self.device()?.view_raw_mut(0, DType::U8, 0) }.raise()?)? {
            Err(Error::Workspace { needed, .. }) => attempt(self.empty(DType::U8, &[needed])?.1)?.raise(),
            outcome => outcome.raise(),
        }
    }

    #[inline]
    fn try_run<R: Send>(
        &self,
        work: impl FnOnce() -> kernsmith::Result<R> + Send,
    ) -> PyResult<kernsmith::Result<R>> {
        if self.is_tracked() {
            let remedy = "detach its tensors, or call it under torch.no_grad()";
            return Err(PyRuntimeError::new_err(format!(
                "this function of kernsmith has no gradient; {remedy}"
            )));
        }
        let waited = self.home.get().filter(|_| self.must_wait.get()).map(|home| &home.device);
        Ok(self.py.detach(|| {
            let outcome = work();
            let wait = waited.map_or(Ok(()), Device::synchronize);
            outcome.and_then(|result| wait.map(|()| result))
        }))
    }

    #[inline]
    fn home(&self) -> PyResult<&Home<'py>> {
        self.home.get().ok_or_else(|| PyTypeError::new_err("a call needs an array, whose device it runs on"))
    }

    #[inline]
    fn read_from(&self, array: &Bound<'py, PyAny>, framework: &Bound<'py, Framework>) -> PyResult<View<'_>> {
        let Elements { address, dtype, layout, .. } = self.import(array, framework, Access::Read)?;
        // SAFETY: the export keeps the memory until the call ends. By then the work is done, or is on the framework's stream.
        unsafe { self.device()?.view_raw(address, dtype, layout.span().end) }
            .and_then(|all| all.with_layout(layout))
            .raise()
    }

    #[inline]
    fn view_mut(
        &self,
        array: &Bound<'py, PyAny>,
        framework: &Bound<'py, Framework>,
        access: Access,
    ) -> PyResult<ViewMut<'_>> {
        let Elements { address, dtype, layout, .. } = self.import(array, framework, access)?;
        // SAFETY: the same.
        unsafe { self.device()?.view_raw_mut(address, dtype, layout.span().end) }
            .and_then(|all| all.with_layout(layout))
            .raise()
    }

    #[inline]
    fn import(
        &self,
        array: &Bound<'py, PyAny>,
        framework: &Bound<'py, Framework>,
        access: Access,
    ) -> PyResult<Elements> {
        let Framework { object, torch, has_stream, .. } = framework.get();
        let plain = match torch {
            Some(torch) if access != Access::Fill => self.plain_tensor(array, torch, object, access)?,
            _ => array.clone(),
        };
        // A framework's own error seldom names the cause.
        let explain = |error| object.call_method1(self.py, "check_memory", (array,)).err().unwrap_or(error);
        let (elements, stream) = self.export(&plain, framework.get(), access).map_err(explain)?;

        let Elements { location, .. } = elements;
        if self.home.get().is_none() {
            let context = ContextGuard::at(location);
            // SAFETY: it is the framework's current stream, or the default one.
            let device = unsafe { location.device_on(self.py, stream.0.addr())? };
            _ = self.home.set(Home {
                like: plain,
                elements,
                framework: framework.clone(),
                stream,
                device,
                _context: context,
            });
        }
        let home = self.home()?;
        if location != home.elements.location {
            return Err(PyValueError::new_err(format!(
                "a call's arrays are on {} and on {location}",
                home.elements.location
            )));
        }
        if location == Location::Host || !has_stream || !home.framework.get().object.is(object) {
            self.must_wait.set(true);
        }
        Ok(elements)
    }

    /// A torch tensor that holds just what its memory does. It notes whether autograd follows the one that was given.
    #[inline]
    fn plain_tensor(
        &self,
        tensor: &Bound<'py, PyAny>,
        torch: &Torch,
        framework: &Py<PyAny>,
        access: Access,
    ) -> PyResult<Bound<'py, PyAny>> {
        let is_in_a_mode = self.is_in_a_mode.get().map_or_else(|| torch.is_in_a_mode(self.py), Ok)?;
        self.is_in_a_mode.set(Some(is_in_a_mode));
        let mut plain = tensor.clone();
        if is_in_a_mode || torch.has_hidden_state(tensor)? {
            let is_tracked: bool;
            let arguments = (tensor, access == Access::Write);
            (plain, is_tracked) =
                framework.bind(self.py).call_method1(intern!(self.py, "prepare"), arguments)?.extract()?;
            self.is_tracked.set(self.is_tracked() || is_tracked);
        }
        if access == Access::Write && !self.is_tracked() {
            torch.note_write(tensor)?;
        }
        Ok(plain)
    }

    /// The array's memory, in the order of the call's stream, and that stream. The call keeps it.
    #[inline]
    fn export(
        &self,
        array: &Bound<'py, PyAny>,
        framework: &Framework,
        access: Access,
    ) -> PyResult<(Elements, Stream)> {
        let known = self.home.get().map(|home| home.stream);
        // Another framework's array may be read-only, which only a whole export tells.
        if let Some(Torch { exchange: Some(Exchange(api)), .. }) = &framework.torch {
            let read = |tensor: &DLTensor, own| {
                // SAFETY: PyTorch has just filled it in, and it is read before anything else runs.
                (unsafe { TensorRef::from_raw(tensor) }.map(|tensor| Elements::of(&tensor)), Stream(own))
            };
            let (elements, own) = api.with_tensor_view_no_sync(array.as_borrowed(), read)?;
            if known.is_none_or(|stream| stream == own) {
                self.tensors.borrow_mut().push(array.clone());
                return Ok((elements.map_err(malformed)??, own));
            }
        }
        let stream = match known {
            Some(stream) => stream,
            None if location_of(dlpack_device(array.as_borrowed())?)? == Location::Host => {
                Stream(std::ptr::null_mut())
            }
            None => {
                let handle =
                    framework.object.bind(self.py).call_method1(intern!(self.py, "stream"), (array,))?;
                Stream(handle.extract::<usize>()? as *mut c_void)
            }
        };
        let export = from_dlpack(array.as_borrowed(), Some(&stream), None)?;
        let is_read_only = export.flags().intersects(DlpackFlags::READ_ONLY | DlpackFlags::IS_COPIED);
        if access == Access::Write && (is_read_only || framework.is_immutable) {
            return Err(PyValueError::new_err("this array is read-only, and the call would write to it"));
        }
        let elements = Elements::of(&export.validate().map_err(malformed)?)?;
        self.exports.borrow_mut().push(export);
        Ok((elements, stream))
    }
}

fn malformed(error: impl ToString) -> PyErr {
    PyBufferError::new_err(error.to_string())
}

fn framework_of<'py>(array: &Bound<'py, PyAny>) -> PyResult<Bound<'py, Framework>> {
    Framework::of(array.as_borrowed())?.ok_or_else(|| refusal("an array", array))
}

fn refusal(expected: &str, found: &Bound<PyAny>) -> PyErr {
    PyTypeError::new_err(format!("kernsmith needs {expected} here, and not {}", found.get_type()))
}

fn number(object: &Bound<PyAny>) -> PyResult<Scalar> {
    if let Ok(float) = object.cast::<PyFloat>() {
        return Ok(float.value().into());
    }
    if let Ok(truth) = object.cast::<PyBool>() {
        return Ok(truth.is_true().into());
    }
    if object.is_instance_of::<PyInt>() {
        let integer =
            object.extract::<i64>().map(Scalar::from).or_else(|_| object.extract::<u64>().map(Scalar::from));
        return integer.map_err(|_| PyOverflowError::new_err("an integer must fit 64 bits; write a float"));
    }
    if let Ok(complex) = object.cast::<PyComplex>() {
        return Ok(Complex64::new(complex.real(), complex.imag()).into());
    }
    // One of NumPy's scalars.
    let item = object.call_method0("item").ok().filter(|item| !item.get_type().is(object.get_type()));
    number(&item.ok_or_else(|| refusal("an array or a number", object))?)
}
