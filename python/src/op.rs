//! An op as a Python callable.

use kernsmith::{Arg, Compiler, DType, Inspection, Target};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use smallvec::SmallVec;

use crate::devices::config;
use crate::{Call, Raise};

/// What a kernel is shown for, if its arrays are on the host.
const USUAL_CAPABILITY: u32 = 90;

type Objects<'py> = SmallVec<[Bound<'py, PyAny>; 4]>;

/// A function of arrays and numbers that runs as one kernel, or as few.
///
/// Call it with an argument for each of its `parameters`, by position or by name. They broadcast as in NumPy. It gives
/// arrays of the kind that its first is, or writes to `out`. A row op also takes `axis`.
#[pyclass(frozen, module = "kernsmith")]
pub struct Op(kernsmith::Op, Origin);

/// How another process can make the same op.
#[cfg_attr(not(feature = "package"), allow(dead_code))]
pub(crate) enum Origin {
    Unknown,
    Catalog,
    Text(String),
}

impl From<kernsmith::Op> for Op {
    fn from(op: kernsmith::Op) -> Op {
        Op::of(op, Origin::Unknown)
    }
}

impl AsRef<kernsmith::Op> for Op {
    fn as_ref(&self) -> &kernsmith::Op {
        &self.0
    }
}

#[pymethods]
impl Op {
    #[pyo3(signature = (*args, **named))]
    fn __call__<'py>(
        this: &Bound<'py, Op>,
        args: &Bound<'py, PyTuple>,
        named: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let Some(named) = named else { return Op::call(this, &args.iter().collect(), None) };
        // The usual keyword is spared the search below.
        if let (1, Some(out)) = (named.len(), named.get_item(intern!(this.py(), "out"))?)
            && args.len() >= this.get().0.parameters().count()
        {
            return Op::call(this, &args.iter().collect(), Some(out).filter(|out| !out.is_none()));
        }
        let named = named.copy()?;
        let take = |name: &str| {
            named.call_method1("pop", (name, None::<()>)).map(|own| Some(own).filter(|own| !own.is_none()))
        };
        let mut args: Objects = args.iter().collect();
        for name in this.get().0.parameters().skip(args.len()) {
            args.push(
                take(name)?
                    .ok_or_else(|| PyTypeError::new_err(format!("{} needs `{name}`", this.get().name())))?,
            );
        }
        let out = take("out")?;
        let along = take("axis")?.map(|axis| Bound::new(this.py(), this.get().over(&axis)?)).transpose()?;
        match named.keys().iter().next() {
            Some(name) => Err(PyTypeError::new_err(format!(
                "{} has no `{name}`, or it is given twice",
                this.get().name()
            ))),
            None => Op::call(along.as_ref().unwrap_or(this), &args, out),
        }
    }

    /// The function's name, or the expression.
    #[getter]
    fn name(&self) -> &str {
        self.0.name()
    }

    /// The names of its arguments, in order.
    #[getter]
    fn parameters<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, Vec::from_iter(self.0.parameters()))
    }

    /// The same row op along an axis or a tuple of them, and not along the last.
    fn over(&self, axis: &Bound<PyAny>) -> PyResult<Op> {
        let axes: Vec<i32> = axis.extract().map(|axis| vec![axis]).or_else(|_| axis.extract())?;
        Ok(self.0.over(&axes[..]).into())
    }

    /// The same row op with a last argument, which has each row's length.
    fn with_lengths(&self) -> Op {
        self.0.with_lengths().into()
    }

    /// The same op with its type parameters stated, as in `catalog.cast.with_types("f32", "bf16")`.
    #[pyo3(signature = (*dtypes))]
    fn with_types(&self, dtypes: Vec<String>) -> PyResult<Op> {
        let dtypes = dtypes.iter().map(|name| name.parse()).collect::<Result<Vec<DType>, _>>().raise()?;
        self.0.with_types(dtypes).raise().map(Op::from)
    }

    /// The derivative: an op of the same arguments and then the results' gradients, which gives those of these parameters.
    ///
    /// `outputs` has the positions of the only results that have gradients.
    #[pyo3(signature = (*parameters, outputs = None))]
    fn backward(&self, parameters: Vec<String>, outputs: Option<Vec<usize>>) -> PyResult<Op> {
        match outputs {
            Some(outputs) => self.0.backward_from(outputs, parameters),
            None => self.0.backward(parameters),
        }
        .raise()
        .map(Op::from)
    }

    /// The PTX of the kernels that these arguments would get. For arrays on the host it is that for an H100.
    #[pyo3(signature = (*args))]
    fn ptx(&self, args: &Bound<PyTuple>) -> PyResult<String> {
        Ok(Vec::from_iter(self.inspect(args)?.iter().map(|(_, inspection)| inspection.ptx())).join("\n"))
    }

    /// For each of those kernels, its name under "sku", and its registers, spills and accesses.
    #[pyo3(signature = (*args))]
    fn stats<'py>(&self, args: &Bound<'py, PyTuple>) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let json = args.py().import("json")?;
        let describe = |(sku, inspection): (String, Inspection)| {
            let text = serde_json::to_string(&inspection.stats())
                .map_err(|error| PyValueError::new_err(error.to_string()))?;
            let stats = json.call_method1("loads", (text,))?;
            stats.set_item("sku", sku).map(|()| stats)
        };
        self.inspect(args)?.into_iter().map(describe).collect()
    }

    /// Registers it with PyTorch as "library::name", and gives that operator. `torch.compile` passes through it.
    ///
    /// The parameters among `numbers` take plain numbers, and the others tensors.
    #[pyo3(signature = (name, *, numbers = vec![]))]
    fn register<'py>(this: &Bound<'py, Op>, name: &str, numbers: Vec<String>) -> PyResult<Bound<'py, PyAny>> {
        this.py().import("kernsmith._registered")?.call_method1("register", (this, name, numbers))
    }

    /// The dtype and shape of each output, for arguments that are numbers, or pairs of a dtype and a shape.
    fn _describe(&self, py: Python, args: Vec<Bound<PyAny>>) -> PyResult<Vec<(&'static str, Vec<usize>)>> {
        let call = Call::new(py);
        let mut described = vec![];
        for arg in &args {
            described.push(match arg.extract::<(String, Vec<usize>)>() {
                Ok((dtype, shape)) => {
                    Arg::described(dtype.parse().raise()?, kernsmith::Layout::contiguous(shape).raise()?)
                }
                Err(_) => call.argument(arg)?,
            });
        }
        let outputs =
            self.0.adapt_numbers(&mut described).and_then(|op| op.describe_outputs(&described)).raise()?;
        Ok(outputs.iter().map(|(dtype, shape)| (dtype.name(), shape.clone())).collect())
    }

    #[getter]
    fn _updated(&self) -> Vec<usize> {
        self.0.updated_arguments().collect()
    }

    #[getter]
    fn _result_count(&self) -> usize {
        self.0.result_count()
    }

    fn _with_gradients(&self, arguments: Vec<Py<PyAny>>, gradients: Vec<Py<PyAny>>) -> Vec<Py<PyAny>> {
        self.0.with_gradients(arguments, gradients)
    }

    fn __repr__(&self) -> String {
        format!("<kernsmith.Op {}>", self.0)
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyAny>, (&str,))> {
        let (module, function, argument): (&str, &str, &str) = match &self.1 {
            Origin::Catalog => ("kernsmith.catalog", "__getattr__", self.name()),
            Origin::Text(text) => ("kernsmith", "op", text),
            Origin::Unknown => {
                return Err(PyTypeError::new_err("only an op of text or of the catalog can be pickled"));
            }
        };
        Ok((py.import(module)?.getattr(function)?, (argument,)))
    }

    /// It never changes, so a model that holds one can be copied.
    fn __deepcopy__(this: Py<Op>, _memo: &Bound<PyAny>) -> Py<Op> {
        this
    }
}

impl Op {
    pub(crate) fn of(op: kernsmith::Op, origin: Origin) -> Op {
        Op(op, origin)
    }

    fn call<'py>(
        this: &Bound<'py, Op>,
        objects: &Objects<'py>,
        out: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let py = this.py();
        let call = Call::new(py);
        let mut args = SmallVec::<[Arg; 4]>::new();
        let op = this.get().arguments(&call, objects, &mut args)?;
        let op = op.as_ref().unwrap_or(&this.get().0);

        let mut results = Objects::new();
        if let Some(out) = &out {
            match out.cast::<PyTuple>() {
                Ok(all) => results.extend(all),
                Err(_) => results.push(out.clone()),
            }
            if results.len() != op.result_count() {
                return Err(PyTypeError::new_err(format!(
                    "{} has {} results, and `out` needs an array for each",
                    op.name(),
                    op.result_count()
                )));
            }
            results.iter().try_for_each(|result| call.write(result).map(|view| args.push(view.into())))?;
        }
        if call.is_tracked() {
            return py
                .import("kernsmith._autograd")?
                .call_method1("call", (this, PyTuple::new(py, objects)?, out));
        }
        if out.is_none() {
            for (dtype, shape) in
                op.describe_outputs(&args).raise()?.iter().skip(op.updated_arguments().count())
            {
                let (array, view) = call.empty(*dtype, shape)?;
                results.push(array);
                args.push(view.into());
            }
        }
        if op.is_plain() {
            call.run(|| op.run(&mut args[..]))?
        } else {
            call.run_job(op.job(args.into_vec()))?
        }
        match results.len() {
            0 => Ok(py.None().into_bound(py)),
            1 => Ok(results.remove(0)),
            _ => Ok(PyTuple::new(py, results)?.into_any()),
        }
    }

    /// Adds the arguments to `args`. If some are numbers, it gives the op that takes those.
    fn arguments<'c, 'py>(
        &self,
        call: &'c Call<'py>,
        objects: &[Bound<'py, PyAny>],
        args: &mut SmallVec<[Arg<'c>; 4]>,
    ) -> PyResult<Option<kernsmith::Op>> {
        let mut updated = self.0.updated_arguments().peekable();
        for (position, object) in objects.iter().enumerate() {
            let is_updated = updated.next_if_eq(&position).is_some();
            args.push(if is_updated { call.write(object)?.into() } else { call.argument(object)? });
        }
        let has_numbers = args.iter().any(|arg| arg.layout().is_none());
        has_numbers.then(|| self.0.adapt_numbers(args)).transpose().raise()
    }

    fn inspect(&self, objects: &Bound<PyTuple>) -> PyResult<Vec<(String, Inspection)>> {
        let py = objects.py();
        let call = Call::new(py);
        let mut args = objects.iter().map(|object| call.argument(&object)).collect::<PyResult<Vec<Arg>>>()?;
        let op = self.0.adapt_numbers(&mut args).raise()?;
        let described: Vec<Arg> = args.iter().map(|arg| arg.stand_in(0)).collect();
        let target = Target::sm(call.device()?.target().capability().unwrap_or(USUAL_CAPABILITY));
        let compiler = Compiler::new(&config(py)?);
        let inspect = |sku: &kernsmith::Sku| {
            let sku = sku.for_target(target);
            Ok((sku.to_string(), compiler.inspect(&sku)?))
        };
        py.detach(|| op.plan(&described)?.skus().iter().map(inspect).collect::<kernsmith::Result<_>>())
            .raise()
    }
}
