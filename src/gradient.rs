//! Compares an op's derivative with finite differences.

use kernsmith_codegen::dtype::Kind;

use crate::catalog::{cast, copy};
use crate::family::launch_device;
use crate::ops::operands::shape_of;
use crate::{Arg, Complex64, DType, Device, Op, OpError, Result, Tensor};

/// Of a larger input, this many elements are tried, evenly spaced.
const MOST_TRIED: usize = 64;

/// How finite differences are taken in one dtype.
#[derive(Clone, Copy)]
struct Differences {
    /// As a share of the element, or of 1 if that is more.
    step: f64,
    /// The same for the error in a gradient.
    tolerance: f64,
}

const OF_DOUBLES: Differences = Differences { step: 1e-6, tolerance: 1e-6 };
const OF_SINGLES: Differences = Differences { step: 4e-3, tolerance: 5e-3 };

/// Checks an op's [derivative](Op::backward) against central differences, for a test.
///
/// It tries up to 64 elements of each argument that is a tensor or a view of floats, with fixed weights as the results'
/// gradients. Use `f64` where the op allows, and points that are away from kinks. Narrower floats than `f32` are refused.
/// The arguments are left as they are, those of `&mut` parameters too.
///
/// ```
/// use kernsmith::{Device, catalog::rms_norm, check_gradient};
///
/// let device = Device::best()?;
/// let x = device.upload(&[0.3, -1.2, 2.0, 0.7, 0.1, -0.4], [2, 3])?;
/// let gain = device.upload(&[1.0, 0.5, 2.0f64], [3])?;
/// check_gradient(&rms_norm::op(), [(&x).into(), (&gain).into(), 1e-6f32.into()])?;
/// # Ok::<(), kernsmith::Error>(())
/// ```
///
/// # Errors
/// [`OpError::WrongGradient`] names the first element at which the two differ.
pub fn check_gradient<'a>(op: &Op, args: impl AsRef<[Arg<'a>]>) -> Result<()> {
    let args = args.as_ref();
    op.check_arity(args, false)?;
    let checker = Checker { op, args, device: launch_device(op.name(), args)? };
    let has_gradient = |arg: &Arg| arg.dtype().is_inexact() && arg.layout().is_some();
    let (positions, names): (Vec<usize>, Vec<&str>) =
        op.parameters().enumerate().filter(|&(position, _)| has_gradient(&args[position])).unzip();

    let outputs = checker.outputs(None)?;
    let floats = outputs.iter().map(Tensor::dtype).chain(positions.iter().map(|&own| args[own].dtype()));
    let differences =
        match floats.filter(|dtype| dtype.is_inexact()).map(|dtype| dtype.real_part().size()).min() {
            Some(size) if size == size_of::<f64>() => OF_DOUBLES,
            Some(size) if size == size_of::<f32>() => OF_SINGLES,
            _ => {
                return Err(OpError::misuse(
                    op.name(),
                    "finite differences need f32 or f64, or complex numbers",
                )
                .into());
            }
        };
    let weights = outputs.iter().enumerate().map(|(number, output)| checker.weights(number, output));
    let weights = weights.collect::<Result<Vec<Tensor>>>()?;
    let seeded: Vec<usize> = (0..outputs.len()).filter(|&own| outputs[own].dtype().is_inexact()).collect();
    let backward = op.backward_from(&seeded, &names)?;
    let all = op.with_gradients(checker.inputs(), seeded.iter().map(|&own| (&weights[own]).into()));

    let weights = weights.iter().map(|own| values(own.into())).collect::<Result<Vec<_>>>()?;
    for ((gradient, position), name) in backward.call(all)?.iter().zip(positions).zip(names) {
        checker.compare(position, name, &values(gradient.into())?, &weights, differences)?;
    }
    Ok(())
}

struct Checker<'c, 'a> {
    op: &'c Op,
    args: &'c [Arg<'a>],
    device: &'c Device,
}

impl<'c> Checker<'c, '_> {
    fn inputs(&self) -> Vec<Arg<'c>> {
        self.args.iter().map(Arg::read_only).collect()
    }

    /// The op's `&mut` parameters afterwards, and its results. It runs with one argument `replaced`, if any.
    fn outputs(&self, replaced: Option<(usize, &Tensor)>) -> Result<Vec<Tensor>> {
        let mut inputs: Vec<Arg> = self.inputs();
        replaced.into_iter().for_each(|(position, tensor)| inputs[position] = tensor.into());
        let mut outputs = vec![];
        for position in self.op.updated_arguments() {
            outputs.extend(copy::op().call([inputs[position].read_only()])?);
        }
        let mut args: Vec<Arg> = inputs.iter().map(Arg::read_only).collect();
        self.op
            .updated_arguments()
            .zip(&mut outputs)
            .for_each(|(position, copy)| args[position] = copy.into());
        let results = self.op.call(args)?;
        outputs.extend(results);
        Ok(outputs)
    }

    /// Numbers from -1 to 1 that follow no pattern of an op's, for the output of this number. They are zeros if it is no float.
    fn weights(&self, number: usize, output: &Tensor) -> Result<Tensor> {
        let scale = f64::from(output.dtype().is_inexact());
        let weight = |element: usize| {
            Complex64::from_polar(scale, (number + 1) as f64 + (element * element) as f64 * 0.7)
        };
        self.tensor(
            &Vec::from_iter((0..output.shape().iter().product()).map(weight)),
            output.shape(),
            output.dtype(),
        )
    }

    fn tensor(&self, values: &[Complex64], shape: &[usize], dtype: DType) -> Result<Tensor> {
        let wide = self.device.upload(values, shape)?;
        Ok(cast::op().with_types([DType::C64, dtype])?.call([(&wide).into()])?.remove(0))
    }

    fn compare(
        &self,
        position: usize,
        name: &str,
        derived: &[Complex64],
        weights: &[Vec<Complex64>],
        Differences { step, tolerance }: Differences,
    ) -> Result<()> {
        let arg = &self.args[position];
        let start = values(arg.read_only())?;
        let directions = if Kind::of(arg.dtype()) == Kind::Complex {
            &[Complex64::ONE, Complex64::I][..]
        } else {
            &[Complex64::ONE]
        };
        for element in (0..start.len()).step_by(start.len().div_ceil(MOST_TRIED).max(1)) {
            let step = step * start[element].norm().max(1.0);
            let moved = |change: Complex64| {
                let mut elements = start.clone();
                elements[element] += change;
                let outputs =
                    self.outputs(Some((position, &self.tensor(&elements, shape_of(arg), arg.dtype())?)))?;
                outputs.iter().map(|output| values(output.into())).collect::<Result<Vec<_>>>()
            };
            let mut estimated = Complex64::ZERO;
            for direction in directions {
                let [above, below] = [moved(direction * step)?.concat(), moved(direction * -step)?.concat()];
                // An infinite result that stays as it is has not changed.
                let changed = above
                    .into_iter()
                    .zip(below)
                    .zip(weights.concat())
                    .filter(|((above, below), _)| above != below);
                let rise: f64 =
                    changed.map(|((above, below), weight)| (weight.conj() * (above - below)).re).sum();
                estimated += direction * rise / (2.0 * step);
            }
            let error = (derived[element] - estimated).norm();
            if error.is_nan() || error > tolerance * estimated.norm().max(1.0) {
                let show =
                    |z: Complex64| if directions.len() == 1 { z.re.to_string() } else { z.to_string() };
                let [derived, estimated] = [derived[element], estimated].map(show);
                return Err(OpError::wrong_gradient(self.op.name(), name, element, derived, estimated).into());
            }
        }
        Ok(())
    }
}

fn values(arg: Arg) -> Result<Vec<Complex64>> {
    cast::op().with_types([arg.dtype(), DType::C64])?.call([arg])?.remove(0).typed::<Complex64>()?.to_vec()
}
